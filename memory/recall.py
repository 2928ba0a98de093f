"""Finds things in the store. Which scopes a search may read is decided here and nowhere else."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from datetime import date, datetime, tzinfo
from typing import TYPE_CHECKING

from brain.people import OWNER_SCOPE, Scope, is_group
from brain.values import now
from memory.dates import Span
from memory.embeddings import Embeddings
from memory.facts import EVERYONE
from memory.index import Row, Stretch
from memory.picking import pick, strength
from memory.ranking import Signals, feedback, leaders, measure, shortlist, total
from memory.records import Hit, Record
from memory.search import Search, seconds_of
from memory.settings import MemorySettings
from memory.store import Store, reporting
from memory.terms import needle

if TYPE_CHECKING:
    from memory.meaning import Encode

SEEDS, SEEDS_WITH_MEANING = 80, 50  # the model brings candidates of its own, and takes time
UNASKED_SEEDS, UNASKED_HITS = 12, 3


class Recall:
    """Synchronous, and for the same one thread as its store."""

    def __init__(
        self,
        store: Store,
        zone: tzinfo,
        settings: MemorySettings,
        clock: Callable[[], datetime] = now,
        encode: Encode | None = None,
    ) -> None:
        self._store, self._zone, self._settings, self._clock = store, zone, settings, clock
        self.embeddings = Embeddings(settings.embeddings, encode)

    @reporting()
    def search(
        self, scope: Scope, query: str, limit: int = 10, *, groups: bool = False, used: bool = False
    ) -> list[Hit]:
        """`groups` adds them to the owner's scope, and to no other. `used` counts a use of each."""
        search = self.begin(scope, query, groups)
        rows, signals = self.weigh(search, limit)
        grounds = (
            signals[name] for name in ("window", "kin", "date", "meaning") if name in signals
        )
        found = zip(total(signals), rows, *grounds, strict=True)
        # A fact that is shared with a group stands on two shelves.
        scored = {row.record: (score, row) for score, row, *why in found if max(why) > 0}
        return self._hits(pick(search, scored.values(), limit), used)

    @reporting()
    def unasked(self, scope: Scope, message: str, known: Collection[str] = ()) -> list[Hit]:
        """The few strong hits worth attaching to a message. `known` ids are in context already."""
        room = self._settings.recall_chars
        shelves = self._shelves(scope, groups=False)
        if not room or not self._store.index.size(shelves)[0]:
            return []
        search = self._begin(shelves, message)
        if search.query.small_talk or not search.weights:
            return []
        numbers = search.candidates(UNASKED_SEEDS, spare=min(len(known), 2 * UNASKED_SEEDS))
        rows = [
            row
            for row in search.rows(numbers, reach=0)
            if row.id not in known and _strong(search, row, message)
        ]
        if not rows:
            return []
        scored = zip(total(measure(search, rows)), rows, strict=True)
        unique = {row.reduced: (score, row) for score, row in sorted(scored)}
        chosen = pick(search, unique.values(), UNASKED_HITS)
        shown = []
        for place, (score, row) in enumerate(chosen):
            later = sum(min(len(r.text), room // len(chosen)) for _, r in chosen[place + 1 :])
            if text := _excerpt(row.text, search.weights, room - later):
                shown.append((score, row._replace(text=text)))
                room -= len(text)
        return self._hits(shown, used=True)

    @reporting()
    def between(
        self, scope: Scope, first: date, last: date, limit: int = 200, *, groups: bool = False
    ) -> list[Record]:
        """These days in the owner's zone, both included, earliest first. Facts are cut last."""
        since, until = seconds_of(Span(first, last), self._zone)
        shelves, index = self._shelves(scope, groups), self._store.index
        rows = [row for shelf in shelves for row in index.between(shelf, since, until, limit)]
        rows = sorted(rows, key=lambda r: (r.kind != "fact", r.at, r.n))[:limit]
        return list(dict.fromkeys(self._records(sorted(rows, key=lambda r: (r.at, r.n)))))

    @reporting()
    def latest(self, scope: Scope, limit: int) -> list[Record]:
        """The scope's newest records, without its facts."""
        index = self._store.index
        shelf = index.shelves().get((scope, False))
        return self._records(index.newest(Stretch.of(shelf), limit) if shelf else [])

    def embed(self, limit: int = 32) -> int:
        """Embed some rows that lack it, at about 25 ms each. Returns 0 when there is no more."""
        if meaning := self.embeddings.meaning:
            with self.embeddings.guarded():
                for scope in self._store.scopes():
                    self._store.refresh(scope)
                return meaning.embed(self._store.index, limit)
        return 0

    def begin(self, scope: Scope, query: str, groups: bool = False) -> Search:
        return self._begin(self._shelves(scope, groups), query)

    def _begin(self, shelves: list[int], query: str) -> Search:
        moment = self._clock().astimezone(self._zone)
        return Search(self._store.index, shelves, query, moment)

    def weigh(self, search: Search, limit: int = 10) -> tuple[list[Row], Signals]:
        """The shortlist and its signals. A first, rough ranking says where else to look."""
        seeds = max(limit, SEEDS_WITH_MEANING if self.embeddings.meaning else SEEDS)
        ranks, index = search.candidates(seeds), self._store.index
        rows = search.rows(ranks)
        first = [row for row in rows if ranks.get(row.n, seeds) < 15]
        further = search.related(leaders(first, measure(search, first)))
        meaning, asked = self.embeddings.meaning, None
        if meaning and search.query.words:
            with self.embeddings.guarded():
                asked = meaning.encode(search.query.text)
                further.update(meaning.nearest(index, search.stretches, asked))
        rows += search.rows(further.difference(row.n for row in rows), reach=0)
        rows, signals = shortlist(rows, measure(search, rows), seeds + 40)
        if meaning and asked is not None:
            with self.embeddings.guarded():
                signals |= meaning.measure(index, rows, asked)
        return rows, signals | feedback(search, rows, leaders(rows, signals))

    def _shelves(self, scope: Scope, groups: bool) -> list[int]:
        scopes = {scope}
        if groups and scope == OWNER_SCOPE:
            scopes.update(filter(is_group, self._store.scopes()))
        for each in scopes | {OWNER_SCOPE}:  # whose shared facts may have changed
            self._store.refresh(each)
        shelves = self._store.index.shelves()
        return [n for (reader, _), n in shelves.items() if reader in scopes or reader == EVERYONE]

    def _hits(self, scored: list[tuple[float, Row]], used: bool) -> list[Hit]:
        if used and scored:
            self._store.index.count_use(row.n for _, row in scored)
        records = self._records(row for _, row in scored)
        return [Hit(record, score) for record, (score, _) in zip(records, scored, strict=True)]

    def _records(self, rows: Iterable[Row]) -> list[Record]:
        records = (row.record for row in rows)
        return [replace(r, at=r.at and r.at.astimezone(self._zone)) for r in records]


def _strong(search: Search, row: Row, message: str) -> bool:
    """A curated fact needs one telling word; anything else must hold much of the message."""
    words, share = strength(search, row)
    if row.kind == "fact":
        return share >= 0.5 or (words >= 1 and share >= 0.15) or words >= 3
    enough = share >= 0.9 or (words >= 2 and share >= 0.4)
    return enough and row.text.strip() != message.strip()


def _excerpt(text: str, terms: Iterable[str], chars: int) -> str:
    """The part around the most telling term."""
    if len(text) <= chars:
        return text
    if chars < 20:
        return ""
    lower = text.lower()
    at = next((at for term in terms if (at := lower.find(needle(term).strip())) >= 0), 0)
    start = min(max(at - chars // 3, 0), len(text) - chars + 2)
    end = start + chars - 2
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
