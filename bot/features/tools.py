"""The shell, files, the web, and posting to groups."""

from bot.house import House
from skills.files.tools import file_tools
from skills.posting.tool import posting_tools
from skills.shell.tool import shell_tool
from skills.web.http import Http
from skills.web.links import SeenLinks
from skills.web.tools import web_tools


def wire(house: House) -> None:
    home, settings = house.home, house.settings
    seen = SeenLinks(home / "links")
    house.recallers.append(seen.hear)
    tools = [
        shell_tool(house.sandbox, settings.shell, house.policy.folders, house.vault),
        *file_tools(home, house.blobs, house.secrets),
        *web_tools(seen, Http(settings.web), house.vault),
    ]
    house.tools += [lambda _: tools, posting_tools(house.roster.groups)]
