"""A run is a thread: its model is the interpreter, and its tools are the steps."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel

from brain.context import Agent, Context
from brain.events import Received
from brain.gate import Touch
from brain.model import Reply, Request, Usage
from brain.ops import Message
from brain.people import Place, Requester, Scope
from brain.state import State
from brain.thread import Thread
from brain.threads import Threads
from brain.tools import Result, Tool
from brain.values import Json
from brain.words import Language, Problem, Words
from skills.playbooks import AGENT
from skills.playbooks.interpreter import RESUME, Checkpoint, advance
from skills.playbooks.library import ALL
from skills.playbooks.plan import Plan
from skills.playbooks.run import Kit, Run
from skills.playbooks.steps import Step, Tier, kind_of

MAX_STEPS = 400
RETRY_SECONDS = 1

NO_RUN = Words("There is no playbook run {run} here.", "这里没有剧本运行 {run}。")


class StepCall(BaseModel):
    """One step of a playbook."""

    key: str
    retry: int
    given: Json


@dataclass(frozen=True)
class Starter:
    place: Place
    scope: Scope
    by: Requester
    language: Language
    parent: str = ""
    job: str = ""


def open_run(threads: Threads, plan: Plan, id: str, starter: Starter) -> Thread:
    """The same run again for the same id. It begins once a hub wakes it."""
    agent = Agent(
        name=AGENT,
        model=AGENT,
        tools=("step_*",),
        reads_only=plan.tier == Tier.READ,
        recalls=False,
        compacts=False,
        max_steps=MAX_STEPS,
        parent=starter.parent,
        job=starter.job,
        data={"plan": plan.model_dump(mode="json", by_alias=True)},
    )
    thread = threads.start(starter.place, starter.scope, agent, id)
    if not (thread.state.turns or thread.state.turn or thread.state.waiting):
        words = f"{plan.name} {plan.repo}"
        thread.record(
            Received(message=Message(by=starter.by, words=words, language=starter.language))
        )
    return thread


def resume_run(thread: Thread, by: Requester) -> None:
    """One that is under way needs only waking; a message would set its open card aside."""
    if not (thread.state.turn or thread.state.waiting):
        thread.record(Received(message=Message(by=by, words=RESUME)))


def plan_of(state: State) -> Plan:
    if "plan" not in (data := state.opened.agent.data):
        raise Problem(NO_RUN.format(run=state.opened.thread))
    return Plan.model_validate(data["plan"])


def standing(state: State) -> Json:
    """What a run has come to, for whoever started it."""
    plan, id, language = plan_of(state), state.opened.thread, state.language or "en"
    progress = advance(plan, state.history, ALL, language)
    if state.turn or state.waiting:
        now = "waiting" if state.asks else "running"
    else:
        now = "interrupted" if progress.calls else progress.ending
    report = "" if progress.calls else progress.report(plan, id, language)
    return {"run": id, "playbook": plan.name, "repo": plan.repo, "state": now, "report": report}


@dataclass(frozen=True)
class Runner:
    kit: Kit
    threads: Threads

    async def reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        thread = self.threads.get(request.caller.thread)
        plan, free = plan_of(thread.state), Usage(usd=0)
        progress = advance(plan, request.history, ALL, thread.language)
        if progress.calls:
            blocks = tuple({"type": "tool_use", **call.model_dump()} for call in progress.calls)
            return Reply(blocks=blocks, stop="tool_use", usage=free)
        report = progress.report(plan, thread.id, thread.language)
        return Reply(blocks=({"type": "text", "text": report},), stop="end_turn", usage=free)

    def tools(self, agent: Agent) -> list[Tool[Any]]:
        """A run has no step but those of its plan."""
        used = (use["use"] for use in agent.data["plan"]["playbook"]["steps"])
        return [self._tools[name] for name in dict.fromkeys(["start", *used, "finish"])]

    @cached_property
    def _tools(self) -> dict[str, Tool[Any]]:
        return {
            name: Tool(
                f"step_{name}",
                StepCall,
                partial(self._touches, step),
                partial(self._run, step),
                private=True,
                repeatable=True,
            )
            for name, step in ALL.items()
        }

    async def _touches(self, step: Step, call: StepCall, context: Context) -> list[Touch]:
        run, inputs = Run(self.kit, context, call.key), dict(step.takes(**call.given))
        try:
            declared = await step.touches(run, **inputs) if step.touches else ()
        except Problem as problem:
            raise ValueError(run.say(problem.words)) from None  # it goes into the report as it is
        target, reads = f"{run.plan.repo} {step.name}", step.tier == Tier.READ
        return [*declared] or [
            Touch(permission="playbook.step", target=target, reads=reads, routine=True)
        ]

    async def _run(self, step: Step, call: StepCall, context: Context) -> Result:
        run = Run(self.kit, context, call.key)
        await asyncio.sleep(RETRY_SECONDS * call.retry**2)
        try:
            value = await step.run(run, **dict(step.takes(**call.given)))
        except Problem as problem:
            failure = Checkpoint(failure=kind_of(problem), text=run.say(problem.words))
            return Result(text=failure.text, is_error=True, data=failure.model_dump())
        text = "\n\n".join(p if isinstance(p, str) else run.say(p) for p in value.report())
        done = Checkpoint(step=step.name, value=value.model_dump(mode="json"), text=text)
        return Result(text="Done.", data=done.model_dump(), posts=tuple(run.posts))
