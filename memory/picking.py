"""Chooses hits among scored rows: no echoes, no crowded-out facts, corrections first."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations, islice

from memory.index import Row
from memory.search import Search
from memory.terms import needle, terms_of

ALIKE, REPEAT_PENALTY = 0.7, 15.0  # rows that share more of their terms than this are pushed back
RESTATED = 0.4  # a row that repeats this much of an earlier one may be correcting it
COMPARED = 10

Scored = tuple[float, Row]
Terms = Callable[[str], set[str]]


def strength(search: Search, row: Row) -> tuple[float, float]:
    """How many of the query's words the row holds, and what share of its meaning they carry."""
    words, worth, text = search.query.words, search.worth, row.reduced
    held = [term for term in words if term in text and needle(term) in text]
    return sum(map(words.__getitem__, held)), sum(map(worth.__getitem__, held)) / (
        search.whole or 1
    )


def pick(search: Search, scored: Iterable[Scored], limit: int) -> list[Scored]:
    ranked = sorted(scored, key=lambda pair: (pair[0], pair[1].at or 0, pair[1].n), reverse=True)
    terms = cache(lambda reduced: terms_of(reduced[:600]))
    chosen = list(islice(_varied(ranked, terms), max(limit, COMPARED)))
    if not search.periods:
        for a, b in combinations(range(min(len(chosen), COMPARED)), 2):
            if _corrects(search, chosen[b][1], chosen[a][1], terms):
                chosen.insert(a, chosen.pop(b))
    chosen = chosen[:limit]
    facts = [p for p in ranked if p[1].kind == "fact" and strength(search, p[1])[1] >= 0.4]
    facts.sort(key=lambda pair: chosen.index(pair) if pair in chosen else limit)
    reserved = facts[: (limit + 1) // 3]
    left_out = [pair for pair in reserved if pair not in chosen]
    spare = [pair for pair in chosen if pair not in reserved][::-1][: len(left_out)]
    return [pair for pair in chosen if pair not in spare] + left_out


def _varied(ranked: Sequence[Scored], terms: Terms) -> Iterator[Scored]:
    """Maximal marginal relevance. A row is compared only when it comes to the top."""
    pool = [(-score, i, 0) for i, (score, _) in enumerate(ranked)]  # sorted, so already a heap
    given: list[set[str]] = []
    while pool:
        lowered, i, compared = heapq.heappop(pool)
        own = terms(ranked[i][1].reduced)
        if compared == len(given):
            given.append(own)
            yield ranked[i]
        else:
            most = max(_likeness(own, other) for other in given[compared:])
            score = min(-lowered, ranked[i][0] - REPEAT_PENALTY * max(most - ALIKE, 0))
            heapq.heappush(pool, (-score, i, len(given)))


def _likeness(one: set[str], other: set[str]) -> float:
    shared = len(one if one is other else one & other)
    return shared / (len(one) + len(other) - shared or 1)


def _corrects(search: Search, new: Row, old: Row, terms: Terms) -> bool:
    """The same speaker says much the same later, and it fits the query as well."""
    if (new.at or 0) <= (old.at or 0) or (new.kind, new.speaker) != (old.kind, old.speaker):
        return False
    said = terms(old.reduced)
    return (
        len(said & terms(new.reduced)) >= RESTATED * len(said)
        and not new.text.rstrip().endswith(("?", "？"))
        and strength(search, new) >= strength(search, old)
    )
