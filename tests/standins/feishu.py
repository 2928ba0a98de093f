"""Feishu's open platform on loopback, with its documented limits and error codes."""

import copy
import itertools
import json
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field

from aiohttp import web

from tests.standins.base import Chat, Shown, until
from tests.standins.feishu_cards import MENTION, Refusal, check, tagged, text_of
from tests.standins.feishu_socket import SERVICE, Sockets

DAY = 86400
TENANT = "tenant-1"
GROUP_SCOPE = "im:message.group_msg"


@dataclass
class Message:
    id: str
    chat: str
    sender: str
    kind: str
    content: dict
    at: float
    mentions: list = field(default_factory=list)  # ids; the first is @_user_1
    parent: str = ""
    root: str = ""
    thread: str = ""
    deleted: bool = False
    upper: str = ""  # the merged forward that holds it
    card: dict | None = None
    first: dict | None = None  # the card as it was sent


@dataclass
class Entity:
    """A CardKit card."""

    card: dict
    made: float
    streaming_since: float
    sequence: int = 0
    message: Message | None = None
    frames: list = field(default_factory=list)  # each text that it has shown


@dataclass
class Document:
    kind: str  # docx, sheet or wiki
    content: object  # text; {title: rows}; or the token of the document behind a wiki page
    readers: tuple = ()  # users and chats
    link: str = "closed"
    shared: bool = True  # with the bot


@dataclass
class Fault:
    pattern: str
    refusal: Refusal
    times: float
    after: bool


class Feishu(Chat):
    """`calls` lists what counts against the quota, `refusals` each error that was not injected.

    A `topic` is any name; `root(topic)` is the message that opened it.
    """

    name = "feishu"
    OWNER, APPROVER, MEMBER = "ou_owner", "ou_approver", "ou_member"
    GUEST, STRANGER, BOT, OTHER_BOT = "ou_guest", "ou_stranger", "ou_bot", "ou_otherbot"
    GROUP, OTHER_GROUP = "oc_group", "oc_other"
    APP_ID, SECRET = "cli_standin", "feishu-app-secret-for-tests"

    def __init__(self):
        super().__init__()
        people = (self.OWNER, self.APPROVER, self.MEMBER, self.GUEST, self.STRANGER)
        self.names = {user: user[3:].title() for user in (*people, self.BOT, self.OTHER_BOT)}
        self.groups = {self.GROUP: "Team", self.OTHER_GROUP: "Others"}
        self.members = {self.GROUP: people[:4], self.OTHER_GROUP: people}
        self.external = set()  # users of another organisation
        self.scopes, self.withheld = set(), set()  # those that calls need; those not granted
        self.callbacks = True  # whether card.action.trigger is subscribed
        self.reachable = True  # whether a long connection can be made
        self.quota = 10_000
        self.skew = 0  # seconds added to the clock
        self.scans = []  # answers to the polls of a registration
        self.sockets = Sockets()
        self.messages, self.entities, self.documents, self.files = {}, {}, {}, {}
        self.calls, self.refusals, self.reactions, self.tokens = [], [], [], set()
        self._faults, self._uuids, self._locked = [], {}, set()
        self._recent, self._ids = defaultdict(list), itertools.count(1)
        self._route()

    def _route(self):
        token = "/open-apis/auth/v3/tenant_access_token/internal"
        self.app.router.add_post(token, self._token)
        self.app.router.add_post("/callback/ws/endpoint", self._endpoint)
        self.app.router.add_post("/oauth/v1/app/registration", self._registration)
        self.app.router.add_get("/ws", self.sockets.serve)
        send, read, cardkit = "im:message:send_as_bot", "im:message:readonly", "cardkit:card:write"
        sheets = "sheets:spreadsheet:readonly"
        for route, scope, handler in [
            ("GET bot/v3/info", "", self._bot),
            ("GET application/v6/scopes", "", self._granted),
            ("POST im/v1/messages", send, self._send),
            ("POST im/v1/messages/{id}/reply", send, self._send),
            ("PATCH im/v1/messages/{id}", send, self._patch),
            ("DELETE im/v1/messages/{id}", send, self._delete),
            ("GET im/v1/messages", read, self._list),
            ("GET im/v1/messages/{id}", read, self._get),
            ("GET im/v1/messages/{id}/resources/{key}", read, self._download),
            ("POST im/v1/messages/{id}/reactions", "im:message.reactions:write_only", self._react),
            ("POST im/v1/{kind:image|file}s", "im:resource", self._upload),
            ("GET im/v1/chats/{id}", "im:chat:read", self._chat),
            ("GET im/v1/chats/{id}/members", "im:chat.members:read", self._members),
            ("POST contact/v3/users/basic_batch", "contact:user.basic_profile:readonly", self._who),
            ("POST cardkit/v1/cards", cardkit, self._create),
            ("PUT cardkit/v1/cards/{id}", cardkit, self._update),
            ("PUT cardkit/v1/cards/{id}/elements/{element}/content", cardkit, self._update),
            ("GET wiki/v2/spaces/get_node", "wiki:node:read", self._node),
            ("GET docx/v1/documents/{id}/raw_content", "docx:document:readonly", self._docx),
            ("GET sheets/v3/spreadsheets/{id}/sheets/query", sheets, self._sheets),
            ("GET sheets/v2/spreadsheets/{id}/values_batch_get", sheets, self._cells),
            ("GET drive/v1/permissions/{id}/members", "docs:permission.member:retrieve", self._acl),
            ("GET drive/v2/permissions/{id}/public", "docs:permission.setting:read", self._link),
        ]:
            method, path = route.split()
            self.scopes.add(scope)
            self.app.router.add_route(method, f"/open-apis/{path}", self._guarded(scope, handler))

    async def __aexit__(self, *_):
        self.sockets.stop()
        await super().__aexit__()

    def settings(self):
        return {
            "app_id": self.APP_ID,
            "app_secret": self.SECRET,
            "domain": self.url,
            "owners": [self.OWNER],
            "approvers": [self.APPROVER],
            "members": [self.MEMBER],
            "groups": [self.GROUP],
        }

    def env(self):
        return {
            f"GUANJIA_FEISHU__{key.upper()}": value if isinstance(value, str) else json.dumps(value)
            for key, value in self.settings().items()
        }

    # What people do and see

    @property
    def connections(self):
        return self.sockets.connections

    def now(self):
        return time.time() + self.skew

    def dm(self, user):
        return f"oc_dm_{user[3:]}"

    def say(self, user, text, *, chat=None, mention=True, reply_to=None, topic=None, file=None):
        """A file cannot carry words, so it goes first and the words quote it."""
        chat = chat or self.dm(user)
        mentions = [self.BOT] if mention and chat in self.groups else []
        where = {"chat": chat, "reply_to": reply_to, "topic": topic}
        kind, content = "text", {"text": "@_user_1 " * len(mentions) + text}
        if file:
            key = self._keep(*file)
            if file[0].endswith((".png", ".jpg")):
                line = [{"tag": "at", "user_id": "@_user_1"}] * len(mentions)
                line += [{"tag": "text", "text": text}]
                rows = [line, [{"tag": "img", "image_key": key}]]
                kind, content = "post", {"title": "", "content": rows}
                if not text and not mentions:
                    kind, content = "image", {"image_key": key}
            elif file[0].endswith(".ogg"):
                kind, content = "audio", {"file_key": key, "duration": 1000}
            else:
                sent = self.post(user, "file", {"file_key": key, "file_name": file[0]}, **where)
                if not text and not mentions:
                    return sent
                where["reply_to"] = sent
        return self.post(user, kind, content, mentions=mentions, **where)

    def post(
        self, user, kind, content, *, chat, mentions=(), reply_to=None, topic=None, lost=False
    ):
        """Any kind of message. One that is `lost` raises no event, and is only in the history."""
        message = self._add(chat, user, kind, content, reply_to, topic and f"omt_{topic}")
        message.mentions = list(mentions)
        heard = chat not in self.groups or self.BOT in mentions or GROUP_SCOPE not in self.withheld
        if heard and not lost:
            self.repeat(message.id)
        return message.id

    def forward(self, user, lines, **where):
        """A merged forward of (sender, text); a list in place of the text is an inner forward."""

        def hold(upper, lines):
            for sender, said in lines:
                inner = isinstance(said, list)
                kind, content = ("merge_forward", {}) if inner else ("text", {"text": said})
                child = self._add("oc_elsewhere", sender, kind, content)
                child.upper = upper
                if inner:
                    hold(child.id, said)

        ref = self.post(user, "merge_forward", {}, **where)
        hold(ref, lines)
        return ref

    def repeat(self, ref):
        """Raise a message's event, again if it was raised before."""
        message = self.messages[ref]
        item = self._item(message)
        sender = {
            "sender_id": {"open_id": message.sender},
            "sender_type": "bot" if message.sender == self.OTHER_BOT else "user",
            "tenant_key": item["sender"]["tenant_key"],
        }
        same = ("message_id", "chat_id", "create_time", "root_id", "parent_id", "thread_id")
        body = {key: item[key] for key in same if key in item} | {
            "chat_type": "group" if message.chat in self.groups else "p2p",
            "message_type": message.kind,
            "content": item["body"]["content"],
        }
        if message.mentions:
            body["mentions"] = [each | {"id": {"open_id": each["id"]}} for each in item["mentions"]]
        self.sockets.publish(self.event("im.message.receive_v1", sender=sender, message=body))

    def event(self, kind, **body):
        header = {"event_type": kind, "app_id": self.APP_ID, "tenant_key": TENANT}
        return {"schema": "2.0", "header": header, "event": body}

    def recall(self, ref):
        self.messages[ref].deleted = True

    def root(self, topic):
        return next(m.id for m in self.messages.values() if m.thread == f"omt_{topic}")

    async def press(self, user, message, index, frame="event"):
        if not self.callbacks:
            return "error 200340"
        await until(lambda: self.sockets.open)
        button = tagged(self.messages[message.ref].first, "button")[index]
        event = self.event(
            "card.action.trigger",
            operator={"open_id": user, "tenant_key": TENANT},
            action={"tag": "button", "value": button["behaviors"][0]["value"]},
            context={"open_message_id": message.ref, "open_chat_id": message.chat},
        )
        self._locked.add(message.ref)
        answer = await self.sockets.exchange(event, frame)
        self._locked.discard(message.ref)
        return "error 200341" if answer is None else answer.get("toast", {}).get("content", "")

    def shown(self, chat):
        """A card that is still streaming is left out: see `streaming`."""
        return [self._show(m) for m in self._ours(chat) if not _streams(m.card)]

    def streaming(self, chat):
        return [self._show(m) for m in self._ours(chat) if _streams(m.card)]

    def fail(self, pattern, code, msg="injected", *, status=400, times=1, after=False, reset=None):
        """Refuse calls that match "METHOD path". With `after`, the call takes effect first."""
        headers = {"x-ogw-ratelimit-reset": str(reset)} if reset is not None else None
        self._faults.append(Fault(pattern, Refusal(code, msg, status, headers), times, after))

    def mend(self):
        self._faults.clear()

    def _ours(self, chat):
        mine = (m for m in self.messages.values() if m.sender == self.BOT)
        return [m for m in mine if m.chat == chat and not m.deleted]

    def _show(self, message):
        shown = Shown(message.id, message.chat, topic=message.thread[4:], reply_to=message.parent)
        if message.card:
            shown.text = text_of(message.card)
            shown.buttons = [b["text"]["content"] for b in tagged(message.card, "button")]
        elif message.kind == "post":
            rows = message.content["content"]
            shown.text = "\n".join("".join(node["text"] for node in row) for row in rows)
        elif message.kind == "text":
            shown.text = message.content["text"]
        else:
            shown.file = self.files[message.content[f"{message.kind}_key"]]
        return shown

    def _keep(self, name, data):
        key = f"img_v3_{next(self._ids)}"
        self.files[key] = (name, data)
        return key

    def _add(self, chat, sender, kind, content, parent=None, thread=None):
        last = next(reversed(self.messages.values())).at if self.messages else 0
        at = max(self.now(), last) + 0.002
        message = Message(f"om_{next(self._ids)}", chat, sender, kind, content, at)
        if thread:
            first = next((m.id for m in self.messages.values() if m.thread == thread), "")
            message.thread, message.root, message.parent = thread, first, first
        elif parent:
            message.parent, message.root = parent, self.messages[parent].root or parent
        self.messages[message.id] = message
        return message

    def _item(self, message, named=False):
        bot = message.sender in (self.BOT, self.OTHER_BOT)
        sender = {
            "id": self.APP_ID if message.sender == self.BOT else message.sender,
            "sender_type": "app" if bot else "user",
            "tenant_key": "tenant-2" if message.sender in self.external else TENANT,
        }
        content = json.dumps(message.card or message.content, ensure_ascii=False)
        if message.deleted or message.kind == "merge_forward":
            content = "This message was recalled" if message.deleted else "Merged and Forwarded"
        item = {
            "message_id": message.id,
            "chat_id": message.chat,
            "msg_type": message.kind,
            "create_time": str(int(message.at * 1000)),
            "sender": sender | ({"sender_name": self.names[message.sender]} if named else {}),
            "body": {"content": content},
            "root_id": message.root,
            "parent_id": message.parent,
            "thread_id": message.thread,
            "upper_message_id": message.upper,
            "mentions": [
                {"key": f"@_user_{n}", "id": user, "name": self.names[user]}
                for n, user in enumerate(message.mentions, 1)
            ],
        }
        return {key: value for key, value in item.items() if value} | {"deleted": message.deleted}

    # Calls that need no token

    async def _token(self, request):
        if await request.json() != {"app_id": self.APP_ID, "app_secret": self.SECRET}:
            return web.json_response({"code": 10014, "msg": "app secret invalid"})
        self.tokens.add(token := f"t-{time.time_ns()}")
        return web.json_response({"code": 0, "tenant_access_token": token, "expire": 7200})

    async def _endpoint(self, request):
        if not self.reachable:
            return web.Response(status=503, text="<html>unavailable</html>")
        if await request.json() != {"AppID": self.APP_ID, "AppSecret": self.SECRET}:
            return web.json_response({"code": 1000040345, "msg": "app_id or app_secret is invalid"})
        url = f"ws{self.url[4:]}/ws?device_id=1&service_id={SERVICE}&ticket=socket-ticket"
        config = {"PingInterval": self.sockets.ping_seconds, "ReconnectInterval": 120}
        return web.json_response({"code": 0, "data": {"URL": url, "ClientConfig": config}})

    async def _registration(self, request):
        action = (await request.post())["action"]
        if action == "init":
            return web.json_response({"supported_auth_methods": ["client_secret"]})
        if action == "begin":
            link = {"verification_uri_complete": f"{self.url}/launcher?user_code=1"}
            return web.json_response({"device_code": "d", "interval": 0.01} | link)
        answer = self.scans.pop(0) if self.scans else {"error": "authorization_pending"}
        return web.json_response(answer, status=400 if "error" in answer else 200)

    # The API

    def _guarded(self, scope, handler):
        async def serve(request):
            call = f"{request.method} {request.path.removeprefix('/open-apis/')}"
            self.calls.append(call)
            fault = next((f for f in self._faults if f.times and re.search(f.pattern, call)), None)
            try:
                if request.headers.get("Authorization", "")[7:] not in self.tokens:
                    raise Refusal(99991663, "Invalid access token for authorization")
                if len(self.calls) > self.quota:
                    raise Refusal(99991403, "This month's API call quota has been exceeded", 429)
                if scope in self.withheld:
                    why = f"Access denied. One of the following scopes is required: [{scope}]"
                    raise Refusal(99991672, why)
                if fault:
                    fault.times -= 1
                    if fault.after:
                        await handler(request)
                    raise fault.refusal
                data = await handler(request)
            except Refusal as refusal:
                if not fault:
                    self.refusals.append((refusal.code, refusal.msg))
                body = {"code": refusal.code, "msg": refusal.msg}
                return web.json_response(body, status=refusal.status, headers=refusal.headers)
            if isinstance(data, web.Response):
                return data
            return web.json_response({"code": 0, "msg": "success", "data": data or {}})

        return serve

    def _pace(self, what, per_second):
        recent = self._recent[what] = [at for at in self._recent[what] if at > self.now() - 1]
        if len(recent) >= per_second:
            raise Refusal(230020, "This operation triggers the frequency limit")
        recent.append(self.now())

    async def _body(self, request, code=230025):
        if request.content_type != "application/json":
            raise Refusal(9499, "Bad Request")
        body = await request.json()
        if len(await request.read()) > (150_000 if body.get("msg_type") == "text" else 30_000):
            raise Refusal(code, "The length of the message content reaches its limit")
        return body

    def _message(self, request):
        message = self.messages.get(request.match_info["id"])
        if not message:
            raise Refusal(230001, "invalid message_id")
        if message.deleted:
            raise Refusal(230011, "The message was withdrawn")
        return message

    def _readable(self, chat):
        if chat in self.groups and GROUP_SCOPE in self.withheld:
            raise Refusal(230027, f"Lack of necessary permissions, ext=need scope: {GROUP_SCOPE}")

    async def _bot(self, _):
        return web.json_response({"code": 0, "bot": {"open_id": self.BOT, "app_name": "Bot"}})

    async def _granted(self, _):
        heard = {"im:message.p2p_msg:readonly", "im:message.group_at_msg:readonly", GROUP_SCOPE}
        status = {name: 2 if name in self.withheld else 1 for name in self.scopes - {""} | heard}
        scope = {"scope_type": "tenant"}
        return {"scopes": [scope | {"scope_name": n, "grant_status": s} for n, s in status.items()]}

    async def _send(self, request):
        body = await self._body(request)
        uuid, kind, content = body.get("uuid"), body["msg_type"], json.loads(body["content"])
        if len(uuid or "") > 50:
            raise Refusal(99992402, "field validation failed")
        if (sent := self._uuids.get(uuid)) and sent.at > self.now() - 3600:
            return self._item(sent)
        parent = self._message(request) if "id" in request.match_info else None
        chat = parent.chat if parent else body["receive_id"]
        if not parent and request.query["receive_id_type"] == "open_id":
            chat = self.dm(chat)
        if chat not in (*self.groups, *map(self.dm, self.names)):
            raise Refusal(230002, "The bot can not be outside the group")
        entity = card = None
        if kind == "interactive" and content.get("type") == "card":
            entity = self.entities[content["data"]["card_id"]]
            if entity.message:
                raise Refusal(230099, "ErrCode: 200780; ErrMsg: card binding biz count over limit")
            card = entity.card
        elif kind == "interactive":
            check(card := content)
        elif kind == "post":
            content = content["zh_cn"]
        elif kind == "text" and MENTION.search(content["text"]):
            raise Refusal(230001, "the text mentions somebody")
        self._pace(chat, 5)
        if parent and body.get("reply_in_thread"):
            parent.thread = parent.thread or f"omt_{parent.id}"
        within = (parent.id, parent.thread) if parent else ()
        message = self._add(chat, self.BOT, kind, content, *within)
        message.card, message.first = card, copy.deepcopy(card)
        if entity:
            entity.message = message
        if uuid:
            self._uuids[uuid] = message
        return self._item(message)

    async def _patch(self, request):
        card, message = json.loads((await self._body(request))["content"]), self._message(request)
        if message.id in self._locked:
            raise Refusal(230099, "ErrCode: 11310; ErrMsg: card action is lock")
        if not message.card:
            raise Refusal(230001, "This message is NOT a card")
        if message.at < self.now() - 14 * DAY:
            raise Refusal(230031, "Only messages sent within 14 days can be updated")
        check(card)
        self._pace(message.id, 5)
        message.card = card

    async def _delete(self, request):
        if (message := self._message(request)).at < self.now() - DAY:
            raise Refusal(230009, "Message has expired when recall message")
        message.deleted = True

    async def _list(self, request):
        query, everything = request.query, self.messages.values()
        name, size = query["container_id"], int(query.get("page_size", 20))
        if size > 50 or len(query.get("start_time", "")) > 10 or name.startswith("ou_"):
            raise Refusal(230001, "invalid request parameter")
        if query["container_id_type"] == "thread":
            found = [m for m in everything if m.thread == name]
            self._readable(found[0].chat)
        else:
            self._readable(name)
            found = [m for m in everything if m.chat == name and not (m.thread and m.root)]
            found = [m for m in found if m.at >= int(query.get("start_time", 0))]
        if query.get("sort_type") == "ByCreateTimeDesc":
            found.reverse()
        named = query.get("with_sender_name") == "true"
        return _page([self._item(m, named) for m in found], query, size)

    async def _get(self, request):
        found = [self.messages[request.match_info["id"]]]
        self._readable(found[0].chat)
        for message in found:
            found += [m for m in self.messages.values() if m.upper == message.id]
        named = request.query.get("with_sender_name") == "true"
        return {"items": [self._item(m, named) for m in found]}

    async def _download(self, request):
        message, key = self._message(request), request.match_info["key"]
        if message.upper or message.card:
            raise Refusal(234043, "Unsupported message type")
        if f'"{request.query["type"]}_key": "{key}"' not in json.dumps(message.content):
            raise Refusal(234003, "File not in message")
        name, data = self.files[key]
        kind = "application/json" if name.endswith(".json") else "application/octet-stream"
        return web.Response(body=data, content_type=kind)

    async def _react(self, request):
        emoji = (await self._body(request))["reaction_type"]["emoji_type"]
        self.reactions.append((self._message(request).id, emoji))

    async def _upload(self, request):
        kind, form = request.match_info["kind"], await request.post()
        data = form[kind].file.read()
        assert form[f"{kind}_type"] == ("message" if kind == "image" else "stream")
        if not data:
            raise Refusal(234010, "File's size can't be 0")
        if len(data) > (10 if kind == "image" else 30) << 20:
            raise Refusal(234006, "The file size exceed the max value")
        if kind == "image" and not data.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF")):
            raise Refusal(234011, "Can't recognize the image format")
        return {f"{kind}_key": self._keep(form.get("file_name", form[kind].filename), data)}

    async def _chat(self, request):
        return {"name": self.groups[request.match_info["id"]]}

    async def _members(self, request):
        users = self.members[request.match_info["id"]]
        items = [{"member_id": user, "name": self.names[user]} for user in users]
        return _page(items, request.query, min(int(request.query.get("page_size", 20)), 100))

    async def _who(self, request):
        users = set((await self._body(request))["user_ids"]) - self.external
        return {"users": [{"user_id": user, "name": self.names[user]} for user in users]}

    async def _create(self, request):
        check(card := json.loads((await self._body(request, 200860))["data"]))
        name = str(7_000_000_000_000_000_000 + next(self._ids))
        self.entities[name] = Entity(card, self.now(), self.now(), frames=[text_of(card)])
        return {"card_id": name}

    async def _update(self, request):
        body, entity = await self._body(request, 200860), self.entities[request.match_info["id"]]
        if entity.made < self.now() - 14 * DAY:
            raise Refusal(200750, "The card entity has expired", 200)
        if not entity.sequence < body["sequence"] < 2**31:
            raise Refusal(300317, "The sequence number did not increase", 200)
        if element := request.match_info.get("element"):
            if not _streams(entity.card) or entity.streaming_since < self.now() - 600:
                raise Refusal(300309, "streaming mode is closed", 200)
            card = copy.deepcopy(entity.card)
            found = [n for n in tagged(card, "markdown") if n.get("element_id") == element]
            if not found or not body["content"]:
                raise Refusal(300313, "no such element, or no content", 200)
            found[0]["content"] = body["content"]
        else:
            card = json.loads(body["card"]["data"])
        check(card)
        self._pace(request.match_info["id"], 10)
        if _streams(card) and not _streams(entity.card):
            entity.streaming_since = self.now()
        entity.card, entity.sequence = card, body["sequence"]
        entity.frames.append(text_of(card))
        if entity.message:
            entity.message.card = card

    def _document(self, request, kind=None):
        document = self.documents.get(request.match_info.get("id") or request.query["token"])
        if not document or document.kind != (kind or request.query["type"]):
            raise Refusal(1770002, "not found", 404)
        if not document.shared:
            raise Refusal(1770032, "forbidden", 403)
        return document

    async def _node(self, request):
        token = self._document(request, "wiki").content
        return {"node": {"obj_token": token, "obj_type": self.documents[token].kind}}

    async def _docx(self, request):
        return {"content": self._document(request, "docx").content}

    async def _sheets(self, request):
        return {
            "sheets": [
                {
                    "sheet_id": f"s{n}",
                    "title": title,
                    "hidden": title.startswith("."),
                    "resource_type": "sheet",
                    "grid_properties": {"row_count": max(len(rows), 200), "column_count": 20},
                }
                for n, (title, rows) in enumerate(self._document(request, "sheet").content.items())
            ]
        }

    async def _cells(self, request):
        sheets, ranges = list(self._document(request, "sheet").content.values()), []
        for wanted in request.query["ranges"].split(","):
            number, last = map(int, re.fullmatch(r"s(\d+)!A1:[A-Z]+(\d+)", wanted).groups())
            rows = (sheets[number] + [[]] * 200)[:last]
            ranges.append({"values": [row + [None] * (20 - len(row)) for row in rows]})
        return {"valueRanges": ranges}

    async def _acl(self, request):
        kinds = {"ou": "openid", "oc": "openchat"}
        readers = self._document(request).readers
        return {"items": [{"member_type": kinds[r[:2]], "member_id": r} for r in readers]}

    async def _link(self, request):
        return {"permission_public": {"link_share_entity": self._document(request).link}}


def _streams(card):
    return bool(card and card.get("config", {}).get("streaming_mode"))


def _page(items, query, size):
    end = int(query.get("page_token", 0)) + size
    return {"items": items[end - size : end], "has_more": end < len(items), "page_token": str(end)}
