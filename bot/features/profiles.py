"""Repository profiles and maps."""

from bot.house import House
from skills.repos.manifest import Registry
from skills.repos.tools import Repos


def wire(house: House) -> None:
    repos = Repos(Registry(house.home), house.secrets)
    house.tools.append(repos.tools)
    house.briefers.append(repos.brief)
    house.recallers.append(repos.recall)
    house.skill_folders.append(repos.skill_folders)
