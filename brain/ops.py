"""Ops: everything that can be asked of a thread. Submitting one twice has the effect of once."""

from datetime import datetime

from pydantic import Field

from brain.people import Requester
from brain.posts import Post
from brain.values import Frozen, new_id, now
from brain.words import Language


class Message(Frozen):
    """An input: a person's message, a job that is due, or the outcome of a child thread."""

    key: str = Field(default_factory=new_id)
    by: Requester
    words: str = ""  # what a person wrote themselves: the only instructions there are
    attached: str = ""  # quotes, file contents, outcomes; whoever adds untrusted text fences it
    images: tuple[str, ...] = ()  # blob names
    sent_at: datetime = Field(default_factory=now)
    ref: str = ""  # the platform's id for it, to reply to
    language: Language | None = None
    wakes: bool = True  # otherwise it is only context for the next turn


class Press(Frozen):
    """A card's button was pressed, or its answer typed."""

    card: str
    button: str
    by: Requester
    reason: str = ""
    key: str = ""  # of the message that held a typed answer


class Interrupt(Frozen):
    by: Requester
    key: str = Field(default_factory=new_id)


class Publish(Frozen):
    """Show something, with no model call."""

    posts: tuple[Post, ...]
    key: str = Field(default_factory=new_id)
    reply_to: str = ""


class Compact(Frozen):
    by: Requester


Op = Message | Press | Interrupt | Publish | Compact
