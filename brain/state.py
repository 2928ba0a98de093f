"""Where a thread stands. Only `brain.fold` changes it, and only from events."""

import json
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from brain.events import Judged, Opened, TurnEnded
from brain.fence import disarm
from brain.gate import Action, Grant
from brain.items import Call, Item, Returned, Said
from brain.ops import Message
from brain.people import Place, Requester
from brain.posts import Card, Content
from brain.tools import Result
from brain.words import Language

Move = Literal["report", "start", "call", "compact", "step", "end"]


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Turn(_Part):
    id: int
    requester: Requester
    reply_to: str
    message: str
    steps: int = 0
    tokens: int = 0  # not counting those read from the cache
    texts: int = 0  # replies that held text
    text: str = ""  # the last of them
    cuts: int = 0  # replies in a row that the output limit cut
    repairs: int = 0  # refused requests in a row
    last_call: str = ""
    repeats: int = 0  # of that call, in a row
    activity: list[str] = []  # one line for each call started
    briefed: bool = False
    may_compact: bool = True
    ending: Literal["done", "stopped", "halted", "refused"] | None = None
    why: str = ""

    @property
    def next_text(self) -> str:
        """The id that the next reply will have in the outbox."""
        return f"{self.id}t{self.texts}"


class Work(_Part):
    """A call that has no outcome yet."""

    id: str
    call: Call
    turn: int
    requester: Requester
    reply_to: str
    repeats: int
    stage: Literal["new", "asking", "approved", "refused", "started"] = "new"
    judged: Judged | None = None
    refusal: str = ""
    starts: int = 0
    parked: bool = False  # its turn has ended, and no other has taken it up
    late: bool = False  # the model already has "awaiting approval" as its result

    @property
    def card(self) -> Card | None:
        return self.judged.card if self.judged else None

    def item(self, result: Result) -> Item:
        """A call has one result. After "awaiting approval", its outcome follows as a note."""
        if not self.late:
            fields = result.model_dump(include={"text", "is_error", "images", "data"})
            return Returned(call=self.call.id, **fields)
        call = f"{self.call.name} {json.dumps(self.call.input, ensure_ascii=False)[:300]}"
        text = f"[Outcome of the call that awaited approval: {disarm(call)}]\n{result.text}"
        return Said(text=text, images=result.images)


class Outgoing(_Part):
    id: str
    content: Content
    to: Place
    reply_to: str
    sent: int = 0  # pieces


class Copy(_Part):
    to: Place  # as it was addressed
    place: Place | None = None  # where it arrived
    ref: str = ""
    at: datetime | None = None


class Shown(_Part):
    """A card that may still be pressed or updated."""

    card: Card
    copies: dict[str, Copy] = {}


class State(_Part):
    opened: Opened
    seq: int = 0
    updated: datetime
    entered: datetime | None  # when it became its chat's current thread; None once left
    title: str = ""
    language: Language | None = None
    model: str = ""
    keys: list[str] = []

    history: list[Item] = []
    prefix: str = ""
    briefs: dict[str, str] = {}
    prompt_tokens: int = 0
    replied_at: datetime | None = None
    floor_tokens: int | None = 0  # of the first prompt after the last compaction
    failed_compactions: int = 0  # in a row
    compacts_from: int = 0  # the count of turns before which none is tried unasked
    tombstones: str = ""  # the stamp of those that the history was last cleaned by
    usd: float = 0
    compaction_for: Requester | None = None

    inbox: dict[str, tuple[int, Message]] = {}  # by key, with the seq of its arrival
    turn: Turn | None = None
    turns: int = 0
    ended: TurnEnded | None = None  # the last turn's, without its items and posts
    work: dict[str, Work] = {}
    unreported: list[Message] = []

    words: dict[str, str] = {}  # by identity, as are grants
    grants: dict[str, list[Grant]] = {}
    verdicts: list[tuple[str, Action]] = []
    denied: list[tuple[str, str]] = []  # (permission, target) that a person lately denied
    unsure: list[str] = []  # targets of calls whose outcome a crash hid

    outbox: list[Outgoing] = []
    cards: dict[str, Shown] = {}

    @property
    def calls(self) -> list[Work]:
        """The present turn's open calls, which run in this order."""
        return [work for work in self.work.values() if not work.parked]

    @property
    def asks(self) -> list[Work]:
        return [work for work in self.work.values() if work.stage == "asking"]

    @property
    def waiting(self) -> list[Message]:
        return [message for _, message in self.inbox.values() if message.wakes]

    @property
    def answered(self) -> list[Work]:
        """One turn's parked calls that can go on: answered, and behind none that is not."""
        ready: list[Work] = []
        blocked = set()
        for work in self.work.values():
            if work.stage == "asking":
                blocked.add(work.turn)
            elif work.parked and work.turn not in blocked:
                ready.append(work)
        return [work for work in ready if work.turn == ready[0].turn]

    @property
    def next_move(self) -> Move | None:
        """What the loop does next. None means that only an op can bring more work."""
        wanted = bool(self.waiting or self.answered)
        calls = self.calls
        if self.unreported:
            return "report"
        if self.turn and self.turn.ending:
            return "end"
        if calls and calls[0].stage != "asking":
            return "call"
        if calls:  # an open card never freezes a chat: anything else that comes parks it
            return "end" if wanted or self.compaction_for else None
        if self.compaction_for:
            return "compact"
        if self.turn:
            return "step"
        return "start" if wanted else None

    @property
    def settled(self) -> bool:
        return not self.outbox and self.next_move is None
