"""A server's tool as one of ours: rare, judged by the funnel, and with its words fenced."""

import asyncio
import json
from typing import TYPE_CHECKING

from pydantic import ConfigDict

from brain.context import Context
from brain.gate import Touch
from brain.images import shrink
from brain.model import ToolSpec
from brain.storage import Blobs
from brain.tools import Result, Tool
from brain.values import Frozen
from brain.words import Problem
from skills.mcp.catalogue import Listed
from skills.mcp.config import PREFIX
from skills.mcp.link import Down, Link

if TYPE_CHECKING:
    from skills.mcp.sdk import Answer

MAX_IMAGES = 5

NOT_SENT = "The server is down, so nothing was sent. A later call tries it again."
UNKNOWN = "The call was sent and its outcome is unknown. Check before you repeat it."


class Arguments(Frozen):
    """Any at all: the server checks them itself."""

    model_config = ConfigDict(extra="allow")


def tool_for(link: Link, listed: Listed, blobs: Blobs) -> Tool[Arguments]:
    name, source = f"{PREFIX}{link.name}__{listed.name}", f"mcp:{link.name}"

    def touches(arguments: Arguments, _: Context) -> list[Touch]:
        reads = link.server.only_reads(listed.name, listed.says_read_only)
        touch = Touch(
            permission=f"mcp.{link.name}",
            target=listed.name,
            reads=reads,
            routine=reads,
            shown=json.dumps(arguments.model_extra or {}, ensure_ascii=False, indent=2),
            syntax="json",
        )
        return [touch]

    async def run(arguments: Arguments, _: Context) -> Result:
        try:
            answer = await link.call(listed.name, arguments.model_extra or {})
        except Exception as error:  # noqa: BLE001 - it may quote the server, so it is fenced
            note = NOT_SENT if isinstance(error, Down) else UNKNOWN
            return Result(text=str(error), is_error=True, source=source, note=note)
        return await asyncio.to_thread(_result, answer, source, blobs)

    spec = ToolSpec(name=name, description=listed.description, input_schema=listed.input_schema)
    return Tool(name, Arguments, touches, run, rare=True, declared=spec, source=source)


def _result(answer: Answer, source: str, blobs: Blobs) -> Result:
    images, notes = [], []
    for data in answer.images[:MAX_IMAGES]:
        try:
            images.append(blobs.put(*shrink(data)))
        except Problem as problem:
            notes.append(str(problem))
    if len(answer.images) > MAX_IMAGES:
        notes.append(f"Only {MAX_IMAGES} of {len(answer.images)} images are shown.")
    return Result(
        text="\n".join(answer.texts),
        is_error=answer.is_error,
        source=source,
        note=" ".join(notes),
        images=tuple(images),
    )
