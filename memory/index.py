"""The search index. Everything in it can be rebuilt.

Each scope has two shelves, one for facts and one for the rest. A row's number is its shelf, its
day and a serial, so a scope or a span of days is a range of numbers that FTS5 can seek to:
a search never reads what it may not see, and never waits for another scope's bulk.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from brain.people import Scope
from brain.sqlite import Database, Migrations
from brain.storage import open_database
from memory.dates import day_terms
from memory.records import Kind, Record
from memory.terms import fold, reduce, terms_of

DAY = 86400
_SERIAL_BITS, _DAY_BITS = 30, 16
_LAST_DAY = (1 << _DAY_BITS) - 1
_ROWS, _CHARS, _SPEAKER = "#rows", "#chars", "@"  # counted beside the terms
_EACH = "(select value from json_each(?))"
_ROW = "r.n, r.id, r.scope, r.kind, r.thread, r.place, r.speaker, r.at, r.text, r.reduced, r.uses"

migrations = Migrations("recall")


@migrations()
def create_tables(db: Database) -> None:
    db.executescript("""
        create table shelves (shelf integer primary key, scope text, facts integer,
            unique (scope, facts));
        create table records (n integer primary key, shelf integer, key text, id text, scope text,
            kind text, thread text, place integer, speaker text, at real, text text, reduced text,
            uses integer default 0, unique (shelf, key));
        create index neighbours on records (shelf, thread, place);
        create virtual table postings using fts5(terms, content='', detail=none, columnsize=0,
            tokenize=ascii);
        create table counts (shelf integer, term text, count integer, primary key (shelf, term))
            without rowid;
        create table vectors (serial integer primary key autoincrement, n integer unique,
            mean blob, tokens blob);
        create table marks (name text primary key, value) without rowid;
    """)


class Row(NamedTuple):
    n: int
    id: str
    scope: Scope
    kind: Kind
    thread: str
    place: int
    speaker: str
    at: float | None
    text: str
    reduced: str
    uses: int

    @property
    def record(self) -> Record:
        at = None if self.at is None else datetime.fromtimestamp(self.at, UTC)
        return Record(self.id, self.scope, self.text, self.kind, self.thread, self.speaker, at)


class Stretch(NamedTuple):
    """A range of row numbers."""

    low: int
    high: int

    @classmethod
    def of(cls, shelf: int, since: float = 0, until: float = _LAST_DAY * DAY) -> Stretch:
        """Whole UTC days, so it may hold a little more than was asked."""
        return cls(_number(shelf, since), _number(shelf, until) + (1 << _SERIAL_BITS) - 1)

    @property
    def shelf(self) -> int:
        return self.low >> _DAY_BITS + _SERIAL_BITS


def _number(shelf: int, at: float) -> int:
    return (shelf << _DAY_BITS | min(max(int(at // DAY), 0), _LAST_DAY)) << _SERIAL_BITS


def _json(values: Iterable[object]) -> str:
    return json.dumps(list(values), ensure_ascii=False)


class Index:
    def __init__(self, path: Path) -> None:
        self._db = open_database(path, migrations, durable=False)
        self._sql = self._db.conn.execute
        self._sql("pragma secure_delete = on")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, which also keeps other processes' writers out. It nests."""
        if self._db.conn.in_transaction:
            yield
            return
        self._sql("begin immediate")
        with self._db.conn:
            yield

    def shelves(self) -> dict[tuple[str, bool], int]:
        """By scope, and whether it holds facts."""
        return {(s, bool(f)): n for n, s, f in self._sql("select * from shelves")}

    def shelf(self, scope: str, facts: bool = False) -> int:
        self._sql("insert or ignore into shelves values (null, ?, ?)", [scope, facts])
        return self.shelves()[scope, facts]

    def mark(self, name: str) -> Any:
        return next(iter(self._column("select value from marks where name = ?", name)), None)

    def set_mark(self, name: str, value: int | str) -> None:
        self._sql("insert or replace into marks values (?, ?)", [name, value])

    def missing(self, shelf: int, records: Iterable[Record]) -> list[Record]:
        fresh: dict[str, Record] = {}
        for record in records:
            fresh.setdefault(record.key, record)
        sql = f"select key from records where shelf = ? and key in {_EACH}"
        for key in self._column(sql, shelf, _json(fresh)):
            del fresh[key]
        return list(fresh.values())

    def insert(self, shelf: int, records: Sequence[Record]) -> None:
        serial = self.mark("serial") or 0
        last = "select coalesce(max(place), 0) from records where shelf = ? and thread = ?"
        places = {t: self._column(last, shelf, t)[0] for t in {r.thread for r in records}}
        rows = []
        for r in records:
            serial += 1
            places[r.thread] += 1
            at, folded = r.at.timestamp() if r.at else None, fold(r.text)
            reduced = reduce(folded) + "".join(f"{term} " for term in day_terms(folded))
            n, place = _number(shelf, at or 0) + serial, places[r.thread]
            row = Row(n, r.id, r.scope, r.kind, r.thread, place, r.speaker, at, r.text, reduced, 0)
            rows.append((row, r.key))
        rows.sort()  # FTS5 flushes whenever the numbers go down
        self._db.conn.executemany(
            f"insert into records ({_ROW.replace('r.', '')}, key, shelf) values ({'?, ' * 12}?)",
            [(*row, key, shelf) for row, key in rows],
        )
        self._post(shelf, [row for row, _ in rows], 1)
        self.set_mark("serial", serial)

    def delete(self, shelf: int, keys: Iterable[str]) -> None:
        rows = self._rows(f"records r where shelf = ? and key in {_EACH}", shelf, _json(keys))
        self._post(shelf, sorted(rows), -1)
        for table in "records", "vectors":
            self._sql(f"delete from {table} where n in {_EACH}", [_json(row.n for row in rows)])
        if rows:
            self._sql("delete from counts where shelf = ? and count = 0", [shelf])

    def clear(self) -> None:
        for table in "records", "counts", "vectors":
            self._sql(f"delete from {table}")
        self._sql("delete from marks where name != 'serial'")  # a number is never used twice
        self._sql("insert into postings (postings) values ('delete-all')")

    def count_use(self, numbers: Iterable[int]) -> None:
        """Worth no wait: while another process writes, the use goes uncounted."""
        patience = self._column("pragma busy_timeout")[0]
        self._sql("pragma busy_timeout = 0")
        try:
            with self.writing():
                sql = f"update records set uses = uses + 1 where n in {_EACH}"
                self._sql(sql, [_json(numbers)])
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise
        finally:
            self._sql(f"pragma busy_timeout = {patience}")

    def counts(self, shelves: Iterable[int], terms: Iterable[str]) -> dict[str, int]:
        """How many rows hold each term. Terms that none holds are left out."""
        sql = f"select term, sum(count) from counts where shelf in {_EACH} and term in {_EACH}"
        return dict(self._sql(f"{sql} group by term", [_json(shelves), _json(terms)]))

    def size(self, shelves: Iterable[int]) -> tuple[int, int]:
        """Rows, and the characters of their reduced texts."""
        counts = self.counts(shelves, [_ROWS, _CHARS])
        return counts.get(_ROWS, 0), counts.get(_CHARS, 0)

    def speakers(self, shelves: Iterable[int]) -> dict[str, int]:
        sql = f"select substr(term, 2), sum(count) from counts where shelf in {_EACH}"
        return dict(self._sql(f"{sql} and term > '@' and term < 'A' group by 1", [_json(shelves)]))

    def holding(self, terms: Iterable[str], stretch: Stretch, limit: int = -1) -> list[int]:
        """The newest rows with all these terms."""
        sql = """select json_group_array(rowid) from (select rowid from postings
            where postings match ? and rowid between ? and ? order by rowid desc limit ?)"""
        match = " ".join(f'"{term}"' for term in terms)
        numbers: list[int] = json.loads(self._column(sql, match, *stretch, limit)[0])
        return numbers

    def newest(self, stretch: Stretch, limit: int = -1) -> list[Row]:
        return self._rows(
            "records r where n between ? and ? order by n desc limit ?", *stretch, limit
        )

    def between(self, shelf: int, since: float, until: float, limit: int) -> list[Row]:
        where = "records r where n between ? and ? and at >= ? and at < ? order by n limit ?"
        return self._rows(where, *Stretch.of(shelf, since, until), since, until, limit)

    def named(self, shelf: int, id: str) -> list[Row]:
        where = "records r where shelf = ? and key between ? and ? and id = ?"
        return self._rows(where, shelf, id, f"{id}$", id)  # a note's key goes on with "#"

    def summaries(self, shelf: int, thread: str) -> list[Row]:
        where = "records r where shelf = ? and key between ? and ? and kind = 'summary'"
        return self._rows(where, shelf, f"{thread}:", f"{thread};")

    def around(self, numbers: Iterable[int], reach: int, seconds: float = 0) -> list[Row]:
        """These rows and their neighbours."""
        near = f"""select o.n from records s cross join records o indexed by neighbours
            on o.shelf = s.shelf and o.thread = s.thread
            and o.place between s.place - ? and s.place + ? where s.n in {_EACH}
            and (o.n = s.n or s.thread != '' and abs(coalesce(o.at - s.at, 0)) <= ?)"""
        return self._rows(f"records r where n in ({near})", reach, reach, _json(numbers), seconds)

    def vectors(self, numbers: Iterable[int]) -> dict[int, tuple[bytes, bytes]]:
        sql = f"select n, mean, tokens from vectors where n in {_EACH}"
        return {n: (mean, tokens) for n, mean, tokens in self._sql(sql, [_json(numbers)])}

    def vectors_after(self, serial: int, stretch: Stretch) -> list[tuple[int, int, bytes]]:
        sql = "select serial, n, mean from vectors where serial > ? and +n between ? and ?"
        return self._sql(sql, [serial, *stretch]).fetchall()

    def without_vectors(self, stretch: Stretch, among: int, limit: int) -> list[Row]:
        newest = "select n from records where n between ? and ? order by n desc limit ?"
        where = f"records r where n in ({newest}) and n not in (select n from vectors)"
        return self._rows(f"{where} order by n desc limit ?", *stretch, among, limit)

    def set_vector(self, n: int, mean: bytes, tokens: bytes) -> None:
        sql = "insert or ignore into vectors select null, n, ?, ? from records where n = ?"
        self._sql(sql, [mean, tokens, n])

    def _post(self, shelf: int, rows: Sequence[Row], sign: int) -> None:
        """Enter rows in the postings and the counts, or take them out."""
        counts: Counter[str] = Counter()
        entries = []
        for row in rows:
            terms = terms_of(row.reduced)
            entries.append((None if sign > 0 else "delete", row.n, " ".join(terms)))
            counts.update(terms)
            counts[_SPEAKER + fold(row.speaker)] += 1
            counts[_ROWS] += 1
            counts[_CHARS] += len(row.reduced)
        many = self._db.conn.executemany
        many("insert into postings (postings, rowid, terms) values (?, ?, ?)", entries)
        many(
            "insert into counts values (?, ?, ?) "
            "on conflict (shelf, term) do update set count = count + excluded.count",
            [(shelf, term, sign * count) for term, count in counts.items()],
        )

    def _rows(self, source: str, *values: object) -> list[Row]:
        return list(map(Row._make, self._sql(f"select {_ROW} from {source}", values)))

    def _column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self._sql(sql, values)]
