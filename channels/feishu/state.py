"""The little that must outlive a restart. It holds ids and times, and nothing that was said."""

import json
from pathlib import Path
from typing import Any

from brain.sqlite import Database, Migrations
from brain.storage import open_database
from brain.values import Json

_migrations = Migrations("feishu")


@_migrations()
def create_notes(database: Database) -> None:
    database.execute("create table notes (kind, key, value, primary key (kind, key))")


class State:
    """JSON values by kind and key. Losing the last few to a power cut loses no message."""

    def __init__(self, folder: Path) -> None:
        self._database = open_database(folder / "feishu.db", _migrations, durable=False)

    def get(self, kind: str, key: str = "") -> Any:
        query = "select value from notes where kind = ? and key = ?"
        row = self._database.execute(query, [kind, key]).fetchone()
        return json.loads(row[0]) if row else None

    def all(self, kind: str) -> Json:
        rows = self._database.execute("select key, value from notes where kind = ?", [kind])
        return {key: json.loads(value) for key, value in rows}

    def put(self, kind: str, key: str, value: object) -> None:
        if value != self.get(kind, key):
            row = [kind, key, json.dumps(value)]
            self._database.execute("replace into notes values (?, ?, ?)", row)

    def drop(self, kind: str, key: str) -> None:
        self._database.execute("delete from notes where kind = ? and key = ?", [kind, key])

    def close(self) -> None:
        self._database.close()
