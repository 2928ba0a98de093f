"""Takes a step's calls through the gate and runs them, in order, each at most once."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from brain import asks
from brain.events import CallFinished, CallStarted, Judged
from brain.gate import Case, Gate, Verdict
from brain.state import Work
from brain.thread import Thread
from brain.toolbox import BadCall, Ready, Toolbox, failure
from brain.tools import Result
from brain.words import Words

AT_ONCE = 8
MAX_STARTS = 3  # a call that itself brings the process down must not do so for ever

UNKNOWN = (
    "guanjia was restarted while this ran, so its outcome is unknown. "
    "Check what happened before you repeat it, and tell the person."
)
INHERITED = Words(
    "It was denied in the chat that this task came from.", "发起此任务的对话已拒绝过它。"
)


@dataclass(frozen=True)
class Calls:
    toolbox: Toolbox
    gate: Gate

    async def advance(self, thread: Thread) -> None:
        """Bring the first open call a stage further, with those that may run beside it."""
        first = thread.state.calls[0]
        if first.stage == "refused":
            return _finish(thread, first, Result(text=first.refusal, is_error=True))
        if first.stage == "started" and not await self._may_rerun(thread, first):
            return _finish(thread, first, Result(text=UNKNOWN, is_error=True), unknown=True)
        if isinstance(ready := await self._prepare(thread, first), Result):
            return _finish(thread, first, ready)
        if await self._cleared(thread, first, ready):
            others = await self._beside(thread) if ready.together else []
            async with asyncio.TaskGroup() as group:
                for work, its in (first, ready), *others:
                    group.create_task(self._run(thread, work, its))
        await self._ask_ahead(thread)

    async def abandon(self, thread: Thread, work: Work) -> None:
        """End what a call that a crash interrupted may have left running."""
        context = thread.context(work.requester, work.id)
        with suppress(BadCall):
            tool, _ = self.toolbox.find(work.call, context)
            if tool.abandon:
                await asyncio.to_thread(tool.abandon, context)

    async def _beside(self, thread: Thread) -> list[tuple[Work, Ready]]:
        """The calls after the first that may run with it, up to one that may not."""
        batch = []
        for work in thread.state.calls[1:AT_ONCE]:
            if work.stage not in ("new", "approved"):
                break
            ready = await self._prepare(thread, work)
            if isinstance(ready, Result) or not ready.together:
                break
            if not await self._cleared(thread, work, ready):
                break
            batch.append((work, ready))
        return batch

    async def _may_rerun(self, thread: Thread, work: Work) -> bool:
        await self.abandon(thread, work)
        ready = await self._prepare(thread, work)
        if isinstance(ready, Result) or not work.judged or work.starts >= MAX_STARTS:
            return False
        return ready.tool.repeatable or all(touch.reads for touch in work.judged.touches)

    async def _prepare(self, thread: Thread, work: Work) -> Ready | Result:
        try:
            return await self.toolbox.prepare(work.call, thread.context(work.requester, work.id))
        except Exception as error:  # noqa: BLE001 - whatever went wrong, the model reads it
            return failure(error)

    async def _cleared(self, thread: Thread, work: Work, ready: Ready) -> bool:
        case = asks.case_for(thread, work, ready.touches)
        unchanged = work.judged and work.judged.fingerprint == ready.fingerprint
        if work.stage in ("approved", "started") and unchanged:
            # The yes stands for what was shown, unless a rule has forbidden it since.
            if (verdict := self.gate.by_rules(case)).action != "deny":
                return True
        else:
            verdict = await self._judge(case)
        return _note(thread, work, ready, case, verdict) and verdict.action == "allow"

    async def _judge(self, case: Case) -> Verdict:
        if any(
            (touch.permission, touch.target) in case.context.agent.denied for touch in case.touches
        ):
            return Verdict(action="deny", layer="parent", why=INHERITED[case.context.language])
        return await self.gate.judge(case)

    async def _run(self, thread: Thread, work: Work, ready: Ready) -> None:
        if work.stage == "refused":
            return
        thread.record(CallStarted(call=work.id))
        if not ready.reads:
            await thread.sync()
        _finish(
            thread, work, await self.toolbox.run(ready, thread.context(work.requester, work.id))
        )

    async def _ask_ahead(self, thread: Thread) -> None:
        """While one card waits, raise the step's others, so that they are answered in one visit."""
        calls = thread.state.calls
        for work in calls[1:AT_ONCE]:
            if calls[0].stage != "asking" or work.stage != "new":
                continue
            if isinstance(ready := await self._prepare(thread, work), Ready):
                case = asks.case_for(thread, work, ready.touches)
                if (verdict := await self._judge(case)).action == "ask":
                    _note(thread, work, ready, case, verdict)


def _note(thread: Thread, work: Work, ready: Ready, case: Case, verdict: Verdict) -> bool:
    if work.stage == "refused":  # a denial came while it was being judged
        return False
    card, posts = asks.ask(thread, case, verdict) if verdict.action == "ask" else (None, ())
    judged = Judged(
        call=work.id,
        tool=ready.tool.name,
        requester=work.requester,
        touches=tuple(touch.model_copy(update={"shown": ""}) for touch in ready.touches),
        fingerprint=ready.fingerprint,
        verdict=verdict,
        card=card,
        posts=posts,
    )
    thread.record(judged)
    return True


def _finish(thread: Thread, work: Work, result: Result, unknown: bool = False) -> None:
    finished = CallFinished(
        call=work.id,
        items=(work.item(result),),
        posts=result.posts,
        consumes=result.consumes,
        unknown=unknown,
    )
    thread.record(finished)
