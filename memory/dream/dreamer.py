"""Runs a dream. Each step is recorded before the next, so a crash loses and repeats nothing.

Findings are saved together with the watermark, and the plan before the first file is written.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import accumulate
from pathlib import Path

from filelock import AsyncFileLock, Timeout

from brain.checking import check, read_json
from brain.model import Caller, Model, Overflow, Paused, Unusable
from brain.people import Scope
from brain.storage import write_atomically
from brain.values import new_id, now
from brain.words import Problem, Words
from memory.dream import history
from memory.dream.consolidating import consolidate, contradictions
from memory.dream.extracting import Line, extract
from memory.dream.operations import Add, consolidated, faded
from memory.dream.state import WEEK, Change, Phase, Progress, Report
from memory.facts import Fact
from memory.journals import messages
from memory.keeper import Keeper
from memory.store import reporting

BATCH_CHARS = 40_000
MAX_BATCHES = 25  # in one dream; the rest waits for the next
LINE_CHARS = 4_000
GIVE_UP = 3  # dreams in a row that got no usable answer to the same input

BUSY = Words("A dream is under way. Try again in a moment.", "正在整理记忆，请稍后再试。")


@dataclass
class Dreamer:
    keeper: Keeper
    model: Model
    journals: Callable[[Scope], Iterable[Path]]  # oldest first
    clock: Callable[[], datetime] = now

    @property
    def _root(self) -> Path:
        return self.keeper.home / "memory"

    def progress(self, scope: Scope) -> Progress:
        path = self._path(scope)
        return check(Progress, read_json(path), path) if path.exists() else Progress()

    async def dream(self, scope: Scope, nightly: bool = False) -> Report | None:
        """None where nothing changed. Raises Problem, having kept all that was done so far."""
        async with self._locked(scope, patience_seconds=3600 if nightly else 0) as progress:
            if progress.plan:
                return await self._carry_out(scope, progress)
            if nightly and not progress.rested(self.clock()):
                return None
            journals = list(self.journals(scope))
            unread = await asyncio.to_thread(self._unread, scope, progress, journals)
            people = sum(bool(line.by) for lines in unread.values() for line in lines)
            enough = self.keeper.settings.dream_after_messages if nightly else 1
            if people < enough and not (progress.notes or progress.log):
                return None
            await history.prepare(self._root)
            async with self._counting_failures(scope, progress, "extract"):
                await self._extract(scope, progress, unread)
            async with self._counting_failures(scope, progress, "consolidate"):
                await self._plan(scope, progress)
            return await self._carry_out(scope, progress)

    async def judge(self, scope: Scope) -> None:
        """Once a week, if there is anything new: report contradictions, and change no fact."""
        async with self._locked(scope) as progress:
            last, at = progress.judged, self.clock()
            if last and at - last < WEEK:
                return
            facts = [f for f in await self._facts(scope) if f.status == "active" and not f.logged]
            if len(facts) < 2 or (last and max(fact.last_seen for fact in facts) < last):
                return
            if pairs := await contradictions(self.model, Caller(scope, "dream"), facts):
                progress.reports.append(Report(id=new_id(), contradictions=pairs))
            progress.judged = at
            await self._save(scope, progress)

    async def report(self, scope: Scope, show: Callable[[Report], Awaitable[None]]) -> None:
        """After a crash a report is shown again, so `show` must go by its id."""
        async with self._locked(scope) as progress:
            while progress.reports:
                await show(progress.reports.pop(0))
                await self._save(scope, progress)

    async def undo(self, scope: Scope, id: str) -> tuple[int, int]:
        """How many facts were put back, and how many were left because they changed since."""
        async with self._locked(scope, patience_seconds=0):
            await history.prepare(self._root)
            return await history.undo(self._root, scope, f"Dream {id}")

    def _unread(
        self, scope: Scope, progress: Progress, paths: list[Path]
    ) -> dict[Path, list[Line]]:
        unread, room = {}, MAX_BATCHES * BATCH_CHARS
        for path in paths:
            if room > 0 and path.exists() and progress.sizes.get(path.stem) != path.stat().st_size:
                size, mark = path.stat().st_size, progress.read.get(path.stem, 0)
                lines = [
                    Line(replace(r, text=self.keeper.secrets.scrub(r.text)[:LINE_CHARS]), by)
                    for _, r, by in messages(path)
                    if r.seq > mark and r.scope == scope
                ]
                if lines:
                    unread[path] = lines
                    room -= sum(len(line.record.text) for line in lines)
                else:
                    progress.sizes[path.stem] = size
        return unread

    async def _extract(
        self, scope: Scope, progress: Progress, unread: dict[Path, list[Line]]
    ) -> None:
        waiting = [line for lines in unread.values() for line in lines]
        for _ in range(MAX_BATCHES):
            if not waiting:
                return
            # Smaller after each unusable answer, so that little is passed over in the end.
            room = BATCH_CHARS >> 2 * min(progress.unusable["extract"], GIVE_UP - 1)
            totals = accumulate(len(line.record.text) + 50 for line in waiting)
            count = max(sum(total <= room for total in totals), 1)
            batch, waiting = waiting[:count], waiting[count:]
            gone = await self.keeper.run(lambda: self.keeper.store.forgotten(scope))
            lines = [line for line in batch if not gone.hides_record(line.record)]
            if lines and progress.unusable["extract"] < GIVE_UP:
                notes, log = await extract(
                    self.model, Caller(scope, "dream"), lines, self.keeper.zone
                )
                progress.notes += notes
                progress.log += log
            progress.read |= {record.thread: record.seq for record, _ in batch}
            progress.unusable["extract"] = 0
            await self._save(scope, progress)

    async def _plan(self, scope: Scope, progress: Progress) -> None:
        gone = await self.keeper.run(lambda: self.keeper.store.forgotten(scope))
        notes = [note for note in progress.notes if gone.items.isdisjoint(note.evidence)]
        before = {fact.id: fact for fact in await self._facts(scope)}
        # A note that may come from a page must not be merged into what a person said.
        doubtful = [fact for fact in before.values() if not fact.confirmations]
        facts = [fact for fact in before.values() if fact.confirmations and not fact.logged]
        if progress.unusable["consolidate"] < GIVE_UP:
            facts = await consolidate(self.model, Caller(scope, "dream"), facts, notes)
        else:
            adds = (
                Add(op="add", topic="", text=n.text[:1000], notes=[i])
                for i, n in enumerate(notes, 1)
            )
            facts = consolidated(facts, notes, adds)
        facts = [faded(fact, self.clock()) for fact in facts + doubtful]
        facts += {entry.id: entry for entry in progress.log if entry.id not in before}.values()
        changes = [Change(before=before.get(f.id), after=f) for f in facts if f != before.get(f.id)]
        if changes and (self._root / scope).exists():  # so that Undo takes back the dream alone
            await history.commit(self._root, [scope], f"Keep what people changed in {scope}")
        progress.plan, progress.notes, progress.log = (new_id(), changes), [], []
        progress.failures = progress.unusable["consolidate"] = 0
        progress.tried = progress.dreamed = self.clock()
        await self._save(scope, progress)

    async def _carry_out(self, scope: Scope, progress: Progress) -> Report | None:
        assert progress.plan
        id, changes = progress.plan
        done = await self.keeper.run(lambda: self._write(scope, changes))
        await history.prepare(self._root)
        await history.commit(self._root, list(done), f"Dream {id}")
        verbs = {change.after.id: change.verb for change in done.values()}
        report = Report(id=id, changes=verbs) if verbs else None
        progress.plan = None
        progress.reports += [report] if report else []
        await self._save(scope, progress)
        return report

    def _write(self, scope: Scope, changes: list[Change]) -> dict[str, Change]:
        """By path. A fact that was edited or forgotten while the model thought is left alone."""
        store, done = self.keeper.store, {}
        present, gone = {fact.id: fact for fact in store.facts(scope)}, store.forgotten(scope)
        for change in changes:
            fact = change.after
            if present.get(fact.id) in (change.before, fact) and not gone.hides_fact(fact):
                store.save(scope, fact)
                done[f"{scope}/{store.files(scope).path(fact.id).name}"] = change
        return done

    @asynccontextmanager
    async def _counting_failures(
        self, scope: Scope, progress: Progress, phase: Phase
    ) -> AsyncIterator[None]:
        try:
            yield
        except Problem as problem:
            if not isinstance(problem, Paused):  # a spending cap is a wait
                progress.tried, progress.failures = self.clock(), progress.failures + 1
                progress.unusable[phase] += isinstance(problem, Unusable | Overflow)
                await self._save(scope, progress)
            raise

    @asynccontextmanager
    async def _locked(
        self, scope: Scope, patience_seconds: float = 3600
    ) -> AsyncIterator[Progress]:
        """One dream at a time in a home, since its scopes share a repository."""
        lock = AsyncFileLock(self.keeper.home / "dreaming.lock", timeout=patience_seconds)
        try:
            async with lock:
                with reporting():
                    yield await asyncio.to_thread(self.progress, scope)
        except Timeout:
            raise Problem(BUSY) from None

    async def _facts(self, scope: Scope) -> list[Fact]:
        return await self.keeper.run(lambda: self.keeper.store.facts(scope))

    async def _save(self, scope: Scope, progress: Progress) -> None:
        await asyncio.to_thread(write_atomically, self._path(scope), progress.model_dump_json())

    def _path(self, scope: Scope) -> Path:
        return self.keeper.home / "recall" / "dreams" / f"{scope}.json"
