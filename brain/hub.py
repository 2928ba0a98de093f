"""Where ops go in. The hub stores each, and keeps one task on a thread while it has work."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import assert_never

from brain import asks, endings
from brain.context import CHAT, Context
from brain.events import CompactionAsked, Interrupted, Posted, Received, Rested
from brain.journal import InUse
from brain.loop import Loop
from brain.model import Paused
from brain.ops import Compact, Interrupt, Message, Op, Press, Publish
from brain.people import Requester
from brain.posts import Card
from brain.thread import Thread
from brain.threads import NoThread, Threads
from brain.words import Problem, Words

log = logging.getLogger(__name__)

MAX_WAITING = 200
RETRY_SECONDS = 30

BUSY = Words(
    "{count} messages are already waiting here, so this one was not taken. Send it again later.",
    "这里已有 {count} 条消息在排队，这一条没有收下，请稍后再发。",
)
IDLE = Words("Nothing is running.", "当前没有正在进行的任务。")
NOT_YOUR_TURN = Words("That is someone else's request.", "这是别人的请求。")

# Gets the presser's context, the card and the button; checks who may press; returns a notice.
PressHandler = Callable[[Context, Card, str], Awaitable[Words]]


class Busy(Problem):
    pass


def check_may_stop(thread: Thread, person: Requester) -> None:
    if (turn := thread.state.turn) and person.role == "member" and person.id != turn.requester.id:
        raise Problem(NOT_YOUR_TURN)


class Hub:
    def __init__(self, threads: Threads, loop: Loop) -> None:
        self.threads, self._loop = threads, loop
        self.handlers: dict[str, PressHandler] = {}  # by the card's kind
        self.running: set[Thread] = set()
        self._paused: set[str] = set()
        self.closing = False

    async def submit(self, thread: Thread, op: Op) -> Words | None:
        """Once this returns, the op is on disk. Returns a notice for whoever sent it, if any.

        Raises Problem where the op is refused, and then nothing has changed.
        """
        notice = None
        if isinstance(op, Compact) or op.key not in thread.state.keys:
            notice = await self._take(thread, op)
        self.wake(thread)
        await thread.sync()
        return notice

    def wake(self, thread: Thread) -> None:
        if thread.task or self.closing or not thread.state.next_move:
            return
        self._paused.discard(thread.id)
        self.running.add(thread)
        thread.task = asyncio.create_task(self._loop.run(thread, partial(self._report, thread)))
        thread.task.add_done_callback(partial(self._rest, thread))

    def unpause(self) -> None:
        """Let the turns go on that a model has paused."""
        for id in list(self._paused):
            self.wake(self.threads.get(id))

    async def close(self, grace_seconds: float = 0) -> None:
        """Turns that do not finish in time go on after the next start."""
        self.closing = True
        if tasks := [thread.task for thread in self.running if thread.task]:
            _, late = await asyncio.wait(tasks, timeout=grace_seconds)
            for task in late:
                task.cancel()
            await asyncio.wait(tasks, timeout=3)

    async def _take(self, thread: Thread, op: Op) -> Words | None:
        match op:
            case Message():
                if op.wakes and len(thread.state.waiting) >= MAX_WAITING:
                    raise Busy(BUSY.format(count=MAX_WAITING))
                thread.record(Received(key=op.key, message=op))
            case Publish():
                thread.record(Posted(key=op.key, posts=op.posts, reply_to=op.reply_to))
            case Compact():
                thread.record(CompactionAsked(by=op.by))
            case Interrupt():
                return await self._interrupt(thread, op)
            case Press():
                shown = thread.state.cards.get(op.card)
                if not shown or shown.card.kind == asks.KIND:
                    return asks.answer(thread, op, self._loop.calls.gate)
                handler = self.handlers.get(shown.card.kind)
                if not handler or all(button.id != op.button for button in shown.card.buttons):
                    return asks.SETTLED
                return await handler(thread.context(op.by), shown.card, op.button)
            case _:
                assert_never(op)
        return None

    async def _interrupt(self, thread: Thread, op: Interrupt) -> Words | None:
        """Stops the thread's turn, its children's, and its chat's. A stopped turn says so."""
        if stopped := bool(thread.state.turn):
            check_may_stop(thread, op.by)
            thread.record(Interrupted(key=op.key, by=op.by))
            if thread.task and not thread.task.cancelling():
                thread.task.cancel()
        notice = IDLE
        for row in self.threads.index.children(thread.id):
            with suppress(Problem):
                if row.busy and await self.submit(self.threads.get(row.id), op) != IDLE:
                    notice = endings.STOPPED
        for other in self._beside(thread, jobs=not stopped and notice == IDLE):
            with suppress(Problem):
                await self.submit(other, op)
                stopped = True
        return None if stopped else notice

    def _beside(self, current: Thread, jobs: bool) -> list[Thread]:
        """What else runs in the chat: an earlier conversation, as after a yes to an old card.

        A job counts only where nothing else can be meant.
        """
        if current.state.opened.agent.name != "main" or not current.state.entered:
            return []
        here = [t for t in self.running if t.state.turn and t.place == current.place]
        left = [t for t in here if not t.state.entered]
        return left or [t for t in here if jobs and t.state.opened.agent.parent == CHAT]

    async def _report(self, child: Thread, outcome: Message) -> None:
        opened = child.state.opened
        try:
            if opened.agent.parent == CHAT:
                parent = self.threads.current(opened.place, opened.scope)
            else:
                parent = self.threads.get(opened.agent.parent)
        except NoThread:
            parent = self.threads.current(opened.place, opened.scope)
        if outcome.key not in parent.state.keys:  # past the queue's bound: it is owed
            parent.record(Received(key=outcome.key, message=outcome))
        self.wake(parent)
        await parent.sync()

    def _rest(self, thread: Thread, task: asyncio.Task[None]) -> None:
        thread.task = None
        self.running.discard(thread)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, Paused):
            self._paused.add(thread.id)
            key = f"paused:{len(thread.state.history)}"
            if key not in thread.state.keys and thread.state.opened.agent.speaks:
                thread.record(Posted(key=key, posts=(thread.notice(error.words),)))
        elif error:  # most likely a full disk; nothing is lost by trying again
            if not isinstance(error, InUse):
                log.error("thread %s is held up", thread.id, exc_info=error)
            asyncio.get_running_loop().call_later(RETRY_SECONDS, self.wake, thread)
        else:
            self.wake(thread)  # after an interrupt, or an op that came just now
        if not thread.task:
            thread.watch(thread, Rested())
