"""The connection to one server: opened when needed, by a task that owns it until it is closed.

A call is sent at most once. What is tried again is only the listing that comes before it.
"""

import asyncio
import logging
import os
import time
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, TextIO

from approvals.credentials import Vault
from brain import processes
from brain.people import OWNER_SCOPE
from brain.secrets import Secrets
from brain.values import Json, id_from
from skills.mcp import catalogue
from skills.mcp.catalogue import Listed
from skills.mcp.config import Server
from skills.mcp.settings import McpSettings

if TYPE_CHECKING:
    from skills.mcp.sdk import Answer, Session

log = logging.getLogger(__name__)

PROBE_SECONDS = 10
ERROR_BYTES = 20_000


class Down(Exception):
    """The server could not be reached, and nothing was sent. It may quote the server."""


class Link:
    def __init__(
        self,
        name: str,
        server: Server,
        home: Path,
        vault: Vault,
        secrets: Secrets,
        settings: McpSettings,
        process: str,
    ) -> None:
        self.name, self.server = name, server
        self._vault, self._secrets, self._settings = vault, secrets, settings
        self._folder, self._file = home / "mcp" / name, home / "mcp" / f"{name}.json"
        # The same after a crash, so that what was left running can be found.
        self._mark = "mcp-" + id_from(home, process, name, server.key)
        self.tools = catalogue.load(self._file, server.key)
        self.fault = ""
        self._failures, self._retry_at = 0, 0.0
        self._session: Session | None = None
        self._owner: asyncio.Task[None] | None = None
        self._leave = asyncio.Event()
        self._changing = asyncio.Lock()
        self._calls = self._sent = 0  # under way, and of those, sent
        self._idle: asyncio.TimerHandle | None = None

    @property
    def due(self) -> bool:
        """Whether it is time to ask for its tools unbidden."""
        unknown = self.tools is None or bool(self.fault)
        return unknown and time.monotonic() >= self._retry_at

    async def refresh(self) -> None:
        """Learn its tools, or its fault. A server that was not running is not left running."""
        async with self._changing:
            running = self._session
            with suppress(Down):
                await self._ready()
            if not running:
                await self._close()

    async def call(self, tool: str, arguments: Json) -> Answer:
        """Raises Down before the call is sent, and anything else after."""
        self._calls += 1
        try:
            async with self._changing:
                session, leave = await self._ready(), self._leave
            self._sent += 1
            try:
                return await session.call(tool, arguments, self._settings.call_seconds)
            except ConnectionError as error:
                self.fault = str(error)
                leave.set()
                raise
            finally:
                self._sent -= 1
        finally:
            self._calls -= 1
            if self._idle:
                self._idle.cancel()
            self._idle = asyncio.get_running_loop().call_later(
                self._settings.idle_seconds, self._rest
            )

    async def close(self) -> None:
        if self._owner and not self._session and not self._leave.is_set():
            self._owner.cancel()  # it is still starting
        await self._close()

    async def _close(self) -> None:
        self._leave.set()
        if self._owner:
            await asyncio.wait([self._owner])

    def _rest(self) -> None:
        if not self._calls:
            self._leave.set()

    async def _ready(self) -> Session:
        """A session that has just answered, since a death is noticed only by asking."""
        if (session := self._session) and not self._leave.is_set():
            try:
                if not self._sent:  # a busy server may be slow, and must not be ended for it
                    async with asyncio.timeout(min(PROBE_SECONDS, self._settings.start_seconds)):
                        await self._learn(await session.tools())
                return session
            except Exception as error:  # noqa: BLE001 - whatever it was, a fresh start may cure it
                log.info("MCP server %s is started again: %s", self.name, _cause(error))
        await self._close()
        opened, self._leave = asyncio.Event(), asyncio.Event()
        self._owner = asyncio.create_task(self._own(opened))
        self._owner.add_done_callback(lambda _: opened.set())
        await opened.wait()
        if not self._session:
            raise Down(self.fault or "it was shut down")
        return self._session

    async def _own(self, opened: asyncio.Event) -> None:
        with TemporaryFile("w+") as errors:
            try:
                await asyncio.to_thread(import_module, "skills.mcp.sdk")
                await self._sweep()
                async with AsyncExitStack() as stack:
                    async with asyncio.timeout(self._settings.start_seconds):
                        session = await self._connect(stack, errors)
                        await self._learn(await session.tools())
                    self._session, self.fault, self._failures = session, "", 0
                    opened.set()
                    await self._leave.wait()
            except Exception as error:  # noqa: BLE001 - it costs only this server's tools
                self._failed(_cause(error), errors)
            finally:
                self._session = None
                self._leave.set()
                await asyncio.shield(self._sweep())

    async def _connect(self, stack: AsyncExitStack, errors: TextIO) -> Session:
        from skills.mcp.sdk import connect

        server, url = self.server, self.server.url
        env = processes.environment() | server.env | {processes.MARKER: self._mark}
        headers = dict(server.headers)
        if url:
            for name in server.credentials:
                headers |= self._vault.for_url(name, OWNER_SCOPE, url).headers(url)
        else:
            env |= stack.enter_context(self._vault.lend(server.credentials, OWNER_SCOPE)).env
            self._folder.mkdir(parents=True, exist_ok=True)
        cwd = self._folder / server.cwd
        return await stack.enter_async_context(connect(server, env, headers, cwd, errors))

    async def _learn(self, tools: tuple[Listed, ...]) -> None:
        if tools != self.tools:
            self.tools = tools
            with suppress(OSError):  # a full disk costs only the cache
                await asyncio.to_thread(catalogue.save, self._file, self.server.key, tools)

    async def _sweep(self) -> None:
        if self.server.command:
            await asyncio.to_thread(processes.end, self._mark)

    def _failed(self, cause: str, errors: TextIO) -> None:
        start = max(0, os.fstat(errors.fileno()).st_size - ERROR_BYTES)
        said = os.pread(errors.fileno(), ERROR_BYTES, start).decode(errors="replace")
        if url := self.server.url:  # its path may be the key
            cause = cause.replace(url, "its url")
        last = " ".join(self._secrets.scrub(said).split())[-300:]
        self.fault = self._secrets.scrub(cause)[:300] + (f"; it last said: {last}" if last else "")
        wait = self._settings.retry_seconds * 2 ** min(self._failures, 5)
        self._failures, self._retry_at = self._failures + 1, time.monotonic() + wait
        log.warning("MCP server %s is down: %s", self.name, self.fault)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    blank = "no answer in time" if isinstance(error, TimeoutError) else type(error).__name__
    return " ".join(str(error).split()) or blank
