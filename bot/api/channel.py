"""The API as a platform. Its clients read the journal, so what is recorded is delivered.

Only what other threads send here needs work: it is relayed into the chat's current thread, as it
would appear in the one window of a messenger.
"""

from dataclasses import dataclass

from brain.context import Context
from brain.hub import Hub
from brain.ops import Press, Publish
from brain.people import OWNER_SCOPE, Place, Requester
from brain.posts import Card, File, Markdown, Plain, Post
from brain.storage import Blobs
from brain.values import id_from
from brain.words import Words
from channels.platform import (
    Attachment,
    Audience,
    Envelope,
    Incoming,
    Intake,
    Piece,
    Progress,
    Upload,
)

NAME = "api"
RELAY = "relay"  # the kind of a card that stands for another thread's
AUDIENCE = Audience(owners=("owner",))
CALLER = Requester(id="api:owner", name="owner", role="owner")
CONSOLE = Place(chat="api:owner")


@dataclass
class Channel:
    """Implements Platform."""

    hub: Hub
    blobs: Blobs

    async def send(self, to: Envelope, piece: Piece) -> str:
        threads = self.hub.threads
        source = threads.get(to.thread).state.opened
        if source.place == to.place and source.agent.name == "main":
            return to.key
        if isinstance(piece, Card):
            origin = {"thread": to.thread, "card": piece.id}
            relayed = {"id": id_from(to.thread, piece.id), "kind": RELAY, "data": origin}
            piece = piece.model_copy(update=relayed)
        if isinstance(piece, Upload):
            post = Post(content=File(name=piece.name, blob=self.blobs.put(piece.data)))
        else:
            post = Post(content=piece)
        chat = threads.current(to.place, OWNER_SCOPE)
        await self.hub.submit(chat, Publish(posts=(post,), key=to.key))
        return to.key

    async def edit(self, to: Envelope, ref: str, card: Card) -> str:
        return await self.send(to, card)

    async def press(self, context: Context, card: Card, button: str) -> Words:
        press = Press(card=card.data["card"], button=button, by=context.requester)
        notice = await self.hub.submit(self.hub.threads.get(card.data["thread"]), press)
        return notice or Words("", "")

    def fits(self, text: Markdown | Plain) -> bool:
        return True

    def status(self) -> Words:
        return Words("API: ready", "API：就绪")

    def preview_delay(self, seconds: float) -> float:
        return 3600  # streams read the draft for themselves

    async def direct_chat(self, user: str) -> Place:
        return CONSOLE

    async def complete(self, message: Incoming) -> Incoming:
        return message

    async def name_of(self, place: Place, user: str) -> str:
        return CALLER.name

    async def download(self, attachment: Attachment) -> bytes:
        raise NotImplementedError("a message to the API holds only text")

    async def listen(self, intake: Intake) -> None: ...

    async def acknowledge(self, message: Incoming) -> None: ...

    async def preview(self, to: Envelope, progress: Progress) -> None: ...

    async def end_preview(self, to: Envelope) -> None: ...

    async def close(self) -> None: ...
