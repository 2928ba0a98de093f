"""The long connection. An event is acknowledged only once its handler has returned."""

import asyncio
import base64
import json
import logging
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import parse_qs, urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from brain.values import Json
from brain.words import Words
from channels.feishu.api import Api
from channels.feishu.errors import Refused, Unreachable, unreachable
from channels.feishu.sdk import lark, tls

log = logging.getLogger(__name__)

CONTROL = 0  # the method of a frame that holds no event
LONGEST_PAUSE_SECONDS = 60
PATIENCE_SECONDS = 300  # before the owner hears of an outage
MOST_UNFINISHED = 64  # events of which only some parts have come

CONNECTED = Words("connected", "已连接")
DOWN = Words("not connected: {why}", "未连接：{why}")
STARTING = Words("connecting", "正在连接")
CLOSED = Words("the connection closed; trying again", "连接已断开，正在重连")
OUTAGE = Words("The bot cannot hear Feishu: {why}", "机器人收不到飞书消息：{why}")


class Connection:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._trouble: Words | None = STARTING
        self._ping_seconds = 120.0
        self._parts: dict[str, dict[int, bytes]] = {}

    def status(self) -> Words:
        return DOWN.format(why=self._trouble) if self._trouble else CONNECTED

    async def run(
        self, opened: Callable[[], None], handle: Callable[[Json], Awaitable[Json]]
    ) -> None:
        """`opened` is called before the first event of each connection."""
        pause, lost = 0.25, time.monotonic()
        try:
            while True:
                began = time.monotonic()
                try:
                    async with self._open() as socket:
                        self._trouble = None
                        opened()
                        await self._receive(socket, handle)
                    self._trouble, lost = CLOSED, time.monotonic()
                    pause = 0.25 if lost - began > 10 else pause
                except (Refused, Unreachable) as error:
                    self._failed(error.words, lost)
                except Exception as error:  # noqa: BLE001 - whatever it was, going deaf is worse
                    self._failed(unreachable(error, self._api.settings.proxy).words, lost)
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(pause * 2, LONGEST_PAUSE_SECONDS)
        finally:
            self._trouble = STARTING

    def _failed(self, why: Words, lost: float) -> None:
        if why != self._trouble:
            log.warning("%s", why.en)
        self._trouble = why
        if time.monotonic() - lost > PATIENCE_SECONDS:
            self._api.warn(OUTAGE.format(why=why))

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[ClientConnection]:
        endpoint = await self._api.endpoint()
        codec = await asyncio.to_thread(lark, "ws.pb.pbbp2_pb2")
        self._configure(endpoint.get("ClientConfig") or {})
        url = endpoint["URL"]
        service = int(parse_qs(urlsplit(url).query)["service_id"][0])
        ping = codec.Frame(SeqID=0, LogID=0, service=service, method=CONTROL)
        ping.headers.add(key="type", value="ping")
        proxy = self._api.settings.proxy.replace("socks5:", "socks5h:") or None
        secure = tls() if url.startswith("wss:") else None
        # The library's own pings find a dead line within 40 s. Feishu's keep its side alive.
        async with connect(url, proxy=proxy, ssl=secure, close_timeout=1, max_size=2**23) as socket:
            pinging = asyncio.create_task(self._ping(socket, ping.SerializeToString()))
            try:
                yield socket
            finally:
                pinging.cancel()

    async def _ping(self, socket: ClientConnection, ping: bytes) -> None:
        with suppress(ConnectionClosed):
            while True:
                await socket.send(ping)
                await asyncio.sleep(self._ping_seconds)

    def _configure(self, config: Json) -> None:
        self._ping_seconds = config.get("PingInterval") or self._ping_seconds

    async def _receive(
        self, socket: ClientConnection, handle: Callable[[Json], Awaitable[Json]]
    ) -> None:
        async with asyncio.TaskGroup() as tasks:
            with suppress(ConnectionClosed, TimeoutError):
                while True:
                    async with asyncio.timeout(2 * self._ping_seconds + 1):
                        data = await socket.recv(decode=False)
                    frame = lark("ws.pb.pbbp2_pb2").Frame.FromString(data)
                    if frame.method == CONTROL:
                        self._configure(json.loads(frame.payload or "{}"))
                    elif payload := self._join(frame):
                        tasks.create_task(self._answer(socket, frame, payload, handle))

    def _join(self, frame: Any) -> bytes | None:
        """The whole payload, once its last part is here."""
        headers = {header.key: header.value for header in frame.headers}
        name = headers.get("message_id", "")
        parts = self._parts.pop(name, {}) | {int(headers.get("seq", 0)): frame.payload}
        if len(parts) >= int(headers.get("sum", 1)):
            return b"".join(parts[seq] for seq in sorted(parts))
        self._parts = dict([*self._parts.items(), (name, parts)][-MOST_UNFINISHED:])
        return None

    async def _answer(
        self,
        socket: ClientConnection,
        frame: Any,
        payload: bytes,
        handle: Callable[[Json], Awaitable[Json]],
    ) -> None:
        answer: Json = {"code": 200}
        try:
            if data := await handle(json.loads(payload)):
                answer["data"] = base64.b64encode(json.dumps(data).encode()).decode()
        except Exception:
            log.exception("A Feishu event was not stored, and will come again")
            answer = {"code": 500}
        frame.payload = json.dumps(answer).encode()
        with suppress(ConnectionClosed):
            await socket.send(frame.SerializeToString())
