"""A loopback Bot API that enforces Telegram's documented limits and gives its errors."""

import asyncio
import contextlib
import io
import itertools
import json
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field

from aiohttp import web
from PIL import Image

from tests.standins.base import Chat, Shown, until

TOKEN = "7000000001:AAstandinstandinstandinstandinstand"
BOT = {"id": 7000000001, "is_bot": True, "first_name": "Guanjia", "username": "guanjia_bot"}
MB = 1 << 20
DRAFT_LIMITS = ((20, 5), (40, 30))  # calls per so many seconds, in each chat
JSON_FIELDS = {"entities", "reply_markup", "reply_parameters", "link_preview_options", "commands"}
JSON_FIELDS |= {"allowed_updates", "reaction", "can_stop", "disable_notification"}
RIVAL = "Conflict: terminated by other getUpdates request"


class ApiError(Exception):
    def __init__(self, code, description, **parameters):
        self.code, self.description, self.parameters = code, description, parameters


def require(condition, description):
    if not condition:
        raise ApiError(400, f"Bad Request: {description}")


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


@dataclass
class Call:
    method: str
    params: dict
    at: float = field(default_factory=time.monotonic)
    error: str = ""


@dataclass
class Message(Shown):
    entities: list = field(default_factory=list)
    keyboard: list = field(default_factory=list)
    first_keyboard: list = field(default_factory=list)
    silent: bool = False
    photo: bool = False

    def styled(self, kind):
        """The stretches of text under entities of this kind."""
        data = self.text.encode("utf-16-le")
        spans = [(e["offset"] * 2, e["length"] * 2) for e in self.entities if e["type"] == kind]
        return [data[at : at + size].decode("utf-16-le") for at, size in spans]


class Telegram(Chat):
    name = "telegram"
    OWNER, APPROVER, MEMBER, GUEST, STRANGER = "1001", "1002", "1003", "1004", "1005"
    GROUP, OTHER_GROUP = "-1002000000001", "-1002000000002"

    def __init__(self):
        super().__init__()
        self.token = TOKEN
        self.connections = 0
        self.calls = []
        self.pending = []  # updates that no poll has confirmed
        self.messages = {}  # the bot's, by ref
        self.drafts = {}  # the live one in each chat
        self.reactions = {}  # by ref
        self.menus = {}  # by language code
        self.webhook = ""
        self.blocked = set()  # chats
        self.deleted_topics = set()
        self.update_ids = itertools.count(5000)
        self.refs = itertools.count(1)
        self._said, self._files, self._toasts, self._moved = {}, {}, {}, {}
        self._faults = defaultdict(list)
        self._draft_times = defaultdict(list)
        self._allowed = []
        self._greeted = False
        self._wake = asyncio.Event()
        self.app.router.add_post("/bot{token}/{method}", self._handle)
        self.app.router.add_get("/file/bot{token}/{path}", self._download)

    def env(self):
        roles = {"OWNERS": self.OWNER, "APPROVERS": self.APPROVER, "MEMBERS": self.MEMBER}
        lists = {key: json.dumps([id]) for key, id in (roles | {"GROUPS": self.GROUP}).items()}
        settings = lists | {"TOKEN": TOKEN, "API_BASE": self.url}
        return {f"GUANJIA_TELEGRAM__{key}": value for key, value in settings.items()}

    # What people do

    def dm(self, user):
        return user

    def say(
        self, user, text, *, chat=None, mention=True, reply_to=None, topic=None, file=None, **fields
    ):
        """`fields` go into the update's message as they are."""
        ref, chat = next(self.refs), chat or user
        if chat.startswith("-") and mention:
            name = f"@{BOT['username']}"
            text = re.sub(r"^(/\w+)?", lambda m: m[0] + name if m[0] else f"{name} ", text, count=1)
        body = {"message_id": ref, "date": int(time.time()), "from": _user(user)}
        body |= _where(chat, topic)
        if file:
            body |= self._attach(*file)
        if text:
            body["caption" if file else "text"] = text
        if reply_to:
            mine = self.messages.get(reply_to)
            body["reply_to_message"] = _wire(mine) if mine else self._said[reply_to]
        self._said[str(ref)] = body | fields
        self.push(message=body | fields)
        return str(ref)

    def forward(self, user, text, *, author="Someone", **options):
        origin = {"type": "hidden_user", "date": 1, "sender_user_name": author}
        return self.say(user, text, mention=False, forward_origin=origin, **options)

    async def album(self, user, caption, files, *, last_after=0, **options):
        group = str(next(self.refs))
        for index, file in enumerate(files):
            if index == len(files) - 1:
                await asyncio.sleep(last_after)
            text = "" if index else caption
            self.say(user, text, mention=not index, file=file, media_group_id=group, **options)

    def edit(self, ref, text):
        self.push(edited_message=self._said[ref] | {"text": text, "edit_date": int(time.time())})

    async def press(self, user, message, index):
        id = str(next(self.refs))
        self._toasts[id] = None
        data = message.first_keyboard[index]["callback_data"]
        card = _wire(message) | {"reply_markup": {"inline_keyboard": [message.keyboard]}}
        query = {"id": id, "from": _user(user), "message": card, "data": data}
        self.push(callback_query=query | {"chat_instance": message.chat})
        await until(lambda: self._toasts[id] is not None)
        return self._toasts[id]

    async def stop(self, chat):
        """Press the stop button, once a draft shows one."""
        await until(lambda: self.drafts.get(chat, {}).get("can_stop"))
        draft = self.drafts.pop(chat)
        where = _where(chat, draft.get("message_thread_id"))
        where.pop("is_topic_message", None)
        self.push(stopped_message_generation=where | {"draft_id": int(draft["draft_id"])})

    def migrate(self, old, new):
        self._moved[old] = new
        self.say(self.OWNER, "", chat=old, mention=False, migrate_to_chat_id=int(new))
        self.say(self.OWNER, "", chat=new, mention=False, migrate_from_chat_id=int(old))

    def push(self, **update):
        if not self._allowed or update.keys() & set(self._allowed):
            self.pending.append({"update_id": next(self.update_ids), **update})
            self._wake.set()

    def shown(self, chat):
        """Silent messages are the notes of tool progress, which vanish: see `notes`."""
        return [m for m in self.messages.values() if m.chat == chat and not m.silent]

    def notes(self, chat):
        return [m for m in self.messages.values() if m.chat == chat and m.silent]

    # Faults and records

    def fail(self, method, code, description="", *, times=1, after=0, **parameters):
        """Let `after` calls pass, then fail some. 502 is a proxy's page; 0 drops the connection.

        The method "file" is a download.
        """
        error = ApiError(code, description or f"Error {code}", **parameters)
        self._faults[method] += [None] * after + [error] * times

    def heal(self):
        self._faults.clear()

    def called(self, method):
        return [call for call in self.calls if call.method == method]

    # The server

    async def _handle(self, request):
        params = {}
        for key, value in (await request.post()).items():
            if isinstance(value, web.FileField):
                with value.file:
                    params[key] = (value.filename, value.file.read())
            else:
                params[key] = json.loads(value) if key in JSON_FIELDS else value
        call = Call(request.match_info["method"], params)
        self.calls.append(call)
        try:
            self._admit(request, call.method)
            if call.method == "getUpdates":
                result = await self._poll(params)
            elif method := getattr(self, f"_{call.method}", None):
                result = method(params)
            else:
                raise ApiError(404, "Not Found")
        except ApiError as error:
            call.error = error.description
            return _refusal(request, error)
        return web.json_response({"ok": True, "result": result})

    async def _download(self, request):
        self.calls.append(Call("file", dict(request.match_info)))
        try:
            self._admit(request, "file")
        except ApiError as error:
            return _refusal(request, error)
        return web.Response(body=self._files[request.match_info["path"]])

    def _admit(self, request, method):
        if request.match_info["token"] != self.token:
            raise ApiError(401, "Unauthorized")
        if self._faults[method] and (error := self._faults[method].pop(0)):
            raise error

    async def _poll(self, params):
        if self.webhook:
            raise ApiError(409, "Conflict: can't use getUpdates method while webhook is active")
        self.connections += self._greeted
        self._greeted = False
        self._allowed = params.get("allowed_updates", self._allowed)
        offset = int(params.get("offset", 0))
        self.pending = [update for update in self.pending if update["update_id"] >= offset]
        self._wake.set()  # a new poll ends the one that waits
        wake = self._wake = asyncio.Event()
        if not self.pending:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), int(params.get("timeout", 0)))
        if wake is not self._wake:
            raise ApiError(409, RIVAL)
        return self.pending[: int(params.get("limit", 100))]

    def _getMe(self, params):
        self._greeted = True
        return BOT | {"can_join_groups": True, "can_read_all_group_messages": True}

    def _deleteWebhook(self, params):
        self.webhook = ""
        if params.get("drop_pending_updates") == "true":
            self.pending.clear()
        return True

    def _sendMessage(self, params):
        content = content_of(params)
        return self._post(params, first_keyboard=content["keyboard"], **content)

    def _sendDocument(self, params):
        return self._post(params, file=_upload(params, "document"))

    def _sendPhoto(self, params):
        name, data = _upload(params, "photo")
        require(len(data) <= 10 * MB, "file is too big for a photo")
        try:
            short, long = sorted(Image.open(io.BytesIO(data)).size)
        except OSError:
            require(False, "IMAGE_PROCESS_FAILED")
        require(short + long <= 10_000 and long <= 20 * short, "PHOTO_INVALID_DIMENSIONS")
        return self._post(params, file=(name, data), photo=True)

    def _editMessageText(self, params):
        message, content = self._own(params, "edit"), content_of(params)
        changed = any(getattr(message, key) != value for key, value in content.items())
        require(changed, "message is not modified")
        vars(message).update(content)
        message.first_keyboard = message.first_keyboard or message.keyboard
        return _wire(message)

    def _editMessageReplyMarkup(self, params):
        require("reply_markup" not in params, "this stand-in only removes a keyboard")
        require((message := self._own(params, "edit")).keyboard, "message is not modified")
        message.keyboard, message.buttons = [], []
        return _wire(message)

    def _deleteMessage(self, params):
        del self.messages[self._own(params, "delete").ref]
        return True

    def _sendMessageDraft(self, params):
        chat = self._chat(params)
        require(not chat.startswith("-"), "TEXTDRAFT_PEER_INVALID")
        require(int(params.get("draft_id", 0)), "RANDOM_ID_INVALID")
        if params.get("text"):
            content_of(params)
        times, now = self._draft_times[chat], time.monotonic()
        for calls, seconds in DRAFT_LIMITS:
            if len(times) >= calls and now - times[-calls] < seconds:
                raise ApiError(429, "Too Many Requests", retry_after=seconds)
        times.append(now)
        self.drafts[chat] = params
        return True

    def _sendChatAction(self, params):
        return bool(self._chat(params))

    def _setMessageReaction(self, params):
        [reaction] = params["reaction"]
        require(reaction["emoji"] in "👀👍👌🤔✍", "REACTION_INVALID")
        self.reactions[params["message_id"]] = reaction["emoji"]
        return True

    def _answerCallbackQuery(self, params):
        id, text = params["callback_query_id"], params.get("text", "")
        require(self._toasts.get(id, "") is None, "query is too old or query ID is invalid")
        require(units(text) <= 200, "MESSAGE_TOO_LONG")
        self._toasts[id] = text
        return True

    def _setMyCommands(self, params):
        require(len(params["commands"]) <= 100, "BOT_COMMANDS_TOO_MUCH")
        menu = {entry["command"]: entry["description"] for entry in params["commands"]}
        require(all(re.fullmatch("[a-z0-9_]{1,32}", name) for name in menu), "BOT_COMMAND_INVALID")
        require(all(0 < len(text) <= 256 for text in menu.values()), "description is invalid")
        self.menus[params.get("language_code", "")] = menu
        return True

    def _getFile(self, params):
        id = params["file_id"]
        require(id in self._files, "invalid file_id")
        require(len(self._files[id]) <= 20 * MB, "file is too big")
        return {"file_id": id, "file_unique_id": id, "file_path": id}

    def _attach(self, name, data):
        def stored(content):
            id = f"file{len(self._files)}"
            self._files[id] = content
            return {"file_id": id, "file_unique_id": id, "file_size": len(content)}

        if name.endswith((".png", ".jpg")):
            small = stored(b"thumbnail") | {"width": 90, "height": 90}
            return {"photo": [small, stored(data) | {"width": 1280, "height": 1280}]}
        if name.endswith(".ogg"):
            return {"voice": stored(data) | {"duration": 1, "mime_type": "audio/ogg"}}
        return {"document": stored(data) | {"file_name": name}}

    def _chat(self, params):
        chat = params["chat_id"]
        require(re.fullmatch(r"-?\d+", chat), "chat not found")
        if chat in self.blocked:
            raise ApiError(403, "Forbidden: bot was blocked by the user")
        if new := self._moved.get(chat):
            why = "Bad Request: group chat was upgraded to a supergroup chat"
            raise ApiError(400, why, migrate_to_chat_id=int(new))
        topic = params.get("message_thread_id")
        require(topic not in self.deleted_topics, "message thread not found")
        return chat

    def _own(self, params, verb):
        chat, message = self._chat(params), self.messages.get(params["message_id"])
        require(message and message.chat == chat, f"message to {verb} not found")
        return message

    def _post(self, params, **content):
        message = Message(str(next(self.refs)), self._chat(params), **content)
        message.topic = params.get("message_thread_id", "")
        message.silent = params.get("disable_notification", False)
        if reply := params.get("reply_parameters"):
            ref = str(reply["message_id"])
            found = ref in self._said or ref in self.messages
            optional = reply.get("allow_sending_without_reply")
            require(found or optional, "message to be replied not found")
            message.reply_to = ref if found else ""
        self.messages[message.ref] = message
        self.drafts.pop(message.chat, None)
        return _wire(message)


def content_of(params):
    text, entities = params.get("text", ""), params.get("entities", [])
    require("parse_mode" not in params, "this stand-in reads only entities")
    require(text.strip(), "message text is empty")
    require(units(text) <= 4096, "message is too long")
    edges = {0, *itertools.accumulate(map(units, text))} if entities else ()
    for entity in entities:
        start, end = entity["offset"], entity["offset"] + entity["length"]
        require(start < end and start in edges and end in edges, "can't parse entities")
        if entity["type"] == "text_link":
            require(re.match(r"(https?|tg)://", entity["url"]), "entity URL is invalid")
    require(sum(len(e.get("url", "").encode()) for e in entities) <= 9500, "ENTITIES_TOO_LONG")
    rows = params.get("reply_markup", {}).get("inline_keyboard", [])
    keyboard = [button for row in rows for button in row]
    for button in keyboard:
        require(0 < len(button["callback_data"].encode()) <= 64, "BUTTON_DATA_INVALID")
        require(button.get("style") in (None, "primary", "success", "danger"), "invalid style")
    labels = [button["text"] for button in keyboard]
    return {"text": text, "entities": entities[:100], "keyboard": keyboard, "buttons": labels}


def _upload(params, key):
    name, data = params[params[key].removeprefix("attach://")]
    require(data, "file must be non-empty")
    if len(data) > 50 * MB:
        raise ApiError(413, "Request Entity Too Large")
    return name, data


def _refusal(request, error):
    if error.code == 0:
        request.transport.abort()
    if error.code in (0, 502):
        return web.Response(status=502, text=f"<html>Bad Gateway: {request.path}</html>")
    body = {"ok": False, "error_code": error.code, "description": error.description}
    return web.json_response(body | {"parameters": error.parameters}, status=error.code)


def _user(id):
    return {"id": int(id), "is_bot": False, "first_name": f"User{id}", "language_code": "en"}


def _where(chat, topic=None):
    group = {"type": "supergroup", "title": "Team"}
    where = {"chat": {"id": int(chat), **(group if chat.startswith("-") else {"type": "private"})}}
    return where | ({"message_thread_id": int(topic), "is_topic_message": True} if topic else {})


def _wire(message):
    body = {"message_id": int(message.ref), "date": int(time.time()), "from": BOT}
    return body | _where(message.chat, message.topic) | {"text": message.text}
