"""Brings a report to people, and follows it up. Every step may be repeated after a crash."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta

from brain.clock import Clock, Due
from brain.context import Agent, Context
from brain.events import Delivered, Posted, Received, Signal, TurnEnded
from brain.fence import disarm, fence
from brain.hub import Hub
from brain.ops import Interrupt, Message, Publish
from brain.people import OWNER, OWNER_DM, OWNER_SCOPE, Place, Scope
from brain.posts import Card, Plain, Post
from brain.prompt import packaged
from brain.schedule import Schedule
from brain.thread import Thread
from brain.values import id_from
from brain.words import Language, Problem, Words
from skills.inspections.file import Inspection
from skills.inspections.folder import ESCALATION, EXPLAINER, RELEASE, REPORT
from skills.inspections.record import Record, Records, Report, Snooze, key_of
from skills.inspections.report import card_for, explained, text_for

ESCALATE_AFTER = timedelta(minutes=15)
SNOOZE = timedelta(hours=4)
CONTEXT_CHARS = 12_000
SIMILAR = 12

POSTED = "[This inspection report was posted in this chat.]"
INVESTIGATE = Words(
    "Investigate this report: find the cause, and say what would fix it.",
    "排查这份报告：找出原因，并说明如何修复。",
)
PRESSED = {
    "acknowledge": Words("Acknowledged by {name}.", "{name} 已确认。"),
    "snooze": Words("Snoozed for 4 hours by {name}.", "{name} 已将其推迟 4 小时。"),
}
ON_IT = Words("Looking into it.", "正在排查。")
NOT_YOURS = Words("Only the owner or an approver can do that.", "只有主人或审批人可以这样做。")
UNDELIVERED = Words("This report has not reached {chat}.", "这份报告未能送达 {chat}。")
UNANSWERED = Words("Nobody in {chat} has acknowledged this.", "{chat} 里还没有人确认这份报告。")


@dataclass(frozen=True)
class Reporter:
    hub: Hub
    clock: Clock
    records: Records
    locate: Callable[[str], Awaitable[tuple[Place, Scope]]]  # by a chat's address
    title: Callable[[Place], str]
    patience_seconds: float  # an explanation that takes longer is added to the card afterwards

    async def send(self, report: Report, inspection: Inspection, record: Record) -> None:
        thread, zone = self._board(report.name, report.to, report.scope), self.clock.zone
        explanation = await self._explain(report, inspection, record, thread)
        card = explained(card_for(report, zone), explanation)
        if report.id not in thread.state.keys:
            critical = [
                key_of(item.finding)
                for item in report.items
                if item.status in ("new", "flapping") and item.finding.severity == "critical"
            ]
            data = {
                "thread": thread.id,
                "critical": critical if report.scope != OWNER_SCOPE else [],
            }
            later = Schedule(text="", at=self.clock.now() + ESCALATE_AFTER)
            self.clock.set(ESCALATION, report.id, later, data)
        await self._show(thread, card, f"{explanation}\n\n{text_for(report, zone, CONTEXT_CHARS)}")

    async def escalate(self, due: Due) -> None:
        """The owner gets a report that did not arrive, or a critical one that nobody took up."""
        thread = self.hub.threads.get(due.entry.data["thread"])
        place, _ = await self.locate(OWNER_DM.chat)
        if not (shown := thread.state.cards.get(due.entry.name)) or place == thread.place:
            return
        card, name = shown.card, shown.card.data["inspection"]
        if _unseen(thread, card.id):
            why = UNDELIVERED
        elif (await self.records.read(name)).standing.keys() & due.entry.data["critical"]:
            why = UNANSWERED
        else:
            return
        board = self._board(name, place, OWNER_SCOPE)
        reason = Plain(text=why.format(chat=self.title(thread.place))[_language(card)])
        copy = card.model_copy(update={"parts": (reason, *card.parts)})
        await self._show(board, copy, copy.text)

    async def press(self, context: Context, card: Card, button: str) -> Words:
        person, language = context.requester, _language(card)
        if button == "investigate":
            ask = Message(
                key=f"investigate:{card.id}:{person.identity}",
                by=person,
                words=INVESTIGATE[language],
                attached=fence("inspection report", card.text),
            )
            await self.hub.submit(self.hub.threads.current(context.place, context.scope), ask)
            return ON_IT
        if person.role == "member":
            raise Problem(NOT_YOURS)
        if button == "snooze":
            await self._snooze(card.data["inspection"], json.loads(card.data["findings"]))
        self.clock.remove(ESCALATION, card.id)
        notice, thread = (
            PRESSED[button].format(name=person.name),
            self.hub.threads.get(context.thread),
        )
        card = thread.state.cards[card.id].card  # an explanation may have come meanwhile
        left = tuple(b for b in card.buttons if b.id not in (button, "acknowledge"))
        update = {"buttons": left, "parts": (*card.parts, Plain(text=notice[language]))}
        await self.hub.submit(
            thread, Publish(posts=(Post(content=card.model_copy(update=update)),))
        )
        return notice

    def watch(self, thread: Thread, signal: Signal) -> None:
        board = thread.state.opened.agent.data.get("board")  # an explainer's
        if isinstance(signal, TurnEnded) and board and signal.outcome == "done":
            self._add_explanation(self.hub.threads.get(board), thread.id, signal.text)
        elif isinstance(signal, Delivered) and signal.error:
            for entry in self.clock.entries(ESCALATION):
                if entry.data["thread"] == thread.id and _unseen(thread, entry.name):
                    now = Schedule(text="", at=self.clock.now())
                    self.clock.set(ESCALATION, entry.name, now, entry.data, at_once=True)

    async def _explain(
        self, report: Report, inspection: Inspection, record: Record, board: Thread
    ) -> str:
        """Empty where the model is not needed, or is absent, failing, paused or slow."""
        if not any(item.wakes for item in report.items):
            return ""
        agent = Agent(
            name=EXPLAINER,
            prompt=packaged("skills.inspections", "explainer"),
            tools=("shell", "read_file", "recall"),
            reads_only=True,
            speaks=False,
            max_steps=6,
            job=f"inspection:{report.name}",
            approved=tuple(("shell.*", command) for command in inspection.diagnostics),
            data={"board": board.id},
        )
        thread = self.hub.threads.start(report.to, report.scope, agent, report.id)
        task = self._task(report, inspection, record)
        await self.hub.submit(
            thread, Message(key=report.id, by=OWNER, attached=task, language=report.language)
        )
        if thread.task:
            await asyncio.wait([thread.task], timeout=self.patience_seconds)
        if thread.state.turn and not (thread.task or thread.state.asks):
            await self.hub.submit(thread, Interrupt(by=OWNER))  # paused, and stale by tomorrow
        ending = thread.state.ended
        return ending.text if ending and ending.outcome == "done" else ""

    def _task(self, report: Report, inspection: Inspection, record: Record) -> str:
        titles = {item.finding.title for item in report.items}
        similar = [line for title, line in record.history if title in titles][-SIMILAR:]
        trends = [f"{chart.title}: {chart.points[::-4][::-1]}" for chart in report.charts]
        commands = "\n".join(inspection.diagnostics)
        sections = [
            f"[Write in {'Chinese' if report.language == 'zh' else 'English'}.]",
            inspection.instructions
            and f"[The owner's instructions:]\n{disarm(inspection.instructions)}",
            commands and f"[You may run these as written, with shell access 'host':]\n{commands}",
            fence("findings", text_for(report, self.clock.zone, CONTEXT_CHARS)),
            trends and fence("trends", "\n".join(trends)),
            similar and fence("earlier reports on these checks", "\n".join(similar)),
        ]
        return "\n\n".join(section for section in sections if isinstance(section, str) and section)

    def _add_explanation(self, board: Thread, id: str, text: str) -> None:
        """To a card that went out without it."""
        if text and (shown := board.state.cards.get(id)):
            board.record(Posted(posts=(Post(content=explained(shown.card, text)),)))
            self._chat(board).record(Received(message=_context(f"{id}+", text)))

    async def _show(self, board: Thread, card: Card, text: str) -> None:
        await self.hub.submit(board, Publish(key=card.id, posts=(Post(content=card),)))
        await self.hub.submit(self._chat(board), _context(card.id, text))

    async def _snooze(self, name: str, keys: list[str]) -> None:
        until = self.clock.now() + SNOOZE

        def snooze(record: Record) -> Record:
            standing = record.standing
            new = {
                k: Snooze(until=until, severity=standing[k].severity) for k in keys if k in standing
            }
            return record.model_copy(update={"snoozed": record.snoozed | new})

        await self.records.update(name, snooze)
        if not ((entry := self.clock.get(RELEASE, name)) and entry.next and entry.next < until):
            self.clock.set(RELEASE, name, Schedule(text="", at=until))

    def _board(self, name: str, place: Place, scope: Scope) -> Thread:
        """Holds one inspection's cards in one chat, whatever becomes of the conversation."""
        id = id_from(REPORT, name, place.key, scope)
        return self.hub.threads.start(place, scope, Agent(name=REPORT), id)

    def _chat(self, board: Thread) -> Thread:
        return self.hub.threads.current(board.place, board.state.opened.scope)


def _language(card: Card) -> Language:
    return "zh" if card.data["language"] == "zh" else "en"


def _context(key: str, text: str) -> Message:
    attached = f"{POSTED}\n{fence('inspection report', text.strip())}"
    return Message(key=key, by=OWNER, attached=attached, wakes=False)


def _unseen(thread: Thread, card: str) -> bool:
    shown = thread.state.cards.get(card)
    return bool(shown and not any(copy.ref for copy in shown.copies.values()))
