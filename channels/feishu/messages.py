"""Reads Feishu's messages, which come in one shape as events and in another from the API."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from brain.people import Place
from brain.values import Json
from channels.platform import Attachment, Excerpt, Incoming, Sender

FORWARD = "merge_forward"
LINGER_SECONDS = 1.5  # a file or a forward cannot carry words, so they come just after it

_OWN_WORDS = ("text", "post")
_FILES = {"file": "file", "media": "video.mp4", "audio": "voice.opus"}
_MENTION = re.compile(r'@_user_\d+|@_all|<at user_id="([^"<>]*)">[^<>]*</at>')
_IMAGE = re.compile(r"!\[[^\[\]]*\]\((img_[\w-]+)\)")


@dataclass(frozen=True)
class Message:
    """A view of the API's shape."""

    item: Json

    @classmethod
    def from_event(cls, event: Json) -> Message:
        message, sender = event["message"], event["sender"]
        mentions = [m | {"id": m["id"].get("open_id")} for m in message.get("mentions") or ()]
        return cls(
            message
            | {
                "msg_type": message["message_type"],
                "body": {"content": message.get("content")},
                "sender": sender | {"id": sender["sender_id"]["open_id"]},
                "mentions": mentions,
            }
        )

    def __getitem__(self, name: str) -> str:
        return str(self.item.get(name) or "")

    @property
    def sender(self) -> Sender:
        sender = self.item.get("sender") or {}
        return Sender(id=sender.get("id") or "", name=sender.get("sender_name") or "")

    @property
    def by_person(self) -> bool:
        return bool(self.item.get("sender", {}).get("sender_type") == "user")

    @property
    def milliseconds(self) -> int:
        return int(self["create_time"])

    def place(self, group: bool) -> Place:
        """A topic is named by its first message: the only way in is to reply to one."""
        topic = (self["root_id"] or self["message_id"]) if self["thread_id"] else ""
        return Place(chat=f"feishu:{self['chat_id']}", topic=topic, group=group)

    def incoming(self, group: bool, bot: str) -> Incoming:
        kind, ref = self["msg_type"], self["message_id"]
        text, attachments = self.read(without=bot)
        own = kind in _OWN_WORDS
        mentioned = any(mention["id"] == bot for mention in self.item.get("mentions") or ())
        addressed = self.by_person and (mentioned or not group)
        excerpts = [Excerpt(source=f"shared {kind}", text=text)] if text and not own else []
        if kind == FORWARD and addressed:  # a stub, which survives being joined to other messages
            excerpts = [Excerpt(source=FORWARD, text=ref)]
        wordless = kind == FORWARD or bool(attachments and not text)
        return Incoming(
            key=ref,
            place=self.place(group),
            sender=self.sender,
            ref=ref,
            sent_at=datetime.fromtimestamp(self.milliseconds / 1000, UTC),
            text=text if own else "",
            addressed=addressed,
            quotes="" if self["thread_id"] else self["parent_id"],  # in a topic it is the root
            excerpts=tuple(excerpts),
            attachments=attachments,
            linger=LINGER_SECONDS if addressed and wordless and kind != "audio" else 0,
            extra={"tenant": self.item["sender"].get("tenant_key")},
        )

    def read(self, without: str = "") -> tuple[str, tuple[Attachment, ...]]:
        """The text, with names for mentions and none for the user `without`, and the files."""
        if self.item.get("deleted"):
            return "[recalled]", ()
        try:
            content = json.loads(self.item["body"]["content"])
            # Half of an emoji, cut by some client, could not be stored.
            content = json.loads(json.dumps(content, ensure_ascii=False).encode(errors="replace"))
            return self._read(self["msg_type"], content, without)
        except AttributeError, KeyError, TypeError, ValueError:  # a forward's is not even JSON
            return f"[{self['msg_type']}]", ()

    def _read(self, kind: str, content: Json, without: str) -> tuple[str, tuple[Attachment, ...]]:
        if kind == "image":
            return "", (self._image(content["image_key"]),)
        if kind in _FILES:
            file = Attachment(
                kind="voice" if kind == "audio" else "file",
                name=content.get("file_name") or _FILES[kind],
                handle=f"{self['message_id']} {content['file_key']} file",
            )
            return "", (file,)
        if kind not in _OWN_WORDS:
            return "\n".join(_strings(content)) or f"[{kind}]", ()
        text = _post(content) if kind == "post" else content.get("text") or ""
        images = tuple(map(self._image, _IMAGE.findall(text))) if kind == "post" else ()
        return self._named(_IMAGE.sub("", text) if images else text, without).strip(), images

    def _image(self, key: str) -> Attachment:
        return Attachment(
            kind="image", name="image.png", handle=f"{self['message_id']} {key} image"
        )

    def _named(self, text: str, without: str) -> str:
        names = {"@_all": "@all", "all": "@all"}
        for mention in self.item.get("mentions") or ():
            name = "" if mention["id"] == without else f"@{mention.get('name', '')}"
            names |= {mention["key"]: name, mention["id"]: name}
        return _MENTION.sub(lambda found: names.get(found[1] or found[0], found[0]), text)


def _post(content: Json) -> str:
    if not content.keys() & {"content", "content_v2"}:  # wrapped in a language
        content = next((inner for inner in content.values() if isinstance(inner, dict)), {})
    rows = content.get("content_v2") or content.get("content") or ()
    return "\n".join([content.get("title") or "", *("".join(map(_node, row)) for row in rows)])


def _node(node: Json) -> str:
    text: str = node.get("text") or ""
    match node.get("tag"):
        case "a":
            return text if text == node.get("href") else f"[{text}]({node.get('href')})"
        case "at":
            return f'<at user_id="{node.get("user_id")}"></at>'
        case "img":
            return f"![]({node.get('image_key')})"
        case "code_block":
            return f"```{(node.get('language') or '').lower()}\n{text.rstrip()}\n```"
        case "emotion":
            return f"[{node.get('emoji_type')}]"
        case "media":
            return "[video]"
        case "hr":
            return "---"
    return text


def _strings(value: Any, key: str = "") -> Iterator[str]:
    """What can be read in a card, a location, a calendar entry and the like."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name != "config":
                yield from _strings(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, key)
    elif value and key in ("title", "text", "content", "name", "summary", "href"):
        yield str(value)
