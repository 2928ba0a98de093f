"""Markdown files with YAML frontmatter, each read again only when it has changed."""

import logging
import os
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from brain.frontmatter import split_frontmatter
from brain.storage import read_text
from brain.values import Json
from brain.words import Problem, Words

log = logging.getLogger(__name__)


MAX_BYTES = 200_000

_HINT = re.compile(r"---.*\n(?:(?!---).*\n)*?argument-hint:")

TOO_LARGE = Words("{path} is over 200 kB.", "{path} 超过 200 kB。")
UNREADABLE = Words("{path} cannot be read: {why}", "无法读取 {path}：{why}")
NOT_A_FILE = Words("{path} is not a plain file.", "{path} 不是普通文件。")
BAD_NAME = Words(
    "{path}: the name {name!r} must be at most 64 letters, digits and hyphens.",
    "{path}：名称 {name!r} 只能包含字母、汉字、数字和连字符，最多 64 个字符。",
)


def read_page(path: Path) -> str:
    if not path.is_file():
        raise Problem(NOT_A_FILE.format(path=path))
    if path.stat().st_size > MAX_BYTES:
        raise Problem(TOO_LARGE.format(path=path))
    return read_text(path)


def split_page(text: str, source: object, *, required: bool = True) -> tuple[Json, str]:
    # Other products' `argument-hint: [a] [b]` is no YAML, and means nothing here.
    text = re.sub(r"(?m)^argument-hint:.*", "", text, count=1) if _HINT.match(text) else text
    return split_frontmatter(text, source, required=required)


def spelled(name: str) -> str:
    """One spelling for a name, however it was typed."""
    return re.sub(r"[\s_]+", "-", unicodedata.normalize("NFKC", name).strip().casefold())


def checked_name(written: str, source: object) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", name := spelled(written)):
        raise Problem(BAD_NAME.format(path=source, name=written[:80]))
    return name


class Parsed[T]:
    """What each file holds, or why it is broken, for the price of one stat."""

    def __init__(self, parse: Callable[[Path], T]) -> None:
        self._parse = parse
        self._known: dict[str, tuple[object, T | Words]] = {}

    def get(self, path: str) -> T | Words | None:
        """None where there is no such file. Paths are text, since pathlib would triple the cost."""
        try:
            stat = os.stat(path)  # noqa: PTH116
        except OSError:
            return None
        stamp = stat.st_ino, stat.st_ctime_ns, stat.st_size
        if path not in self._known or self._known[path][0] != stamp:
            self._known[path] = stamp, self._read(Path(path))
        return self._known[path][1]

    def _read(self, path: Path) -> T | Words:
        try:
            return self._parse(path)
        except Problem as problem:
            why = problem.words
        except OSError as error:
            why = UNREADABLE.format(path=path, why=error.strerror)
        log.warning("skipped: %s", why.en)
        return why


def names_in(folder: Path) -> list[str]:
    """Without hidden ones."""
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 - see `Parsed.get`
    return sorted(name for name in names if name[0] != ".")
