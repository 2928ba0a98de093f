"""Memory's part in a turn: the profile, recall unasked, and indexing once the reply is out."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from brain.context import Context
from brain.events import Signal, TurnEnded
from brain.fence import fence
from brain.items import Item
from brain.people import OWNER_SCOPE, Scope
from brain.thread import Thread
from brain.values import now
from brain.words import Problem, Words
from memory.keeper import Keeper
from memory.records import Record, summary_id
from skills.remembering.showing import RECALLED, censored, in_context, listed, profile

FEED_AFTER_SECONDS = 2
PATIENCE_SECONDS = 5  # a reply waits no longer for a store that is busy
EMBED_AT_ONCE = 4  # searches wait behind it


@dataclass
class Memories:
    keeper: Keeper
    journal: Callable[[str], Path]
    warn: Callable[[Words], None]
    _unfed: dict[str, Scope] = field(default_factory=dict)  # by thread
    _feeding: asyncio.Task[None] | None = None
    _profiles: dict[Scope, tuple[object, str, set[str]]] = field(default_factory=dict)

    async def brief(self, context: Context) -> dict[str, str]:
        folders = (self.keeper.home / "memory" / scope for scope in (context.scope, OWNER_SCOPE))
        if not context.agent.recalls or not any(folder.exists() for folder in folders):
            return {}
        return {"profile": await self.keeper.run(lambda: self._profile(context.scope))}

    async def attach(self, context: Context, words: str, history: Sequence[Item]) -> str:
        keeper, scope = self.keeper, context.scope
        if not history:  # after /new, what was said a moment ago is out of sight
            await self.feed(scope)
        if keeper.blank or not keeper.settings.recall_chars:
            return ""
        items = list(history)

        def search() -> str:
            ids = self._profiles[scope][2] if scope in self._profiles else ()  # as just briefed
            known = {f"{owner}/{id}" for id in ids for owner in (scope, OWNER_SCOPE)}
            hits = keeper.recall.unasked(scope, words, known | in_context(context.thread, items))
            return listed(hit.record for hit in hits)

        try:
            found = await asyncio.wait_for(keeper.run(search), PATIENCE_SECONDS)
        except Problem as problem:
            self.warn(problem.words)
            return ""
        except TimeoutError:
            return ""
        return found and fence(RECALLED, found)

    async def censor(self, context: Context, history: list[Item]) -> list[Item]:
        def censor() -> list[Item]:
            own, owners = map(self.keeper.store.forgotten, (context.scope, OWNER_SCOPE))
            gone = own.model_copy(update={"facts": own.facts | owners.facts})  # shared ones too
            return censored(context.thread, history, gone)

        return await self.keeper.run(censor)

    async def keep_summary(self, context: Context, seq: int, text: str) -> None:
        if context.agent.name == "main":
            id = summary_id(context.thread, seq)
            record = Record(id, context.scope, text, "summary", at=now())
            await self._warily(lambda: self.keeper.store.add([record]))

    def watch(self, thread: Thread, signal: Signal) -> None:
        opened = thread.state.opened
        if isinstance(signal, TurnEnded) and opened.agent.name == "main":
            self.feed_soon([(thread.id, opened.scope)])

    def feed_soon(self, threads: Iterable[tuple[str, Scope]]) -> None:
        self._unfed.update(threads)
        if not self._feeding or self._feeding.done():
            self._feeding = asyncio.create_task(self._feed_when_quiet())

    async def feed(self, scope: Scope | None = None) -> None:
        for id in [id for id, own in self._unfed.items() if scope in (None, own)]:
            if self._unfed.pop(id, None):
                await self._warily(partial(self._index, id))

    async def sweep(self, folder: Path) -> None:
        """Index whatever any journal has gained, one at a time, so that searches go between."""
        from memory.journals import SWEPT, changed

        keeper, began = self.keeper, int(now().timestamp()) - 1
        try:
            for thread in await keeper.run(lambda: changed(keeper.store, folder)):
                await keeper.run(partial(self._index, thread))
            await keeper.run(lambda: keeper.store.add((), {SWEPT: began}))
        except Problem as problem:
            self.warn(problem.words)

    async def close(self) -> None:
        """A terminal chat has no later chance, since only `run` catches up at its start."""
        if self._feeding:
            self._feeding.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.feed(), PATIENCE_SECONDS)
        await self.keeper.close()

    async def _feed_when_quiet(self) -> None:
        keeper = self.keeper
        while True:
            await asyncio.sleep(FEED_AFTER_SECONDS)
            await self.feed()
            embedded = 1
            while embedded and not self._unfed:
                embedded = await keeper.run(lambda: keeper.recall.embed(EMBED_AT_ONCE))
            if not self._unfed:
                return

    def _index(self, thread: str) -> None:
        from memory.journals import feed

        feed(self.keeper.store, self.journal(thread))

    async def _warily(self, work: Callable[[], object]) -> None:
        """The journal holds it all, so a failure here is told and stops nothing."""
        try:
            await self.keeper.run(work)
        except Problem as problem:
            self.warn(problem.words)

    def _profile(self, scope: Scope) -> str:
        store = self.keeper.store
        stamps = [store.files(each).stamps() for each in dict.fromkeys([scope, OWNER_SCOPE])]
        if scope not in self._profiles or self._profiles[scope][0] != stamps:
            self._profiles[scope] = stamps, *profile(scope, store.facts(scope, shared=True))
        return self._profiles[scope][1]
