"""The ways that a turn ends. Each gives every open call a result and the requester an outcome."""

from typing import assert_never

from brain import asks
from brain.events import Outcome, TurnEnded
from brain.items import Item, Said, visible
from brain.posts import Markdown, Post
from brain.settings import Limits
from brain.state import Turn
from brain.thread import Thread
from brain.tools import Result
from brain.words import Words

MAX_REPEATS = 6
MAX_CUTS = 3

AWAITING = "Awaiting approval: it has not run. Do not repeat it; you will be told the outcome."
BEHIND = "Not run, because an earlier call is awaiting approval."
CUT_SHORT = "Ended while it ran; it may have had some effect."
NOT_RUN = "Not run: the turn ended."

SILENT = Words("Done, with nothing to add.", "已完成，没有别的要说的。")
STOPPED = Words("Stopped.", "已停止。")
FAILED = Words("I could not finish. {why}", "没能完成。{why}")
HALTED = Words("I stopped here. {why}", "已停下。{why}")
REFUSED = Words(
    "The model declined to answer ({why}). If it keeps declining, start afresh with /new.",
    "模型拒绝回答（{why}）。如果一直如此，请用 /new 重新开始。",
)
LIMITED = Words(
    "I stopped before finishing: {why}.\n{activity}\nTell me if I should go on.",
    "还没做完就停下了：{why}。\n{activity}\n需要继续请告诉我。",
)
STEPS = Words("the limit of {limit} steps is reached", "已达到 {limit} 步的上限")
TOKENS = Words("the limit of {limit} tokens is reached", "已达到 {limit} token 的上限")
REPEATS = Words("the model keeps making the same call", "模型一直在重复同一个调用")
CUTS = Words("the output limit keeps cutting the model's reply", "模型的回复一再被输出上限截断")


def limit_reached(turn: Turn, limits: Limits, steps: int) -> Words | None:
    if turn.steps >= steps:
        return STEPS.format(limit=steps)
    if turn.tokens >= limits.max_tokens:
        return TOKENS.format(limit=limits.max_tokens)
    if turn.repeats >= MAX_REPEATS:
        return REPEATS
    return CUTS if turn.cuts >= MAX_CUTS else None


def ended(thread: Thread) -> TurnEnded:
    turn = thread.state.turn
    assert turn
    match turn.ending:
        case "done":
            quiet = turn.text or not thread.state.opened.agent.speaks
            posts = () if quiet else (thread.notice(SILENT),)
            return TurnEnded(outcome="done", text=turn.text, posts=posts)
        case "stopped":
            return _early(thread, "stopped", STOPPED)
        case "halted":
            return _early(thread, "limit", HALTED.format(why=turn.why))
        case "refused":
            return _early(thread, "failed", REFUSED.format(why=turn.why or "-"))
        case None:
            return _parked(thread)
        case _:
            assert_never(turn.ending)


def failed(thread: Thread, why: Words) -> TurnEnded:
    thread.draft = ""
    return _early(thread, "failed", FAILED.format(why=why))


def limited(thread: Thread, why: Words) -> TurnEnded:
    assert thread.state.turn
    activity = "\n".join(f"· {line}" for line in thread.state.turn.activity[-8:])
    return _early(thread, "limit", LIMITED.format(why=why, activity=activity))


def _parked(thread: Thread) -> TurnEnded:
    """Calls that stand before a card wait with it, or its yes would run without them."""
    calls = thread.state.calls
    last = max(n for n, work in enumerate(calls) if work.stage in ("asking", "approved"))
    parks = tuple(work.id for work in calls[: last + 1] if work.stage != "refused")
    items = tuple(
        work.item(Result(text=AWAITING if work.id in parks else work.refusal or BEHIND))
        for work in calls
        if not (work.late and work.id in parks)
    )
    return TurnEnded(outcome="parked", parks=parks, items=items)


def _early(thread: Thread, outcome: Outcome, notice: Words) -> TurnEnded:
    items: list[Item] = []
    posts: list[Post] = []
    for work in thread.state.calls:
        text = CUT_SHORT if work.stage == "started" else work.refusal or NOT_RUN
        items.append(work.item(Result(text=text, is_error=True)))
        if work.stage in ("asking", "approved"):
            posts += asks.closed(work, asks.VOID[thread.language], allowed=False)
    if thread.state.opened.agent.speaks:
        # A preview vanishes unless it is sent. It may have been cut in the middle of a secret.
        if partial := thread.journal.secrets.mask_start(visible(thread.draft)).strip():
            posts.append(Post(content=Markdown(text=partial)))
        posts.append(thread.notice(notice))
    thread.draft = ""
    items.append(Said(text=f"[The turn ended early, and the person was told: {notice.en}]"))
    return TurnEnded(outcome=outcome, text=notice.en, items=tuple(items), posts=tuple(posts))
