"""Scores candidates as a weighted sum of signals, each of which runs from about 0 to 1."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from operator import mul

from memory.index import DAY, Row
from memory.search import PAUSE, Search
from memory.terms import fold, needle

Signals = dict[str, Sequence[float]]  # one value for each row

# Fitted by tests/bench/recall_fit.py and rounded; the same for every language.
WEIGHTS = {
    "words": 2.5,  # BM25
    "kin": 1.0,  # words that begin alike, as "photo" and "photography"
    "answers": 2.5,  # what a question just before holds of the query, and the row does not
    "goes on": 1.0,  # BM25 of the row two before, usually by the same speaker
    "window": 1.5,  # how much of the query the row and its neighbours hold together
    "day": 2.0,  # the best BM25 of its day
    "speaker": 2.5,
    "partner": 1.5,  # someone seldom heard is named, and speaks in its thread that day
    "date": 1.0,
    "near date": 5.0,
    "tells when": 1.5,
    "opens": 0.5,  # news comes first
    "names": 0.5,
    "personal": 0.3,
    "note length": -0.8,  # a long note matches by chance,
    "turn length": 0.2,  # while a long turn of a dialogue has something to say
    "echo": 1.0,  # worded like the best hits
    "same week": 1.0,  # as the best hits
}
# With embeddings, which take over part of the work of words.
WITH_MEANING = WEIGHTS | {"words": 1.2, "kin": 0.2, "answers": 2.0, "goes on": 0.5, "window": 0.0}
WITH_MEANING |= {"day": 1.2, "meaning": 0.0, "token meaning": 0.8, "window meaning": 1.8}
# Set by judgement: the benchmark has one source, no uses and no outdated facts.
PRIORS = {"source": 3.0, "used": 0.3, "recent": 0.3}
SOURCES = {"fact": 1.0, "summary": 0.2, "finding": 0.2, "note": 0.0, "message": 0.0}
HALF_LIFE = 90 * DAY

_PERSONAL = re.compile(r"\b(?:I|[Mm]y|[Ww]e)\b|我")
_NAME = re.compile(r"[a-z] [A-Z][a-z]|[\"“《]")
_TELLS_WHEN = re.compile(  # in stems
    r" (?:yesterdai|todai|tomorrow|last|next|ago|recent|week|weekend|month|year|\w{3,6}dai) "
    r"|[昨今明前]天|[上下本]周"
)


def measure(search: Search, rows: Sequence[Row]) -> Signals:
    days = [(row.scope, (row.at + search.offset) // DAY) if row.at else row.n for row in rows]
    return _wording(search, rows, days) | _people(search, rows, days) | _standing(search, rows)


def shortlist(rows: Sequence[Row], signals: Signals, size: int) -> tuple[list[Row], Signals]:
    """The best rows, best first, and every fact."""
    order = sorted(range(len(rows)), key=total(signals).__getitem__, reverse=True)
    kept = order[:size] + [i for i in order[size:] if rows[i].kind == "fact"]
    return [rows[i] for i in kept], {name: [s[i] for i in kept] for name, s in signals.items()}


def leaders(rows: Sequence[Row], signals: Signals) -> list[Row]:
    scores = total(signals)
    return [rows[i] for i in heapq.nlargest(3, range(len(rows)), key=scores.__getitem__)]


def feedback(search: Search, rows: Sequence[Row], best: Sequence[Row]) -> Signals:
    """What the best rows so far say about the others."""
    echoes = _bm25(search.echo(best), rows, search.usual_length)[0]
    led = {row.n for row in best}
    others = _scaled(0 if row.n in led else echo for row, echo in zip(rows, echoes, strict=True))
    moments = [(row.at, 1 / rank) for rank, row in enumerate(best, 1) if row.at]
    return {
        "echo": [0.5 if row.n in led else echo for row, echo in zip(rows, others, strict=True)],
        "same week": [
            sum([weight / (1 + abs((row.at or 0) - at) / (7 * DAY)) for at, weight in moments])
            for row in rows
        ],
    }


def total(signals: Signals) -> list[float]:
    weights = PRIORS | (WITH_MEANING if "meaning" in signals else WEIGHTS)
    factors = [weights[name] for name in signals]
    return [
        sum(map(mul, factors, values, strict=True))
        for values in zip(*signals.values(), strict=True)
    ]


def beside(rows: Sequence[Row]) -> list[list[int | None]]:
    """For each row, where the two before it and the two after it are, if they are among these."""
    where = {(row.scope, row.thread, row.place): i for i, row in enumerate(rows) if row.thread}

    def find(row: Row, step: int) -> int | None:
        i = where.get((row.scope, row.thread, row.place + step))
        return None if i is None or abs((rows[i].at or 0) - (row.at or 0)) > PAUSE else i

    return [[find(row, step) for step in (-2, -1, 1, 2)] for row in rows]


def _wording(search: Search, rows: Sequence[Row], days: Sequence[Hashable]) -> Signals:
    """How the query's terms lie in each row and around it."""
    words, held = _bm25(search.weights, rows, search.usual_length)

    @cache
    def cover(terms: int) -> float:
        return sum([w for bit, w in enumerate(search.weights.values()) if terms >> bit & 1])

    windows, answers, goes_on, opens, turns = [], [], [], [], []
    for row, own, near in zip(rows, held, beside(rows), strict=True):
        earlier, before, *_ = near
        window = own
        for i in near:
            window |= 0 if i is None else held[i]
        windows.append(cover(window) ** 0.5)
        asked = before is not None and ("?" in rows[before].text or "？" in rows[before].text)
        answers.append(cover(held[before] & ~own) if asked and before is not None else 0)
        goes_on.append(0 if earlier is None else words[earlier])
        opens.append(before is None)
        turns.append(any(i is not None and rows[i].speaker != row.speaker for i in near))
    most = max(map(cover, held), default=0) or 1
    lengths = [math.log(min(len(row.reduced) / search.usual_length, 2) + 0.1) for row in rows]
    beginnings = {
        t[:4]: search.rarity(t) for t in search.query.words if len(t) >= 4 and t.isalpha()
    }
    return {
        "words": [score**0.5 for score in words],
        "kin": _scaled(
            sum([w for t, w in beginnings.items() if f" {t}" in r.reduced]) for r in rows
        ),
        "answers": [answer / most for answer in answers],
        "goes on": goes_on,
        "window": _scaled(windows),
        "day": _best_of(days, words),
        "opens": opens,
        "note length": [length * (not turn) for length, turn in zip(lengths, turns, strict=True)],
        "turn length": list(map(mul, lengths, turns, strict=True)),
        "source": [SOURCES[row.kind] * score for row, score in zip(rows, words, strict=True)],
    }


def _people(search: Search, rows: Sequence[Row], days: Sequence[Hashable]) -> Signals:
    named, folded = search.query.speakers, cache(fold)
    # A name tells most when it halves the records, and nothing when it is on all of them.
    telling = {name: (4 * share * (1 - share)) ** 2 for name, share in named.items()}
    seldom = named.keys() - search.query.main_speakers
    sittings = [(row.thread or row.n, day) for row, day in zip(rows, days, strict=True)]
    return {
        "speaker": [
            telling.get(folded(row.speaker), 0)
            if row.speaker
            else any(name in fold(row.text) for name in named)
            for row in rows
        ],
        "partner": _best_of(sittings, [folded(row.speaker) in seldom for row in rows]),
    }


def _standing(search: Search, rows: Sequence[Row]) -> Signals:
    """When a row was written, and what kind of thing it says."""
    away = [_days_away(row.at, search.periods) for row in rows]
    now, asks_when = search.now.timestamp(), search.query.asks_when
    return {
        "date": [days == 0 for days in away],
        "near date": [1 / (1 + days / 30) for days in away],
        "tells when": [asks_when and bool(_TELLS_WHEN.search(row.reduced)) for row in rows],
        "names": [bool(_NAME.search(row.text)) for row in rows],
        "personal": [bool(_PERSONAL.search(row.text)) for row in rows],
        "used": [row.uses / (row.uses + 5) for row in rows],
        "recent": [
            1 if row.kind == "fact" else 0.5 ** (max(now - (row.at or 0), 0) / HALF_LIFE)
            for row in rows
        ],
    }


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


def _best_of(groups: Sequence[Hashable], values: Sequence[float]) -> list[float]:
    best: dict[Hashable, float] = defaultdict(float)
    for group, value in zip(groups, values, strict=True):
        best[group] = max(best[group], value)
    return [best[group] for group in groups]


def _scaled(values: Iterable[float]) -> list[float]:
    listed = list(values)
    most = max(listed, default=0) or 1
    return [value / most for value in listed]


def _days_away(at: float | None, periods: Sequence[tuple[float, float]]) -> float:
    """Things are told after they happen more often than before, so earlier days count double."""
    if at is None or not periods:
        return math.inf
    return min([max(2 * (since - at), at - until + 1, 0) for since, until in periods]) / DAY
