"""The loop: do the state's next move until there is none.

It keeps nothing of its own between moves. A restart therefore needs no code for recovery:
the journal is folded, and the loop goes on.
"""

import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import assert_never

from brain import endings
from brain.calls import Calls
from brain.context import Compactor, Reviser
from brain.events import (
    Compacted,
    Drafted,
    ModelReplied,
    Reported,
    Revised,
    Shed,
    Told,
    TurnStarted,
)
from brain.items import Said
from brain.model import Model, Overflow, Paused, Rejected, Request
from brain.ops import Message
from brain.people import Requester
from brain.prompt import Prompter
from brain.settings import Limits
from brain.state import State, Turn
from brain.thread import Thread
from brain.values import now
from brain.words import Problem, Words

log = logging.getLogger(__name__)

MAX_REPAIRS = 3
COLD = timedelta(hours=1)

LAST_STEP = "[This is the turn's last step. Call no tool: report what is done and what is left.]"
GO_ON = "[The output limit cut your reply. Go on from where it stopped.]"
NO_MODEL = Words("The model {name!r} is not set up.", "模型 {name!r} 未配置。")
BUG = Words("An internal error ({name}); the log has more.", "内部错误（{name}），详见日志。")
NO_IMAGES = Words(
    "The model refused an image, so I go on without this conversation's images.",
    "模型拒绝了一张图片，接下来不再带上本次对话中的图片。",
)
COMPACTED = Words("The conversation is compacted.", "对话已压缩。")
NOT_COMPACTED = Words("Not compacted, and nothing is lost. {why}", "未能压缩，内容没有丢失。{why}")


@dataclass
class Loop:
    models: Mapping[str, Model]
    prompter: Prompter
    calls: Calls
    limits: Limits
    compactor: Compactor | None = None
    reviser: Reviser | None = None

    async def run(self, thread: Thread, report: Callable[[Message], Awaitable[None]]) -> None:
        """Raises Paused, or OSError where the journal cannot be written."""
        state = thread.state
        while move := state.next_move:
            try:
                match move:
                    case "start":
                        self._start(thread)
                    case "step":
                        await self._step(thread)
                    case "call":
                        await self.calls.advance(thread)
                    case "end":
                        await self._end(thread)
                    case "compact":
                        assert state.compaction_for
                        await self._compact(thread, state.compaction_for)
                    case "report":
                        await report(state.unreported[0])
                        thread.record(Reported(message=state.unreported[0].key))
                    case _:
                        assert_never(move)
            except Exception as error:
                if isinstance(error, Paused) or move not in ("step", "call"):
                    raise
                thread.record(endings.failed(thread, _explain(thread, error)))

    def _start(self, thread: Thread) -> None:
        if resumed := thread.state.answered:
            work, ids = resumed[0], tuple(work.id for work in resumed)
            thread.record(
                TurnStarted(requester=work.requester, reply_to=work.reply_to, resumes=ids)
            )
        else:
            first = thread.state.waiting[0]
            thread.record(TurnStarted(requester=first.by, reply_to=first.ref, message=first.key))

    async def _step(self, thread: Thread) -> None:
        """Tell the model what is new, and record its reply."""
        state, turn = thread.state, thread.state.turn
        assert turn
        context = thread.context(turn.requester)
        steps = context.agent.max_steps or self.limits.max_steps
        if reached := endings.limit_reached(turn, self.limits, steps):
            return thread.record(endings.limited(thread, reached))
        reviser = self.reviser if context.agent.compacts and not turn.briefed else None
        if reviser and (revised := await reviser(context, state.history, state.tombstones)):
            history, tombstones = revised
            thread.record(Revised(history=tuple(history), tombstones=tombstones))
        if self._heavy(state) and turn.may_compact:
            await self._compact(thread, turn.requester)
        if not (model := self.models.get(name := state.model or context.agent.model)):
            raise Problem(NO_MODEL.format(name=name))
        system, tools = self.prompter.system(context), self.calls.toolbox.specs(context)
        if news := await self.prompter.news(thread, turn, system, tools):
            thread.record(news)
        self._remind(thread, turn, steps)

        def draft(text: str) -> None:
            thread.draft = text
            thread.watch(thread, Drafted())

        try:
            reply = await model.reply(
                Request(context.caller(), system, state.history, tools), draft
            )
        except (Overflow, Rejected) as refusal:
            await self._repair(thread, turn, refusal)
        else:
            thread.draft = ""
            thread.record(ModelReplied(reply=reply))

    def _heavy(self, state: State) -> bool:
        # After a pause the cache is cold, and the whole prompt is paid for anew: it counts double.
        cold = state.replied_at and now() - state.replied_at > COLD
        # Without growth, a budget below what must be kept would compact at every step.
        grown = state.prompt_tokens > 1.5 * (state.floor_tokens or 0)
        due = self.compactor and self.compactor.due(state.prompt_tokens * (2 if cold else 1))
        return bool(
            due and grown and state.turns >= state.compacts_from and state.opened.agent.compacts
        )

    def _remind(self, thread: Thread, turn: Turn, steps: int) -> None:
        last = thread.state.history[-1] if thread.state.history else None
        if turn.steps and turn.steps + 1 == steps:
            note = LAST_STEP
        elif turn.cuts and (not last or last.type != "returned"):
            note = GO_ON
        else:
            return
        if not (isinstance(last, Said) and last.text == note):
            thread.record(Told(items=(Said(text=note),)))

    async def _repair(self, thread: Thread, turn: Turn, refusal: Overflow | Rejected) -> None:
        if turn.repairs >= MAX_REPAIRS:
            raise refusal
        if isinstance(refusal, Rejected):
            posts = (thread.notice(NO_IMAGES),) if refusal.ballast == "images" else ()
            thread.record(Shed(ballast=refusal.ballast, posts=posts))
        elif self.compactor and turn.may_compact:
            await self._compact(thread, turn.requester)
        else:
            raise refusal

    async def _compact(self, thread: Thread, requester: Requester) -> None:
        state = thread.state
        history = list(state.history)
        try:
            if self.compactor:
                history = await self.compactor.compact(thread.context(requester), history)
        except Paused:
            raise
        except Exception as error:  # noqa: BLE001 - the chat goes on, uncompacted
            warning = thread.notice(NOT_COMPACTED.format(why=_explain(thread, error)))
            news = state.compaction_for or not state.failed_compactions
            return thread.record(Compacted(history=None, posts=(warning,) if news else ()))
        posts = (thread.notice(COMPACTED),) if state.compaction_for else ()
        thread.record(Compacted(history=tuple(history), posts=posts))

    async def _end(self, thread: Thread) -> None:
        for work in thread.state.calls:
            if work.stage == "started":
                await self.calls.abandon(thread, work)
        thread.record(endings.ended(thread))


def _explain(thread: Thread, error: Exception) -> Words:
    if isinstance(error, Problem):
        return error.words
    log.error("a turn of thread %s failed", thread.id, exc_info=error)
    return BUG.format(name=type(error).__name__)
