"""Compaction, recall and the dream."""

from bot.house import House


def wire(house: House) -> None:
    pass
