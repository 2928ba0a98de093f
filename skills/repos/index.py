"""The symbols of a checkout in SQLite, by file content. It is only a cache, and may be deleted."""

import hashlib
import os
import re
import sqlite3
import stat
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from skills.files.disk import read_whole
from skills.repos.layout import language_of
from skills.repos.terms import terms

MAX_BYTES, MAX_LINE = 500_000, 300  # past the first, or the second on average, it is generated
BATCH = 200  # files in a transaction: a first run that is interrupted loses no more
SPAN = 1 << 20  # a symbol's id is its content's id times this, plus its place in the file

# Outside comments, and not before a plain word: the "When" of a sentence names no class.
_MENTION = re.compile(r"(?:# |//).*|\b([^\W\d]\w*+)(?! [a-z])")

VERSION = 1  # of the tables and of what goes in them; it is part of the file's name
_SCHEMA = f"""
    pragma journal_mode = wal;
    begin;
    create table files (path text primary key, stamp text, content integer, terms text);
    create table contents (id integer primary key, digest text unique);
    create table symbols (id integer primary key, line, name, owner, shown, mark);
    create index symbols_by_mark on symbols (mark);
    create virtual table words using fts5(name, about, body, tokenize = ascii);
    create virtual table word_counts using fts5vocab(words, row);
    create virtual table mentions using fts5(marks, tokenize = ascii, detail = none);
    create virtual table mention_counts using fts5vocab(mentions, row);
    pragma user_version = {VERSION};
    commit;
"""


class File(NamedTuple):
    path: str
    content: int
    terms: str


class Entry(NamedTuple):
    content: int
    line: int
    name: str
    owner: str
    shown: str
    named: str  # this and the next two are terms
    about: str
    body: str
    fame: float  # the files that mention its name, for each definition of that name


class Index:
    def __init__(self, path: Path) -> None:
        self._sql = sqlite3.connect(path)
        self._sql.execute("pragma synchronous = normal")
        if self._numbers("pragma user_version") == [0]:
            self._sql.executescript(_SCHEMA)

    def close(self) -> None:
        self._sql.close()

    def refresh(self, root: Path, paths: Iterable[str]) -> int:
        """Follow the working tree, and count the files that had to be parsed."""
        known = dict(self._sql.execute("select path, stamp from files"))
        stamps = {path: stamp for path in paths if (stamp := _stamp(f"{root}/{path}"))}
        changed = [path for path, stamp in stamps.items() if known.get(path) != stamp]
        gone, parsed = known.keys() - stamps.keys(), 0
        for at in range(0, len(changed), BATCH):
            with self._sql:
                parsed += sum(
                    self._enter(root, path, stamps[path]) for path in changed[at : at + BATCH]
                )
        if changed or gone:
            with self._sql:
                self._drop(gone)
        return parsed

    def files(self) -> list[File]:
        return list(map(File._make, self._sql.execute("select path, content, terms from files")))

    def size(self) -> int:
        return self._numbers("select count(*) from symbols")[0]

    def count(self, term: str) -> int:
        return sum(self._numbers("select doc from word_counts where term = ?", term))

    def matching(self, wanted: Iterable[str], columns: str, limit: int) -> list[int]:
        query = " OR ".join(f'"{term}"' for term in wanted)
        sql = "select rowid from words where words match ? order by bm25(words, 8, 2, 1) limit ?"
        return self._numbers(sql, f"{{{columns}}}: ({query})", limit) if query else []

    def called(self, name: str, limit: int) -> list[int]:
        return self._numbers("select id from symbols where mark = ? limit ?", _mark(name), limit)

    def inside(self, content: int, limit: int) -> list[int]:
        sql = "select id from symbols where id between ? and ? order by owner != '', id limit ?"
        return self._numbers(sql, *_ids(content), limit)

    def famous(self, limit: int) -> list[int]:
        """Outermost definitions with names that are no plain word, most mentioned first."""
        sql = """select id from (
                select term, doc * 1.0 / (select count(*) from symbols where mark = term) as fame
                from (select term, doc from mention_counts order by doc desc limit ?)
                order by fame desc limit ?
            ) cross join symbols on mark = term
            where owner = '' and name glob '*[A-Z_]*'
            order by fame desc limit ?"""
        return self._numbers(sql, 20 * limit, 10 * limit, limit)

    def entries(self, ids: Iterable[int]) -> list[Entry]:
        sql = f"""select id / {SPAN}, line, symbols.name, owner, shown, words.name, about, body,
            coalesce((select doc from mention_counts where term = mark) * 1.0
                / (select count(*) from symbols as other where other.mark = symbols.mark), 0)
            from symbols join words on words.rowid = id where id = ?"""
        return [Entry._make(self._sql.execute(sql, [id]).fetchone()) for id in ids]

    def _numbers(self, sql: str, *values: object) -> list[int]:
        return [number for (number,) in self._sql.execute(sql, values)]

    def _enter(self, root: Path, path: str, stamp: str) -> bool:
        source = _source(root / path)
        grammar = "TSX" if path.endswith(".tsx") else language_of(path)
        if path.endswith(".h") and (b"\nnamespace " in source or b"\nclass " in source):
            grammar = "C++"
        digest = f"{grammar} {hashlib.sha256(source).hexdigest()}"
        new = self._sql.execute(
            "insert or ignore into contents values (null, ?)", [digest]
        ).rowcount
        [content] = self._numbers("select id from contents where digest = ?", digest)
        if new:
            self._parse(content, source, grammar)
        row = path, stamp, content, " ".join(terms(path.rpartition(".")[0]))
        self._sql.execute("insert or replace into files values (?, ?, ?, ?)", row)
        return bool(new)

    def _parse(self, content: int, source: bytes, grammar: str) -> None:
        from skills.repos.symbols import symbols_in

        generated = b"DO NOT EDIT" in source[:1000]  # large, and only ever looked up by name
        for id, it in enumerate(symbols_in(source, grammar), content * SPAN):
            row = id, it.line, it.name, it.owner, it.shown, _mark(it.name) if it.name else None
            self._sql.execute("insert into symbols values (?, ?, ?, ?, ?, ?)", row)
            texts = (it.name, "", "") if generated else (it.name, it.about, it.body)
            words = [" ".join(terms(text)) for text in texts]
            sql = "insert into words (rowid, name, about, body) values (?, ?, ?, ?)"
            self._sql.execute(sql, [id, *words])
        marks = " ".join(map(_mark, set(_MENTION.findall(source.decode(errors="replace")))))
        self._sql.execute("insert into mentions (rowid, marks) values (?, ?)", [content, marks])

    def _drop(self, paths: Iterable[str]) -> None:
        self._sql.executemany("delete from files where path = ?", ([path] for path in paths))
        for content in self._numbers("select id from contents except select content from files"):
            for table in "symbols", "words":
                self._sql.execute(f"delete from {table} where rowid between ? and ?", _ids(content))
            for table in "mentions", "contents":
                self._sql.execute(f"delete from {table} where rowid = ?", [content])


def _ids(content: int) -> tuple[int, int]:
    return content * SPAN, (content + 1) * SPAN - 1


def _mark(name: str) -> str:
    """A name as one token that keeps its letter case."""
    return f"{zlib.crc32(name.encode()):x}"


def _stamp(path: str) -> str:
    """Changes whenever the file does. Empty for what is no regular file."""
    try:
        it = os.lstat(path)
    except OSError:
        return ""
    return f"{it.st_ino} {it.st_size} {it.st_ctime_ns}" if stat.S_ISREG(it.st_mode) else ""


def _source(path: Path) -> bytes:
    """Empty for what is generated, unreadable or behind a link: its path alone is then found."""
    try:
        source = read_whole(path, MAX_BYTES)
    except OSError:
        return b""
    return source if len(source) <= MAX_LINE * (source.count(b"\n") + 10) else b""
