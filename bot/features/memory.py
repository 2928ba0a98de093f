"""Compaction, recall and the dream."""

import asyncio
from functools import partial

from bot.house import House
from brain.clock import Clock, Due
from brain.compaction import Compaction
from brain.people import OWNER_SCOPE, Scope
from brain.schedule import read_schedule
from brain.thread import Thread
from brain.words import Language
from memory.embeddings import installed
from skills.remembering.commands import MemoryCommands
from skills.remembering.dreams import KIND, Dreams
from skills.remembering.memories import Memories
from skills.remembering.tools import memory_tools

CATCH_UP_AFTER_SECONDS = 2  # waiting messages come first
LATEST_THREADS = 20  # a search waits for these to be indexed, and for no others


def wire(house: House) -> None:
    threads = house.threads
    memories = Memories(house.memory, threads.path, house.owner.warn)
    commands, dreams = MemoryCommands(memories, house.roster.groups), dreams_of(house)
    tools = memory_tools(memories, lambda context: threads.get(context.thread).state.history)
    budget = house.settings.model.context_budget

    compaction = Compaction(
        house.background, budget, memories.censor, house.memory.tombstones, memories.keep_summary
    )
    house.loop.compactor, house.loop.reviser = compaction, compaction.revise
    house.tools.append(lambda _: tools)
    house.briefers.append(memories.brief)
    house.recallers.append(memories.attach)
    threads.watchers.append(memories.watch)
    house.add_commands(*commands.commands(), dreams.command())
    house.statuses += [commands.status, dreams.status]
    house.hub.handlers[KIND] = dreams.undo
    house.clock.handlers["dream"] = partial(_night, house.clock, dreams)
    house.clock.handlers["dream-report"] = dreams.morning
    house.services += [partial(_set_clock, house), partial(_catch_up, house, memories)]
    house.closing.push_async_callback(memories.close)


def dreams_of(house: House) -> Dreams:
    def reaches(scope: Scope) -> tuple[Thread, Language] | None:
        if scope == OWNER_SCOPE:
            return house.owner.notices, house.owner.language
        for row in house.threads.index.recent(scope):
            if row.agent == "main" and house.serves(row.chat):
                thread = house.threads.get(row.id)
                return (thread, thread.language) if house.roster.knows(thread.place) else None
        return None

    return Dreams(house.memory, house.background, house.hub, reaches, house.owner.warn)


async def _night(clock: Clock, dreams: Dreams, due: Due) -> None:
    await dreams.night()
    report = clock.get("dream-report", "daily")
    morning = report and report.schedule.after(due.at, clock.zone, report.since)
    if morning and morning <= clock.now():  # a dream that was caught up has missed it
        await dreams.morning()


async def _set_clock(house: House) -> None:
    clock, settings = house.clock, house.settings.memory
    for kind, at in ("dream", settings.dream_at), ("dream-report", settings.dream_report_at):
        if settings.dream and house.settings.has_model:
            cron = f"{at.minute} {at.hour} * * *"
            clock.set(kind, "daily", read_schedule(cron, clock.zone, clock.now()))
        else:
            clock.remove(kind, "daily")


async def _catch_up(house: House, memories: Memories) -> None:
    """Index what a crash left out, and load the embedding model if there is one."""
    latest = [row for row in house.threads.index.recent(limit=LATEST_THREADS) if row.turns]
    if latest:
        memories.feed_soon((row.id, row.scope) for row in latest)
    await asyncio.sleep(CATCH_UP_AFTER_SECONDS)
    if latest:
        await memories.sweep(house.threads.folder)
    if installed() and house.settings.memory.embeddings:
        embeddings = await house.memory.run(lambda: house.memory.recall.embeddings)
        await asyncio.to_thread(embeddings.load)
        memories.feed_soon(())  # which embeds what has waited for the model
