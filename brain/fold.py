"""Applies one event to a thread's state: the same live as after a restart.

Events may name calls or turns that damage has taken away, so none is assumed to exist.
"""

import json
from typing import assert_never

from brain import events as e
from brain.fence import fence
from brain.items import Item, Replied
from brain.model import Ballast
from brain.ops import Message
from brain.posts import Card, Markdown, Post
from brain.state import Copy, Outgoing, Shown, State, Turn, Work

KEYS = 200  # ops remembered against repeats; a channel's inbox remembers for longer
OVERHEARD = 20
WORDS = 8_000
VERDICTS = 50
CARDS = 200

DENIED = "Denied by {name}.{reason} Do not reach the same end another way; say what was not done."
CANCELLED = "Not run, because {name} denied another call of this turn."
REFUSED = "Denied: {why} Do not reach the same end another way; say what was not done."
CUT = "Not run: the output limit cut this reply short. Do it in smaller pieces."


def begin(opened: e.Opened) -> State:
    state = State(opened=opened, updated=opened.at, entered=opened.at)
    state.verdicts = [("person", "deny")] if opened.agent.denied else []
    apply(state, opened)
    return state


def apply(state: State, event: e.Event) -> None:
    state.seq, state.updated = event.seq, event.at
    if event.key:
        state.keys = [*state.keys[-KEYS:], event.key]
    reply_to = state.turn.reply_to if state.turn else ""
    if isinstance(event, e.Posted):
        reply_to = event.reply_to
    for number, post in enumerate(event.posts):
        _enqueue(state, f"{event.seq}p{number}", post, reply_to)
    _change(state, event)
    state.history += [i if i.seq else i.model_copy(update={"seq": event.seq}) for i in event.items]


def _change(state: State, event: e.Event) -> None:
    turn = state.turn
    match event:
        case e.Opened() | e.Posted():
            pass
        case e.Switched():
            state.entered, state.grants = event.at if event.current else None, {}
        case e.ModelChosen():
            state.model = event.model
        case e.Received():
            _receive(state, event.seq, event.message)
        case e.TurnStarted():
            state.turn = Turn(
                id=event.seq,
                requester=event.requester,
                reply_to=event.reply_to,
                message=event.message,
            )
            for work in _works(state, *event.resumes):
                work.parked = False
        case e.Told():
            _tell(state, event)
        case e.ModelReplied():
            _reply(state, event)
        case e.Judged():
            _judge(state, event)
        case e.Answered():
            _answer(state, event)
        case e.CallStarted():
            for work in _works(state, event.call):
                work.stage, work.starts = "started", work.starts + 1
                if turn and work.judged:
                    targets = (touch.target[:80] for touch in work.judged.touches[:1])
                    turn.activity.append(" ".join([work.judged.tool, *targets]).split("\n")[0])
        case e.CallFinished():
            state.inbox.pop(event.consumes, None)
            gone = state.work.pop(event.call, None)
            if event.unknown and gone and gone.judged:
                state.unsure = [*state.unsure[-20:], *(t.target for t in gone.judged.touches)]
        case e.Interrupted():
            if turn and turn.ending != "done":
                turn.ending = "stopped"
        case e.TurnEnded():
            _end(state, event)
        case e.Reported():
            state.unreported = [m for m in state.unreported if m.key != event.message]
        case e.Delivered():
            _deliver(state, event)
        case e.Shed():
            state.history = shed(state.history, event.ballast)
            if turn:
                turn.repairs += 1
        case e.CompactionAsked():
            state.compaction_for = event.by
        case e.Compacted():
            _compacted(state, event)
        case e.Revised():
            state.history, state.briefs = list(event.history), {}
            state.tombstones = event.tombstones
        case e.Salvaged():
            state.turn, state.inbox, state.work, state.outbox = None, {}, {}, []
            state.grants, state.briefs, state.unreported = {}, {}, []
        case _:
            assert_never(event)


def _compacted(state: State, event: e.Compacted) -> None:
    state.compaction_for = None
    if event.history is None:
        state.compacts_from = state.turns + 2 ** min(state.failed_compactions, 5)
        state.failed_compactions += 1
    else:
        state.history, state.briefs, state.prompt_tokens = list(event.history), {}, 0
        state.floor_tokens, state.failed_compactions, state.compacts_from = None, 0, 0
    if turn := state.turn:
        turn.briefed, turn.may_compact = False, event.history is not None
        turn.repairs += 1


def shed(history: list[Item], ballast: Ballast) -> list[Item]:
    """Thinking always goes, since it is bound to all that stood before it."""
    kept: list[Item] = []
    for item in history:
        if isinstance(item, Replied):
            blocks = tuple(b for b in item.blocks if "thinking" not in b["type"])
            kept += [item.model_copy(update={"blocks": blocks})] if blocks else []
        elif ballast == "images" and item.images:
            text = f"{item.text}\n[image removed]"
            kept.append(item.model_copy(update={"text": text, "images": ()}))
        else:
            kept.append(item)
    return kept


def _works(state: State, *ids: str) -> list[Work]:
    return [state.work[id] for id in ids if id in state.work]


def _receive(state: State, seq: int, message: Message) -> None:
    state.inbox[message.key] = seq, message
    if message.wakes:
        state.language = message.language or state.language
        state.title = state.title or " ".join(message.words[:200].split())[:60]
        return
    # Chatter has a ref and reports have none. They are counted apart, so neither evicts the other.
    alike = [
        k for k, (_, m) in state.inbox.items() if not m.wakes and (not m.ref) == (not message.ref)
    ]
    for key in alike[:-OVERHEARD]:
        del state.inbox[key]


def _tell(state: State, event: e.Told) -> None:
    for key in event.heard:
        if entry := state.inbox.pop(key, None):
            who, words = entry[1].by.identity, entry[1].words
            if words:
                state.words[who] = f"{state.words.get(who, '')}\n{words}".strip()[-WORDS:]
    if event.prefix:
        if state.prefix not in ("", event.prefix):
            state.history = shed(state.history, "thinking")
        state.prefix = event.prefix
    if event.briefs is not None:
        state.briefs = event.briefs
        if state.turn:
            state.turn.briefed = True


def _reply(state: State, event: e.ModelReplied) -> None:
    reply, turn = event.reply, state.turn
    item = Replied(blocks=reply.blocks, seq=event.seq)
    state.prompt_tokens = reply.usage.prompt + reply.usage.output
    if state.floor_tokens is None:
        state.floor_tokens = reply.usage.prompt
    state.replied_at = event.at
    state.usd += reply.usage.usd or 0
    text, calls = item.text, item.calls
    if reply.stop != "refusal" and (text or calls or reply.stop == "pause_turn"):
        state.history.append(item)
    if not turn:
        return
    turn.steps, turn.repairs = turn.steps + 1, 0
    turn.tokens += state.prompt_tokens - reply.usage.cache_read
    turn.cuts = turn.cuts + 1 if reply.stop == "max_tokens" else 0
    if reply.stop == "refusal":
        turn.ending, turn.why = "refused", reply.detail
        return
    if text and state.opened.agent.speaks:
        _enqueue(state, turn.next_text, Post(content=Markdown(text=text)), turn.reply_to)
    turn.texts, turn.text = turn.texts + bool(text), text
    if not calls and reply.stop in ("end_turn", "tool_use"):
        turn.ending = "done"
    for number, call in enumerate(calls):
        signature = json.dumps([call.name, call.input], sort_keys=True)
        turn.repeats = turn.repeats + 1 if signature == turn.last_call else 1
        turn.last_call = signature
        work = Work(
            id=f"{event.seq}c{number}",
            call=call,
            turn=turn.id,
            requester=turn.requester,
            reply_to=turn.reply_to,
            repeats=turn.repeats,
        )
        if reply.stop != "tool_use":  # a cut call parses, but lacks its end
            work.stage, work.refusal = "refused", CUT
        state.work[work.id] = work


def _judge(state: State, event: e.Judged) -> None:
    verdict = event.verdict
    if verdict.action != "ask":
        state.verdicts = [*state.verdicts, (verdict.layer, verdict.action)][-VERDICTS:]
    if verdict.halts and state.turn:
        state.turn.ending, state.turn.why = "halted", verdict.why
    for work in _works(state, event.call):
        work.judged = event.model_copy(update={"posts": ()})
        if verdict.action == "deny":
            work.stage, work.refusal = "refused", REFUSED.format(why=verdict.why)
        else:
            work.stage = "asking" if verdict.action == "ask" else "new"


def _answer(state: State, event: e.Answered) -> None:
    denied = event.choice == "deny"
    state.verdicts.append(("person", "deny" if denied else "allow"))
    reason = f" Their reason: {event.reason}\n" if event.reason else ""
    for work in _works(state, event.call, *event.also):
        work.stage = "refused" if denied else "approved"
        refusal = DENIED if work.id == event.call else CANCELLED
        work.refusal = refusal.format(name=event.by.name, reason=reason)
        if work.judged and work.id == event.call:
            touched = [(touch.permission, touch.target) for touch in work.judged.touches]
            others = [pair for pair in state.denied[-20:] if pair not in touched]
            state.denied = others + touched if denied else others
        if work.judged and work.id == event.call and not denied:
            targets = {touch.target for touch in work.judged.touches}
            state.unsure = [target for target in state.unsure if target not in targets]
            if event.choice == "conversation" and state.entered:
                grants = state.grants.setdefault(work.requester.identity, [])
                grants += work.judged.verdict.grants


def _end(state: State, event: e.TurnEnded) -> None:
    for work in state.calls:
        if work.id in event.parks:
            work.parked = work.late = True
        else:
            del state.work[work.id]
    turn, state.turn, opened = state.turn, None, state.opened
    state.turns += 1
    state.ended = event.model_copy(update={"items": (), "posts": ()})
    if not turn:
        return
    state.inbox.pop(turn.message, None)  # if it ended before the model heard it
    if opened.agent.parent and event.outcome != "parked":
        label = f"{opened.agent.name} {opened.thread}"
        report = Message(
            key=f"outcome:{opened.thread}:{turn.id}",
            by=turn.requester,
            attached=f"[{label} ended: {event.outcome}]\n{fence(label, event.text)}",
            sent_at=event.at,
            # What was said aloud or stopped on purpose is only context for the parent.
            wakes=not opened.agent.speaks and event.outcome != "stopped",
        )
        state.unreported.append(report)


def _enqueue(state: State, id: str, post: Post, reply_to: str) -> None:
    home = state.opened.place
    places = [post.to or home]
    if isinstance(card := post.content, Card):
        shown = state.cards.setdefault(card.id, Shown(card=card))
        shown.card = card
        if shown.copies and not post.to:
            places = [copy.to for copy in shown.copies.values()]
        shown.copies.setdefault(places[0].key, Copy(to=places[0]))
        for old in [c for c, s in state.cards.items() if s.card.kind != "approval"][:-CARDS]:
            del state.cards[old]
    for number, to in enumerate(places):
        quoted = reply_to if to == home else ""
        outgoing = Outgoing(id=id + "x" * number, content=post.content, to=to, reply_to=quoted)
        state.outbox.append(outgoing)


def _deliver(state: State, event: e.Delivered) -> None:
    outgoing = next((o for o in state.outbox if o.id == event.outgoing), None)
    if not outgoing:
        return
    outgoing.sent += 1
    if not event.done:
        return
    state.outbox.remove(outgoing)
    if isinstance(card := outgoing.content, Card) and (shown := state.cards.get(card.id)):
        if event.ref:
            copy = Copy(to=outgoing.to, place=event.place, ref=event.ref, at=event.at)
            shown.copies[outgoing.to.key] = copy
        queued = any(isinstance(o.content, Card) and o.content.id == card.id for o in state.outbox)
        if not (queued or shown.card.buttons or shown.card.live):
            del state.cards[card.id]
