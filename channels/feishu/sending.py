"""Puts one message where the request was made, in the best form that Feishu takes."""

import mimetypes
from collections.abc import Callable
from contextlib import suppress

from brain.values import Json
from brain.words import Words
from channels.feishu.api import Api
from channels.feishu.cards import dumps, post
from channels.feishu.errors import ANCHOR_GONE, FILTERED, Refused
from channels.platform import Envelope, Undeliverable, Upload

IMAGE_BYTES, FILE_BYTES = 10 << 20, 30 << 20
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

BAD_SIZE = Words(
    "{name} was not sent: Feishu takes no empty file and none over 30 MB.",
    "{name} 未发送：飞书不接受空文件和超过 30 MB 的文件。",
)

Form = tuple[str, Json]  # a message's type and content


class Sending:
    def __init__(self, api: Api, found_chat: Callable[[str, str], None]) -> None:
        self._api, self._found_chat = api, found_chat

    async def send(self, to: Envelope, form: Form, *simpler: Form) -> str:
        """All attempts share `to.key`, which Feishu lets through once an hour."""
        try:
            return await self._place(to, form)
        except Refused as error:
            if error.of_form and simpler:
                return await self.send(to, *simpler)
            if error.code in FILTERED:  # or whoever asked would wait for ever
                with suppress(Refused):
                    await self._place(to, ("post", post(error.words[to.language])))
            raise

    async def _place(self, to: Envelope, form: Form) -> str:
        body = {"msg_type": form[0], "content": dumps(form[1]), "uuid": to.key}
        place = to.place
        question = to.reply_to if place.group or place.topic else ""  # in a DM a quote is noise
        for anchor in dict.fromkeys(filter(None, (question, place.topic))):
            reply = body | {"reply_in_thread": bool(place.topic)}
            try:
                sent = await self._api.call("POST", f"im/v1/messages/{anchor}/reply", reply)
                return str(sent.get("message_id", ""))
            except Refused as error:
                if error.code not in ANCHOR_GONE:
                    raise
        to_user = place.chat_id.startswith("ou_")
        body["receive_id"], kind = place.chat_id, "open_id" if to_user else "chat_id"
        sent = await self._api.call("POST", "im/v1/messages", body, receive_id_type=kind)
        if to_user and "chat_id" in sent:
            self._found_chat(place.chat_id, sent["chat_id"])
        return str(sent.get("message_id", ""))

    async def upload(self, file: Upload) -> Form:
        if not 0 < len(file.data) <= FILE_BYTES:
            raise Undeliverable(BAD_SIZE.format(name=file.name))
        part = (file.name, file.data)
        if len(file.data) <= IMAGE_BYTES and mimetypes.guess_type(file.name)[0] in _IMAGES:
            try:
                image = await self._api.upload("im/v1/images", image_type="message", image=part)
                return "image", {"image_key": image["image_key"]}
            except Refused as error:
                if not error.of_form:
                    raise
        fields = {"file_type": "stream", "file_name": file.name, "file": part}
        return "file", {"file_key": (await self._api.upload("im/v1/files", **fields))["file_key"]}
