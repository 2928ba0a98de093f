"""Finds files and lines. A program of its own, so that a runaway pattern can be killed.

Takes a Search as JSON, and prints one JSON list for each hit as it is found.
"""

import json
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from approvals.paths import BULKY, off_limits
from skills.files.disk import folder_at, names_in, open_file

MAX_HITS = 200
PIECE_BYTES = 1 << 20  # a longer line is searched in pieces
AROUND_CHARS = 4096  # enough for the caller to mask a secret before it shortens the line


class Search(NamedTuple):
    root: str
    glob: str
    regex: str | None
    home: str
    workspace: str


def hits(search: Search) -> Iterator[tuple[str, int, str, str]]:
    """A path and, for a regex, the line's number and its text before and from the match."""
    root, home, workspace = Path(search.root), Path(search.home), Path(search.workspace)
    patterns = [glob.removeprefix("./").strip("/").split("/") for glob in _expand(search.glob)]
    patterns = [parts if "/" in search.glob else ["**", *parts] for parts in patterns]
    skipped = BULKY - {part for parts in patterns for part in parts}

    def walk(path: Path, mode: int) -> Iterator[tuple[Path, int]]:
        parts = path.relative_to(root).parts
        if off_limits(path, home, workspace):
            return
        if path != root or not stat.S_ISDIR(mode):
            yield from [(path, mode)] * any(_matches(parts or [path.name], p) for p in patterns)
        deeper = any("**" in pattern or len(pattern) > len(parts) for pattern in patterns)
        if stat.S_ISDIR(mode) and deeper and (path == root or path.name not in skipped):
            for name, inner in _entries(path):
                yield from walk(path / name, inner)

    regex = None if search.regex is None else re.compile(search.regex)
    for path, mode in walk(root, root.lstat().st_mode):
        if not regex:
            yield f"{path}{'/' * stat.S_ISDIR(mode)}", 0, "", ""
        elif stat.S_ISREG(mode):
            with suppress(OSError), open_file(path) as file:
                yield from ((str(path), *hit) for hit in _lines(file, regex))


def _entries(path: Path) -> list[tuple[str, int]]:
    entries = []
    with suppress(OSError), folder_at(path) as folder:
        for name in names_in(folder):
            with suppress(OSError):
                entries.append((name, os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode))
    return entries


def _expand(glob: str) -> list[str]:
    if not (braces := re.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        return [glob]
    before, after = glob[: braces.start()], glob[braces.end() :]
    return [each for choice in braces[1].split(",") for each in _expand(before + choice + after)]


def _matches(parts: tuple[str, ...] | list[str], pattern: list[str]) -> bool:
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_matches(parts[n:], pattern[1:]) for n in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _lines(file: BinaryIO, regex: re.Pattern[str]) -> Iterator[tuple[int, str, str]]:
    if b"\0" in file.read(8192):
        return
    file.seek(0)
    number, reported, carried = 1, 0, b""
    while piece := file.readline(PIECE_BYTES):
        line = (carried + piece).decode(errors="replace").rstrip("\r\n").removeprefix("\ufeff")
        whole = len(piece) < PIECE_BYTES or piece.endswith(b"\n")
        if reported != number and (match := regex.search(line)):
            at, reported = match.start(), number
            yield number, line[max(0, at - AROUND_CHARS) : at], line[at : at + AROUND_CHARS]
        number, carried = (number + 1, b"") if whole else (number, piece[-AROUND_CHARS:])


if __name__ == "__main__":
    try:
        for hit in islice(hits(Search(*json.loads(sys.argv[1]))), MAX_HITS + 1):
            print(json.dumps(hit), flush=True)
    except re.error as error:
        sys.exit(f"Not a valid regular expression: {error}")
