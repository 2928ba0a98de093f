"""Opens, starts and forks threads. One stays in memory while it is used, and a little longer."""

import asyncio
import logging
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from brain import fold
from brain.context import Agent
from brain.events import (
    Answered,
    Drafted,
    Judged,
    Opened,
    Posted,
    Received,
    Rested,
    Signal,
    Switched,
    TurnEnded,
)
from brain.index import Index, Row
from brain.items import Item, Said, inherited
from brain.journal import InUse, Journal, scan
from brain.people import Place, Scope
from brain.secrets import Secrets
from brain.state import State
from brain.thread import Thread, Watcher
from brain.values import new_id
from brain.words import Language, Problem, Words

log = logging.getLogger(__name__)

MAIN = Agent()
KEPT_IDLE = 16
SNAPSHOT_EVERY = 500  # events

NO_THREAD = Words("There is no thread {thread}.", "没有会话 {thread}。")
NO_TURN = Words(
    "Thread {thread} has {turns} finished turns.", "会话 {thread} 只有 {turns} 轮已结束。"
)
FORKED = (
    "[This conversation was forked here. Calls that were awaiting approval will not run in it.]"
)


class NoThread(Problem):
    pass


class Threads:
    def __init__(self, home: Path, secrets: Secrets, language: Language = "en") -> None:
        self.folder = home / "threads"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.index = Index(self.folder / "index.db")
        self.watchers: list[Watcher] = [self._keep_index]
        # To open a thread is to lock it, so those in another process's chats are left alone.
        self.serves: Callable[[str], bool] = lambda chat: True
        self.warn: Callable[[Words], None] = lambda words: log.warning("%s", words.en)
        self._home, self._secrets, self._language = home, secrets, language
        self._open: WeakValueDictionary[str, Thread] = WeakValueDictionary()
        self._recent: deque[Thread] = deque(maxlen=KEPT_IDLE)

    def path(self, id: str) -> Path:
        if not re.fullmatch(r"[\w-]{1,20}", id, re.ASCII):
            raise NoThread(NO_THREAD.format(thread=id[:40]))
        return self.folder / f"{id}.jsonl"

    def get(self, id: str) -> Thread:
        """Raises NoThread, InUse, or another Problem for a newer release's journal."""
        thread = self._open.get(id) or self._load(id)
        if thread not in self._recent:
            self._recent.append(thread)
        return thread

    def start(self, place: Place, scope: Scope, agent: Agent = MAIN, id: str = "") -> Thread:
        """With an id of its own choosing, a caller gets the same thread again after a crash."""
        if id:
            with suppress(NoThread):
                return self.get(id)
        return self._create(Opened(thread=id or new_id(), place=place, scope=scope, agent=agent))

    def current(self, place: Place, scope: Scope) -> Thread:
        """The thread that a chat's next message goes to."""
        while id := self.index.current(place, scope):
            try:
                if (thread := self.get(id)).state.entered:
                    return thread
                self.index.save(thread.state, thread.journal.size)  # it had missed an event
            except NoThread:
                self.index.drop(id)
        return self.start(place, scope)

    async def resume(self, id: str, place: Place, scope: Scope) -> Thread:
        """Make a thread current again. One of another chat in the scope goes on as a fork."""
        if self._conversation(id, scope).place != place.key:
            return await self.fork(id, place, scope)
        thread = self.get(id)
        self.leave(place, scope)
        thread.record(Switched(current=True))
        return thread

    def leave(self, place: Place, scope: Scope) -> None:
        """The chat's next message starts a new thread. Open cards of the old one still count."""
        while self.index.current(place, scope):
            self.current(place, scope).record(Switched(current=False))

    async def fork(self, id: str, place: Place, scope: Scope, turn: int | None = None) -> Thread:
        """A new current thread that knows what `id` knew after a turn, by default its last."""
        self._conversation(id, scope)
        history = await asyncio.to_thread(_history_after, self.path(id), turn)
        note = Said(text=FORKED, opens_turn=True)
        items = tuple(inherited([*fold.shed(history, "thinking"), note], id))
        self.leave(place, scope)
        return self._create(
            Opened(thread=new_id(), place=place, scope=scope, forked_from=id, items=items)
        )

    def unfinished(self, serves: Callable[[str], bool]) -> Iterator[Thread]:
        """Threads with work left, in the chats served. The rest cost one `stat` each."""
        for id in self.catch_up():
            if (row := self.index.find(id)) and serves(row.chat):
                with suppress(NoThread, InUse):
                    thread = self._open.get(id) or self._load(id)
                    if not thread.state.settled:
                        yield thread

    def catch_up(self) -> list[str]:
        """Index the journals that are new to the index. Returns those that may hold work."""
        settled = self.index.settled_sizes()
        with os.scandir(self.folder) as entries:
            sizes = {e.name[:-6]: e.stat().st_size for e in entries if e.name.endswith(".jsonl")}
        for id in settled.keys() - sizes.keys():
            self.index.drop(id)
        for id in sizes.keys() - settled.keys() - set(self._open):
            with suppress(NoThread, InUse):
                self._load(id)
        return [id for id, size in sizes.items() if settled.get(id) != size]

    def close(self) -> None:
        for thread in list(self._open.values()):
            thread.journal.close()

    def _conversation(self, id: str, scope: Scope) -> Row:
        """Another scope's thread is as good as none."""
        row = self.index.find(id)
        if not row or row.scope != scope or row.agent != "main":
            raise NoThread(NO_THREAD.format(thread=id[:40]))
        return row

    def _create(self, opened: Opened) -> Thread:
        journal = Journal(self.path(opened.thread), self._secrets)
        stored = journal.append(opened.model_copy(update={"seq": 1}))
        assert isinstance(stored, Opened)
        self._recent.append(thread := self._adopt(journal, fold.begin(stored)))
        return thread

    def _load(self, id: str) -> Thread:
        if not self.path(id).exists():
            raise NoThread(NO_THREAD.format(thread=id))
        journal = Journal(self.path(id), self._secrets)
        state, damage = self._resume(journal), None
        if not state:
            events, damage = journal.read()
            if events and isinstance(events[0], Opened):
                state = fold.begin(events[0])
                for event in events[1:]:
                    fold.apply(state, event)
            if state and state.seq >= SNAPSHOT_EVERY:
                self.index.save_snapshot(state, journal.size)
            elif damage or not state:
                self.index.drop(id)
        if not state:
            journal.path.unlink()  # empty: whatever it held has been set aside
        thread = state and self._adopt(journal, state)
        if damage:
            self.warn(damage)
        if not thread:
            raise NoThread(NO_THREAD.format(thread=id))
        return thread

    def _resume(self, journal: Journal) -> State | None:
        size, state = self.index.snapshot(journal.path.stem) or (0, None)
        if not state or size > journal.size:
            return None
        try:
            events, _ = journal.read(size, state.seq)
        except LookupError:
            return None
        for event in events:
            fold.apply(state, event)
        return state

    def _adopt(self, journal: Journal, state: State) -> Thread:
        workspace = self._home / "workspaces" / state.opened.scope
        workspace.mkdir(parents=True, exist_ok=True)
        thread = Thread(journal, state, workspace, self._language, self._watch)
        self._open[thread.id] = thread
        self.index.save(state, journal.size)
        return thread

    def _keep_index(self, thread: Thread, signal: Signal) -> None:
        if isinstance(signal, Drafted | Rested):
            return
        state = thread.state
        listed = isinstance(signal, Switched | Received | Judged | Answered | Posted | TurnEnded)
        if listed or state.settled:
            self.index.save(state, thread.journal.size)
        if signal.seq % SNAPSHOT_EVERY == 0:
            thread.journal.sync()  # a snapshot must never be ahead of its journal
            self.index.save_snapshot(state, thread.journal.size)

    def _watch(self, thread: Thread, signal: Signal) -> None:
        for watcher in self.watchers:
            try:
                watcher(thread, signal)
            except Exception:  # the event is recorded, whatever a watcher makes of it
                log.exception("a watcher failed")


def _history_after(path: Path, turn: int | None) -> list[Item]:
    """Blocks for seconds on a long journal. It takes no lock, so the thread may go on meanwhile."""
    events = (event for _, event in scan(path))
    if not isinstance(opened := next(events, None), Opened):
        raise NoThread(NO_THREAD.format(thread=path.stem))
    state, history = fold.begin(opened), None
    for event in events:
        fold.apply(state, event)
        if isinstance(event, TurnEnded):
            if turn == state.turns:
                return state.history
            if turn is None:
                history = list(state.history)
    if history is None:
        raise Problem(NO_TURN.format(thread=path.stem, turns=state.turns))
    return history
