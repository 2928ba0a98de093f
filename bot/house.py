"""Where everything is wired together, by hand. Nothing below `bot` knows this class."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from approvals.commands import commands as policy_commands
from approvals.credentials import Vault
from approvals.funnel import Funnel
from approvals.policy import PolicyFile
from approvals.sandbox import Sandbox
from bot.platforms import Platforms
from bot.settings import NO_KEY, Settings
from brain.calls import Calls
from brain.clock import Clock
from brain.commands import Command, Status
from brain.context import Briefer, Context, Recaller
from brain.hub import Hub
from brain.llm.roles import models
from brain.loop import Loop
from brain.model import Absent, Model, Named
from brain.people import OWNER_DM
from brain.prompt import Prompter
from brain.secrets import Secrets
from brain.storage import Blobs
from brain.threads import Threads
from brain.toolbox import Toolbox
from brain.tools import ToolSource
from brain.words import Language, Words
from channels.attachments import Unpacker
from channels.clerk import Clerk
from channels.commands import Conversation
from channels.courier import Courier
from channels.desk import Desk
from channels.owner import OwnerLine
from channels.roster import Roster
from channels.store import Inbox, open_store
from channels.voice.transcriber import Transcriber
from memory.keeper import Keeper

log = logging.getLogger(__name__)

GRACE_SECONDS = 4
WORKERS = 32  # every turn needs one briefly, and a search or a document holds one for long

Service = Callable[[], Coroutine[None, None, None]]


class House:
    """The core. Each module of `bot.features` then adds its parts to the lists here."""

    def __init__(
        self,
        home: Path,
        settings: Settings,
        secrets: Secrets,
        platforms: Platforms,
        channels: list[str],
        language: Language,
    ) -> None:
        self.home, self.settings, self.secrets = home, settings, secrets
        self.platforms, self.channels, self.language = platforms, channels, language
        self.tools: list[ToolSource] = []
        self.briefers: list[Briefer] = []
        self.recallers: list[Recaller] = []
        self.commands: list[Callable[[Context], Iterable[Command]]] = []
        self.statuses: list[Status] = []
        self.services: list[Service] = []  # for `run` alone
        self.skill_folders: list[Callable[[Context], Iterable[Path]]] = []  # before the owner's
        self.probes: dict[str, Any] = {}  # the checks that plugins add to inspections
        self.closing = AsyncExitStack()

        self.blobs = Blobs(home / "threads" / "blobs")
        self.threads = Threads(home, secrets, language)
        self.threads.serves = self.serves
        key, url = settings.api_key.get_secret_value(), settings.base_url
        self.provider = models(settings.model, key, url, self.blobs, self.warn)
        self.models: dict[str, Model] = dict(self.provider)
        if not settings.has_model:
            self.models |= dict.fromkeys(self.models, Absent(NO_KEY))
        self.background = Named(self.models, "background")
        self.vault = Vault(home, secrets)
        self.policy = PolicyFile(home)
        self.sandbox = Sandbox(home)
        self.gate = Funnel(self.policy, home, settings.approvals, self.background)
        self.toolbox = Toolbox(self.tools, secrets)
        prompter = Prompter(home, settings.zone, self.briefers, self.recallers)
        self.loop = Loop(self.models, prompter, Calls(self.toolbox, self.gate), settings.turn)
        self.hub = Hub(self.threads, self.loop)

        store, chats = open_store(home), settings.chats
        self.roster = Roster(store, platforms.audiences)
        self.owner = OwnerLine(self.threads, self.roster, platforms, store, chats, channels)
        warn = self.threads.warn = self.owner.warn
        self.memory = Keeper(home, secrets, settings.zone, settings.memory)
        self.clock = Clock(home / "clock.db", settings.zone, warn)
        self.services.append(self.clock.serve)
        self.courier = Courier(platforms, self.roster, self.blobs, secrets, self.owner.place, warn)
        self.clerk = Clerk(
            self.hub,
            self.roster,
            platforms,
            Unpacker(self.blobs, Transcriber(settings.voice).transcribe),
            self.all_commands,
            None if settings.language == "auto" else settings.language,
            chats.member_messages_per_minute,
        )
        self.desk = Desk(Inbox(store, secrets), self.clerk, warn)

        names = {role: getattr(model, "name", role) for role, model in self.provider.items()}
        own = Conversation(
            self.hub, self.roster, platforms, settings.zone, names, self.all_commands, self.statuses
        )
        self.add_commands(*own.commands(), *policy_commands(self.policy))
        self.briefers += [self.toolbox.brief, self.vault.brief]
        self.statuses += [
            *(platforms[name].status for name in channels),
            self.sandbox.status,
            self.policy.problem,
        ]
        self.threads.watchers += [self.courier.watch, self.owner.watch]

    def warn(self, words: Words) -> None:
        self.owner.warn(words)

    def add_commands(self, *commands: Command) -> None:
        self.commands.append(lambda _: commands)

    def all_commands(self, context: Context) -> list[Command]:
        return [command for source in self.commands for command in source(context)]

    def serves(self, chat: str) -> bool:
        """A thread belongs to the process that listens on its channel."""
        if chat == OWNER_DM.chat:
            return "terminal" not in self.channels
        return chat.partition(":")[0] in self.channels

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Go on with whatever was unfinished. On leaving, what does not finish soon is kept."""
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(WORKERS))
        for thread in self.threads.unfinished(self.serves):
            self.hub.wake(thread)
            self.courier.watch(thread)
        self.desk.resume(self.channels)
        self.owner.resume()
        try:
            yield
        finally:
            await _end(self.desk.tasks, 0.5)
            await self.hub.close(GRACE_SECONDS)
            await _end(self.courier.tasks, 1.5)
            await self.closing.aclose()
            await self.provider.close()
            for platform in self.platforms.loaded.values():
                await platform.close()
            self.threads.close()


async def _end(tasks: list[asyncio.Task[None]], grace_seconds: float) -> None:
    if tasks:
        await asyncio.wait(tasks, timeout=grace_seconds)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
