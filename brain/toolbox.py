"""Finds a call's tool, checks its input, and makes its result fit to be read."""

import asyncio
import hashlib
import io
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from brain.context import Context
from brain.digest import digest
from brain.fence import fence
from brain.gate import Touch
from brain.items import Call
from brain.model import ToolSpec
from brain.secrets import Secrets
from brain.storage import write_inside
from brain.tools import Result, Tool, ToolSource
from brain.values import Json, settled
from brain.words import Problem

log = logging.getLogger(__name__)

LONG_CHARS = 16_000
EXCERPT_CHARS = 8_000
OUTPUTS_KEPT = 100
CATALOGUE_LINES = 50


class UseTool(BaseModel):
    """Call a tool listed under <tools>. Without `input`, get its description and schema."""

    name: str
    input: Json | None = None


class BadCall(Exception):
    pass


@dataclass(frozen=True)
class Ready:
    """A call with its input checked and its effects declared."""

    tool: Tool[Any]
    input: BaseModel
    touches: tuple[Touch, ...]

    @property
    def reads(self) -> bool:
        return all(touch.reads for touch in self.touches)

    @property
    def together(self) -> bool:
        return self.reads or self.tool.parallel

    @property
    def fingerprint(self) -> str:
        facts = [(touch.permission, touch.target, touch.shown) for touch in self.touches]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


class Toolbox:
    def __init__(self, sources: Sequence[ToolSource], secrets: Secrets) -> None:
        self._sources, self._secrets = sources, secrets
        self._door = Tool("use_tool", UseTool, lambda *_: (), self._describe)

    def specs(self, context: Context) -> list[ToolSpec]:
        if context.agent.tools == ():
            return []
        tools = [*self._offered(context).values(), self._door]
        return [tool.spec for tool in tools if not tool.rare]

    async def brief(self, context: Context) -> dict[str, str]:
        rare = [tool for tool in self._offered(context).values() if tool.rare]
        return {"tools": _catalogue(rare)}

    def find(self, call: Call, context: Context) -> tuple[Tool[Any], object]:
        name, given = call.name, call.input
        if name == self._door.name:
            if given.get("input") is None:
                return self._door, given
            name, given = str(given.get("name")), given["input"]
        if not (tool := self._offered(context).get(name)):
            raise BadCall(f"There is no tool named {name!r} here.")
        return tool, given

    async def prepare(self, call: Call, context: Context) -> Ready:
        """Has no side effect. What it raises, `failure` turns into the call's result."""
        tool, given = self.find(call, context)
        try:
            checked = tool.input.model_validate(given)
        except ValidationError as error:
            wrong = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            schema = f"\n{_manual(tool)}" if tool.rare else ""
            raise BadCall(f"Invalid input. {wrong}{schema}") from None
        return Ready(tool, checked, tuple(await settled(tool.touches(checked, context))))

    async def run(self, ready: Ready, context: Context) -> Result:
        try:
            given = await ready.tool.run(ready.input, context)
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the model reads it
            given = failure(error)
        result = Result(text=given) if isinstance(given, str) else given
        text = self._secrets.mask(result.text)
        if len(text) > LONG_CHARS:
            text = await asyncio.to_thread(_excerpt, text, context)
        if result.source and text:
            text = fence(result.source, text)
        return result.model_copy(update={"text": f"{text}\n{result.note}".strip() or "(no output)"})

    def _offered(self, context: Context) -> dict[str, Tool[Any]]:
        wanted = context.agent.tools

        def fits(tool: Tool[Any]) -> bool:
            if wanted is None:
                return not tool.private
            patterns = (p for p in wanted if not (tool.private and p.startswith("*")))
            return any(fnmatchcase(tool.name, pattern) for pattern in patterns)

        return {t.name: t for source in self._sources for t in source(context) if fits(t)}

    async def _describe(self, wanted: UseTool, context: Context) -> str:
        tools = self._offered(context)
        if wanted.name in tools:
            return _manual(tools[wanted.name])
        word = wanted.name.casefold()
        near = [t for t in tools.values() if word in f"{t.name} {t.spec.description}".casefold()]
        return _catalogue(near) or "No tool matches."


def failure(error: Exception) -> Result:
    if not isinstance(error, BadCall | Problem | OSError | ValueError):
        log.error("a tool failed", exc_info=error)
    return Result(text=str(error) or type(error).__name__, is_error=True)


def _catalogue(tools: list[Tool[Any]]) -> str:
    """Ours come first, so that no server can crowd them out."""
    lines = [_line(tool) for tool in tools if not tool.source]
    theirs = [_line(tool) for tool in tools if tool.source]
    if theirs:
        lines.append(fence("tool descriptions", "\n".join(theirs[:CATALOGUE_LINES])))
    if len(theirs) > CATALOGUE_LINES:
        lines.append(f"{len(theirs) - CATALOGUE_LINES} more: give use_tool a word to search for.")
    return "\n".join(lines)


def _manual(tool: Tool[Any]) -> str:
    spec = tool.spec.model_dump_json()
    return fence(tool.source, spec) if tool.source else spec


def _line(tool: Tool[Any]) -> str:
    return f"{tool.name}: {' '.join(tool.spec.description.split()).split('. ')[0][:120]}"


def _excerpt(text: str, context: Context) -> str:
    data = text.encode(errors="replace")
    try:
        path = write_inside(context.workspace, Path(".outputs", f"{context.call}.txt"), data)
        for old in sorted(path.parent.iterdir(), key=lambda p: p.lstat().st_mtime)[:-OUTPUTS_KEPT]:
            old.unlink()
        where = str(path.relative_to(context.workspace))
    except OSError as error:
        log.warning("long output could not be saved: %s", error)
        where = ""
    return digest(io.BytesIO(data), EXCERPT_CHARS, where)
