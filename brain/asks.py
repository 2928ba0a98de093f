"""Approval cards: what they show, who may answer them, and what an answer settles."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from typing import cast, get_args

from brain.events import Answered
from brain.gate import Case, Choice, Gate, Grant, Touch, Verdict
from brain.ops import Press
from brain.people import OWNER_DM, Requester
from brain.posts import Button, Card, Code, Part, Plain, Post
from brain.state import Work
from brain.thread import Thread
from brain.values import new_id
from brain.words import Language, Problem, Words

KIND = "approval"
REPEATS_BEFORE_ASKING = 3

LABELS: dict[Choice, Words] = {
    "once": Words("Allow once", "允许一次"),
    "conversation": Words("This conversation", "本次对话允许"),
    "always": Words("Always", "始终允许"),
    "deny": Words("Deny", "拒绝"),
}
DECIDED: dict[Choice, Words] = {
    "once": Words("Allowed once by {name}", "{name} 已允许一次"),
    "conversation": Words("Allowed for this conversation by {name}", "{name} 已允许（本次对话）"),
    "always": Words("Always allowed by {name}", "{name} 已设为始终允许"),
    "deny": Words("Denied by {name}", "{name} 已拒绝"),
}
TITLE = Words("Approval needed", "需要批准")
FOR = Words("{agent}, for {name}", "{agent}，应 {name} 的请求")
WOULD_SAVE = Words("Always would save:", "“始终允许”将保存：")
SAVES_NOTHING = Words("No rule can be kept: any yes counts once.", "无法保存规则：允许都只算一次。")
SAVED = Words("Saved:", "已保存：")
NOT_SAVED = Words("The rule was not saved. {why}", "规则未保存。{why}")
TYPED = Words(
    "Or type /approve {id} or /deny {id} <reason>.", "也可输入 /approve {id} 或 /deny {id} 理由。"
)
ASKED_OWNER = Words("I have asked the owner to approve this.", "这需要主人批准，已经去问了。")
CANCELLED = Words("Cancelled: {name} denied another step", "已取消：{name} 拒绝了另一步")
VOID = Words("Cancelled: the task ended", "已取消：任务已结束")
SETTLED = Words("That request has already been settled.", "该请求已处理过。")
NOT_YOURS = Words("Only the owner or an approver can answer.", "只有主人或审批人可以回答。")
NOT_OWN = Words("Someone else has to answer your own request.", "不能审批自己的请求。")
OWNER_ONLY = Words("Only the owner can allow that.", "只有主人可以这样批准。")
IN_ORDER = Words(
    "Allowed. It runs once the earlier card is answered.", "已允许，前一张卡片处理后执行。"
)
REPEATED = Words("The same call is being made again and again.", "同一个调用在反复执行。")
UNSURE = Words(
    "This was running when guanjia stopped, and may already have taken effect.",
    "guanjia 中断时这一步正在执行，可能已经生效。",
)


def case_for(thread: Thread, work: Work, touches: tuple[Touch, ...]) -> Case:
    state, context = thread.state, thread.context(work.requester, work.id)
    doubt = REPEATED if work.repeats >= REPEATS_BEFORE_ASKING else None
    if any(touch.target in state.unsure and not touch.reads for touch in touches):
        doubt = UNSURE
    grants = tuple(state.grants.get(work.requester.identity, ()))
    return Case(context, work.call, touches, grants, context.words, doubt, tuple(state.verdicts))


def ask(thread: Thread, case: Case, verdict: Verdict) -> tuple[Card, tuple[Post, ...]]:
    """The card, and the posts that bring it to someone who may answer."""
    context, language, id = case.context, thread.language, new_id(6)
    elsewhere = context.requester.role != "owner" and not context.place.group
    parts: list[Part] = [*_effects(case)]
    if context.requester.role != "owner" or context.agent.name != "main":
        agent = "guanjia" if context.agent.name == "main" else context.agent.name
        parts.insert(0, Plain(text=FOR.format(agent=agent, name=context.requester.name)[language]))
    about = len(parts)
    parts.append(Plain(text=verdict.why))
    parts += _rules(WOULD_SAVE, verdict.grants, language) or [Plain(text=SAVES_NOTHING[language])]
    parts.append(Plain(text=TYPED.format(id=id)[language]))
    styles = {"once": "primary", "deny": "danger"}
    buttons = [
        Button.model_validate({"id": c, "label": w[language], "style": styles.get(c, "default")})
        for c, w in LABELS.items()
    ]
    card = Card(
        id=id,
        kind=KIND,
        title=TITLE[language],
        tone="warning",
        parts=tuple(parts),
        buttons=tuple(buttons),
        data={"about": str(about)},  # the parts that stay once it is answered
    )
    if elsewhere:
        return card, (Post(content=card, to=OWNER_DM), thread.notice(ASKED_OWNER))
    return card, (Post(content=card),)


def answer(thread: Thread, press: Press, gate: Gate) -> Words:
    """Settle an ask and whatever goes with it. Returns a notice for the one who pressed."""
    state, language = thread.state, thread.language
    work = next((w for w in state.asks if w.card and w.card.id == press.card), None)
    if not work or not work.judged or press.button not in get_args(Choice):
        return SETTLED
    choice, verdict = cast(Choice, press.button), work.judged.verdict
    if objection := _objection(thread, work, press.by, choice, verdict):
        raise Problem(objection)
    extra: list[Part] = [Plain(text=press.reason)] if press.reason else []
    if choice != "deny" and not verdict.grants:
        choice = "once"
    if choice == "always":
        try:  # before the journal: after a crash in between, the card is simply still open
            gate.amend(verdict.grants, press.by)
            extra += _rules(SAVED, verdict.grants, language)
        except Problem as problem:
            choice = "once"
            extra.append(Plain(text=NOT_SAVED.format(why=problem.words)[language]))
    decided = DECIDED[choice].format(name=press.by.name)
    if choice == "deny":
        others, title = _cancelled(thread, work), CANCELLED.format(name=press.by.name)
    else:
        others, title = _released(thread, work, choice, press.by, gate), decided
    posts = closed(work, decided[language], choice != "deny", *extra)
    for other in others:
        posts += closed(other, title[language], choice != "deny")
    also = tuple(other.id for other in others)
    thread.record(
        Answered(
            key=press.key,
            call=work.id,
            by=press.by,
            choice=choice,
            reason=press.reason,
            also=also,
            posts=posts,
        )
    )
    ahead = list(state.work.values())[: list(state.work).index(work.id)]
    waits = any(other.turn == work.turn and other.stage == "asking" for other in ahead)
    return IN_ORDER if waits else decided


def closed(work: Work, title: str, allowed: bool, *extra: Part) -> tuple[Post, ...]:
    """The update that takes the buttons off a call's card, if it has one."""
    if not (card := work.card):
        return ()
    parts = (*card.parts[: int(card.data["about"])], *extra)
    tone = "success" if allowed else "danger"
    changes = {"title": title, "tone": tone, "parts": parts, "buttons": ()}
    return (Post(content=card.model_copy(update=changes)),)


def _objection(
    thread: Thread, work: Work, by: Requester, choice: Choice, verdict: Verdict
) -> Words | None:
    if by.role == "owner":
        return None
    if by.role != "approver" or not thread.place.group:
        return NOT_YOURS
    if by.id == work.requester.id:
        return NOT_OWN
    return OWNER_ONLY if choice == "always" or (verdict.owner_only and choice != "deny") else None


def _cancelled(thread: Thread, denied: Work) -> list[Work]:
    """The turn's other open asks, and whatever was to run after the denied call."""
    turn = [work for work in thread.state.work.values() if work.turn == denied.turn]
    after = turn.index(denied)
    return [
        work
        for position, work in enumerate(turn)
        if (work.stage == "asking" and position != after)
        or (work.stage in ("new", "approved") and position > after)
    ]


def _released(thread: Thread, work: Work, choice: Choice, by: Requester, gate: Gate) -> list[Work]:
    if choice == "once" or not work.judged:
        return []
    fresh = work.judged.verdict.grants if choice == "conversation" else ()
    released = []
    for other in thread.state.asks:
        if other is work or not other.judged or other.requester.identity != work.requester.identity:
            continue
        case = case_for(thread, other, other.judged.touches)
        covered = gate.by_rules(replace(case, grants=case.grants + fresh)).action == "allow"
        if covered and not _objection(thread, other, by, choice, other.judged.verdict):
            released.append(other)
    return released


def _effects(case: Case) -> Iterator[Part]:
    if not case.touches:
        yield Plain(text=case.call.name)
    for touch in case.touches:
        yield Plain(
            text=_evident(f"{touch.permission}  {touch.target if touch.shown else ''}").strip()
        )
        yield Code(text=_evident(touch.shown or touch.target), syntax=touch.syntax)
        if touch.note:
            yield Plain(text=touch.note)


def _rules(heading: Words, grants: tuple[Grant, ...], language: Language) -> list[Part]:
    lines = "\n".join(f"{grant.permission}: {grant.pattern}" for grant in grants)
    return [Plain(text=heading[language]), Code(text=_evident(lines))] if grants else []


def _evident(text: str) -> str:
    """Spell out characters that would hide or reorder what is being approved."""
    hidden = {
        c for c in set(text) - {"\n", "\t"} if unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp")
    }
    return text.translate({ord(c): c.encode("unicode_escape").decode() for c in hidden})
