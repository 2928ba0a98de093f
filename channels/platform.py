"""The contract between a chat platform and the code that all platforms share."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, Protocol

from pydantic import Field, StringConstraints

from brain.people import Place
from brain.posts import Card, Markdown, Plain
from brain.values import Frozen, Json, Section
from brain.words import Language, Problem, Words

# "@name" or 123.0 would never match anyone, and nothing would say so.
Id = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9_-]+$")]


class Audience(Section):
    """The settings that every platform has: who may talk to the bot, by the platform's ids."""

    owners: tuple[Id, ...] = ()
    approvers: tuple[Id, ...] = ()
    members: tuple[Id, ...] = ()
    groups: tuple[Id, ...] = ()
    proxy: str = ""


class Sender(Frozen):
    id: str
    name: str = ""  # if empty, `Platform.name_of` may find it
    language: Language | None = None  # of their app


class Attachment(Frozen):
    kind: Literal["image", "file", "voice"]
    name: str
    handle: str  # whatever `Platform.download` needs
    size: int = 0


class Excerpt(Frozen):
    """Text that the sender did not write: a quote, a forward, a linked document."""

    source: str
    text: str


class Incoming(Frozen):
    """A message as it arrived. It is stored in this form before the platform is told so."""

    key: str  # the same whenever the platform delivers this message again
    place: Place
    title: str = ""  # a group's name
    sender: Sender
    ref: str  # the message's id
    sent_at: datetime
    text: str = ""  # the sender's own words, without the bot's mention or a command's @suffix
    addressed: bool = True  # in a group: it mentions or answers this bot
    quotes: str = ""  # the ref of the message that it replies to
    excerpts: tuple[Excerpt, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    linger: float = 0  # seconds of quiet to wait for the rest: an album, or a split paste
    extra: Json = Field(default_factory=dict)  # for `Platform.complete`


class Intake(Protocol):
    """What a platform hands its input to. Once a call returns, the input is safe to acknowledge.

    If one raises, as on a full disk, nothing was stored and nothing may be acknowledged.
    """

    def accept(self, messages: Sequence[Incoming]) -> None:
        """Store the messages. Strangers' messages and repeats are dropped."""

    async def press(self, place: Place, sender: Sender, token: str) -> str:
        """Act on a button. Returns a short notice for the one who pressed."""

    def is_stray(self, token: str, ref: str) -> bool:
        """Whether the button's card is over, and no update will reach the message `ref`."""

    async def stop(self, place: Place, sender: Sender) -> None:
        """Act on the platform's own stop button."""

    def knows(self, place: Place) -> bool:
        """Whether the bot serves this chat."""

    def places(self, channel: str) -> list[Place]:
        """The chats that the bot serves on a channel."""

    def moved(self, old: str, new: str) -> None:
        """A chat has a new address."""

    def warn(self, words: Words) -> None:
        """Tell the owner of trouble. The same words are said at most once a day."""


@dataclass(frozen=True)
class Envelope:
    place: Place
    thread: str
    key: str  # at most 50 characters; the same whenever this piece is tried again
    language: Language
    reply_to: str = ""  # the ref of the message being answered

    def token(self, card: Card, button: str) -> str:
        """What a button hands back to `Intake.press`; at most 64 bytes."""
        return f"{self.thread}:{card.id}:{button}"


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes


Piece = Markdown | Plain | Card | Upload


@dataclass(frozen=True)
class Progress:
    """A reply in the making. It is never stored, and may be shown or skipped."""

    text: str  # all of the Markdown so far in this step; it may be longer than fits
    steps: tuple[str, ...]  # one line for each tool call of the turn so far
    working: bool  # tools are running, so no text is on its way
    seconds: float  # since this preview began


class RetryLater(Exception):
    """The send may pass next time. Without `seconds`, delivery backs off by itself."""

    def __init__(self, why: str, seconds: float | None = None) -> None:
        super().__init__(why)
        self.seconds = seconds


class Undeliverable(Problem):
    """The send will never pass."""


class Platform(Protocol):
    """Methods that call the platform raise RetryLater or a Problem, and wait out no limit."""

    async def listen(self, intake: Intake) -> None:
        """Receive until cancelled, reconnecting without limit. Sending works without this."""

    async def close(self) -> None: ...

    def status(self) -> Words:
        """The truth about the connection, with no call to the platform."""

    async def complete(self, message: Incoming) -> Incoming:
        """Add what takes further calls: names, quoted and forwarded text, linked documents."""

    async def name_of(self, place: Place, user: str) -> str:
        """Asked only for a sender who came without a name."""

    async def download(self, attachment: Attachment) -> bytes: ...

    async def acknowledge(self, message: Incoming) -> None:
        """Show, with no message, that one which came in mid-turn was seen."""

    async def direct_chat(self, user: str) -> Place: ...

    def fits(self, text: Markdown | Plain) -> bool:
        """Whether it can go as one message. Delivery splits what cannot."""

    async def send(self, to: Envelope, piece: Piece) -> str:
        """Return the new message's ref. A card holds at most `CARD_CHARS` characters of text."""

    async def edit(self, to: Envelope, ref: str, card: Card) -> str:
        """Return the ref, which is a new one if the card had to be sent anew."""

    def preview_delay(self, seconds: float) -> float:
        """How long to wait for the next frame of a preview that is `seconds` old."""

    async def preview(self, to: Envelope, progress: Progress) -> None:
        """Show a frame. For one thread, frames and sends never overlap.

        `to.key` is the key that the first piece of the finished text will have. That send may
        turn the preview into the message.
        """

    async def end_preview(self, to: Envelope) -> None:
        """The thread has stopped working and all is sent: clear up what is left of previews."""


CARD_CHARS = 3000  # so that any card is one message on every platform
