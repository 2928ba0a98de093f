"""One conversation in memory: its journal, the state folded from it, and who watches."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from brain.context import Context
from brain.events import Event, Signal
from brain.fold import apply
from brain.journal import Journal
from brain.people import Place, Requester
from brain.posts import Plain, Post
from brain.state import State
from brain.words import Language, Words

Watcher = Callable[["Thread", Signal], None]  # called in passing, so it must be quick


@dataclass(eq=False)
class Thread:
    journal: Journal
    state: State
    workspace: Path
    default_language: Language
    watch: Watcher
    task: asyncio.Task[None] | None = None
    draft: str = ""  # the reply being written
    _changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def id(self) -> str:
        return self.state.opened.thread

    @property
    def place(self) -> Place:
        return self.state.opened.place

    @property
    def language(self) -> Language:
        return self.state.language or self.default_language

    def record(self, event: Event) -> None:
        """The one way that a thread changes. Safe from a kill; from a power cut after `sync`."""
        stored = self.journal.append(event.model_copy(update={"seq": self.state.seq + 1}))
        apply(self.state, stored)
        self.watch(self, stored)
        self._changed.set()

    async def until(self, condition: Callable[[State], object]) -> None:
        while not condition(self.state):
            self._changed.clear()
            await self._changed.wait()

    async def sync(self) -> None:
        await asyncio.to_thread(self.journal.sync)

    def notice(self, words: Words) -> Post:
        return Post(content=Plain(text=words[self.language]))

    def context(self, requester: Requester, call: str = "") -> Context:
        opened = self.state.opened
        return Context(
            self.id,
            opened.place,
            opened.scope,
            opened.agent,
            requester,
            self.language,
            self.workspace,
            call and f"{self.id}-{call}",
            self.state.words.get(requester.identity, ""),
        )
