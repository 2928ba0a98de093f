"""A map of a repository for one query: its best symbols by file, inside a token budget."""

import asyncio
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from brain.secrets import Secrets
from brain.words import Problem, Words
from skills.repos.index import VERSION, Index
from skills.repos.layout import language_of
from skills.repos.manifest import Repo
from skills.repos.ranking import Ranked, rank
from skills.repos.tree import listing

BYTES_PER_TOKEN = 3  # cautious for code, and a whole token for each Chinese character
MAX_QUERY = 2000

TOO_LONG = Words("A query holds at most {limit:,} characters.", "查询最多 {limit:,} 个字符。")
FAILED = Words("{path} cannot be used: {why}", "{path} 无法使用：{why}")


class Map(NamedTuple):
    text: str  # from the repository, so untrusted
    matches: int  # of which the text may show only some
    parsed: int  # files that were not in the cache


def cache_of(repo: Repo) -> Path:
    return repo.folder / f"map-{VERSION}.db"


async def repo_map(repo: Repo, query: str, budget: int, secrets: Secrets) -> Map:
    """Tracked source files, as they are in the working tree."""
    if len(query) > MAX_QUERY:
        raise Problem(TOO_LONG.format(limit=MAX_QUERY))
    root, cache = repo.manifest.path.resolve(), cache_of(repo)
    tracked = await listing(root, "ls-files")
    ranked, parsed = await asyncio.to_thread(_search, cache, root, tracked, query, budget)
    return Map(render(ranked, budget, secrets), len(ranked), parsed)


def _search(
    cache: Path, root: Path, tracked: list[str], query: str, budget: int
) -> tuple[list[Ranked], int]:
    def attempt() -> tuple[list[Ranked], int]:
        with closing(Index(cache)) as index:
            parsed = index.refresh(root, (p for p in tracked if language_of(p) and p.isprintable()))
            return rank(index, query, max(100, budget // 30)), parsed

    try:
        with FileLock(cache.with_suffix(".lock")):
            try:
                return attempt()
            except sqlite3.DatabaseError as error:
                if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                    raise
                for path in cache.parent.glob(f"{cache.name}*"):
                    path.unlink()
                return attempt()
    except (OSError, sqlite3.DatabaseError) as error:
        raise Problem(FAILED.format(path=cache, why=error)) from error


def render(ranked: Iterable[Ranked], budget: int, secrets: Secrets) -> str:
    """Files in the order of their best symbol; in each, symbols in the order of their lines."""
    room = budget * BYTES_PER_TOKEN
    files: dict[str, list[tuple[int, str]]] = {}
    for _, path, entry in ranked:
        owner = f"[{entry.owner}] " if entry.owner else ""
        line = secrets.scrub(f"\n  {entry.line}: {owner}{entry.shown}") if entry.line else ""
        cost = len((line if path in files else f"{path}{line}\n").encode())
        if cost <= room:
            files.setdefault(path, []).append((entry.line, line))
            room -= cost
    return "\n".join(path + "".join(text for _, text in sorted(own)) for path, own in files.items())
