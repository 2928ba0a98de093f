"""Runs a job that is due. Each step has a key made from the due time, so a rerun adds nothing."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from brain.clock import Clock, Due
from brain.context import CHAT, Agent
from brain.events import Delivered, Signal, TurnEnded
from brain.fence import disarm, fence
from brain.hub import Hub
from brain.journal import scan
from brain.ops import Interrupt, Message, Publish
from brain.people import OWNER, Place, Requester, scope_of
from brain.posts import Plain, Post
from brain.prompt import packaged
from brain.schedule import shown
from brain.state import State
from brain.thread import Thread
from brain.threads import NoThread
from brain.values import id_from
from brain.words import Problem, Words
from skills.jobs.book import KIND, Job, job_of

LOOK_SECONDS = 1

LATE = Words("Late: this was due {when}.", "补发：原定于 {when}。")
NO_RIGHTS = Words(
    "It is paused, because its creator or its chat is no longer allowed.",
    "它的创建者或所在聊天已不再被允许，因此已暂停。",
)
SENT = "[Reminder {id} was posted in this chat. It asks nothing of you.]"


@dataclass(frozen=True)
class Runner:
    hub: Hub
    clock: Clock
    creator: Callable[[Job], Requester | None]  # as they stand today
    locate: Callable[[Place], Awaitable[Place]]  # turns OWNER_DM into a real chat

    async def run(self, due: Due) -> None:
        """Returns once the outcome has been delivered, so runs cannot overlap or pile up."""
        id = due.entry.name
        key = id_from(id, due.at.timestamp())
        work = asyncio.create_task(self._carry_out(due, key))
        try:
            # Looked up again and again, since `guanjia jobs` is another process.
            while (entry := self.clock.get(KIND, id)) and not job_of(entry).deleted:
                if work.done():
                    return work.result()
                await asyncio.wait([work], timeout=LOOK_SECONDS)
        finally:
            work.cancel()
        await self._stop(key)
        self.clock.remove(KIND, id)

    def watch(self, thread: Thread, signal: Signal) -> None:
        if isinstance(signal, Delivered) and signal.error and (id := thread.state.opened.agent.job):
            self.clock.note(KIND, id, signal.error)

    async def _carry_out(self, due: Due, key: str) -> None:
        job, id = job_of(due.entry), due.entry.name
        if not (person := self.creator(job)) or not _may_run(job, person):
            await self._stop(key)
            self.clock.pause(KIND, id)
            raise Problem(NO_RIGHTS)
        late = LATE.format(when=shown(due.at, self.clock.zone))[job.language] if due.late else ""
        work = self._remind if job.kind == "reminder" else self._work
        await work(id, job.model_copy(update={"by": person}), key, late)

    async def _stop(self, key: str) -> None:
        with suppress(NoThread):
            await self.hub.submit(self.hub.threads.get(key), Interrupt(by=OWNER))

    async def _remind(self, id: str, job: Job, key: str, late: str) -> None:
        threads, place = self.hub.threads, await self.locate(job.to)
        thread = threads.start(job.to, job.scope, Agent(name="reminder", job=id), f"r-{id}")
        whose = f"{job.by.name}: " if job.made_at.group and not job.to_name else ""
        text = f"⏰ {whose}{job.text}\n{late}".strip()
        note = f"{SENT.format(id=id)}\n{fence('reminder', text)}"
        await self.hub.submit(thread, Publish(key=key, posts=(Post(content=Plain(text=text)),)))
        await self.hub.submit(
            threads.current(place, job.scope),
            Message(key=key, by=job.by, attached=note, wakes=False),
        )
        await thread.until(_finished)

    async def _work(self, id: str, job: Job, key: str, late: str) -> None:
        threads, agent = self.hub.threads, Agent(name="job", job=id, parent=CHAT)
        thread = threads.start(await self.locate(job.to), job.scope, agent, key)
        if not (thread.state.turns or thread.state.turn):
            if late:
                notice = Post(content=Plain(text=f"⏰ {job.text[:80]}\n{late}"))
                await self.hub.submit(thread, Publish(key="late", posts=(notice,)))
            task = f"{packaged('skills.jobs', 'task').format(id=id)}\n{disarm(job.text)}"
            await self.hub.submit(
                thread, Message(key=key, by=job.by, attached=task, language=job.language)
            )
        await thread.until(_finished)
        for child in threads.index.children(thread.id):
            await threads.get(child.id).until(_finished)
        await thread.until(_finished)
        if (ending := thread.state.ended) and ending.outcome in ("failed", "limit"):
            raise Problem(Words(why := _last_notice(thread), why))


def _last_notice(thread: Thread) -> str:
    """In the job's language. Only its first line: the rest lists calls, which may be private."""
    *_, ending = (event for _, event in scan(thread.journal.path) if isinstance(event, TurnEnded))
    notice = ending.posts[-1].content
    assert isinstance(notice, Plain)
    return notice.text.partition("\n")[0]


def _may_run(job: Job, person: Requester) -> bool:
    """A former owner's job must not keep the owner's scope or reach."""
    return person.role == "owner" or scope_of(job.made_at, person) == job.scope


def _finished(state: State) -> bool:
    return state.settled and not (state.turn or state.work)
