"""One module for each feature, which adds the feature's parts to the house."""

from bot.features import (
    api,
    budget,
    delegate,
    extensions,
    inspections,
    jobs,
    memory,
    plugins,
    profiles,
    repos,
    tools,
)
from bot.house import House


def furnish(house: House) -> House:
    tools.wire(house)
    memory.wire(house)
    jobs.wire(house)
    inspections.wire(house)
    delegation = delegate.wire(house)
    extensions.wire(house)
    profiles.wire(house)
    repos.wire(house, delegation)
    api.wire(house)
    plugins.wire(house)  # these two wrap what the others have added
    budget.wire(house)
    return house
