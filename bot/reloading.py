"""Notices new settings. They take effect by a restart in place, which loses nothing."""

import asyncio
from pathlib import Path

from bot.house import House
from bot.settings import BadSettings
from bot.startup import settings_to_run
from brain.words import Words

LOOK_SECONDS = 1
FILES = ("config.json", ".env")

KEPT = Words("The settings in use stay as they are. {why}", "继续使用现有配置。{why}")


async def until_outdated(house: House) -> None:
    """Returns when the files hold other settings that load, and no work would be cut short."""
    seen = checked = None
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        before, seen = seen, _stamps(house.home)
        busy = house.hub.running or house.clock.running or house.desk.tasks or house.courier.tasks
        if seen != before or seen == checked or busy:  # an editor may be halfway through saving
            continue
        checked = seen
        try:
            settings, trouble = settings_to_run(house.home)
        except BadSettings as problem:
            house.warn(KEPT.format(why=problem.words))
            continue
        if settings.model_dump() != house.settings.model_dump():
            return
        if trouble:
            house.warn(trouble)


def _stamps(home: Path) -> list[tuple[str, int]]:
    return [(name, path.stat().st_ctime_ns) for name in FILES if (path := home / name).exists()]
