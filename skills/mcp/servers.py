"""All the servers of `mcp.json`, which is read again whenever it changes."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from approvals.credentials import Vault
from brain.context import Context
from brain.secrets import Secrets
from brain.storage import Blobs
from brain.toolbox import CATALOGUE_LINES
from brain.tools import Tool
from brain.values import new_id
from brain.words import Words
from skills.library.pages import Parsed
from skills.mcp.config import PREFIX, Config, read_config
from skills.mcp.link import Link
from skills.mcp.settings import McpSettings
from skills.mcp.tools import tool_for
from skills.sharing import reaches

FIRST_WAIT_SECONDS = 8  # a turn waits this long for a server that has never been tried

UP = Words("MCP {name}: {count} tools.", "MCP {name}：{count} 个工具。")
STARTING = Words("MCP {name}: not yet connected.", "MCP {name}：尚未连接。")
DOWN = Words("MCP {name}: down ({why}).", "MCP {name}：不可用（{why}）。")
SKIPPED = Words("MCP, skipped: {why}", "MCP 已跳过：{why}")

_NONE = Config()


@dataclass(frozen=True)
class Health:
    ok: bool
    words: Words


@dataclass
class Servers:
    home: Path
    vault: Vault
    secrets: Secrets
    blobs: Blobs
    settings: McpSettings
    process: str  # tells the children of `run` from those of `chat`
    _file: Parsed[Config] = field(default_factory=lambda: Parsed(read_config))
    _config: Config | Words | None = None
    _links: dict[str, Link] = field(default_factory=dict)
    _built: dict[Link, tuple[object, dict[str, Tool[Any]]]] = field(default_factory=dict)
    _asking: dict[Link, asyncio.Task[None]] = field(default_factory=dict)
    _patience: float = 0  # until when turns wait for first answers
    _closing: set[asyncio.Task[None]] = field(default_factory=set)

    def links(self) -> list[Link]:
        """A broken file offers nothing, since the edit may have been meant to take access away."""
        if (config := self._file.get(f"{self.home}/mcp.json")) is not self._config:
            self._config = config
            self._follow(config if isinstance(config, Config) else _NONE)
        return list(self._links.values())

    def tools(self, context: Context) -> Iterator[Tool[Any]]:
        for link in self.links():
            if reaches(link.server.chats, context):
                for name, tool in self._tools_of(link).items():
                    if link.server.offers(name) and link.server.lends(tool.name, context.agent):
                        yield tool

    async def discover(self) -> None:
        """Ask the servers whose tools are unknown, or that were down, in the background."""
        for link in self.links():
            if link.due and (link not in self._asking or self._asking[link].done()):
                self._asking[link] = asyncio.create_task(link.refresh())
                if not link.fault:
                    self._patience = time.monotonic() + FIRST_WAIT_SECONDS

    async def brief(self, context: Context, /) -> Mapping[str, str]:
        """Must come before the brief that lists the tools."""
        await self.discover()
        mine = [
            link
            for link in self.links()
            if reaches(link.server.chats, context)
            and link.server.lends(f"{PREFIX}{link.name}__", context.agent)
        ]
        first = [self._asking[k] for k in mine if k.tools is None and not k.fault]
        if first:
            await asyncio.wait(first, timeout=self._patience - time.monotonic())
        lines = []
        if absent := ", ".join(link.name for link in mine if link.tools is None):
            lines.append(f"Down or still starting (see /status): {absent}")
        if sum(len(link.tools or ()) for link in mine) > CATALOGUE_LINES:
            names = ", ".join(PREFIX + link.name for link in mine if link.tools)
            lines.append(f"To see a server's tools, give use_tool one of: {names}")
        return {"mcp": "\n".join(lines)}

    def health(self) -> list[Health]:
        """As last seen; it calls no server."""
        lines = [_health(link) for link in self.links()]
        config = self._config or _NONE
        faults = config.faults if isinstance(config, Config) else [config]
        return [*lines, *(Health(False, SKIPPED.format(why=fault)) for fault in faults)]

    async def close(self) -> None:
        self._follow(_NONE)
        await asyncio.gather(*self._closing)

    def _follow(self, config: Config) -> None:
        old, self._links = self._links, {}
        for name, server in config.servers.items():
            self.secrets.add(*server.secrets())
            if name in old and old[name].server.key == server.key:
                self._links[name] = old.pop(name)
                self._links[name].server = server
            else:
                self._links[name] = Link(
                    name, server, self.home, self.vault, self.secrets, self.settings, self.process
                )
        for link in old.values():
            self._built.pop(link, None)
            if asking := self._asking.pop(link, None):
                asking.cancel()
            self._closing.add(task := asyncio.create_task(link.close()))
            task.add_done_callback(self._closing.discard)

    def _tools_of(self, link: Link) -> dict[str, Tool[Any]]:
        if link not in self._built or self._built[link][0] is not link.tools:
            tools = {listed.name: tool_for(link, listed, self.blobs) for listed in link.tools or ()}
            self._built[link] = link.tools, tools
        return self._built[link][1]


async def examine(home: Path, secrets: Secrets, settings: McpSettings) -> list[Health]:
    """For `doctor`: really connect to each server, renew its catalogue, and end it again."""
    blobs = Blobs(home / "threads" / "blobs")
    servers = Servers(home, Vault(home, secrets), secrets, blobs, settings, new_id())
    try:
        await asyncio.gather(*(link.refresh() for link in servers.links()))
        return servers.health()
    finally:
        await servers.close()


def _health(link: Link) -> Health:
    if link.fault:
        return Health(False, DOWN.format(name=link.name, why=link.fault))
    if link.tools is None:
        return Health(True, STARTING.format(name=link.name))
    count = sum(link.server.offers(tool.name) for tool in link.tools)
    return Health(True, UP.format(name=link.name, count=count))
