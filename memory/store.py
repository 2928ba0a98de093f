"""Keeps facts and records by scope, and the index in step with them.

Files are written before the index, which catches up whenever it is found behind. So a crash, a
hand edit and another process's change are all the same case.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from brain.people import OWNER_SCOPE, Scope
from brain.secrets import Secrets
from brain.values import now
from brain.words import Problem, Words
from memory.facts import EVERYONE, SCOPE, Fact, Facts
from memory.index import Index, Row, Stretch
from memory.keeping import Archive, Forgotten, Tombstones
from memory.records import BUTLER, Record, digest
from memory.terms import STOP, fold, is_cjk, terms

BATCH = 2000  # records in one transaction: another process waits no longer than that takes
MIN_QUOTE = 8  # a shorter fact occurs in other texts by chance

BAD_SCOPE = Words(
    "{scope!r} is not a scope. One is owner, group-<channel>-<id> or dm-<channel>-<id>.",
    "{scope!r} 不是有效的范围，应为 owner、group-<渠道>-<id> 或 dm-<渠道>-<id>。",
)
EMPTY = Words("There is nothing to remember.", "没有要记住的内容。")
NO_SUCH = Words("Nothing in memory has the id {id}.", "记忆里没有编号为 {id} 的内容。")
WAS_FORGOTTEN = Words("That was forgotten on request.", "这条内容已按要求遗忘。")
FAILED = Words(
    "Memory could not be read or written: {why}. If its index is damaged, run "
    "`guanjia memory reindex`.",
    "记忆读写失败：{why}。如果是索引损坏，请运行 `guanjia memory reindex`。",
)

Progress = Callable[[int], object]


class NoSuch(Problem):
    pass


class Erased(NamedTuple):
    facts: list[Fact]
    records: list[Record]


def checked(scope: str) -> Scope:
    if not SCOPE.fullmatch(scope):
        raise Problem(BAD_SCOPE.format(scope=scope))
    return Scope(scope)


@contextmanager
def reporting() -> Iterator[None]:
    """A full disk or a damaged index reaches the person as a Problem."""
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        raise Problem(FAILED.format(why=error)) from error


class Store:
    """Synchronous, and for one thread at a time. Other processes may use the same home."""

    def __init__(self, home: Path, secrets: Secrets) -> None:
        self.folder = home / "memory"
        self.private = home / "recall"
        self._secrets = secrets
        self._folders: dict[Scope, Facts] = {}
        self._archive = Archive(self.private / "kept")
        self._tombstones = Tombstones(home)

    @cached_property
    def index(self) -> Index:
        index = Index(self.private / "index.db")
        self._catch_up(index)
        return index

    def close(self) -> None:
        if index := vars(self).pop("index", None):
            index.close()

    @reporting()
    def scopes(self) -> list[Scope]:
        names = {path.name for path in self.folder.glob("*/")}
        names |= {scope for scope, _ in self.index.shelves()}
        return sorted(Scope(name) for name in names if SCOPE.fullmatch(name))

    def files(self, scope: Scope) -> Facts:
        """The folder as it is, with no regard for tombstones or secrets."""
        if scope not in self._folders:
            self._folders[scope] = Facts(self.folder / checked(scope))
        return self._folders[scope]

    def forgotten(self, scope: Scope) -> Forgotten:
        return self._tombstones.read(checked(scope))

    @reporting()
    def facts(self, scope: Scope, *, shared: bool = False) -> list[Fact]:
        """The scope's own, dormant ones too; with `shared`, also the owner's that it may see."""
        gone = self.forgotten(scope)
        own = [self._scrubbed(f) for f in self.files(scope).all() if not gone.hides_fact(f)]
        lent = self.facts(OWNER_SCOPE) if shared and scope != OWNER_SCOPE else []
        hidden = {"sources": (), "history": (), "shared": ()}
        return own + [f.changed(**hidden) for f in lent if {scope, EVERYONE} & set(f.shared)]

    @reporting()
    def save(self, scope: Scope, fact: Fact) -> Fact:
        fact = self._scrubbed(fact)
        if not fact.text:
            raise Problem(EMPTY)
        if self.forgotten(scope).hides_fact(fact):
            raise Problem(WAS_FORGOTTEN)
        self.files(scope).save(fact)
        return fact

    def remember(
        self, scope: Scope, text: str, sources: tuple[str, ...] = (), topic: str = "", by: str = ""
    ) -> Fact:
        """Keep a person's words as they are. Saying the same again confirms the fact."""
        fact = self._scrubbed(Fact(text=text, sources=sources, topic=topic, by=by))
        for known in self.facts(scope):
            if known.text.split() == fact.text.split() and known.by == by:
                if known.origin == "owner" and known.status == "active":
                    return known  # a file written by hand stays as it is
                origin = "owner" if known.origin == "owner" else "said"
                return self.save(scope, known.confirmed(sources, now()).changed(origin=origin))
        return self.save(scope, fact)

    def note(self, scope: Scope, fact: Fact) -> Fact:
        """Keep a model's words. The same again changes nothing, unless it is better founded."""
        fact = self._scrubbed(fact.changed(origin="agent"))
        for known in self.facts(scope):
            if known.text.split() == fact.text.split() and known.by == fact.by:
                if known.origin == "owner" or known.confirmations or not fact.confirmations:
                    return known
                return self.save(scope, known.confirmed(fact.sources, now()))
        return self.save(scope, fact)

    def share(self, id: str, scopes: Iterable[str]) -> Fact:
        """Set who else sees one of the owner's facts: scopes, EVERYONE, or nobody."""
        shared = tuple(scope if scope == EVERYONE else checked(scope) for scope in scopes)
        for fact in self.facts(OWNER_SCOPE):
            if id in (fact.id, f"{OWNER_SCOPE}/{fact.id}"):
                return self.save(OWNER_SCOPE, fact.changed(shared=shared))
        raise Problem(NO_SUCH.format(id=id))

    @reporting()
    def add(
        self,
        records: Iterable[Record],
        watermarks: Mapping[str, int] | None = None,
        progress: Progress | None = None,
    ) -> int:
        """Add those not yet there and not forgotten, then move the threads' watermarks.

        Messages are only indexed, since their journals keep them. Returns how many were new.
        """
        added = seen = 0
        stream = iter(records)
        while batch := list(islice(stream, BATCH)):
            by_scope = defaultdict(list)
            for record in batch:
                if record.text.strip():
                    by_scope[record.scope].append(replace(record, text=self._scrub(record.text)))
            for scope, own in by_scope.items():
                added += self._enter(self.index, checked(scope), own)
            seen += len(batch)
            if progress:
                progress(seen)
        for thread, seq in (watermarks or {}).items():
            with self.index.writing():
                self.index.set_mark(f"thread {thread}", max(seq, self.watermark(thread)))
        return added

    @reporting()
    def watermark(self, thread: str) -> int:
        """The last journal event fed from this thread; 0 again once the index is rebuilt."""
        return int(self.index.mark(f"thread {thread}") or 0)

    @reporting()
    def reindex(self, further: Iterable[Record] = (), progress: Progress | None = None) -> int:
        """Rebuild from the files and from `further`, the journals' messages. Returns the size."""
        try:
            with self.index.writing():
                self.index.clear()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise
            self.close()
            for path in self.private.glob("index.db*"):
                path.unlink()
        self._catch_up(self.index, progress)
        self.add(further, progress=progress)
        for scope in self.scopes():
            self.refresh(scope)
        shelves = self.index.shelves()
        return self.index.size(n for (scope, _), n in shelves.items() if scope != EVERYONE)[0]

    @reporting()
    def forget(self, scope: Scope, id: str) -> Erased:
        """Forget a fact with its source items and whatever quotes it, or a record."""
        with self.index.writing():
            known, shelf = self.facts(scope), self.index.shelf(scope)
            facts = [fact for fact in known if id in (fact.id, f"{scope}/{fact.id}")]
            ids = [source for fact in facts for source in fact.sources] if facts else [id]
            found = [row for id in ids for row in self.index.named(shelf, id)]
            for fact in facts:
                for text in fact.wordings:
                    found += self._quoting(shelf, text)
            said = [r.text for r in found if r.speaker != BUTLER and len(r.text) >= MIN_QUOTE]
            found += [echo for row in found for echo in self._echoes(shelf, row)]
            records = {row.record.key: row.record for row in found}
            if not facts and not records:
                raise NoSuch(NO_SUCH.format(id=id))
            self._tombstones.add(scope, facts, records, said)
            gone = self.forgotten(scope)
            facts = [fact for fact in known if gone.hides_fact(fact)]
            for fact in facts:
                self.files(scope).delete(fact.id)
            self._archive.drop(scope, [r for r in records.values() if r.kind != "message"])
            self.refresh(scope)
        return Erased(facts, list(records.values()))

    def refresh(self, scope: Scope) -> None:
        """Bring the index up to the scope's fact files and tombstones. Usually a few stats."""
        stamps = sorted(self.files(scope).stamps().items()), self._tombstones.stamp(scope)
        stamp, index = digest(repr(stamps)), self.index
        if (index.mark(f"files {scope}") or digest(repr(([], ())))) == stamp:
            return
        with index.writing():
            index.delete(index.shelf(scope), self.forgotten(scope).items)
            wanted: dict[int, set[Record]] = defaultdict(set)
            for fact in self.facts(scope):
                text = f"{fact.topic}: {fact.text}" if fact.topic else fact.text
                record = Record(f"{scope}/{fact.id}", scope, text, "fact", at=fact.last_seen)
                lent = fact.shared if scope == OWNER_SCOPE else ()
                for reader in [EVERYONE] if EVERYONE in lent else [scope, *lent]:
                    if fact.status == "active":
                        wanted[index.shelf(reader, facts=True)].add(record)
            for (reader, holds_facts), shelf in index.shelves().items():
                if holds_facts and scope in (reader, OWNER_SCOPE):
                    rows = index.newest(Stretch.of(shelf))
                    there = {row.record for row in rows if row.scope == scope}
                    index.delete(shelf, (record.key for record in there - wanted[shelf]))
                    index.insert(shelf, sorted(wanted[shelf] - there, key=lambda r: r.id))
            index.set_mark(f"files {scope}", stamp)

    def _enter(
        self, index: Index, scope: Scope, records: list[Record], batch: Path | None = None
    ) -> int:
        with index.writing():
            gone, shelf = self.forgotten(scope), index.shelf(scope)
            new = [r for r in index.missing(shelf, records) if not gone.hides_record(r)]
            if not batch and (kept := [record for record in new if record.kind != "message"]):
                batch = self._archive.keep(scope, kept)
            index.insert(shelf, new)
            if batch:
                index.set_mark(f"kept {scope} {batch.name}", 1)
        return len(new)

    def _catch_up(self, index: Index, progress: Progress | None = None) -> None:
        done = 0
        for batch in self._archive.batches():
            scope = Scope(batch.parent.name)
            if not index.mark(f"kept {scope} {batch.name}"):
                done += self._enter(index, scope, self._archive.read(batch), batch)
                if progress:
                    progress(done)

    def _echoes(self, shelf: int, row: Row) -> list[Row]:
        """What may repeat a message in other words: the replies to it, and summaries of it."""
        if row.kind != "message":
            return []
        near = sorted(self.index.around([row.n], reach=20, seconds=86400), key=lambda r: r.place)
        replies = takewhile(lambda r: r.speaker == BUTLER, (r for r in near if r.place > row.place))
        summaries = self.index.summaries(shelf, row.thread)
        return [*replies, *(s for s in summaries if s.record.seq >= row.record.seq)]

    def _quoting(self, shelf: int, text: str) -> list[Row]:
        """What holds these very words, and what a model wrote with all of their telling terms."""
        quote = fold(text).strip(" .!。")
        telling = sorted(t for t in terms(quote) if STOP.isdisjoint(t) or not is_cjk(t))[:40]
        if len(quote) < MIN_QUOTE or len(telling) < 2:
            return []
        rows = self.index.around(self.index.holding(telling, Stretch.of(shelf)), reach=0)
        reworded = len(telling) > 2
        return [
            row
            for row in rows
            if quote in fold(row.text)
            or (reworded and (row.speaker == BUTLER or row.kind == "summary"))
        ]

    def _scrub(self, text: str) -> str:
        return self._secrets.scrub(text.encode(errors="replace").decode())  # no lone surrogates

    def _scrubbed(self, fact: Fact) -> Fact:
        history = tuple(h.model_copy(update={"text": self._scrub(h.text)}) for h in fact.history)
        text, topic = self._scrub(fact.text).strip(), self._scrub(fact.topic)
        return fact.changed(text=text, topic=topic, history=history)
