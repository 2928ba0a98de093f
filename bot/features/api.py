"""The HTTP API and the console."""

from bot.house import House


def wire(house: House) -> None:
    pass
