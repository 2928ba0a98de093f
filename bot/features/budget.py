"""The spending caps, and `/usage`."""

from datetime import date

from bot.house import House
from brain.people import Place
from skills.budget.caps import KIND, Caps, Metered
from skills.budget.ledger import Ledger
from skills.budget.report import usage_command


def caps_for(house: House) -> Caps:
    def today() -> date:
        return house.clock.now().astimezone(house.clock.zone).date()

    owner, ledger = house.owner, Ledger(house.home)
    return Caps(
        ledger, house.settings.budget, house.hub, today, lambda: (owner.notices, owner.language)
    )


def wire(house: House) -> None:
    caps = caps_for(house)
    house.models |= {name: Metered(model, caps) for name, model in house.models.items()}
    house.hub.handlers[KIND] = caps.press
    house.services.append(caps.serve)
    house.statuses.append(caps.status)
    house.add_commands(
        usage_command(caps.ledger, caps.today, lambda c: house.roster.title(Place(chat=c)))
    )
