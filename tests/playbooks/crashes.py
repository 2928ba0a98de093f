"""Brings the bot down after each step of a run, and starts it again."""

import asyncio
import os
from collections import Counter
from contextlib import asynccontextmanager

from brain.events import CallFinished
from brain.journal import scan


def step_of(event):
    return event.items[0].call.partition("#")[0].partition(".")[0]


async def in_process(shop, crashed):
    """Twice a step: once its effect is there but its result is lost, and once with the result."""
    starting = asyncio.sleep(0)
    while True:
        house, cut = shop.bot.house, asyncio.get_running_loop().create_future()
        sizes = {}

        def watch(thread, event, house=house, cut=cut, sizes=sizes):
            before, sizes[thread.id] = sizes.get(thread.id), thread.journal.size
            if thread.state.opened.agent.name != "playbook" or not isinstance(event, CallFinished):
                return
            if not cut.done() and crashed[step_of(event)] < 2:
                crashed[step_of(event)] += 1
                cut.set_result((thread.journal.path, before, crashed[step_of(event)] == 1))
                house.hub.closing = True
                for task in [*(each.task for each in house.hub.running), *house.courier.tasks]:
                    task.cancel()

        house.threads.watchers.append(watch)
        path, size, lose = await cut
        await starting
        await shop.bot.stop()
        if lose:
            os.truncate(path, size)
        starting = asyncio.create_task(shop.bot.start())
        while shop.bot.house is house:  # watch the new one from its first event
            await asyncio.sleep(0)


async def by_kill(shop, crashed):
    """SIGKILL, as soon as the journal shows that a step has ended."""
    while True:
        events = scan(path, types=["call_finished"]) if (path := shop.journal) else ()
        if fresh := {step_of(event) for _, event in events} - crashed.keys():
            crashed.update(fresh)
            await shop.bot.restart()
        await asyncio.sleep(0.002)


@asynccontextmanager
async def crashing(shop, how):
    """Gives the count of crashes by step."""
    crashed = Counter()
    task = asyncio.create_task(how(shop, crashed))
    try:
        yield crashed
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled(), task.exception()
