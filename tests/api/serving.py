"""A bot with its API on a free loopback port, and a client that holds the token."""

import json
import time
from contextlib import asynccontextmanager

import aiohttp

from bot.api import access
from tests.harness import InProcess, running
from tests.standins.base import until

ON = {"api__enabled": True, "api__port": 0}


class Client:
    def __init__(self, session, home):
        self.session, self.url, self.token = session, address(home), access.read_token(home)

    def request(self, method, path, body=None, headers=(), **more):
        headers = {"Authorization": f"Bearer {self.token}", **dict(headers)}
        return self.session.request(method, self.url + path, json=body, headers=headers, **more)

    async def status(self, *arguments, **more):
        async with self.request(*arguments, **more) as response:
            return response.status

    async def send(self, method, path, body=None):
        async with self.request(method, f"/v1/{path}", body) as response:
            assert response.ok, await response.text()
            return await response.json()

    def get(self, path):
        return self.send("GET", path)

    def post(self, path, **body):
        return self.send("POST", path, body or None)

    async def events(self, thread, until=None, view="events", headers=(), **query):
        """(name, data) up to the first of that name; without one, what is stored."""
        path, found = f"/v1/threads/{thread}/{view}", []
        query["follow"] = str(bool(until))
        async with self.request("GET", path, headers=headers, params=query) as response:
            assert response.content_type == "text/event-stream"
            while frame := await response.content.readuntil(b"\n\n"):
                fields = dict(line.split(": ", 1) for line in frame.decode().strip().split("\n"))
                found.append((fields["event"], data := json.loads(fields["data"])))
                assert fields.get("id") == (str(data["seq"]) if "seq" in data else None)
                if fields["event"] == until:
                    break
        return found

    async def turn(self, thread, text, until="turn_ended"):
        taken = await self.post(f"threads/{thread}/turns", text=text)
        return await self.events(thread, until, after=taken["after"])

    def link(self):
        return f"{self.url}/#ticket={access.ticket(self.token, time.time_ns())}"


def address(home):
    path = home / access.ADDRESS_FILE
    return path.exists() and json.loads(path.read_text() or "{}").get("url")


@asynccontextmanager
async def client_of(home):
    await until(lambda: address(home), 90)
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, read_bufsize=1 << 22) as session:
        yield Client(session, home)


@asynccontextmanager
async def serving(folder, *chats, **settings):
    """`async with serving(tmp_path, Telegram) as (api, bot, claude, telegram)`."""
    async with running(folder, *chats, start=False, kind=InProcess, **ON | settings) as parts:
        await parts[0].start()
        async with client_of(parts[0].home) as client:
            yield client, *parts
