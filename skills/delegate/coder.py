"""A coding harness as a thread's model: each thing that it asks to do becomes a tool call.

So its actions pass the one funnel, and the journal is its checkpoint. The live session is only
a cache: without one, the job goes on from the history.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from brain import processes
from brain.context import Context
from brain.gate import Touch
from brain.items import Call, Item, Replied, Returned, Said
from brain.model import Caller, Reply, Request, Usage
from brain.prompt import packaged
from brain.threads import Threads
from brain.tools import Result, Tool
from brain.values import Frozen, id_from, new_id
from brain.words import Problem, Words
from skills.delegate import worktree
from skills.delegate.actions import Action, touches_of
from skills.delegate.harnesses import HARNESSES, Setup, can_sandbox
from skills.delegate.results import FINISH, Finish
from skills.delegate.session import Ask, Ended, Session
from skills.delegate.settings import DelegateSettings
from skills.delegate.worktree import Job, job_of

ACT = "coding_act"
IDLE_SECONDS = 600  # a card may wait for days, and a harness takes 100 MB
INSTRUCTIONS_CHARS = 32_000

TESTS = "Run the tests with exactly this command, which needs no approval: {test}"
RESUME = (
    "[Your session was interrupted. Whatever was under way may or may not have happened: "
    "look before you repeat it, then finish the task.]"
)
GRANTED = "[This was approved meanwhile and has not run. Ask for it again, unchanged: {action}]"
REFUSED = "[Your request ({action}) was refused. {why}]"
UNFINISHED = Words(
    "{name} stopped before it was done ({why}).", "{name} 没有做完就停下了（{why}）。"
)


class Act(Frozen):
    """One action that a coding harness asks to take."""

    id: str
    action: Action
    again: bool = False  # it may have run before an interruption
    running: tuple[Action, ...] = ()  # earlier actions that are not known to have ended


@dataclass
class Run:
    session: Session
    afresh: bool = False  # the earlier session was lost
    interrupted: bool = False
    ask: Ask | None = None
    granted: Action | None = None  # allowed once more without a call, since it never ran
    unsure: list[Action] = field(default_factory=list)
    untold: list[str] = field(default_factory=list)  # refusals, for the next prompt
    idle: asyncio.TimerHandle | None = None


class Coder:
    def __init__(
        self,
        threads: Threads,
        settings: DelegateSettings,
        home: Path,
        charge: Callable[[Caller, Usage], None],
    ) -> None:
        """`charge` gets what a failed run cost, since that has no reply to carry it."""
        self._threads, self._settings, self._home, self._charge = threads, settings, home, charge
        self._runs: dict[str, Run] = {}
        # Approved with no harness there to hear it. A crash must lose this: it may have been spent.
        self._unheard: dict[str, Action] = {}
        self._closing: dict[str, asyncio.Task[None]] = {}
        self.tool = Tool(ACT, Act, self._touches, self._allow, private=True, repeatable=True)

    async def reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        job = job_of(self._threads.get(request.caller.thread).state.opened.agent)
        assert job
        call, result = _last_call(request.history)
        if call and result and call.name == FINISH and request.history[-1] is result:
            usage = Usage(**call.input["usage"])
            if result.is_error:
                self._charge(request.caller, usage)
                raise Problem(Words(result.text, result.text))
            text = {"type": "text", "text": result.text}
            return Reply(blocks=(text,), stop="end_turn", usage=usage)
        if (run := self._runs.get(job.id)) and run.ask and result:
            self._answer(run, run.ask, result)
        else:
            run = await self._begin(job, request.history)
        event = await self._advance(run)
        if isinstance(event, Ask):
            run.ask = event
            run.idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.release, job)
            running = [*run.unsure, *run.session.running.values()]
            act = Act(
                id=event.id,
                action=event.action,
                again=event.action in run.unsure,
                running=tuple(action for action in running if not action.harmless_twice),
            )
            return _calling(ACT, act)
        session = run.session
        await asyncio.shield(self.release(job))  # a background command could start another turn
        if event.reason != "end_turn":
            self._charge(request.caller, session.usage)
            raise Problem(UNFINISHED.format(name=job.harness, why=event.reason))
        finish = Finish(
            summary=event.text,
            usage=session.usage,
            sandboxed=session.setup.sandboxed,
            unasked=session.unasked,
            afresh=run.afresh,
            interrupted=run.interrupted,
        )
        return _calling(FINISH, finish)

    def release(self, job: Job) -> asyncio.Task[None]:
        """End the job's processes, also those from before a crash."""
        run, earlier = self._runs.pop(job.id, None), self._closing.get(job.id)
        if run and run.idle:
            run.idle.cancel()

        async def end() -> None:
            if earlier:
                await earlier
            await (run.session.close() if run else asyncio.to_thread(processes.end, _mark(job)))
            if self._closing.get(job.id) is task:
                del self._closing[job.id]

        task = self._closing[job.id] = asyncio.create_task(end())
        return task

    async def close(self) -> None:
        for run in list(self._runs.values()):
            self.release(run.session.setup.job)
        await asyncio.gather(*self._closing.values())

    async def _begin(self, job: Job, history: Sequence[Item]) -> Run:
        await asyncio.shield(self.release(job))
        await worktree.check_out(job)
        harness, settings = HARNESSES[job.harness], getattr(self._settings, job.harness)
        sandboxed = harness.sandbox and await can_sandbox()
        session = Session(harness, Setup(job, settings, self._home, _mark(job), sandboxed))
        run = self._runs[job.id] = Run(session)
        resumed = await session.open()
        replies = [at for at, item in enumerate(history) if isinstance(item, Replied)]
        run.afresh = bool(replies) and not resumed
        # What it has not replied to may never have reached it.
        unheard = history[replies[-1] :] if replies and resumed else history
        parts = [item.text for item in unheard if isinstance(item, Said) and not item.brief]
        if not (replies and resumed):
            rules = (await worktree.instructions(job))[:INSTRUCTIONS_CHARS]
            parts += [
                packaged("skills.delegate", "coding"),
                job.test and TESTS.format(test=job.test),
            ]
            parts += [rules and f"The repository's AGENTS.md:\n{rules}"]
        call, result = _last_call(history)
        if call and result and call.name == ACT:
            act = Act.model_validate(call.input)
            run.unsure, run.interrupted = list(act.running), True
            parts.append(RESUME)
            if not result.data.get("allowed"):
                parts.append(REFUSED.format(action=act.action.line, why=result.text))
            elif self._unheard.pop(job.id, None) == act.action:
                run.granted = act.action
                parts.append(GRANTED.format(action=act.action.model_dump_json()))
            elif not act.action.harmless_twice:
                run.unsure.append(act.action)
        session.prompt("\n\n".join(filter(None, parts)))
        return run

    def _answer(self, run: Run, ask: Ask, result: Returned) -> None:
        assert run.idle
        run.idle.cancel()
        run.ask, allowed = None, result.data.get("allowed")
        run.session.answer(ask, "" if allowed else result.text)
        if allowed:
            run.unsure = [action for action in run.unsure if action != ask.action]
        elif not run.session.harness.hears_reasons:
            run.untold.append(REFUSED.format(action=ask.action.line, why=result.text))

    async def _advance(self, run: Run) -> Ask | Ended:
        while True:
            event = await run.session.next(self._settings.silence_seconds)
            if isinstance(event, Ended) and run.untold:  # a refusal ended its turn
                run.session.prompt("\n".join(run.untold))
                run.untold.clear()
            elif isinstance(event, Ask) and event.action == run.granted:
                run.granted = None
                run.session.answer(event)
            else:
                return event

    def _touches(self, act: Act, context: Context) -> list[Touch]:
        job = job_of(context.agent)
        assert job
        return touches_of(act.action, act.again, job, context)

    async def _allow(self, act: Act, context: Context) -> Result:
        """Cannot wait for the action: grok asks about all calls of a step before it runs one."""
        if context.thread not in self._runs:
            self._unheard[context.thread] = act.action
        return Result(text="Allowed.", data={"allowed": True})


def _mark(job: Job) -> str:
    return id_from(str(job.tree))


def _calling(name: str, input: BaseModel) -> Reply:
    use: dict[str, Any] = {"type": "tool_use", "id": new_id(), "name": name}
    return Reply(blocks=(use | {"input": input.model_dump(mode="json")},), stop="tool_use")


def _last_call(history: Sequence[Item]) -> tuple[Call | None, Returned | None]:
    """The call of the last reply, if it made one, and its result."""
    result = None
    for item in reversed(history):
        if isinstance(item, Replied):
            return next(iter(item.calls), None), result
        result = item if isinstance(item, Returned) else result
    return None, None
