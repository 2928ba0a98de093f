"""The `propose_skill` tool. Nothing is written before the owner has seen all of it."""

import asyncio
import difflib

from pydantic import BaseModel, Field

from brain.context import Context
from brain.gate import Touch
from brain.people import OWNER_SCOPE
from brain.storage import write_atomically
from brain.tools import Tool, ToolSource
from brain.words import Words
from skills.library.pages import checked_name
from skills.library.shelf import SHIPPED, Record, Shelf, fingerprint
from skills.library.skill import MAX_DESCRIPTION_CHARS, PAGE

PRIVATE = Words("It will be used only in your own chats.", "它只会用于你自己的私聊。")
REPLACES = Words(
    "It replaces a learned skill, whose old text is kept. Shared with: {chats}",
    "它将替换一个已学会的技能，旧内容会保留。共享给：{chats}",
)


class ProposeSkill(BaseModel):
    """Offer to keep a procedure that went well and will recur as a skill. Write the steps, commands
    and pitfalls for a reader with none of this conversation; leave out secrets and one-off
    details. The name of a skill that you proposed before revises it."""

    name: str = Field(description="Lower case, with hyphens")
    description: str = Field(
        pattern=r"\S", max_length=MAX_DESCRIPTION_CHARS, description="What it does, and when"
    )
    body: str = Field(pattern=r"\S", max_length=15_000, description="Markdown")


def learning_tools(shelf: Shelf) -> ToolSource:
    def draft(call: ProposeSkill) -> tuple[str, str, str]:
        """The name, the new page, and the page that it would replace."""
        import yaml

        name = checked_name(call.name, "name")
        taken = shelf.folder_of(name) or (SHIPPED / name).exists()
        if taken and not shelf.is_learned(name):
            raise ValueError(
                f"{name} is not yours to change: it is shipped, or the owner wrote, installed or "
                "edited it. Choose another name, or tell the owner what you would change."
            )
        head = {"name": name, "description": " ".join(call.description.split())}
        yml = yaml.safe_dump(head, allow_unicode=True, sort_keys=False, width=10_000)
        old = (shelf.folder / name / PAGE).read_bytes().decode() if taken else ""
        return name, f"---\n{yml}---\n\n{call.body.strip()}\n", old

    def touches(call: ProposeSkill, context: Context) -> list[Touch]:
        name, page, old = draft(call)
        whole = Touch(
            permission="skill.write", target=name, personal=True, shown=page, syntax="markdown"
        )
        if not old:
            return [whole.model_copy(update={"note": PRIVATE[context.language]})]
        diff = difflib.unified_diff(old.splitlines(True), page.splitlines(True), "old", "new")
        note = REPLACES.format(chats=", ".join(shelf.records()[name].chats) or "-")
        changes = {"shown": "".join(diff), "syntax": "diff", "note": note[context.language]}
        return [whole, whole.model_copy(update=changes)]

    def keep(call: ProposeSkill, _: Context) -> str:
        with shelf.editing() as records:  # first, so that after a crash either page is known
            name, page, old = draft(call)
            learned = tuple(fingerprint(text.encode()) for text in (page, old) if text)
            records[name] = Record(chats=records[name].chats if old else (), learned=learned)
        if old:
            write_atomically(shelf.attic(name) / PAGE, old)
        write_atomically(shelf.folder / name / PAGE, page)
        return f"The skill {name} is active."

    tool = Tool(
        "propose_skill",
        ProposeSkill,
        lambda *given: asyncio.to_thread(touches, *given),
        lambda *given: asyncio.to_thread(keep, *given),
        rare=True,
    )
    return lambda context: [tool] if context.scope == OWNER_SCOPE else []
