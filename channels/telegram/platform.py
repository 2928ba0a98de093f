"""Telegram as a Platform: sending, with a way round each refusal that has one, and previews."""

import re
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from telegramify_markdown import utf16_len

from brain.people import Place
from brain.posts import Card, Markdown, Plain
from brain.values import Json
from brain.words import Problem, Words
from channels.platform import (
    Attachment,
    Envelope,
    Incoming,
    Intake,
    Piece,
    Progress,
    RetryLater,
    Undeliverable,
    Upload,
)
from channels.telegram.api import TRANSFER_SECONDS, Api, BufferedInputFile, Moved, Refused, methods
from channels.telegram.polling import Poller
from channels.telegram.reading import address
from channels.telegram.rendering import MAX_UNITS, Styled, keyboard, render
from channels.telegram.settings import TelegramSettings

DOWNLOAD_MB, UPLOAD_MB, PHOTO_MB = 20, 50, 10
FIRST_FRAME_SECONDS = 0.4  # a quicker reply needs no preview
FRAMES_PER_SECOND = 15  # over all chats: half of a bot's allowance, so that replies get through
NOTE_SECONDS = 2  # quicker work needs no note
NOTE_STEPS = 5

TOO_BIG = Words(
    "{name} is larger than the {limit} MB that Telegram allows a bot.",
    "{name} 超过了 Telegram 对机器人的 {limit} MB 限制。",
)
WORKING = Words("⏳ Working…", "⏳ 处理中…")

_NO_PREVIEW: Json = {"link_preview_options": {"is_disabled": True}}


@dataclass
class _Preview:
    note: str = ""  # the ref of the message that lists tool calls
    drafting: bool = False
    last: dict[str, tuple[object, float]] = field(default_factory=dict)

    def due(self, kind: str, content: object, *, changed: float = 0, same: float) -> bool:
        """Whether to show this now, given the seconds to leave since the last of its kind."""
        before, at = self.last.get(kind, (None, float("-inf")))
        if due := time.monotonic() - at >= (same if content == before else changed):
            self.last[kind] = content, time.monotonic()
        return due


class Telegram:
    def __init__(self, settings: TelegramSettings) -> None:
        self._api = Api(settings)
        self._poller = Poller(self._api)
        self._intake: Intake | None = None
        self._previews: dict[str, _Preview] = {}

    async def listen(self, intake: Intake) -> None:
        self._intake = intake
        await self._poller.run(intake)

    async def close(self) -> None:
        await self._api.close()

    def status(self) -> Words:
        return self._poller.status()

    async def link(self, code: str) -> str:
        """Opening it sends the bot `/start` with the code."""
        return f"https://t.me/{(await self._api(methods.GetMe()))['username']}?start={code}"

    async def menu(self, commands: Mapping[str, Words]) -> None:
        """Set the list that apps offer after a "/". Names that Telegram forbids are left out."""
        names = [name for name in commands if re.fullmatch("[a-z0-9_]{1,32}", name)][:100]
        for language in ("en", "zh"):
            entries: Any = [
                {"command": n, "description": commands[n][language][:256]} for n in names
            ]
            code = None if language == "en" else language
            await self._api(methods.SetMyCommands(commands=entries, language_code=code))

    async def complete(self, message: Incoming) -> Incoming:
        return message  # an update holds all that a bot can learn

    async def name_of(self, place: Place, user: str) -> str:
        return ""  # only the stop button comes without a name

    async def download(self, attachment: Attachment) -> bytes:
        if attachment.size > DOWNLOAD_MB << 20:
            raise Problem(TOO_BIG.format(name=attachment.name, limit=DOWNLOAD_MB))
        return await self._api.download(attachment.handle)

    async def acknowledge(self, message: Incoming) -> None:
        seen: Json = {"message_id": message.ref, "reaction": [{"type": "emoji", "emoji": "👀"}]}
        with suppress(Refused):  # a group can turn reactions off
            await self._api(methods.SetMessageReaction(chat_id=message.place.chat_id, **seen))

    async def direct_chat(self, user: str) -> Place:
        return Place(chat=address(user))

    def fits(self, text: Markdown | Plain) -> bool:
        return len(text.text) <= 4 * MAX_UNITS and render(text).fits()

    async def send(self, to: Envelope, piece: Piece) -> str:
        if isinstance(piece, Upload):
            ref = await self._upload(to, piece)
        else:
            buttons = keyboard(piece, to) if isinstance(piece, Card) else None
            ref = await self._write(to, render(piece), reply_markup=buttons)
        if preview := self._previews.get(to.thread):
            preview.drafting = False  # any message clears the draft
        return ref

    async def edit(self, to: Envelope, ref: str, card: Card) -> str:
        try:
            await self._rewrite(to, ref, render(card), reply_markup=keyboard(card, to))
        except Refused:  # it is gone, or its new content needs one of the ways round
            new = await self.send(to, card)
            with suppress(Refused, RetryLater):
                await self._delete(to, ref)
            return new
        return ref

    def preview_delay(self, seconds: float) -> float:
        if seconds < FIRST_FRAME_SECONDS:
            return FIRST_FRAME_SECONDS
        return max(1, len(self._previews) / FRAMES_PER_SECOND)

    async def preview(self, to: Envelope, progress: Progress) -> None:
        """No preview becomes the reply, so a failed frame can never leave a stub of it."""
        preview = self._previews.setdefault(to.thread, _Preview())
        if progress.seconds < len(self._previews) / FRAMES_PER_SECOND:
            return None  # chats that all begin at once must not all show a first frame at once
        # On Android a draft takes the place of the send button, so none is shown while tools run.
        if progress.text.strip() and not progress.working and not to.place.group:
            with suppress(Refused):  # as by a server that has no drafts
                return await self._draft(to, preview, progress.text)
        if progress.steps and (
            progress.seconds >= NOTE_SECONDS or preview.drafting or preview.note
        ):
            await self._note(to, preview, progress.steps)
        if preview.due("typing", None, same=4):  # it lasts 5 s
            await self._api(methods.SendChatAction(action="typing", **_where(to.place)))
        return None

    async def end_preview(self, to: Envelope) -> None:
        preview = self._previews.get(to.thread)
        if preview and preview.note:
            with suppress(Refused):
                await self._delete(to, preview.note)
        self._previews.pop(to.thread, None)

    async def _draft(self, to: Envelope, preview: _Preview, text: str) -> None:
        if preview.due("draft", (to.key, text), same=20):  # it lasts 30 s
            frame = render(Markdown(text=text)).cut()[-1].params() | _where(to.place)
            draft_id = zlib.crc32(to.key.encode()) >> 1 or 1
            await self._api(methods.SendMessageDraft(draft_id=draft_id, can_stop=True, **frame))
            preview.drafting = True

    async def _note(self, to: Envelope, preview: _Preview, steps: tuple[str, ...]) -> None:
        # A group takes 20 messages a minute, edits included.
        if not preview.due("note", steps, changed=6 if to.place.group else 2, same=600):
            return
        lines = [WORKING[to.language], *(step[:200] for step in steps[-NOTE_STEPS:])]
        note = render(Plain(text="\n".join(lines)))
        if preview.note:
            await self._rewrite(to, preview.note, note)
        else:
            preview.note = await self._write(to, note, disable_notification=True)
            preview.drafting = False

    async def _write(self, to: Envelope, styled: Styled, **options: Any) -> str:
        """If the text has to go in pieces, the last has the buttons and gives the ref."""
        pieces = styled.cut()
        if len(pieces) < 2:
            try:
                params = styled.params() | options | _NO_PREVIEW
                return await self._post(to, methods.SendMessage, params)
            except Refused as refusal:
                if styled.entities and refusal.says("entit", "url"):
                    return await self._write(to, styled.bare(), **options)
                if not refusal.says("too long") or len(styled.text) < MAX_UNITS // 8:
                    raise
                pieces = styled.cut(utf16_len(styled.text) * 2 // 3)
        for piece in pieces[:-1]:
            await self._write(to, piece)
        return await self._write(to, pieces[-1], **options)

    async def _upload(self, to: Envelope, upload: Upload) -> str:
        if len(upload.data) > UPLOAD_MB << 20:
            raise Undeliverable(TOO_BIG.format(name=upload.name, limit=UPLOAD_MB))
        name = re.sub(r'["\\\x00-\x1f\x7f]', "_", upload.name)  # it goes into a header
        file = BufferedInputFile(upload.data, name)
        if name.lower().endswith((".png", ".jpg", ".jpeg")) and len(upload.data) <= PHOTO_MB << 20:
            with suppress(Refused):  # too long, too narrow, or no picture at all
                return await self._post(to, methods.SendPhoto, {"photo": file}, TRANSFER_SECONDS)
        return await self._post(to, methods.SendDocument, {"document": file}, TRANSFER_SECONDS)

    async def _post(
        self, to: Envelope, method: Callable[..., Any], params: Json, seconds: int = 30
    ) -> str:
        """Send a message, following a group that has moved and leaving a topic that is gone."""
        where = _where(to.place)
        if to.place.group and to.reply_to.isdecimal():
            reply = {"message_id": to.reply_to, "allow_sending_without_reply": True}
            where["reply_parameters"] = reply
        while True:
            try:
                return str((await self._api(method(**where, **params), seconds))["message_id"])
            except Refused as refusal:
                if isinstance(refusal, Moved) and where["chat_id"] != refusal.chat_id:
                    where = {"chat_id": refusal.chat_id}
                    if self._intake:
                        self._intake.moved(to.place.chat, address(refusal.chat_id))
                elif where.get("message_thread_id") and refusal.says("thread not found", "topic_"):
                    where = {"chat_id": where["chat_id"]}
                else:
                    raise

    async def _rewrite(self, to: Envelope, ref: str, styled: Styled, **options: Any) -> None:
        params: Json = styled.params() | options | _NO_PREVIEW | {"message_id": ref}
        try:
            await self._api(methods.EditMessageText(chat_id=to.place.chat_id, **params))
        except Refused as refusal:
            if not refusal.says("not modified"):
                raise

    async def _delete(self, to: Envelope, ref: str) -> None:
        await self._api(methods.DeleteMessage(chat_id=to.place.chat_id, message_id=int(ref)))


def _where(place: Place) -> Json:
    return {"chat_id": place.chat_id, "message_thread_id": place.topic or None}
