"""channels.db: messages not yet handled, and what has been learnt about chats and owners."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from brain.secrets import Secrets
from brain.sqlite import Database, Migrations
from brain.storage import open_database
from channels.platform import Incoming

REMEMBER_SECONDS = 14 * 86_400  # far longer than any platform redelivers

migrations = Migrations("channels")


@migrations()
def create(db: Database) -> None:
    db.executescript("""
        create table inbox (key text unique, lane text, at real, message text);  -- null when done
        create index pending on inbox (lane) where message is not null;
        create index by_age on inbox (at);
        create table owners (channel text, user text, primary key (channel, user));
        create table chats (
            address text primary key, is_group integer, title text, user text, enabled integer,
            seen real, moved_to text
        );
        create table asides (place text primary key, at real);
        create table warnings (text text primary key, at real);  -- a hash of it
    """)


def open_store(home: Path) -> Database:
    return open_database(home / "channels.db", migrations)


def key_of(message: Incoming) -> str:
    return f"{message.place.channel}:{message.key}"


class Inbox:
    """Each chat has a lane, which is handled in order. A key is taken only once."""

    def __init__(self, db: Database, secrets: Secrets) -> None:
        self._db, self._secrets = db, secrets

    def add(self, messages: Iterable[Incoming]) -> list[Incoming]:
        """Returns those that are new. What yields them writes within the same transaction."""
        at, new = time.time(), []
        self._db.execute("begin immediate")
        with self._db.conn:
            for message in messages:
                row = key_of(message), message.place.key, at, self._json(message)
                if self._db.execute("insert or ignore into inbox values (?,?,?,?)", row).rowcount:
                    new.append(message)
            self._db.execute(
                "delete from inbox where at < ? and message is null", [at - REMEMBER_SECONDS]
            )
        return new

    def lacks(self, message: Incoming) -> bool:
        query = "select 1 from inbox where key = ?"
        return not self._db.execute(query, [key_of(message)]).fetchone()

    def lanes(self) -> list[str]:
        query = "select distinct lane from inbox where message is not null"
        return [lane for (lane,) in self._db.execute(query)]

    def first(self, lane: str, limit: int = 1) -> list[tuple[Incoming, float]]:
        """The oldest messages, with the time of their arrival."""
        query = "select message, at from inbox where lane = ? and message is not null"
        rows = self._db.execute(f"{query} order by rowid limit ?", [lane, limit])
        return [(Incoming.model_validate_json(message), at) for message, at in rows]

    def merge(self, whole: Incoming, rest: Sequence[Incoming]) -> None:
        with self._db.atomic():
            self._set(whole, self._json(whole))
            for message in rest:
                self._set(message, None)

    def done(self, message: Incoming) -> None:
        # No flush: if a power cut undoes this, the thread knows the key and ignores the repeat.
        self._db.execute("pragma synchronous = normal")
        try:
            self._set(message, None)
        finally:
            self._db.execute("pragma synchronous = full")

    def _set(self, message: Incoming, value: str | None) -> None:
        self._db.execute("update inbox set message = ? where key = ?", [value, key_of(message)])

    def _json(self, message: Incoming) -> str:
        return self._secrets.to_json(message.model_dump()).decode()
