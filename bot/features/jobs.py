"""Reminders and agent jobs."""

from contextlib import suppress
from functools import partial

from bot.house import House
from brain.people import OWNER_DM, TERMINAL, Place, Requester
from brain.words import Problem
from channels.platform import RetryLater, Sender
from skills.jobs.book import KIND, Book, Job
from skills.jobs.runner import Runner
from skills.jobs.tool import correct_empty_promises, jobs_command, schedule_tools


def wire(house: House) -> None:
    book = Book(house.clock, house.settings.jobs)
    runner = Runner(house.hub, house.clock, partial(_creator, house), partial(locate, house))
    house.clock.handlers[KIND] = runner.run
    house.tools.append(schedule_tools(book, house.threads, house.roster.groups))
    house.add_commands(jobs_command(book))
    house.threads.watchers += [runner.watch, correct_empty_promises]


async def locate(house: House, place: Place) -> Place:
    """Where the owner cannot be found yet, delivery goes on looking."""
    with suppress(RetryLater, Problem):
        return await house.owner.place() if place == OWNER_DM else place
    return place


def _creator(house: House, job: Job) -> Requester | None:
    if not house.serves(job.to.chat) or (job.to.group and not house.roster.knows(job.to)):
        return None
    if job.made_at == TERMINAL:
        return job.by
    if not house.serves(job.made_at.chat):
        return None
    sender = Sender(id=job.by.id.partition(":")[2], name=job.by.name)
    return house.roster.requester(job.made_at, sender)
