"""Subagents and coding harnesses."""

from functools import partial
from typing import Any

from bot.features.budget import caps_for
from bot.house import House
from brain.context import Context
from brain.fence import fence
from brain.tools import Tool
from skills.delegate.children import Children, is_child
from skills.delegate.coder import Coder
from skills.delegate.delegation import MODEL, Delegation
from skills.delegate.managing import Manager
from skills.delegate.progress import Progress
from skills.delegate.results import Finisher
from skills.remembering.showing import listed

MEMORIES = 5  # for each query of a subagent's file


def wire(house: House) -> Delegation:
    """Returns the door for features that delegate from code, or that name repositories."""

    async def memories(context: Context, query: str) -> str:
        """A search, since what comes unasked leaves out the profile, which a subagent lacks."""
        keeper = house.memory
        hits = await keeper.run(lambda: keeper.recall.search(context.scope, query, MEMORIES))
        return fence("memory", listed(hit.record for hit in hits)) if hits else ""

    home, settings = house.home.resolve(), house.settings.delegate
    children = Children(house.hub, settings.wait_seconds)
    delegation = Delegation(children, settings, home, house.background, memories)
    coder = Coder(house.threads, settings, home, caps_for(house).charge)
    manager, progress = Manager(delegation), Progress(house.threads, coder.release)
    for_parents: list[Tool[Any]] = [delegation.tool, manager.tool]
    finisher = Finisher(house.threads, house.blobs, house.secrets)
    for_children: list[Tool[Any]] = [coder.tool, finisher.tool]
    house.tools.append(lambda context: for_children if is_child(context.agent) else for_parents)
    house.models[MODEL] = coder
    house.briefers.append(delegation.brief)
    house.statuses.append(manager.problems)
    house.add_commands(manager.command)
    house.threads.watchers.append(progress.watch)
    house.services.append(partial(progress.recover, house.serves))
    house.closing.push_async_callback(coder.close)
    return delegation
