"""Skills, Markdown commands and MCP servers."""

import asyncio

from bot.house import House
from brain.context import Context
from brain.people import OWNER
from brain.words import Words, joined
from skills.library.commands import Prompts
from skills.library.learning import learning_tools
from skills.library.shelf import Shelf
from skills.library.tools import Librarian
from skills.mcp.servers import Servers

FAULTS_SHOWN = 10
SKIPPED = Words("Skipped: {why}", "已跳过：{why}")


def wire(house: House) -> None:
    _library(house)
    _mcp(house)


def _library(house: House) -> None:
    def taken(context: Context) -> set[str]:
        others = (source for source in house.commands if source is not prompts)
        return {command.name for source in others for command in source(context)}

    async def status() -> Words | None:
        faults = [*(await asyncio.to_thread(shelf.faults)).values()]
        faults += prompts.faults(house.owner.notices.context(OWNER))
        return joined(SKIPPED.format(why=fault) for fault in faults[:FAULTS_SHOWN])

    shelf, prompts = Shelf(house.home, house.skill_folders), Prompts(house.home, taken)
    librarian = Librarian(shelf)
    tools = [librarian.tool]
    house.tools += [lambda _: tools, learning_tools(shelf)]
    house.briefers.append(librarian.brief)
    house.commands.append(prompts)
    house.statuses.append(status)


def _mcp(house: House) -> None:
    process = "chat" if "terminal" in house.channels else "run"
    servers = Servers(
        house.home, house.vault, house.secrets, house.blobs, house.settings.mcp, process
    )
    servers.links()  # so that the file's secrets are masked from the first message on
    house.tools.append(servers.tools)
    house.briefers.insert(0, servers.brief)
    house.services.append(servers.discover)
    house.statuses.append(lambda: joined(health.words for health in servers.health()))
    house.closing.push_async_callback(servers.close)
