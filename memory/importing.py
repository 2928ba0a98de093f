"""Reads notes to import: JSON Lines, a Markdown file, or a folder of Markdown."""

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, tzinfo
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field

from brain.checking import NOT_JSON, check
from brain.people import Scope
from brain.storage import NOT_UTF8
from brain.values import Frozen
from brain.words import Problem, Words
from memory.dates import find_dates
from memory.facts import MAX_CHARS, UNUSABLE, read_markdown
from memory.records import Record
from memory.terms import fold

PIECE_CHARS = 800
MARKDOWN = (".md", ".markdown", ".txt")

UNKNOWN_FORMAT = Words(
    "{path}: only .jsonl, .md and .txt files, or a folder of Markdown, can be imported.",
    "{path}：只能导入 .jsonl、.md、.txt 文件或存放 Markdown 的文件夹。",
)
YEAR_LAST = Words(
    "{path}: write its date with the year first, as in 2025-03-08.",
    "{path}：date 请把年份写在最前面，例如 2025-03-08。",
)
NOT_LINES = Words(
    "{path} must be JSON Lines, with one whole object on each line. `jq -c '.[]'` converts a list.",
    "{path} 应为 JSON Lines，每行一个完整的对象。列表可以用 `jq -c '.[]'` 转换。",
)
NO_NOTES = Words("{path} holds no Markdown files.", "{path} 里没有 Markdown 文件。")


def _year_first(at: object) -> object:
    """2025/3/8 9:05 is as clear as ISO. 3/8/2025 is not, and is refused."""
    if not isinstance(at, str) or at.isdecimal():  # seconds since 1970
        return at
    if not at.strip():
        return None
    if not (match := re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?[ T]?(.*)", at.strip())):
        raise ValueError("write the year first, as in 2025-03-08 09:05")
    day = f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}"
    return f"{day}T{re.sub(r'^(?=.:)', '0', match[4])}" if match[4] else day


class Line(Frozen):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    text: str = Field(max_length=MAX_CHARS)
    id: str | None = None
    thread: str | None = None
    speaker: str | None = None
    at: Annotated[datetime | None, BeforeValidator(_year_first)] = None


def read_notes(path: Path, scope: Scope, zone: tzinfo) -> Iterator[Record]:
    """Times with no zone are in `zone`. Raises Problem, naming the file and the line."""
    try:
        if path.is_dir():
            names = (file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file())
            shown = (name for name in names if not any(part[0] == "." for part in name.parts))
            notes = [name for name in shown if name.suffix.lower() in MARKDOWN]
            if not notes:
                raise Problem(NO_NOTES.format(path=path))
            for name in notes:
                yield from _markdown(path / name, name.as_posix(), scope, zone)
        elif path.suffix.lower() in MARKDOWN:
            yield from _markdown(path, path.name, scope, zone)
        elif path.suffix.lower() in (".jsonl", ".ndjson", ".json", ""):
            yield from _lines(path, scope, zone)
        else:
            raise Problem(UNKNOWN_FORMAT.format(path=path))
    except OSError as error:
        raise Problem(UNUSABLE.format(path=error.filename, why=error.strerror)) from None
    except UnicodeDecodeError:
        raise Problem(NOT_UTF8.format(path=path)) from None


def _lines(path: Path, scope: Scope, zone: tzinfo) -> Iterator[Record]:
    with path.open(encoding="utf-8-sig") as lines:
        for number, text in enumerate(lines, 1):
            if not text.strip():
                continue
            if text.lstrip().startswith("[") or text.strip() == "{":
                raise Problem(NOT_LINES.format(path=f"{path}:{number}"))
            try:
                fields = json.loads(text)
            except json.JSONDecodeError as error:
                found = text[error.pos : error.pos + 1]
                words = NOT_JSON.format(path=path, line=number, found=found, why=error.msg)
                raise Problem(words) from None
            if isinstance(fields, dict):
                fields = {key.strip().lower(): value for key, value in fields.items()}
            line = check(Line, fields, f"{path}:{number}")
            at = line.at and line.at.replace(tzinfo=line.at.tzinfo or zone)
            id = line.id or f"{path.name}:{number}"
            yield Record(id, scope, line.text, "note", line.thread or "", line.speaker or "", at)


def _markdown(path: Path, name: str, scope: Scope, zone: tzinfo) -> Iterator[Record]:
    """Dated by its frontmatter, else by a full date in its name, else by when it was saved."""
    fields, text = read_markdown(path)
    written = fold(f"{fields.get('date', '')} , {path.stem}")
    written = re.sub(r"(?<!\d)(20\d\d)([01]\d)([0-3]\d)(?!\d)", r"\1-\2-\3", written)
    days = [first for first, last in find_dates(written, date.min, [])[0] if first == last]
    at = datetime.fromtimestamp(path.stat().st_mtime, zone)
    if days:
        at = datetime(days[0].year, days[0].month, days[0].day, 12, tzinfo=zone)
    elif re.match(r"\d\d?[-/.]\d\d?[-/.]\d{4}", str(fields.get("date"))):
        raise Problem(YEAR_LAST.format(path=path))
    note = Record(name, scope, "", "note", name, at=at)
    for number, piece in enumerate(pieces(text), 1):
        yield replace(note, id=f"{name}:{number}", text=piece)


def pieces(text: str) -> Iterator[str]:
    """Sections, cut between lines where they are long. Each piece repeats its heading."""
    for section in re.split(r"^(?=#{1,6} )", text, flags=re.M):
        first, _, rest = section.partition("\n")
        titled = first.startswith("#") and len(first) < 200 and rest.strip()
        heading, body = (f"{first.rstrip()}\n", rest) if titled else ("", section)
        piece = ""
        for line in body.split("\n"):
            for part in textwrap.wrap(line, PIECE_CHARS) if len(line) > PIECE_CHARS else [line]:
                if len(piece) + len(part) > PIECE_CHARS:
                    if piece.strip():
                        yield heading + piece.strip()
                    piece = ""
                piece += f"{part}\n"
        if piece.strip():
            yield heading + piece.strip()
