"""The `skill` tool, and the brief that lists what it can load."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import BaseModel

from brain.context import Context
from brain.gate import Touch
from brain.people import OWNER_SCOPE
from brain.tools import Tool
from brain.words import Problem
from skills.library import listing
from skills.library.pages import spelled
from skills.library.shelf import Shelf
from skills.library.skill import PAGE, Skill

FILES_LISTED = 40


class LoadSkill(BaseModel):
    """Load a skill from <skills> before a task that it fits, or one of its files. If name is no
    skill's, it is searched for as keywords."""

    name: str
    file: str = ""


@dataclass(frozen=True)
class Librarian:
    shelf: Shelf

    @property
    def tool(self) -> Tool[LoadSkill]:
        def touches(call: LoadSkill, _: Context) -> list[Touch]:
            target = spelled(call.name)
            return [Touch(permission="skill.use", target=target, reads=True, routine=True)]

        return Tool("skill", LoadSkill, touches, lambda *a: asyncio.to_thread(self._load, *a))

    async def brief(self, context: Context, /) -> Mapping[str, str]:
        patterns = context.agent.tools
        if patterns is not None and not any(fnmatchcase("skill", p) for p in patterns):
            return {}
        offered = await asyncio.to_thread(self.shelf.offered, context)
        return {"skills": listing.brief(offered.values())}

    def _load(self, call: LoadSkill, context: Context) -> str:
        offered, name = self.shelf.offered(context), spelled(call.name)
        if skill := offered.get(name):
            return _file(skill, call.file) if call.file else _unpack(skill, context.workspace)
        if context.scope == OWNER_SCOPE and (fault := self.shelf.faults().get(name)):
            raise Problem(fault)
        if lines := listing.search(offered.values(), call.name):
            return "\n".join(["No skill has that name. The nearest:", *lines])
        return "No skill matches. Try other words or the other language, or go on without one."


def _unpack(skill: Skill, workspace: Path) -> str:
    """The sandbox cannot read guanjia's home, so a skill's files are brought to the workspace."""
    if not (others := [name for name in skill.files() if name != PAGE]):
        return skill.body()
    place = Path(".skills", skill.name)
    skill.copy_into(workspace, place)
    more = f" and {len(others) - FILES_LISTED} more" * (len(others) > FILES_LISTED)
    return (
        f"[This skill's paths are relative to {place}/ in the workspace: run its scripts from "
        f"there with shell. Its files: {', '.join(others[:FILES_LISTED])}{more}]\n\n{skill.body()}"
    )


def _file(skill: Skill, written: str) -> str:
    name = str(Path(written)).removeprefix(f".skills/{skill.name}/")
    if name not in (files := skill.files()):
        raise ValueError(f"There is no such file. The skill has: {', '.join(files[:FILES_LISTED])}")
    return skill.read(name)
