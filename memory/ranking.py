"""Scores candidates as a weighted sum of signals, each from about 0 to 1, and picks among them."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from operator import mul

from memory.index import DAY, Row
from memory.search import PAUSE, Search
from memory.terms import fold, needle, terms_of

Signals = dict[str, list[float]]  # one value for each row

# Fitted by tests/bench/recall_fit.py and rounded; the same for every language.
WEIGHTS = {
    "words": 3.0,  # BM25
    "answers": 2.0,  # BM25 of a question just before
    "before": 1.0,
    "after": 0.5,
    "window": 2.0,  # how much of the query the row and its neighbours hold together
    "sitting": 1.0,  # the same for its thread on its day
    "day": 1.0,
    "speaker": 2.0,
    "partner": 1.0,  # someone named speaks in that sitting
    "date": 3.0,
    "near date": 3.0,
    "length": 1.0,
    "asks": -0.5,
    "personal": 0.5,
    "tells when": 1.0,
    "echo": 1.0,  # worded like the best hits
    "same time": 1.0,  # as the best hits
}
# Set by judgement: the benchmark has one source, no uses and no outdated facts.
PRIORS = {"source": 1.0, "used": 0.3, "recent": 0.3}
SOURCES = {"fact": 4.0, "summary": 0.5, "finding": 0.5, "note": 0.0, "message": 0.0}
HALF_LIFE = 90 * DAY
ALIKE, REPEAT_PENALTY = 0.7, 10.0
RESTATED = 0.4

_PERSONAL = re.compile(r"\b(?:I|[Mm]y|[Ww]e)\b|我")
_TELLS_WHEN = re.compile(
    r" (?:yesterdai|todai|tomorrow|last|next|ago|recent|week|weekend|month|year|\w{3,6}dai) "
    r"|[昨今明前]天|[上下本]周"
)


def measure(search: Search, rows: Sequence[Row]) -> Signals:
    query, now = search.query, search.now.timestamp()
    words, held = _bm25(search.weights, rows, search.usual_length)
    where = {(row.scope, row.thread, row.place): i for i, row in enumerate(rows) if row.thread}

    def beside(step: int) -> list[int | None]:
        found = (where.get((row.scope, row.thread, row.place + step)) for row in rows)
        return [
            i if i is not None and abs((rows[i].at or 0) - (row.at or 0)) <= PAUSE else None
            for row, i in zip(rows, found, strict=True)
        ]

    @cache
    def cover(terms: int) -> float:
        return sum(w for bit, w in enumerate(search.weights.values()) if terms >> bit & 1)

    earlier, before, after, later = map(beside, (-2, -1, 1, 2))
    windows = list(held)
    for side in earlier, before, after, later:
        windows = [w if i is None else w | held[i] for w, i in zip(windows, side, strict=True)]
    offset = (search.now.utcoffset() or search.now - search.now).total_seconds()
    days = [(row.scope, (row.at + offset) // DAY) if row.at else row.n for row in rows]
    sittings = [(row.thread or row.n, day) for row, day in zip(rows, days, strict=True)]
    asks = [row.text.rstrip().endswith(("?", "？")) for row in rows]
    questions = [w * ("?" in r.text or "？" in r.text) for w, r in zip(words, rows, strict=True)]
    folded = cache(fold)
    others = query.speakers - query.main_speakers
    away = [_days_away(row.at, search.periods) for row in rows]
    return {
        "words": words,
        "answers": [0 if i is None else questions[i] for i in before],
        "before": [
            max(0 if i is None else words[i], 0 if j is None else words[j])
            for i, j in zip(earlier, before, strict=True)
        ],
        "after": [0 if i is None else words[i] for i in after],
        "window": _scaled(map(cover, windows)),
        "sitting": _scaled(map(cover, _pooled(sittings, held))),
        "day": _scaled(map(cover, _pooled(days, held))),
        "speaker": [
            folded(row.speaker) in query.speakers
            if row.speaker
            else any(name in fold(row.text) for name in query.speakers)
            for row in rows
        ],
        "partner": list(_pooled(sittings, [folded(row.speaker) in others for row in rows])),
        "date": [days == 0 for days in away],
        "near date": [1 / (1 + days / 4) for days in away],
        "length": [math.log(min(len(row.reduced) / search.usual_length, 2) + 0.1) for row in rows],
        "asks": list(asks),
        "personal": [bool(_PERSONAL.search(row.text)) for row in rows],
        "tells when": [query.asks_when and bool(_TELLS_WHEN.search(r.reduced)) for r in rows],
        "source": [SOURCES[row.kind] * w for row, w in zip(rows, words, strict=True)],
        "used": [row.uses / (row.uses + 5) for row in rows],
        "recent": [
            1 if row.kind == "fact" else 0.5 ** (max(now - (row.at or 0), 0) / HALF_LIFE)
            for row in rows
        ],
    }


def feedback(search: Search, rows: Sequence[Row], scores: Sequence[float]) -> Signals:
    """What the best rows so far say about the others."""
    best = [rows[i] for i in heapq.nlargest(3, range(len(rows)), key=scores.__getitem__)]
    moments = [(row.at, 1 / rank) for rank, row in enumerate(best, 1) if row.at]
    return {
        "echo": _bm25(search.echo(best), rows, search.usual_length)[0],
        "same time": [
            max((w / (1 + abs((row.at or 0) - at) / DAY) for at, w in moments), default=0)
            for row in rows
        ],
    }


def total(signals: Signals, weights: Mapping[str, float]) -> list[float]:
    factors = [(PRIORS | dict(weights))[name] for name in signals]
    return [sum(map(mul, factors, values)) for values in zip(*signals.values(), strict=True)]


def strength(search: Search, row: Row) -> tuple[float, float]:
    """How many of the query's words the row holds, and what share of its meaning they carry."""
    words = search.query.words
    held = [term for term in words if needle(term) in row.reduced]
    whole = sum(words[term] * search.rarity(term) for term in words)
    share = sum(words[term] * search.rarity(term) for term in held) / (whole or 1)
    return sum(words[term] for term in held), share


def pick(
    search: Search, scored: Iterable[tuple[float, Row]], limit: int
) -> list[tuple[float, Row]]:
    """The best rows, with near-duplicates pushed back (MMR) and places kept for facts."""
    ranked = sorted(scored, key=lambda pair: (pair[0], pair[1].at or 0, pair[1].n), reverse=True)
    facts = [p for p in ranked if p[1].kind == "fact" and strength(search, p[1])[1] >= 0.4]
    reserved = facts[: (limit + 1) // 3]
    pool = [(-score, i, 0) for i, (score, _) in enumerate(ranked)]  # sorted, so already a heap
    terms = cache(lambda i: terms_of(ranked[i][1].reduced[:1000]))

    def likeness(i: int, j: int) -> float:
        shared = len(terms(i) & terms(j))
        return shared / (len(terms(i)) + len(terms(j)) - shared or 1)

    chosen: list[int] = []
    while pool and len(chosen) < limit:
        lowered, i, compared = heapq.heappop(pool)
        if compared == len(chosen):
            chosen.append(i)
            continue
        most = max(likeness(i, j) for j in chosen[compared:])
        score = min(-lowered, ranked[i][0] - REPEAT_PENALTY * max(most - ALIKE, 0))
        heapq.heappush(pool, (-score, i, len(chosen)))
    if not search.periods:
        _corrections_first(search, chosen, [row for _, row in ranked], likeness)
    picked = [ranked[i] for i in chosen]
    left_out = [pair for pair in reserved if pair not in picked]
    spare = [pair for pair in picked if pair not in reserved][::-1][: len(left_out)]
    return [pair for pair in picked if pair not in spare] + left_out


def _corrections_first(
    search: Search, chosen: list[int], rows: Sequence[Row], likeness: Callable[[int, int], float]
) -> None:
    """Of two rows that say much the same and fit the query as well, the later one is the truth."""
    for a in range(min(len(chosen), 10)):
        for b in range(a + 1, min(len(chosen), 10)):
            old, new = rows[chosen[a]], rows[chosen[b]]
            if (
                (new.at or 0) > (old.at or 0)
                and (new.kind, new.speaker) == (old.kind, old.speaker)
                and likeness(chosen[a], chosen[b]) >= RESTATED
                and strength(search, new) >= strength(search, old)
            ):
                chosen.insert(a, chosen.pop(b))


def _bm25(
    weights: Mapping[str, float], rows: Sequence[Row], usual_length: float
) -> tuple[list[float], list[int]]:
    """Each row's score (k1 = 1, b = 0.5), and which terms it holds, as bits."""
    texts = [row.reduced for row in rows]
    damping = [0.5 + 0.5 * len(text) / usual_length for text in texts]
    scores, held = [0.0] * len(rows), [0] * len(rows)
    for bit, (term, weight) in enumerate(weights.items()):
        sought = needle(term)
        for i in [i for i, text in enumerate(texts) if sought in text]:
            times = texts[i].count(sought)
            scores[i] += weight * times / (times + damping[i])
            held[i] |= 1 << bit
    return _scaled(scores), held


def _pooled(groups: Sequence[Hashable], bits: Sequence[int]) -> list[int]:
    together: dict[Hashable, int] = defaultdict(int)
    for group, own in zip(groups, bits, strict=True):
        together[group] |= own
    return [together[group] for group in groups]


def _scaled(values: Iterable[float]) -> list[float]:
    listed = list(values)
    most = max(listed, default=0) or 1
    return [value / most for value in listed]


def _days_away(at: float | None, periods: Sequence[tuple[float, float]]) -> float:
    """Things are told after they happen more often than before, so earlier days count double."""
    if at is None or not periods:
        return math.inf
    return min([max(2 * (since - at), at - until + 1, 0) for since, until in periods]) / DAY
