"""Inspections. Their machinery is loaded only where there is a file to run."""

import asyncio
from collections.abc import Mapping
from functools import cache, partial
from typing import TYPE_CHECKING

from bot.features.jobs import locate
from bot.house import House
from brain.clock import Due
from brain.context import Context
from brain.people import OWNER, OWNER_DM, OWNER_SCOPE, Place, Requester, Scope, scope_of
from brain.posts import Card
from brain.words import Language, Words
from channels.platform import Sender
from skills.inspections.folder import DIGEST, ESCALATION, RELEASE, REPORT, RUN, stamps
from skills.inspections.tool import inspection_tools

if TYPE_CHECKING:
    from skills.inspections.inspector import Inspector
    from skills.inspections.record import Report

LOOK_SECONDS = 2


def wire(house: House) -> None:
    inspector = cache(partial(_inspector, house))

    async def follow_files() -> None:
        last = None
        while True:
            found = stamps(house.home)
            if found or last or (last is None and house.clock.entries(RUN)):
                await inspector().follow(found)
            last = found
            await asyncio.sleep(LOOK_SECONDS)

    async def run(due: Due) -> None:
        handler = inspector().reporter.escalate if due.entry.kind == ESCALATION else inspector().run
        await handler(due)

    async def press(context: Context, card: Card, button: str) -> Words:
        return await inspector().reporter.press(context, card, button)

    house.clock.handlers |= dict.fromkeys([RUN, DIGEST, RELEASE, ESCALATION], run)
    house.hub.handlers[REPORT] = press
    house.tools.append(inspection_tools(house.home, house.clock))
    house.services.append(follow_files)


def _inspector(house: House) -> Inspector:
    from skills.github.client import GitHub
    from skills.inspections.checker import Checker
    from skills.inspections.inspector import Inspector
    from skills.inspections.record import Records
    from skills.inspections.reporter import Reporter
    from skills.web.http import Http

    home, clock, web = house.home, house.clock, house.settings.web
    checker = Checker(
        home / "inspections", Http(web), GitHub(web.proxy), house.vault, house.secrets, house.probes
    )
    reporter = Reporter(
        house.hub,
        clock,
        Records(home),
        partial(_locate, house),
        house.roster.title,
        house.settings.jobs.explanation_seconds,
    )
    language, remember = partial(_language, house), partial(_remember, house)
    inspector = Inspector(home, clock, checker, reporter, language, remember, house.owner.warn)
    house.threads.watchers.append(reporter.watch)
    house.statuses.append(inspector.status)
    return inspector


async def _locate(house: House, address: str) -> tuple[Place, Scope]:
    """A chat that is not known to be someone's direct chat is taken for a group."""
    if address == OWNER_DM.chat:
        return await locate(house, OWNER_DM), OWNER_SCOPE
    direct = Place(chat=address)
    if direct.channel in house.channels:
        if direct in house.roster.owner_dms():
            return direct, OWNER_SCOPE
        person = house.roster.requester(direct, Sender(id=direct.chat_id))  # as on Telegram
        if person or direct in house.roster.places(direct.channel):
            return direct, scope_of(direct, person or Requester(id="", name="", role="member"))
    group = house.roster.original(Place(chat=address, group=True))
    return group, scope_of(group, OWNER)


def _language(house: House, place: Place, scope: Scope) -> Language:
    if house.settings.language != "auto":
        return house.settings.language
    id = house.threads.index.current(place, scope)
    return (house.threads.get(id).state.language if id else None) or house.owner.language


async def _remember(house: House, report: Report, texts: Mapping[str, str]) -> None:
    from memory.records import Record

    records = [
        Record(id, report.scope, text, "finding", at=report.at) for id, text in texts.items()
    ]
    if records:
        await house.memory.run(lambda: house.memory.store.add(records))
