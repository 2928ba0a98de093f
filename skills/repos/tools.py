"""Repositories in a chat: two rare tools, and a briefing when a message names one."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from brain.context import Context
from brain.fence import fence
from brain.gate import Touch
from brain.items import Item, Said
from brain.people import OWNER_SCOPE
from brain.secrets import Secrets
from brain.tools import Result, Tool
from brain.words import Problem, Words
from skills.repos.manifest import Registry, Repo

ADDS = Words(
    "Registers it as {name}. Its source can then be searched from your own chats.",
    "将其登记为 {name}，之后可以在你自己的聊天里检索其源码。",
)


class RepoMap(BaseModel):
    """Find where things are in a registered repository: ranked symbols with their lines."""

    repo: str
    query: str = Field("", description="Identifiers or English keywords; empty for an overview")
    budget: int = Field(1000, ge=50, le=6000, description="Tokens")


class Manage(BaseModel):
    """Add a git repository (folder or URL), list them, show or accept a profile, update a clone."""

    action: Literal["add", "list", "show", "accept", "update"]
    name: str = ""
    source: str = Field("", description="For add: an absolute path or a URL")


class Repos:
    """What is heavy is imported when it is first used."""

    def __init__(self, registry: Registry, secrets: Secrets) -> None:
        self._registry, self._secrets = registry, secrets
        self._map = Tool("repo_map", RepoMap, self._map_touches, self._run_map, rare=True)
        self._manage = Tool("repo", Manage, self._touches, self._run, rare=True)

    def tools(self, context: Context) -> list[Tool[Any]]:
        if context.scope == OWNER_SCOPE:
            return [self._manage, self._map] if self._registry.names() else [self._manage]
        return [self._map] if self._registry.all(context.scope) else []

    async def brief(self, context: Context) -> Mapping[str, str]:
        names = [repo.name for repo in self._registry.all(context.scope)]
        return {"repositories": ", ".join(names)} if names else {}

    async def recall(self, context: Context, words: str, history: Sequence[Item]) -> str:
        """The briefing of a repository that the message names, unless the history has it."""
        if not (repo := self._meant(context, words)):
            return ""
        from skills.repos.profile import briefing

        try:
            text = await briefing(repo)
        except Problem as problem:
            text = fence(f"repository {repo.name}", str(problem))
        return "" if any(isinstance(it, Said) and text in it.text for it in history) else text

    def skill_folders(self, context: Context) -> list[Path]:
        """Not from the checkout: a skill is an instruction, and anyone may have committed it."""
        repo = self._meant(context, str(context.agent.data.get("repo") or context.words))
        return [repo.folder / "skills"] if repo else []

    def _meant(self, context: Context, words: str) -> Repo | None:
        def said(repo: Repo) -> object:
            return re.search(rf"(?ai)(?<![\w-]){re.escape(repo.name)}(?![\w-])", words)

        named = filter(said, self._registry.all(context.scope))
        return max(named, key=lambda repo: len(repo.name), default=None)

    def _map_touches(self, call: RepoMap, context: Context) -> list[Touch]:
        name = self._registry.get(call.repo, context.scope).name
        return [Touch(permission="repo.read", target=name, reads=True, routine=True)]

    async def _run_map(self, call: RepoMap, context: Context) -> Result:
        from skills.repos.map import repo_map

        repo = self._registry.get(call.repo, context.scope)
        if text := (await repo_map(repo, call.query, call.budget, self._secrets)).text:
            note = f"Paths are under {repo.manifest.path}." * (context.scope == OWNER_SCOPE)
            return Result(text=text, source=f"repository {repo.name}", note=note)
        return Result(text="Nothing matches. Try other identifiers or English words.")

    def _touches(self, call: Manage, context: Context) -> list[Touch]:
        from skills.repos import profile

        match call.action:
            case "add":
                source, name = _addition(call, context)
                self._registry.vacancy(name)  # so that no card is in vain
                note = ADDS.format(name=name)[context.language]
                return [Touch(permission="repo.add", target=str(source), note=note, personal=True)]
            case "accept":
                repo = self._registry.get(call.name)
                draft = profile.pending(repo)
                target, shown = f"{repo.name} {draft.id}", draft.text(context.language)
                return [Touch(permission="repo.accept", target=target, shown=shown, personal=True)]
            case "update":
                return [Touch(permission="repo.update", target=call.name, routine=True)]
            case "list" | "show":
                return [Touch(permission="repo.read", target=call.name, reads=True, routine=True)]

    async def _run(self, call: Manage, context: Context) -> Result | str:
        from skills.repos import adding, profile, report

        if call.action == "list":
            return "\n".join(report.listed(self._registry, "en"))
        if call.action == "add":
            repo = await adding.add(self._registry, *_addition(call, context))
            return f"{report.added(repo).en}\n{await profile.briefing(repo)}"
        repo = self._registry.get(call.name)
        if call.action == "accept":
            count = await asyncio.to_thread(profile.accept, repo, profile.pending(repo).id)
            return report.ACCEPTED.format(count=count).en
        if call.action == "update":
            return (report.UPDATED if await adding.update(repo) else report.NOT_OURS).en
        return Result(text=await report.shown(repo, "en"), source=f"repository {repo.name}")


def _addition(call: Manage, context: Context) -> tuple[Path | str, str]:
    from skills.repos import adding

    source = adding.locate(call.source, context.workspace)
    return source, call.name or adding.name_for(source)
