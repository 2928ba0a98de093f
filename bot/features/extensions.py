"""Skills, Markdown commands and MCP servers."""

from bot.house import House


def wire(house: House) -> None:
    pass
