"""Feishu and Lark as a `Platform`."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import assert_never
from uuid import NAMESPACE_URL, uuid5

from brain.people import Place
from brain.posts import Button, Card, Markdown, Plain
from brain.values import Json
from brain.words import Words
from channels.feishu import cards, documents, quotes, streaming
from channels.feishu.api import Api
from channels.feishu.connection import Connection
from channels.feishu.errors import QUOTA, Refused
from channels.feishu.history import History
from channels.feishu.messages import FORWARD, Message
from channels.feishu.names import Names
from channels.feishu.sending import Form, Sending
from channels.feishu.settings import FeishuSettings
from channels.feishu.state import State
from channels.platform import (
    Attachment,
    Envelope,
    Incoming,
    Intake,
    Piece,
    Progress,
    RetryLater,
    Sender,
    Upload,
)

PRESS_SECONDS = 2.5  # of the 3 in which a press must be answered
UNLOCK_SECONDS = 0.1  # for that answer to reach Feishu
RECENT = timedelta(minutes=2)

UNPROVEN = Words(
    "If a button shows error 200340, add the callback card.action.trigger (long connection) in"
    " the developer console, and publish a version.",
    "若按钮报错 200340，请在开发者后台以长连接方式添加回调 card.action.trigger，并发布版本。",
)


class Feishu:
    def __init__(
        self, settings: FeishuSettings, folder: Path, clock: Callable[[], float] = time.time
    ) -> None:
        self._app = settings.app_id
        self._intake: Intake | None = None
        self._asking = asyncio.Lock()
        self._state = State(folder)
        self._api = Api(settings, self._warn)
        self._names = Names(self._api)
        self._connection = Connection(self._api)
        self._history = History(self._api, self._state, clock)
        self._sending = Sending(self._api, self._found_chat)
        self._streaming = streaming.Streaming(self._api, self._sending, self._state, clock)
        self._presses: dict[asyncio.Task[str], str] = {}  # with the card's ref
        self._locked: dict[str, float] = {}
        self._last: dict[str, Incoming] = {}  # in each place, if it is a file or a forward
        self._topics: set[str] = set()  # whose first message the model has been given

    async def listen(self, intake: Intake) -> None:
        self._intake = intake

        def opened() -> None:
            written_to = (Place(chat=f"feishu:{chat}") for chat in self._state.all("dm").values())
            self._history.fell_behind([*intake.places("feishu"), *written_to])

        with suppress(Refused, RetryLater):  # an unpublished app must connect before it has a bot
            await self._own_id()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._history.run(intake, partial(self._take, intake)))
            await self._connection.run(opened, partial(self._handle, intake))

    async def close(self) -> None:
        await asyncio.gather(*self._presses, return_exceptions=True)
        self._api.close()
        self._state.close()

    def status(self) -> Words:
        status = self._connection.status()
        both = Words("{status}. {quota}", "{status}。{quota}")
        return both.format(status=status, quota=QUOTA) if self._api.quota_spent else status

    def _warn(self, words: Words) -> None:
        if self._intake:
            self._intake.warn(words)

    # Receiving

    async def _own_id(self) -> str:
        async with self._asking:
            if not self._state.get("bot", self._app):
                info = await self._api.call("GET", "bot/v3/info")
                self._state.put("bot", self._app, info["bot"]["open_id"])
        return str(self._state.get("bot", self._app))

    async def _handle(self, intake: Intake, envelope: Json) -> Json:
        header, event = envelope.get("header", {}), envelope.get("event", {})
        if header.get("event_type") == "card.action.trigger":
            return await self._press(intake, event)
        if header.get("event_type") == "im.message.receive_v1":
            self._state.put("tenant", "", header.get("tenant_key"))
            message, group = Message.from_event(event), event["message"]["chat_type"] != "p2p"
            await self._history.in_order(message.place(group))
            await self._take(intake, message, group)
        return {}

    async def _take(self, intake: Intake, message: Message, group: bool) -> None:
        incoming = message.incoming(group, await self._own_id())
        place = incoming.place
        self._history.probed |= group and not message.item.get("mentions")
        update: Json = {"title": self._names.known(place.chat_id)}
        # A file or a forward cannot mention the bot, so people send it and then ask about it.
        last = self._last.get(place.key)
        if last and last.sender == incoming.sender and incoming.sent_at - last.sent_at < RECENT:
            update["extra"] = incoming.extra | {"after": last.ref}
        intake.accept([incoming.model_copy(update=update)])
        self._last.pop(place.key, None)
        if intake.knows(place):
            self._history.passed(place, message.milliseconds, message["thread_id"])
            if not group:
                self._found_chat(incoming.sender.id, place.chat_id)
            elif not incoming.addressed and (
                incoming.attachments or message["msg_type"] == FORWARD
            ):
                self._last[place.key] = incoming

    async def _press(self, intake: Intake, event: Json) -> Json:
        value, context = event["action"].get("value"), event["context"]
        if not isinstance(value, dict) or "token" not in value:
            return {}
        self._state.put("pressed", self._app, True)
        chat, ref = f"feishu:{context['open_chat_id']}", context["open_message_id"]
        place = Place(chat=chat, topic=value.get("topic", ""), group=value.get("group", False))
        sender = Sender(id=event["operator"]["open_id"])
        pressing = asyncio.create_task(intake.press(place, sender, value["token"]))
        self._presses[pressing] = ref
        pressing.add_done_callback(self._presses.pop)
        self._locked = {r: until for r, until in self._locked.items() if until > time.monotonic()}
        self._locked[ref] = time.monotonic() + PRESS_SECONDS + UNLOCK_SECONDS
        await asyncio.wait([pressing], timeout=PRESS_SECONDS)
        self._locked[ref] = time.monotonic() + UNLOCK_SECONDS
        notice = pressing.result() if pressing.done() else ""
        return {"toast": {"type": "info", "content": notice}} if notice else {}

    async def complete(self, message: Incoming) -> Incoming:
        place, extra = message.place, message.extra
        if place.group:
            await self._history.probe(place)
        refs = [message.quotes or extra.get("after", "")]
        refs += [stub.text for stub in message.excerpts if stub.source == FORWARD]
        if place.topic != message.ref and place.topic not in self._topics:
            refs.append(place.topic)
        excerpts = [excerpt for excerpt in message.excerpts if excerpt.source != FORWARD]
        attachments, text = message.attachments, message.text
        for ref in dict.fromkeys(filter(None, refs)):
            excerpt, files = await quotes.fetch(self._api, self._names, place, ref)
            excerpts.append(excerpt)
            attachments += files
            text += f"\n{excerpt.text}" if ref == message.quotes else ""
        colleague = bool(extra.get("tenant")) and extra["tenant"] == self._state.get("tenant")
        excerpts += await documents.linked(self._api, message, text, colleague)
        self._topics.add(place.topic)
        title = await self._names.title(place)
        found = {"title": title, "excerpts": tuple(excerpts), "attachments": attachments}
        return message.model_copy(update=found)

    async def name_of(self, place: Place, user: str) -> str:
        return await self._names.person(place, user)

    async def download(self, attachment: Attachment) -> bytes:
        ref, key, kind = attachment.handle.split()
        return await self._api.download(f"im/v1/messages/{ref}/resources/{key}", type=kind)

    async def acknowledge(self, message: Incoming) -> None:
        reaction = {"reaction_type": {"emoji_type": "OnIt"}}
        with suppress(Refused):
            await self._api.call("POST", f"im/v1/messages/{message.ref}/reactions", reaction)

    # Sending

    async def direct_chat(self, user: str) -> Place:
        """Feishu tells a DM's id only with a message. Until then the user's id stands for it."""
        return Place(chat=f"feishu:{self._state.get('dm', user) or user}")

    def _found_chat(self, user: str, chat: str) -> None:
        self._state.put("dm", user, chat)

    def fits(self, text: Markdown | Plain) -> bool:
        return cards.fits(text)

    async def send(self, to: Envelope, piece: Piece) -> str:
        forms: list[Form]
        match piece:
            case Markdown(text=text):
                if (ref := await self._streaming.finish(to, text)) is not None:
                    return ref
                card = cards.answer(text, (), to.language)
                forms = [("interactive", card), ("post", cards.post(text))]
            case Plain(text=text):
                forms = [("post", cards.post(text))]
            case Card():
                forms = [("interactive", card) for card in self._render(to, piece)]
                forms.append(("post", cards.post(cards.as_text(piece))))
            case Upload():
                forms = [await self._sending.upload(piece)]
            case _:
                assert_never(piece)
        return await self._sending.send(to, *forms)

    async def edit(self, to: Envelope, ref: str, card: Card) -> str:
        while self._locked.get(ref, 0) > time.monotonic():  # Feishu refuses updates mid-press
            await asyncio.sleep(UNLOCK_SECONDS / 4)
        for form in self._render(to, card) if ref else ():
            try:
                body = {"content": cards.dumps(form)}
                await self._api.call("PATCH", f"im/v1/messages/{ref}", body)
                return ref
            except Refused as error:
                if not error.of_form:
                    raise
                if error.code not in (230025, 230099):  # it is too old, recalled or not a card
                    break
        key = uuid5(NAMESPACE_URL, f"{to.key} {ref} {card.model_dump_json()}").hex
        return await self.send(replace(to, key=key), card)

    def _render(self, to: Envelope, card: Card) -> list[Json]:
        def value(button: Button) -> Json:
            token = to.token(card, button.id)
            return {"token": token, "group": to.place.group, "topic": to.place.topic}

        # Nothing tells us that callbacks are not subscribed, so say so until one has come.
        note = "" if self._state.get("pressed", self._app) else UNPROVEN[to.language]
        return [cards.render(card, value, note, simple) for simple in (False, True)]

    def preview_delay(self, seconds: float) -> float:
        return streaming.delay(seconds)

    async def preview(self, to: Envelope, progress: Progress) -> None:
        await self._streaming.show(to, progress)

    async def end_preview(self, to: Envelope) -> None:
        await self._streaming.end(to)
