"""Fetches what a message points to: a quoted message, or the inside of a merged forward."""

from collections import defaultdict
from collections.abc import Iterator

from brain.people import Place
from channels.feishu.api import Api
from channels.feishu.errors import Refused
from channels.feishu.messages import FORWARD, Message
from channels.feishu.names import Names
from channels.platform import Attachment, Excerpt

MOST_LOOKUPS = 10  # of senders' names, where Feishu leaves them out of a forward
DEEPEST = 10


async def fetch(
    api: Api, names: Names, place: Place, ref: str
) -> tuple[Excerpt, tuple[Attachment, ...]]:
    try:
        found = await api.call(
            "GET",
            f"im/v1/messages/{ref}",
            card_msg_content_type="user_card_content",
            with_sender_name=True,
        )
    except Refused as error:
        return Excerpt(source="quoted message", text=f"Not read. {error}"), ()
    messages = [Message(item) for item in found.get("items") or ()]
    top = next((message for message in messages if message["message_id"] == ref), None)
    if top is None:
        return Excerpt(source="quoted message", text="Not read: it no longer exists."), ()
    known = {message.sender.id: message.sender.name for message in messages}
    for user in [user for user, name in known.items() if not name][:MOST_LOOKUPS]:
        where = place if user == top.sender.id else Place(chat=place.chat)
        known[user] = await names.person(where, user)
    speakers = {user: name or f"person {n}" for n, (user, name) in enumerate(known.items(), 1)}
    if top["msg_type"] != FORWARD or top.item.get("deleted"):
        source = f"quoted message from {speakers[top.sender.id]}"
        return Excerpt(source=source, text=_told(top)), top.read()[1]
    inside = defaultdict(list)
    for message in messages:
        inside[message["upper_message_id"]].append(message)

    def lines(upper: str, depth: int) -> Iterator[str]:
        for message in inside.pop(upper, ()):
            yield f"{'  ' * depth}{speakers[message.sender.id]}: {_told(message)}"
            if depth < DEEPEST:
                yield from lines(message["message_id"], depth + 1)

    source = f"messages forwarded by {speakers[top.sender.id]}"
    return Excerpt(source=source, text="\n".join(lines(ref, 0))), ()  # their files are out of reach


def _told(message: Message) -> str:
    text, files = message.read()
    return " ".join([text, *(f"[{file.kind}: {file.name}]" for file in files)]).strip()
