"""The `inspection` tool. A file's commands run unasked, so the owner sees all of it on a card."""

import asyncio
from pathlib import Path
from typing import Literal

from pydantic import Field

from brain.clock import Clock
from brain.context import Context
from brain.gate import Touch
from brain.people import OWNER_SCOPE
from brain.posts import Plain, Post
from brain.prompt import packaged
from brain.schedule import shown
from brain.storage import read_text, write_atomically
from brain.tools import Result, Tool, ToolSource
from brain.values import Frozen
from brain.words import Words
from skills.inspections.folder import inspection_files
from skills.jobs.tool import in_a_chat

NOTE = Words(
    "Its checks and diagnostics will run unasked, outside the sandbox. Reports go to {to}.",
    "其中的检查和诊断命令将不经询问、在沙箱之外运行。报告发往 {to}。",
)
SAVED = Words(
    "The inspection {name} is saved. Next run: {when} ({zone})",
    "巡检 {name} 已保存。下次运行：{when}（{zone}）",
)
DELETED = Words("The inspection {name} is deleted.", "巡检 {name} 已删除。")


class Inspecting(Frozen):
    """Keep watch on a site, machine, log, feed or GitHub repository, and report only changes.
    Code runs the checks on a schedule. Call `list` first: it also gives the file format.
    """

    action: Literal["list", "read", "write", "delete"]
    name: str = Field("", max_length=60, pattern=r"^(\w[\w .-]*)?$")
    content: str = Field("", description="The whole file, for `write`")


def inspection_tools(home: Path, clock: Clock) -> ToolSource:
    def path_of(call: Inspecting) -> Path:
        path = inspection_files(home).get(call.name)
        if not (path or (call.name and call.action == "write")):
            raise ValueError(f"There is no inspection {call.name!r}.")
        return path or home / "inspections" / f"{call.name}.md"

    def touches(call: Inspecting, context: Context) -> list[Touch]:
        from skills.inspections.file import parse_inspection

        if call.action in ("list", "read"):
            return [Touch(permission="inspection.read", target=call.name, reads=True, routine=True)]
        touch = Touch(permission=f"inspection.{call.action}", target=call.name, personal=True)
        if call.action == "delete":
            return [touch]
        to = parse_inspection(call.name, call.content, path_of(call).name).to
        note = NOTE.format(to=to)[context.language]
        return [touch.model_copy(update={"shown": call.content, "syntax": "yaml", "note": note})]

    async def run(call: Inspecting, context: Context) -> str | Result:
        from skills.inspections.file import parse_inspection, schedule_on

        match call.action:
            case "list":
                names = ", ".join(inspection_files(home)) or "none"
                return f"Inspections: {names}\n\n{packaged('skills.inspections', 'format')}"
            case "read":
                return read_text(path_of(call))
            case "delete":
                path_of(call).unlink()
                words = DELETED.format(name=call.name)
            case "write":
                await asyncio.to_thread(write_atomically, path_of(call), call.content)
                entry = schedule_on(clock, parse_inspection(call.name, call.content, call.name))
                when = shown(entry.next or clock.now(), clock.zone)
                words = SAVED.format(name=call.name, when=when, zone=clock.zone)
        post = Post(content=Plain(text=words[context.language]))
        return Result(text=words.en, note="The person was shown this.", posts=(post,))

    tool = Tool("inspection", Inspecting, touches, run, rare=True, repeatable=True)

    def offered(context: Context) -> list[Tool[Inspecting]]:
        return [tool] if context.scope == OWNER_SCOPE and in_a_chat(context) else []

    return offered
