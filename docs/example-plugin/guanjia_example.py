"""An example plugin: a tool, a check, and a trace of calls and compactions in `trace.log`."""

import asyncio
import secrets
import time
from pathlib import Path

from pydantic import BaseModel, Field

from bot.plugins import Plugin
from brain.gate import Touch
from brain.tools import Tool
from brain.words import Words
from skills.inspections.findings import Reading, Symptom

STALE = Words("Last changed {hours:.0f} h ago.", "上次更新在 {hours:.0f} 小时前。")


class DrawLots(BaseModel):
    """Pick one of several names at random."""

    names: list[str] = Field(min_length=1)


def touches(lots, context):
    return [Touch(permission="example.draw", target="lots", reads=True, routine=True)]


async def draw(lots, context):
    return f"Drawn: {secrets.choice(lots.names)}"


async def fresh(options, cursor):
    """A file, such as a backup, must have changed lately."""
    stat = await asyncio.to_thread(Path(options["path"]).stat)
    hours = (time.time() - stat.st_mtime) / 3600
    late = hours > float(options.get("hours", 24))
    symptoms = [Symptom(summary=STALE.format(hours=hours))] if late else []
    return Reading(symptoms=symptoms, value=hours, unit="h")


def setup(home):
    def append(line):
        with (home / "trace.log").open("a") as trace:
            print(line, file=trace)

    def note(line):
        return asyncio.to_thread(append, line)

    return Plugin(
        tools=[Tool("draw_lots", DrawLots, touches, draw)],
        checks={"fresh": fresh},
        before_tool=lambda context, name, input: note(f"calling {name}"),
        after_tool=lambda context, name, input, result: note(f"{name} failed: {result.is_error}"),
        before_model=lambda request: note(f"asking for {request.caller.purpose}"),
        after_model=lambda request, reply: note(f"stopped by {reply.stop}"),
        before_compaction=lambda context, history: note(f"compacting {len(history)} items"),
        after_compaction=lambda context, history: note(f"compacted to {len(history)} items"),
    )
