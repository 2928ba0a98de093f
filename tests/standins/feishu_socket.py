"""Feishu's long connection. Frames are coded here by hand, as a check on the SDK's codec."""

import asyncio
import base64
import contextlib
import itertools
import json
import random
import time

from aiohttp import WSMsgType, web

SERVICE = 33554678
PART_BYTES = 4096


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def pack(*fields):
    return b"".join(
        varint(tag << 3) + varint(value)
        if isinstance(value, int)
        else varint(tag << 3 | 2) + varint(len(value)) + value
        for tag, value in fields
    )


def unpack(data):
    stream = iter(data)

    def number(byte):
        return byte if byte < 128 else byte & 127 | number(next(stream)) << 7

    for byte in stream:
        key, value = number(byte), number(next(stream))
        yield key >> 3, bytes(itertools.islice(stream, value)) if key & 7 == 2 else value


def frame(method, payload, **headers):
    pairs = [(5, pack((1, k.encode()), (2, str(v).encode()))) for k, v in headers.items()]
    return pack((1, 1), (2, 1), (3, SERVICE), (4, method), *pairs, (8, payload))


class Sockets:
    """Each event goes to one client at random, and comes again until it is acknowledged."""

    def __init__(self):
        self.open = []
        self.connections = 0
        self.pings = 0
        self.ping_seconds = 120
        self.retry_seconds = 15
        self.mute = False  # a dead line: nothing arrives, and nothing says so
        self.unacknowledged = {}
        self._answers = {}
        self._ids = itertools.count(1)
        self._tasks = set()

    async def serve(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.open.append(socket)
        self.connections += 1
        for number in self.unacknowledged:
            self._start(number)
        try:
            async for message in socket:
                assert message.type == WSMsgType.BINARY
                await self._read(socket, list(unpack(message.data)))
        finally:
            self.open.remove(socket)
        return socket

    async def _read(self, socket, pairs):
        fields = dict(pairs)
        assert {1, 2, 3, 4} <= set(fields) and fields[3] == SERVICE
        headers = dict(tuple(v.decode() for _, v in unpack(h)) for tag, h in pairs if tag == 5)
        if fields[4] == 0 and headers["type"] == "ping":
            self.pings += 1
            if not self.mute:
                config = json.dumps({"PingInterval": self.ping_seconds}).encode()
                await socket.send_bytes(frame(0, config, type="pong"))
        elif answer := self._answers.pop(headers["message_id"], None):
            answer.set_result(json.loads(fields[8]))

    async def exchange(self, event, kind="event"):
        """The acknowledgement's data, or None if no good one came within 3 seconds."""
        if not self.open or self.mute:
            return None
        socket, name = random.choice(self.open), f"frame-{next(self._ids)}"
        answer = self._answers[name] = asyncio.get_running_loop().create_future()
        data = json.dumps(event, ensure_ascii=False).encode()
        parts = [data[at : at + PART_BYTES] for at in range(0, len(data), PART_BYTES)]
        with contextlib.suppress(ConnectionError):
            for seq, part in reversed(list(enumerate(parts))):
                headers = {"message_id": name, "trace_id": name, "sum": len(parts), "seq": seq}
                await socket.send_bytes(frame(1, part, type=kind, **headers))
        await asyncio.wait([answer], timeout=3)
        if not answer.done() or answer.result()["code"] != 200:
            return None
        return json.loads(base64.b64decode(answer.result().get("data") or "e30="))

    def publish(self, event):
        number = next(self._ids)
        self.unacknowledged[number] = event
        self._start(number)

    def _start(self, number):
        task = asyncio.create_task(self._deliver(number))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _deliver(self, number):
        while self.open and (event := self.unacknowledged.get(number)):
            header = event["header"] | {"event_id": f"event-{time.time_ns()}"}
            if await self.exchange(event | {"header": header}) is None:
                await asyncio.sleep(self.retry_seconds)
            else:
                self.unacknowledged.pop(number, None)

    async def drop(self):
        for socket in list(self.open):
            await socket.close()

    def stop(self):
        for task in self._tasks:
            task.cancel()
