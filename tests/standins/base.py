"""What all stand-ins share: a loopback server, and a chat as its people see it."""

import asyncio
import time
from dataclasses import dataclass, field

from aiohttp import web


async def until(condition, seconds=30):
    """Wait for the condition to give something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        await asyncio.sleep(0.01)
    return found


class Server:
    """`async with` serves `self.app` on a free loopback port, at `self.url`."""

    def __init__(self):
        self.app = web.Application(client_max_size=128 << 20)

    async def __aenter__(self):
        self._runner = web.AppRunner(
            self.app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def env(self):
        """The settings that point guanjia here."""
        raise NotImplementedError


@dataclass
class Shown:
    """One of the bot's messages, as it looks now."""

    ref: str
    chat: str
    text: str = ""  # all that can be read in it, a card's title too
    buttons: list[str] = field(default_factory=list)  # labels
    file: tuple[str, bytes] | None = None  # name and content
    topic: str = ""
    reply_to: str = ""


class Chat(Server):
    """A platform. `env()` lists OWNER, APPROVER and MEMBER in their roles, and GROUP as enabled.

    GUEST is in GROUP but not listed; STRANGER and OTHER_GROUP are unknown to the bot. Ids are str.
    """

    name: str
    OWNER: str
    APPROVER: str
    MEMBER: str
    GUEST: str
    STRANGER: str
    GROUP: str
    OTHER_GROUP: str
    connections: int  # rises each time a bot starts listening

    def dm(self, user):
        """The id of the user's direct chat with the bot."""
        raise NotImplementedError

    def say(self, user, text, *, chat=None, mention=True, reply_to=None, topic=None, file=None):
        """Write to the bot, by default in a DM, whether or not it is up. Returns the ref.

        `file` is (name, content); a .png or .jpg goes as a picture.
        """
        raise NotImplementedError

    async def press(self, user, message, index):
        """Press a button of a Shown, as it was when first sent. Returns the toast's text."""
        raise NotImplementedError

    def shown(self, chat):
        """The bot's messages in the chat, oldest first. Previews that vanish are not among them."""
        raise NotImplementedError

    async def showing(self, chat, text):
        return await until(lambda: next((m for m in self.shown(chat) if text in m.text), None))

    async def card(self, chat):
        """The oldest message that still has buttons."""
        return await until(lambda: next((m for m in self.shown(chat) if m.buttons), None))
