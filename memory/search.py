"""Gathers a few hundred candidates from the index, at a cost that does not grow with it."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, time, timedelta, tzinfo

from memory.dates import Span
from memory.index import DAY, Index, Row, Stretch
from memory.query import Query, read_query
from memory.terms import terms_of

POSTINGS = 120  # read for each row wanted, rarest terms first; scoring then uses every term
MAX_TERMS = 40
YEARS = 5  # that a date with no year is looked for in
REACH, PAUSE = 2, 6 * 3600  # neighbours on each side, unless this many seconds lie between
ECHO_TERMS, RELATED = 24, 15


def seconds_of(span: Span, zone: tzinfo | None) -> tuple[float, float]:
    after = span.last + timedelta(1)
    return (
        datetime.combine(span.first, time(), zone).timestamp(),
        datetime.combine(after, time(), zone).timestamp(),
    )


class Search:
    """One query over the shelves that its asker may see. Rarity is judged on those alone."""

    def __init__(self, index: Index, shelves: Sequence[int], text: str, now: datetime) -> None:
        self._index, self._shelves, self.now = index, shelves, now
        self.offset = (now.utcoffset() or timedelta()).total_seconds()
        self._rows, chars = index.size(shelves)
        self.usual_length = max(chars / max(self._rows, 1), 1)
        speakers = {
            name: n / self._rows for name, n in index.speakers(shelves).items() if len(name) > 1
        }
        newest = (row.at for shelf in shelves for row in index.newest(Stretch.of(shelf), 1))
        latest = datetime.fromtimestamp(max(filter(None, newest), default=0), now.tzinfo).year
        years = sorted({now.year, *range(latest - YEARS + 2, latest + 1)})
        self.query: Query = read_query(text, now.date(), years, speakers)
        self.periods = [seconds_of(span, now.tzinfo) for span in self.query.spans]
        self.stretches = [Stretch.of(shelf) for shelf in shelves] + [
            Stretch.of(shelf, *period) for shelf in shelves for period in self.periods
        ]
        self._counts = index.counts(shelves, self.query.terms)
        self.weights = self._heaviest(self.query.terms, self._counts, MAX_TERMS)
        self.worth = {term: part * self.rarity(term) for term, part in self.query.words.items()}
        self.whole = sum(self.worth.values())

    def rarity(self, term: str) -> float:
        return math.log(1 + (self._rows + 1) / (self._counts.get(term, 1) + 0.5))

    def candidates(self, seeds: int, spare: int = 0) -> dict[int, int]:
        """Rows and their rough ranks. Each shelf brings its own, and so does each span of days.

        `spare` more are taken from each, without reading further for them.
        """
        found: list[list[int]] = []
        filled = [shelf for shelf in self._shelves if self._index.size([shelf])[0]]
        share = min(1, 2 / max(len(filled), 1))
        wanted, budget = max(int(seeds * share), 5) + spare, int(seeds * POSTINGS * share)
        for shelf in filled:
            dated = (Stretch.of(shelf, since - DAY, until + DAY) for since, until in self.periods)
            stretches = [stretch for stretch in dated if self._index.newest(stretch, 1)]
            found.append(self._best(self.weights, Stretch.of(shelf), wanted, budget))
            for stretch in stretches:
                part = wanted * 2 // 3 // len(stretches) + 1
                best = self._best(self.weights, stretch, part, budget // 2 // len(stretches))
                found.append(
                    best + [row.n for row in self._index.newest(stretch, part - len(best))]
                )
        return {n: rank for numbers in found for rank, n in enumerate(numbers)}

    def echo(self, best: Iterable[Row]) -> dict[str, float]:
        """Telling terms that the best hits add to the query. Rows on the same matter use them."""
        shares: dict[str, float] = defaultdict(float)
        for rank, row in enumerate(best, 2):
            for term in terms_of(row.reduced[:400]).difference(self.query.terms):
                if len(term) > 1:
                    shares[term] += 1 / rank
        counts = {t: n for t, n in self._index.counts(self._shelves, shares).items() if n > 1}
        self._counts |= counts
        return self._heaviest(shares, counts, ECHO_TERMS)

    def related(self, best: Sequence[Row]) -> set[int]:
        """Rows from the best hits' days, and rows worded like them."""
        found: set[int] = set()
        echo = self.echo(best)
        for shelf in {Stretch(row.n, row.n).shelf for row in best}:
            found.update(self._best(echo, Stretch.of(shelf), RELATED, RELATED * POSTINGS))
        for day in {Stretch.of(Stretch(r.n, r.n).shelf, r.at, r.at) for r in best if r.at}:
            found.update(row.n for row in self._index.newest(day, RELATED))
        return found

    def rows(self, numbers: Iterable[int], reach: int = REACH) -> list[Row]:
        return self._index.around(numbers, reach, PAUSE)

    def _heaviest(
        self, terms: Mapping[str, float], present: Iterable[str], limit: int
    ) -> dict[str, float]:
        weighed = [(terms[term] * self.rarity(term), term) for term in present]
        return {term: weight for weight, term in heapq.nlargest(limit, weighed)}

    def _best(
        self, weights: Mapping[str, float], stretch: Stretch, wanted: int, budget: int
    ) -> list[int]:
        scores: dict[int, float] = defaultdict(float)
        most = budget // 3 + 1  # for one term, so that it never decides alone
        for term, weight in weights.items():
            if budget <= 0:
                break
            numbers = self._index.holding([term], stretch, most)
            budget -= len(numbers) + 150  # finding the list has a price too
            for n in numbers:
                scores[n] += weight
        return sorted(scores, key=scores.__getitem__, reverse=True)[:wanted]
