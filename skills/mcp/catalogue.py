"""The tools that a server last listed, kept on disk so that offering them starts nothing."""

import logging
import re
from pathlib import Path
from typing import Any, Literal

from brain.storage import write_atomically
from brain.values import Frozen, Json

log = logging.getLogger(__name__)

MAX_TOOLS = 2_000
MAX_DESCRIPTION_CHARS = 4_000
MAX_DEPTH = 30

_NOISE = ("title", "$schema", "$comment")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_DATA = ("default", "const", "enum", "examples", "dependentRequired")


class Listed(Frozen):
    name: str
    description: str
    input_schema: Json
    says_read_only: bool


class _Stored(Frozen):
    version: Literal[1] = 1
    key: str
    tools: tuple[Listed, ...]


def listed(name: str, description: str, schema: Json, says_read_only: bool) -> Listed | None:
    """None where the name is not fit to stand in a rule or on a card."""
    if not re.fullmatch(r"[\w./:-]{1,128}", name):
        log.warning("the MCP tool %r is left out because of its name", name[:200])
        return None
    return Listed(
        name=name,
        description=description.strip()[:MAX_DESCRIPTION_CHARS],
        input_schema={"properties": {}, **cleaned(schema), "type": "object"},
        says_read_only=says_read_only,
    )


def cleaned(schema: Any, depth: int = MAX_DEPTH) -> Any:
    """Without the keywords that only cost tokens. A property that is called "title" stays."""
    if isinstance(schema, list | dict) and not depth:
        return {}
    if isinstance(schema, list):
        return [cleaned(part, depth - 1) for part in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            kept[key] = {name: cleaned(part, depth - 1) for name, part in value.items()}
        elif key not in _NOISE:
            kept[key] = value if key in _DATA else cleaned(value, depth - 1)
    return kept


def load(path: Path, key: str) -> tuple[Listed, ...] | None:
    try:
        stored = _Stored.model_validate_json(path.read_bytes())
    except OSError, ValueError:  # the server is simply asked again
        return None
    return stored.tools if stored.key == key else None


def save(path: Path, key: str, tools: tuple[Listed, ...]) -> None:
    write_atomically(path, _Stored(key=key, tools=tools).model_dump_json())
