"""The scheduler, reminders and agent jobs."""

from bot.house import House


def wire(house: House) -> None:
    pass
