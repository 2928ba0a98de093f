"""What the index is rebuilt from, besides facts and journals: kept records, and tombstones.

Both lie outside `memory/`, so that neither git nor an Undo ever touches them.
"""

import json
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from brain.checking import check, read_json
from brain.people import Scope
from brain.storage import NEWER, write_atomically
from brain.values import Frozen
from brain.words import Problem
from memory.facts import Fact
from memory.records import Record, digest


class Forgotten(Frozen):
    """One scope's tombstones. They hold no text."""

    version: Literal[1] = 1
    facts: frozenset[str] = frozenset()
    items: frozenset[str] = frozenset()  # keys of records; a journal item's is "<thread>:<seq>"
    texts: frozenset[str] = frozenset()  # digests

    def hides_record(self, record: Record) -> bool:
        return record.key in self.items or (
            bool(self.texts) and record.kind != "message" and digest(record.text) in self.texts
        )

    def hides_fact(self, fact: Fact) -> bool:
        """A person may say it again; the dream and an import may not bring it back."""
        if fact.origin == "owner":  # the file's name may be used again for something else
            return fact.id in self.facts and digest(fact.text) in self.texts
        if fact.id in self.facts or fact.origin == "said":
            return fact.id in self.facts
        known = digest(fact.text) in self.texts and not fact.heard
        return known or not self.items.isdisjoint(fact.sources)


class Tombstones:
    def __init__(self, home: Path) -> None:
        self._folder = home / "recall" / "forgotten"

    def stamp(self, scope: Scope) -> tuple[int, ...]:
        try:
            stat = self._path(scope).stat()
        except FileNotFoundError:
            return ()
        return stat.st_ino, stat.st_size, stat.st_ctime_ns

    def read(self, scope: Scope) -> Forgotten:
        path = self._path(scope)
        return check(Forgotten, read_json(path), path) if path.exists() else Forgotten()

    def add(
        self, scope: Scope, facts: Collection[Fact], items: Iterable[str], said: Iterable[str] = ()
    ) -> None:
        old = self.read(scope)
        texts = (text for fact in facts for text in fact.wordings)
        new = Forgotten(
            facts=old.facts.union(fact.id for fact in facts),
            items=old.items.union(items, *(fact.sources for fact in facts)),
            texts=old.texts.union(map(digest, [*texts, *said])),
        )
        write_atomically(self._path(scope), new.model_dump_json(indent=1))

    def _path(self, scope: Scope) -> Path:
        return self._folder / f"{scope}.json"


class Archive:
    """Records that no journal holds. Each batch is one file, so a crash tears nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def batches(self, scope: str = "*") -> list[Path]:
        return sorted(self._folder.glob(f"{scope}/[0-9]*.json"))

    def keep(self, scope: Scope, records: Iterable[Record]) -> Path:
        path = self._folder / scope / f"{time.time_ns()}.json"
        self._write(path, records)
        return path

    def read(self, path: Path) -> list[Record]:
        batch, scope = read_json(path), Scope(path.parent.name)
        if batch["version"] != 1:
            raise Problem(NEWER.format(path=path))
        records = ((Record(scope=scope, **fields), fields["at"]) for fields in batch["records"])
        return [replace(record, at=at and datetime.fromisoformat(at)) for record, at in records]

    def drop(self, scope: Scope, records: Collection[Record]) -> None:
        ids, keys = (
            {json.dumps(r.id, ensure_ascii=False) for r in records},
            {r.key for r in records},
        )
        for path in self.batches(scope) if records else ():
            text = path.read_text(encoding="utf-8")
            if any(id in text for id in ids):
                self._write(path, [record for record in self.read(path) if record.key not in keys])

    def _write(self, path: Path, records: Iterable[Record]) -> None:
        names = ("id", "kind", "thread", "speaker", "at", "text")
        listed = [{name: getattr(record, name) for name in names} for record in records]
        batch = {"version": 1, "records": listed}
        write_atomically(path, json.dumps(batch, ensure_ascii=False, default=datetime.isoformat))
