"""Python plugins."""

from bot.house import House


def wire(house: House) -> None:
    pass
