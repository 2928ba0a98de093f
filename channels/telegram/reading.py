"""Turns the Bot API's raw messages into Incoming ones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from brain.people import Place
from brain.values import Json
from brain.words import Language
from channels.platform import Attachment, Excerpt, Incoming, Sender

ALBUM_SECONDS = 1.5  # nothing marks an album's last item, which may come a second late
BURST_SECONDS = 0.8  # between the parts of a long paste, or messages forwarded together
LONG_PASTE = 2000  # apps cut a paste at a break in the second half of 4,096 characters

_FILES = {
    "document": "file",
    "audio": "audio.mp3",
    "video": "video.mp4",
    "video_note": "video.mp4",
    "voice": "voice.ogg",
}
_PICTURES = {"image/png", "image/jpeg", "image/webp", "image/gif"}
_SHARED = {
    "location": ("latitude", "longitude"),
    "venue": ("title", "address"),
    "contact": ("first_name", "last_name", "phone_number"),
    "poll": ("question", "options"),
    "checklist": ("title", "tasks"),
}
# The fields of rich blocks and texts that hold something to read, in reading order.
_RICH = ("label", "summary", "text", "expression", "alternative_text", "caption", "credit")


@dataclass(frozen=True)
class Me:
    id: int
    username: str


def address(chat_id: int | str) -> str:
    return f"telegram:{chat_id}"


def place_of(message: Json) -> Place:
    group = message["chat"]["type"] != "private"
    # In a group without topics, a chain of replies has a thread id too.
    topic = message.get("message_thread_id") if message.get("is_topic_message") or not group else ""
    return Place(chat=address(message["chat"]["id"]), topic=str(topic or ""), group=group)


def sender_of(user: Json) -> Sender:
    code = user.get("language_code", "")
    language: Language = "zh" if code.startswith("zh") else "en"
    return Sender(id=str(user["id"]), name=_name(user), language=language if code else None)


def read(message: Json, me: Me) -> Incoming | None:
    """None for what no person wrote: service messages, bots, and posts in a channel's name."""
    if message["from"].get("is_bot") or "sender_chat" in message:
        return None
    place, text = place_of(message), _text(message)
    excerpts, attachments = list(_shared(message)), list(_attachments(message))
    if not (text or excerpts or attachments):
        return None
    linger = BURST_SECONDS if len(text) >= LONG_PASTE or "forward_origin" in message else 0
    if origin := message.get("forward_origin") or message.get("via_bot"):
        excerpts.insert(0, Excerpt(source=f"forwarded from {_name(origin)}", text=text))
        text = ""

    quoted = message.get("reply_to_message") or message.get("external_reply") or {}
    if "forum_topic_created" in quoted:  # each message of a topic replies to its opening
        quoted = {}
    answers_me = quoted.get("from", {}).get("id") == me.id
    if words := message.get("quote", {}).get("text") or _text(quoted):
        author = quoted.get("forward_origin") or quoted.get("from") or quoted.get("origin", {})
        excerpts.append(Excerpt(source=f"quoted from {_name(author)}", text=words))
    excerpts += _shared(quoted)
    attachments += () if answers_me else _attachments(quoted)

    text, called = _without_mention(text, me)
    return Incoming(
        key=f"{me.id}:{place.chat_id}:{message['message_id']}",
        place=place,
        title=message["chat"].get("title", ""),
        sender=sender_of(message["from"]),
        ref=str(message["message_id"]),
        sent_at=datetime.fromtimestamp(message["date"], UTC),
        text=text,
        addressed=called or answers_me or not place.group,
        quotes=str(quoted["message_id"]) if quoted and "reply_to_message" in message else "",
        excerpts=tuple(excerpts),
        attachments=tuple(attachments),
        linger=ALBUM_SECONDS if "media_group_id" in message else linger,
    )


def _without_mention(text: str, me: Me) -> tuple[str, bool]:
    """The text, and whether it calls this bot: by name, or with a command that names no other."""
    mention = rf"(?ia)^(/[^\s@]+)@{me.username}\b|(?<![\w/])@{me.username}\b ?"
    text, mentions = re.subn(mention, r"\1", text)
    return text.strip(), bool(mentions or re.match(r"(?a)/\w+(\s|$)", text))


def _text(message: Json) -> str:
    if "rich_message" in message:
        return _flatten(message["rich_message"])
    text = message.get("text") or message.get("caption") or message.get("sticker", {}).get("emoji")
    # Apps take a link's target and a code block's fences out of the text. Put them back.
    marks = []
    for entity in message.get("entities") or message.get("caption_entities") or ():
        start, end = entity["offset"], entity["offset"] + entity["length"]
        if entity["type"] == "text_link":
            marks.append((end, f" ({entity['url']})"))
        elif entity["type"] == "pre":
            marks += [(start, f"```{entity.get('language', '')}\n"), (end, "\n```")]
    units = bytearray(text or "", "utf-16-le", "replace")
    marks.sort(key=lambda mark: mark[0])
    for at, mark in reversed(marks):
        units[2 * at : 2 * at] = mark.encode("utf-16-le")
    return units.decode("utf-16-le", "replace")


def _flatten(node: Any) -> str:
    """Rich text as plain text. It goes by fields, not types, so new types can be read too."""
    if isinstance(node, list):
        return "".join(map(_flatten, node))
    if not isinstance(node, dict):
        return str(node)
    own = " ".join(_flatten(node[field]) for field in _RICH if field in node)
    if "url" in node:
        own += f" ({node['url']})"
    if "has_checkbox" in node:
        own += " [x]" if node.get("is_checked") else " [ ]"
    lines = [" | ".join(map(_flatten, row)) for row in node.get("cells", ())]
    lines += map(_flatten, node.get("blocks") or node.get("items") or ())
    return (" " if "label" in node else "\n").join(filter(None, [own, "\n".join(lines)]))


def _name(who: Json) -> str:
    """Of a user, a chat, or the origin of a forward."""
    who = who.get("sender_user") or who.get("sender_chat") or who.get("chat") or who
    fields = ("first_name", "last_name", "title", "sender_user_name")
    return " ".join(who[field] for field in fields if field in who) or "someone"


def _shared(message: Json) -> Iterator[Excerpt]:
    for kind, fields in _SHARED.items():
        if shared := message.get(kind):
            found = [(field, shared[field]) for field in fields if field in shared]
            lines = (
                f"{field}: {_flatten({'items': value} if isinstance(value, list) else value)}"
                for field, value in found
            )
            yield Excerpt(source=kind, text="\n".join(lines))


def _attachments(message: Json) -> Iterator[Attachment]:
    if sizes := message.get("photo"):
        best = max(sizes, key=lambda size: size["width"])
        size = best.get("file_size", 0)
        yield Attachment(kind="image", name="photo.jpg", handle=best["file_id"], size=size)
    for field, name in _FILES.items():
        if file := message.get(field):
            picture = file.get("mime_type") in _PICTURES
            yield Attachment(
                kind="voice" if field == "voice" else "image" if picture else "file",
                name=file.get("file_name") or name,
                handle=file["file_id"],
                size=file.get("file_size", 0),
            )
