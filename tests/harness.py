"""Runs the installed `guanjia` command, as a process, between stand-ins."""

import asyncio
import json
import os
import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from tests.standins.base import Chat, until
from tests.standins.claude import Claude

GUANJIA = Path(sys.executable).with_name("guanjia")


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Bot:
    """One home. Further settings are given as in the environment, without the prefix."""

    def __init__(self, folder, *servers, **settings):
        self.folder, self.home, self.process = folder, folder / "home", None
        self.home.mkdir(parents=True, exist_ok=True)
        self.workspace = self.home / "workspaces" / "owner"
        self.chats = [server for server in servers if isinstance(server, Chat)]
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "GUANJIA_HOME": str(self.home),
            "GUANJIA_TIMEZONE": "Asia/Shanghai",
            "GUANJIA_MEMORY__EMBEDDINGS": "false",
            "GUANJIA_MODEL__RETRY_SECONDS": "0.01",
        }
        for server in servers:
            self.env |= server.env()
        for name, value in settings.items():
            text = value if isinstance(value, str) else json.dumps(value)
            self.env[f"GUANJIA_{name.upper()}"] = text

    @property
    def output(self):
        """All that `guanjia run` has printed."""
        return (self.folder / "output.txt").read_text(errors="replace")

    async def start(self):
        """Start `guanjia run`, and wait until it listens on every channel."""
        before = [chat.connections for chat in self.chats]
        with (self.folder / "output.txt").open("ab") as output:
            self.process = await self._spawn("run", stdout=output, stderr=output)

        def listening():
            assert self.process.returncode is None, self.output
            return all(chat.connections > n for chat, n in zip(self.chats, before, strict=True))

        await until(listening, 90)

    async def stop(self, how=signal.SIGTERM):
        """Signal the bot's own process and no other. Returns its exit status."""
        if self.process.returncode is None:
            self.process.send_signal(how)
        return await self.process.wait()

    async def kill(self):
        await self.stop(signal.SIGKILL)

    async def restart(self):
        await self.kill()
        await self.start()

    async def cli(self, *arguments, input=""):
        pipe = asyncio.subprocess.PIPE
        process = await self._spawn(*arguments, stdin=pipe, stdout=pipe, stderr=pipe)
        out, err = await process.communicate(input.encode())
        return Done(process.returncode, out.decode(), err.decode())

    def stored(self):
        """Every byte in the home, for asserting that something is nowhere."""
        files = (path for path in self.home.rglob("*") if path.is_file())
        return b"\n".join(path.read_bytes() for path in files).decode(errors="replace")

    def _spawn(self, *arguments, stdin=asyncio.subprocess.DEVNULL, **streams):
        return asyncio.create_subprocess_exec(
            GUANJIA, *map(str, arguments), env=self.env, cwd=self.folder, stdin=stdin, **streams
        )


class InProcess(Bot):
    """The same wiring on the test's own event loop: it starts at once, but cannot be killed."""

    output = ""

    async def start(self):
        from bot.features import furnish
        from bot.house import House
        from bot.platforms import Platforms
        from bot.serve import attending
        from bot.settings import load_settings
        from brain.secrets import Secrets

        with mock.patch.dict(os.environ, self.env, clear=True):
            settings = load_settings(self.home)
        before = [chat.connections for chat in self.chats]
        platforms, secrets = Platforms(self.home, settings), Secrets(settings.secrets())
        self.house = furnish(House(self.home, settings, secrets, platforms, list(platforms), "en"))
        self.process = AsyncExitStack()
        await self.process.enter_async_context(attending(self.house))
        await until(lambda: all(c.connections > n for c, n in zip(self.chats, before, strict=True)))

    async def stop(self, how=None):
        for thread in list(self.house.hub.running):
            self.house.hub.closing = True
            thread.task.cancel()
        await self.process.aclose()

    async def quiet(self):
        """Wait until the bot has nothing more to do by itself."""
        house = self.house
        await asyncio.sleep(0.05)
        await until(lambda: not (house.desk.tasks or house.hub.running or house.courier.tasks))


@asynccontextmanager
async def running(folder, *chat_types, start=True, kind=Bot, **settings):
    """`async with running(tmp_path, Telegram) as (bot, claude, telegram)`.

    `kind=InProcess` saves the seconds that a process takes to start.
    On leaving, the model must have refused no request and the bot logged no traceback.
    """
    async with AsyncExitStack() as stack:
        claude, *chats = [await stack.enter_async_context(t()) for t in (Claude, *chat_types)]
        bot = kind(folder, claude, *chats, **settings)
        try:
            if start and chats:
                await bot.start()
            yield bot, claude, *chats
        finally:
            if bot.process:
                await bot.kill()
                print(bot.output)
        assert not claude.rejected
        assert not bot.process or "Traceback" not in bot.output
