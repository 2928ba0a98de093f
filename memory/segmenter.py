"""Cuts Chinese into words with jieba, whose dictionary stays on disk.

Loaded whole it takes 70 MB. A sentence needs only the entries that occur in it.
"""

import json
import warnings
from pathlib import Path

from sqlite_utils import Database, Migrations

from brain.storage import open_database

with warnings.catch_warnings(action="ignore"):  # its regular expressions predate Python 3.12
    import jieba

LONGEST_WORD = 8
migrations = Migrations("words")


@migrations()
def copy_dictionary(db: Database) -> None:
    db.execute("create table words (word text primary key, count integer) without rowid")
    with jieba.get_dict_file() as lines:
        entries = (line.decode().split()[:2] for line in lines)
        db.conn.executemany("insert or replace into words values (?, ?)", entries)
    db.execute("insert into words select '', sum(count) from words")


class Segmenter:
    def __init__(self, path: Path) -> None:
        self._db = open_database(path, migrations, durable=False)
        self._jieba = jieba.Tokenizer()
        self._jieba.initialized = True
        self._jieba.total = self._counts([""])[""]

    def cut(self, run: str) -> list[str]:
        sizes = range(1, LONGEST_WORD + 1)
        parts = list({run[at : at + size] for at in range(len(run)) for size in sizes})
        self._jieba.FREQ = dict.fromkeys(parts, 0) | self._counts(parts)  # 0 marks a prefix
        return list(self._jieba.cut(run, HMM=False))

    def close(self) -> None:
        self._db.close()

    def _counts(self, words: list[str]) -> dict[str, int]:
        sql = "select word, count from words where word in (select value from json_each(?))"
        return dict(self._db.conn.execute(sql, [json.dumps(words, ensure_ascii=False)]))
