"""Reads `inspections/NAME.md`: YAML frontmatter for code, then Markdown for a model."""

import re
from collections import Counter
from datetime import time
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from brain.checking import TWICE, check
from brain.people import OWNER_DM
from brain.storage import read_text
from brain.values import Section
from brain.words import Problem, Words
from skills.inspections.checks import ONE_OR_MORE, Check, Text, Url

EXAMPLES = Path(__file__).with_name("examples")
MAX_BYTES = 200_000
MAX_DEPTH = 8

NO_SUCH = Words(
    "There is no inspection {name!r} in {folder}.", "{folder} 里没有名为 {name!r} 的巡检。"
)
TOO_LARGE = Words("{path} is over 200 kB.", "{path} 超过 200 kB。")
NO_FRONTMATTER = Words(
    "{path} must begin with `key: value` lines between two lines of ---.",
    "{path} 的开头必须是夹在两行 --- 之间的 `key: value` 设置。",
)
NOT_YAML = Words(
    "{path}, line {line}: not valid YAML ({why}). Indent with spaces, use ASCII colons, commas "
    "and quotes, and put a value that holds * : # or , in quotes.",
    "{path} 第 {line} 行：不是有效的 YAML（{why}）。请用空格缩进，使用半角的冒号、逗号和引号，"
    "含 * : # , 的值要加引号。",
)


def _hours(value: object) -> object:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"(\d\d?)[:：](\d\d) *[-–—~～] *(\d\d?)[:：](\d\d)", value)
    if not found:
        raise ValueError("write it like 22:00-08:00")
    hour, minute, end_hour, end_minute = map(int, found.groups())
    return time(hour, minute), time(0 if end_hour == 24 else end_hour, end_minute)


class Plan(Section):
    """The frontmatter. The schedules are the scheduler's to read."""

    version: int = Field(1, ge=1, le=1)
    schedule: Text
    workdays: bool = False
    digest: str = ""  # when to send a full report, changed or not
    to: str = Field(OWNER_DM.chat, pattern=r"^(owner|(telegram|feishu):[\w-]+)$")
    quiet_hours: Annotated[tuple[time, time] | None, BeforeValidator(_hours)] = None
    heartbeat: Url = ""
    diagnostics: Annotated[tuple[Text, ...], ONE_OR_MORE] = ()
    checks: list[Annotated[Check, Field(discriminator="kind")]] = Field(
        min_length=1, max_length=200
    )

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        [(title, count)] = Counter(check.title for check in self.checks).most_common(1)
        if count > 1:
            raise ValueError(f"two checks are called {title!r}; give each a name of its own")
        return self


class Inspection(Plan):
    name: str
    instructions: str


def inspection_names(home: Path) -> list[str]:
    return list(_files(home))


def load_inspection(home: Path, name: str) -> Inspection:
    """Raises Problem."""
    if not (path := _files(home).get(name)):
        raise Problem(NO_SUCH.format(name=name, folder=home / "inspections"))
    if path.stat().st_size > MAX_BYTES:
        raise Problem(TOO_LARGE.format(path=path))
    return parse_inspection(name, read_text(path), path)


def parse_inspection(name: str, text: str, source: object) -> Inspection:
    """`source` is how errors name the text. Raises Problem."""
    if len(text) > MAX_BYTES:
        raise Problem(TOO_LARGE.format(path=source))
    before, *parts = re.split(r"(?m)^---[ \t\r]*$", text, maxsplit=2)
    framed = len(parts) == 2 and not before.strip()
    # No-break spaces come with text copied from a page, and no shell takes them for spaces.
    fields = _load((before + parts[0]).replace("\xa0", " "), source) if framed else None
    if not isinstance(fields, dict):
        raise Problem(NO_FRONTMATTER.format(path=source))
    plan = check(Plan, fields, source)
    return Inspection.model_construct(**dict(plan), name=name, instructions=parts[1].strip())


def _files(home: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(home.glob("inspections/[!.]*.[mM][dD]"))}


def _load(text: str, source: object) -> Any:
    """Scalars stay text until a field types them: YAML would change `no`, `1.10` and `22:00`."""
    import yaml

    def refuse(mark: Any, why: object) -> Problem:
        return Problem(NOT_YAML.format(path=source, line=mark.line + 1, why=why))

    def plain(node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            if not node.style and node.value.startswith(("“", "‘", "＂")):
                raise refuse(node.start_mark, "curly quotes")
            return node.value
        fields = {}
        for key, value in node.value:
            name, content = str(plain(key)).lower().replace("-", "_"), plain(value)
            if name in fields:
                raise Problem(TWICE.format(path=source, key=name))
            fields[name] = str(content).lower() if name in ("kind", "severity") else content
        return fields

    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                raise refuse(event.start_mark, "an alias, or too deep a nesting")
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise refuse(error.problem_mark, error.problem) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Problem(NOT_YAML.format(path=source, line=line, why=error.reason)) from None
    return root and plain(root)
