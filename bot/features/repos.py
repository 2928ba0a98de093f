"""Playbooks, and repositories by name for coding jobs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bot.house import House
from brain.context import CHAT, Context
from brain.model import Reply, Request
from brain.tools import Tool
from skills.delegate.delegation import Delegation
from skills.delegate.worktree import Repository, by_path
from skills.playbooks import AGENT
from skills.playbooks.tool import playbook_tool
from skills.repos.manifest import Registry

if TYPE_CHECKING:
    from skills.playbooks.runs import Runner


class Playbooks:
    """Loads the steps when the first run needs them."""

    def __init__(self, house: House, delegation: Delegation) -> None:
        self._house, self._delegation = house, delegation
        self._registry = Registry(house.home)
        self._tool = playbook_tool(house.home, house.hub)

    def tools(self, context: Context) -> Sequence[Tool[Any]]:
        agent = context.agent
        if agent.model == AGENT:
            return self._runner.tools(agent)
        may_start = agent.parent in ("", CHAT)
        return [self._tool] if may_start and (self._house.home / "repos").exists() else []

    async def reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        return await self._runner.reply(request)

    def resolve(self, name: str) -> Repository:
        if name.casefold() not in map(str.casefold, self._registry.names()):
            return by_path(name)
        manifest = self._registry.get(name).manifest
        return Repository(manifest.path, manifest.test)

    @cached_property
    def _runner(self) -> Runner:
        from skills.github.client import GitHub
        from skills.playbooks.run import Kit
        from skills.playbooks.runs import Runner
        from skills.web.http import Http

        house, web = self._house, self._house.settings.web
        kit = Kit(
            house.home,
            self._registry,
            self._delegation,
            house.vault,
            house.secrets,
            house.sandbox,
            GitHub(web.proxy),
            Http(web),
            house.settings.has_model,
        )
        return Runner(kit, house.threads)


def wire(house: House, delegation: Delegation) -> None:
    playbooks = house.models[AGENT] = Playbooks(house, delegation)
    house.tools.append(playbooks.tools)
    delegation.resolve = playbooks.resolve
