"""One module for each feature, which adds the feature's parts to the house."""

from bot.features import tools
from bot.house import House


def furnish(house: House) -> House:
    tools.wire(house)
    return house
