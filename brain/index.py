"""What is known about threads without opening them. All of it is rebuilt from the journals."""

import sqlite3
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from brain.people import Place, Scope
from brain.sqlite import Database, Migrations
from brain.state import State
from brain.storage import open_database
from brain.values import Frozen

migrations = Migrations("threads")


@migrations()
def create(db: Database) -> None:
    db.executescript("""
        create table threads (
            id text primary key, chat text, place text, scope text, agent text, parent text,
            title text, turns integer, updated text, entered text,
            busy integer,  -- a turn is under way or about to be
            size integer   -- of the journal when nothing was left to do; null if something is
        );
        create index current on threads (place, scope, entered);
        create index by_parent on threads (parent);
        create index by_scope on threads (scope, updated);
        create table asks (
            card text primary key, thread text, chat text, requester text, summary text, at text,
            copies integer
        );
        create index by_thread on asks (thread);
        create table snapshots (thread text primary key, size integer, shape text, state text);
    """)


@dataclass(frozen=True)
class Row:
    id: str
    chat: str
    place: str
    scope: Scope
    agent: str
    parent: str
    title: str
    turns: int
    updated: str
    entered: str | None
    busy: bool
    size: int | None


class OpenAsk(Frozen):
    card: str
    thread: str
    chat: str
    requester: str
    summary: str
    at: datetime
    copies: int


class Index:
    def __init__(self, path: Path) -> None:
        try:
            self._db = open_database(path, migrations, durable=False)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
            for file in path.parent.glob(f"{path.name}*"):
                file.unlink()
            self._db = open_database(path, migrations, durable=False)

    def save(self, state: State, size: int) -> None:
        opened, agent = state.opened, state.opened.agent
        row = (
            *(opened.thread, opened.place.chat, opened.place.key, opened.scope),
            *(agent.name, agent.parent, state.title, state.turns, state.updated.isoformat()),
            state.entered and state.entered.isoformat(),
            bool(state.turn or state.waiting or state.work),
            size if state.settled else None,
        )
        with self._db.atomic():
            self._db.execute("replace into threads values (?,?,?,?,?,?,?,?,?,?,?,?)", row)
            self._db.execute("delete from asks where thread = ?", [opened.thread])
            for work in state.asks:
                assert work.judged and work.card
                summary = "; ".join(f"{t.permission} {t.target[:200]}" for t in work.judged.touches)
                ask = (
                    *(work.card.id, opened.thread, opened.place.chat, work.requester.name),
                    *(summary or work.judged.tool, work.judged.at.isoformat()),
                    len(state.cards[work.card.id].copies),
                )
                self._db.execute("replace into asks values (?,?,?,?,?,?,?)", ask)

    def drop(self, thread: str) -> None:
        for table, column in ("threads", "id"), ("asks", "thread"), ("snapshots", "thread"):
            self._db.execute(f"delete from {table} where {column} = ?", [thread])

    def current(self, place: Place, scope: Scope) -> str | None:
        where = "place = ? and scope = ? and entered is not null and agent = 'main'"
        rows = self._rows(f"{where} order by entered desc limit 1", place.key, scope)
        return rows[0].id if rows else None

    def find(self, thread: str) -> Row | None:
        return next(iter(self._rows("id = ?", thread)), None)

    def recent(self, scope: Scope | None = None, limit: int = -1) -> list[Row]:
        where, values = ("scope = ?", [scope]) if scope else ("true", [])
        return self._rows(f"{where} order by updated desc limit ?", *values, limit)

    def children(self, thread: str) -> list[Row]:
        return self._rows("parent = ? order by updated", thread)

    def settled_sizes(self) -> dict[str, int | None]:
        return dict(self._db.execute("select id, size from threads"))

    def asks(self) -> list[OpenAsk]:
        return [OpenAsk(**row) for row in self._db.query("select * from asks order by at")]

    def snapshot(self, thread: str) -> tuple[int, State] | None:
        """A state and the journal's size at it, so that a long journal is read from there."""
        query = "select size, state from snapshots where thread = ? and shape = ?"
        if not (row := self._db.execute(query, [thread, _shape()]).fetchone()):
            return None
        try:
            return row[0], State.model_validate_json(row[1])
        except ValidationError:
            return None

    def save_snapshot(self, state: State, size: int) -> None:
        row = state.opened.thread, size, _shape(), state.model_dump_json()
        self._db.execute("replace into snapshots values (?,?,?,?)", row)

    def _rows(self, where: str, *values: Any) -> list[Row]:
        return [
            Row(*row) for row in self._db.execute(f"select * from threads where {where}", values)
        ]


def _shape() -> str:
    """A snapshot from a release with other fields would lack what they fold."""
    return ",".join(State.model_fields)
