"""The audit trail: who asked for what, which layer decided, and why. A fold over the journals."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime, tzinfo

from brain.events import Answered, Judged
from brain.gate import Action
from brain.index import Row
from brain.journal import scan
from brain.threads import Threads
from brain.values import Frozen
from brain.words import Language, Words

ACTIONS: dict[Action, Words] = {
    "allow": Words("allowed", "允许"),
    "ask": Words("asked", "询问"),
    "deny": Words("denied", "拒绝"),
}


class Decision(Frozen):
    at: datetime
    thread: str
    chat: str
    requester: str
    requester_id: str
    tool: str
    touches: tuple[tuple[str, str], ...]  # permission and target
    action: Action
    layer: str
    why: str

    def line(self, zone: tzinfo, language: Language) -> str:
        what = "; ".join(f"{permission} {target[:200]!r}" for permission, target in self.touches)
        return (
            f"{self.at.astimezone(zone):%m-%d %H:%M} {self.requester} @ {self.chat}: "
            f"{what or self.tool}\n    {ACTIONS[self.action][language]} ({self.layer}) {self.why}"
        )


def audit(threads: Threads, rows: list[Row], limit: int) -> list[Decision]:
    """The latest decisions, oldest first. `rows` come latest first, and old ones are not read."""
    found: list[Decision] = []
    for row in rows:
        if len(found) == limit and datetime.fromisoformat(row.updated) < found[0].at:
            break
        found += deque(_decisions(threads, row), limit)
        found = sorted(found, key=lambda decision: decision.at)[-limit:]
    return found


def _decisions(threads: Threads, row: Row) -> Iterator[Decision]:
    asked: dict[str, Decision] = {}
    for _, event in scan(threads.path(row.id), types=("judged", "answered")):
        if isinstance(event, Judged):
            decision = Decision(
                at=event.at,
                thread=row.id,
                chat=row.chat,
                requester=event.requester.name,
                requester_id=event.requester.id,
                tool=event.tool,
                touches=tuple((touch.permission, touch.target) for touch in event.touches),
                action=event.verdict.action,
                layer=event.verdict.layer,
                why=event.verdict.why,
            )
            if event.card:
                asked[event.call] = decision
            yield decision
        elif isinstance(event, Answered):
            outcome = {
                "at": event.at,
                "action": "deny" if event.choice == "deny" else "allow",
                "layer": "person",
                "why": f"{event.by.name} ({event.by.id}): {event.choice} {event.reason}".strip(),
            }
            for call in filter(asked.__contains__, (event.call, *event.also)):
                yield asked[call].model_copy(update=outcome)
