"""Scheduled inspections and their reports."""

from bot.house import House


def wire(house: House) -> None:
    pass
