"""Events: the lines of a journal, and so the stored format of a thread.

An event carries what the model reads and what people see because of it. One line is written
whole or not at all, so no crash can separate a change from its consequences.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from brain.context import Agent
from brain.gate import Choice, Touch, Verdict
from brain.items import Item
from brain.model import Ballast, Reply
from brain.ops import Message
from brain.people import Place, Requester, Scope
from brain.posts import Card, Post
from brain.values import Frozen, now

FORMAT = 1

Outcome = Literal["done", "parked", "stopped", "limit", "failed"]


class _Event(Frozen):
    seq: int = 0  # set by the journal
    at: datetime = Field(default_factory=now)
    key: str = ""  # of the op behind it, which is ignored if it comes again
    items: tuple[Item, ...] = ()  # appended to the history
    posts: tuple[Post, ...] = ()  # appended to the outbox


class Opened(_Event):
    """Always the first line."""

    type: Literal["opened"] = "opened"
    format: int = FORMAT
    thread: str
    place: Place
    scope: Scope
    agent: Agent = Agent()
    forked_from: str = ""


class Switched(_Event):
    """The chat left this thread, or came back to it."""

    type: Literal["switched"] = "switched"
    current: bool


class ModelChosen(_Event):
    type: Literal["model_chosen"] = "model_chosen"
    model: str


class Received(_Event):
    type: Literal["received"] = "received"
    message: Message


class TurnStarted(_Event):
    type: Literal["turn_started"] = "turn_started"
    requester: Requester
    reply_to: str = ""
    message: str = ""  # the key of the input that starts it, or
    resumes: tuple[str, ...] = ()  # the parked calls whose answers do


class Told(_Event):
    """Inputs, briefs or a note entered the history."""

    type: Literal["told"] = "told"
    heard: tuple[str, ...] = ()  # keys of inputs
    briefs: dict[str, str] | None = None  # a hash of each brief that the history now holds
    prefix: str = ""  # a hash of the system prompt and the tools


class ModelReplied(_Event):
    type: Literal["model_replied"] = "model_replied"
    reply: Reply


class Judged(_Event):
    type: Literal["judged"] = "judged"
    call: str
    tool: str
    requester: Requester
    touches: tuple[Touch, ...]
    fingerprint: str  # of exactly what was judged
    verdict: Verdict
    card: Card | None = None  # where the verdict is to ask


class Answered(_Event):
    type: Literal["answered"] = "answered"
    call: str
    by: Requester
    choice: Choice
    reason: str = ""
    also: tuple[str, ...] = ()  # the other calls that this answer releases or cancels


class CallStarted(_Event):
    type: Literal["call_started"] = "call_started"
    call: str


class CallFinished(_Event):
    type: Literal["call_finished"] = "call_finished"
    call: str
    unknown: bool = False  # a crash hid the outcome
    consumes: str = ""


class Interrupted(_Event):
    type: Literal["interrupted"] = "interrupted"
    by: Requester


class TurnEnded(_Event):
    type: Literal["turn_ended"] = "turn_ended"
    outcome: Outcome
    text: str = ""  # the last reply, or what went wrong
    parks: tuple[str, ...] = ()  # calls that outlive the turn


class Reported(_Event):
    """The parent has been told a turn's outcome."""

    type: Literal["reported"] = "reported"
    message: str


class Posted(_Event):
    type: Literal["posted"] = "posted"
    reply_to: str = ""


class Delivered(_Event):
    """One more piece of an outgoing post was sent, or the rest was given up."""

    type: Literal["delivered"] = "delivered"
    outgoing: str
    done: bool
    place: Place | None = None
    ref: str = ""
    error: str = ""


class Shed(_Event):
    """The history gave up something for good, because the provider refused it."""

    type: Literal["shed"] = "shed"
    ballast: Ballast


class CompactionAsked(_Event):
    type: Literal["compaction_asked"] = "compaction_asked"
    by: Requester


class Compacted(_Event):
    type: Literal["compacted"] = "compacted"
    history: tuple[Item, ...] | None  # None where it failed, and nothing changed


class Revised(_Event):
    """The history without what was forgotten on request."""

    type: Literal["revised"] = "revised"
    history: tuple[Item, ...] = ()
    tombstones: str = ""  # the stamp of those that it honours


class Salvaged(_Event):
    """Stands where damage took events. What was open here may have been settled by them."""

    type: Literal["salvaged"] = "salvaged"


Event = Annotated[
    Opened
    | Switched
    | ModelChosen
    | Received
    | TurnStarted
    | Told
    | ModelReplied
    | Judged
    | Answered
    | CallStarted
    | CallFinished
    | Interrupted
    | TurnEnded
    | Reported
    | Posted
    | Delivered
    | Shed
    | CompactionAsked
    | Compacted
    | Revised
    | Salvaged,
    Field(discriminator="type"),
]


@dataclass(frozen=True)
class Drafted:
    """Not stored: the reply being written has grown."""


@dataclass(frozen=True)
class Rested:
    """Not stored: the thread has nothing more to do by itself."""


Signal = Event | Drafted | Rested
