"""Repository profiles and maps."""

from bot.house import House


def wire(house: House) -> None:
    pass
