"""Reaching the owner unasked: warnings, and copies of asks that nobody has answered."""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from brain.context import Agent
from brain.events import Judged, Posted, Signal
from brain.people import OWNER_DM, OWNER_SCOPE, Place
from brain.posts import Plain, Post
from brain.sqlite import Database
from brain.thread import Thread
from brain.threads import Threads
from brain.values import id_from, now
from brain.words import Language, Problem, Words
from channels.platform import Platform, RetryLater
from channels.roster import Roster
from channels.settings import ChatSettings

log = logging.getLogger(__name__)

DAY_SECONDS = 86_400


@dataclass
class OwnerLine:
    threads: Threads
    roster: Roster
    platforms: Mapping[str, Platform]
    db: Database
    settings: ChatSettings
    channels: Collection[str]  # those that this process listens on
    _copying: set[asyncio.Task[None]] = field(default_factory=set)

    async def place(self) -> Place:
        """The owner's preferred direct chat."""
        wanted = (
            [self.settings.owner_dm] if self.settings.owner_dm in self.channels else self.channels
        )
        if known := [place for place in self.roster.owner_dms() if place.channel in wanted]:
            return known[0]
        for channel in wanted:
            for user in self.roster.owners(channel):
                return await self.platforms[channel].direct_chat(user)
        raise RetryLater("no owner has paired yet")

    @property
    def language(self) -> Language:
        """That of the owner's latest conversation."""
        for row in self.threads.index.recent(OWNER_SCOPE, 20):
            if row.agent == "main" and row.turns and row.chat.partition(":")[0] in self.channels:
                with suppress(Problem):
                    return self.threads.get(row.id).language
        return self.notices.language

    @property
    def notices(self) -> Thread:
        """A thread with no model, whose posts go to the owner's preferred direct chat."""
        id = "notices-" + next((c for c in self.channels if c in ("terminal", "playbook")), "chat")
        return self.threads.start(OWNER_DM, OWNER_SCOPE, Agent(name="notices"), id)

    def warn(self, words: Words) -> None:
        """Never raises: it is called where something has already gone wrong."""
        try:
            since, text = time.time() - DAY_SECONDS, id_from(words.en)  # it may hold a secret
            said = "select 1 from warnings where text = ? and at > ?"
            if self.db.execute(said, [text, since]).fetchone():
                return
            log.warning("%s", words.en)
            post = Post(content=Plain(text=f"⚠️ {words[self.language]}"))
            self.notices.record(Posted(posts=(post,)))
            self.db.execute("delete from warnings where at <= ?", [since])
            self.db.execute("replace into warnings values (?,?)", [text, time.time()])
        except Exception:
            log.exception("the owner could not be told: %s", words.en)

    def resume(self) -> None:
        for ask in self.threads.index.asks():
            if ask.copies == 1 and ask.chat.partition(":")[0] in self.channels:
                self._copy_later(ask.thread, ask.card, ask.at)

    def watch(self, thread: Thread, signal: Signal) -> None:
        if isinstance(signal, Judged) and signal.card:
            self._copy_later(thread.id, signal.card.id, signal.at)

    def _copy_later(self, thread: str, card: str, asked_at: datetime) -> None:
        def start() -> None:
            task = asyncio.create_task(self._copy(thread, card))
            self._copying.add(task)
            task.add_done_callback(self._copying.discard)

        wait = self.settings.copy_asks_after_seconds - (now() - asked_at).total_seconds()
        asyncio.get_running_loop().call_later(wait, start)

    async def _copy(self, id: str, card: str) -> None:
        if all(ask.card != card for ask in self.threads.index.asks()):
            return
        try:
            thread, dm = self.threads.get(id), await self.place()
        except Problem, RetryLater:
            return self._copy_later(id, card, now())
        shown = thread.state.cards.get(card)
        places = {copy.to.chat for copy in shown.copies.values()} if shown else set()
        if shown and shown.card.buttons and places.isdisjoint({dm.chat, OWNER_DM.chat}):
            thread.record(Posted(posts=(Post(content=shown.card, to=OWNER_DM),)))
