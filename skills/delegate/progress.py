"""Follows child threads: one live card for a coding job, and a clean end for whatever stops."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from brain.events import CallStarted, Interrupted, Posted, Signal, TurnEnded, TurnStarted
from brain.posts import Card, Code, Plain, Post
from brain.thread import Thread
from brain.threads import Threads
from brain.words import Words
from skills.delegate.children import is_child, title_of
from skills.delegate.harnesses import HARNESSES
from skills.delegate.results import card_id
from skills.delegate.worktree import Job, job_of

MIN_SECONDS = 15  # between updates; a tenth of the job's age once that is more, to spare quotas
LINES = 5
LATEST = 50

WORKING = Words("{name} is working", "{name} 正在处理")
STEPS = Words("Actions so far: {count}. /stop ends it.", "已执行 {count} 步。发送 /stop 可停止。")
STOPPED = Words("{name} was stopped", "{name} 已停止")
FAILED = Words("{name} did not finish", "{name} 未能完成")
KEPT = Words("What it did is kept in {tree}.", "已做的改动保留在 {tree}。")


@dataclass
class Pace:
    began: float
    shown: float

    def due(self, at: float) -> bool:
        return at - self.shown >= max(MIN_SECONDS, (self.shown - self.began) / 10)


class Progress:
    def __init__(self, threads: Threads, release: Callable[[Job], asyncio.Task[None]]) -> None:
        self._threads, self._release = threads, release
        self._paces: dict[str, Pace] = {}

    def watch(self, thread: Thread, signal: Signal) -> None:
        agent = thread.state.opened.agent
        if not is_child(agent):
            return
        match signal:
            case TurnStarted() | CallStarted() if job := job_of(agent):
                pace, at = self._paces.get(thread.id), monotonic()
                if not pace or pace.due(at):
                    self._paces[thread.id] = Pace(pace.began if pace else at, at)
                    _post(thread, _working(thread, job))
            case TurnEnded() if job := job_of(agent):
                self._paces.pop(thread.id, None)
                if signal.outcome != "done":
                    self._clear_up(thread, job, signal)
            case Interrupted() if not job_of(agent):
                parent = self._threads.get(agent.parent).state
                if not parent.turn and signal.key not in parent.keys:  # else the parent says it
                    name = f"{agent.name} {thread.id}"
                    _post(thread, Plain(text=STOPPED.format(name=name)[thread.language]))

    async def recover(self, serves: Callable[[str], bool]) -> None:
        """After a crash, for the jobs that do not go on by themselves: those that wait at a card,
        and those that had just ended, which are among the latest threads.
        """
        index = self._threads.index
        asking = (index.find(ask.thread) for ask in index.asks())
        for row in filter(None, [*index.recent(limit=LATEST), *asking]):
            if row.agent in HARNESSES and serves(row.chat):
                thread = self._threads.get(row.id)
                job, turn = job_of(thread.state.opened.agent), thread.state.turn
                goes_on = (turn and thread.task) or thread.id in self._paces
                if job and _live(thread) and not goes_on:
                    self._clear_up(thread, job, None if turn else thread.state.ended)

    def _clear_up(self, thread: Thread, job: Job, end: TurnEnded | None) -> None:
        """The card is closed last, so that a live one tells `recover` that processes may remain."""
        cards = [_ended(card, thread, job, end) for card in _live(thread)] if end else []

        def close(_: object) -> None:
            for card in cards:
                _post(thread, card)

        self._release(job).add_done_callback(close)


def _live(thread: Thread) -> list[Card]:
    return [shown.card for shown in thread.state.cards.values() if shown.card.live]


def _working(thread: Thread, job: Job) -> Card:
    assert thread.state.turn
    done = [
        line.partition(" ")[2].replace(f"{job.tree}/", "") for line in thread.state.turn.activity
    ]
    recent = [Code(text="\n".join(done[-LINES:]))] if done else []
    return Card(
        id=card_id(thread),
        kind="coding",
        title=WORKING.format(name=job.harness)[thread.language],
        parts=(
            Plain(text=title_of(thread)),
            *recent,
            Plain(text=STEPS.format(count=len(done))[thread.language]),
        ),
        live=True,
    )


def _ended(card: Card, thread: Thread, job: Job, end: TurnEnded) -> Card:
    title = (STOPPED if end.outcome == "stopped" else FAILED).format(name=job.harness)
    lines = [title_of(thread), "" if end.outcome == "stopped" else end.text]
    lines += [KEPT.format(tree=job.tree)[thread.language]] if job.tree.exists() else []
    parts = tuple(Plain(text=line) for line in lines if line)
    return Card(
        id=card.id, kind=card.kind, title=title[thread.language], tone="danger", parts=parts
    )


def _post(thread: Thread, content: Card | Plain) -> None:
    """Not at once: the other watchers have yet to see the event that brought this."""

    def record() -> None:
        shown = thread.state.cards.get(content.id) if isinstance(content, Card) else None
        if not shown or shown.card.live:
            thread.record(Posted(posts=(Post(content=content),)))

    asyncio.get_running_loop().call_soon(record)
