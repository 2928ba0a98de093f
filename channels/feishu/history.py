"""Catches up on what was said while no connection was open.

A chat's or topic's mark is the time up to which all of its messages were handed on. It stands
still while a gap is open, so that a crash in the middle of catching up skips nothing.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from brain.people import Place
from brain.words import Words
from channels.feishu.api import Api
from channels.feishu.errors import Refused
from channels.feishu.messages import Message
from channels.feishu.state import State
from channels.platform import Intake, RetryLater

log = logging.getLogger(__name__)

LOOK_BACK_MS = 7 * 86_400_000
MOST_PAGES, PAGE_SIZE = 20, 50
MOST_TOPICS = 10  # in a chat; each costs a call
ROUNDS_AN_HOUR = 6  # so that a flapping line cannot drain the quota
HOLD_SECONDS = 1.5  # of the 3 that an event's acknowledgement may take

Take = Callable[[Message, bool], Awaitable[None]]  # the flag: whether it was said in a group

TOO_MANY = Words(
    "More than {count} messages reached {chat} while the bot was away. Only the latest were read.",
    "机器人离线期间，{chat} 收到的消息超过 {count} 条，只补读了最近的部分。",
)


class History:
    def __init__(self, api: Api, state: State, clock: Callable[[], float]) -> None:
        self._api, self._state, self._clock = api, state, clock
        self._behind: dict[str, Place] = {}
        self._gap, self._level = asyncio.Event(), asyncio.Event()
        self._gaps = 0
        self.probed = False  # whether it is known if a group's other messages come

    def fell_behind(self, places: list[Place]) -> None:
        chats = (Place(chat=place.chat, group=place.group) for place in places)
        self._behind |= {place.chat: place for place in chats if place.chat_id.startswith("oc_")}
        for place in self._behind.values():
            if not self._state.get("mark", place.chat):
                self._state.put("mark", place.chat, int(self._clock() * 1000))
        self._gaps += 1
        self._level.clear()
        self._gap.set()

    async def in_order(self, place: Place) -> None:
        """Give older messages a moment to go first."""
        if place.chat in self._behind:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._level.wait(), HOLD_SECONDS)

    def passed(self, place: Place, milliseconds: int, thread: str = "") -> None:
        """Note a message that was handed on, in a chat that is served."""
        if place.topic and thread:
            self._state.put(f"topics {place.chat}", thread, milliseconds)
        if place.chat not in self._behind:
            mark = self._state.get("mark", place.chat) or 0
            self._state.put("mark", place.chat, max(mark, milliseconds))

    async def probe(self, place: Place) -> None:
        """Without the scope for it, a group's other messages just fail to come. A read tells."""
        if not self.probed:
            self.probed = True
            with suppress(Refused, RetryLater):
                await self._list("chat", place.chat_id, int(self._clock() * 1000))

    async def run(self, intake: Intake, take: Take) -> None:
        rounds: deque[float] = deque([float("-inf")], ROUNDS_AN_HOUR)
        while True:
            await self._gap.wait()
            if len(rounds) == ROUNDS_AN_HOUR:
                await self._rest(rounds[0] + 3600 - time.monotonic())
            self._gap.clear()
            rounds.append(time.monotonic())
            pause = 0.0
            for place in list(self._behind.values()):
                try:
                    await self._catch_up(place, intake, take)
                except Exception as error:  # noqa: BLE001 - the gap stays open for the next round
                    log.warning("Could not catch up on %s: %r", place.chat, error)
                    pause = max(pause, getattr(error, "seconds", None) or len(rounds) ** 2 / 4)
            self._level.set()
            if pause:
                await self._rest(pause)
                self._gap.set()

    async def _rest(self, seconds: float) -> None:
        """Meanwhile new messages do not wait for the old."""
        if seconds > 0:
            self._level.set()
            await asyncio.sleep(seconds)

    async def _catch_up(self, place: Place, intake: Intake, take: Take) -> None:
        gaps, now = self._gaps, int(self._clock() * 1000)
        since = max(self._state.get("mark", place.chat), now - LOOK_BACK_MS)
        self.probed |= place.group
        missed = []
        with suppress(Refused):  # the bot has left, or may not read there
            missed = await self._list("chat", place.chat_id, since)
            if len(missed) == MOST_PAGES * PAGE_SIZE:
                intake.warn(TOO_MANY.format(count=len(missed), chat=place.chat))
            for thread in self._threads(place, missed, now):
                with suppress(Refused):
                    missed += await self._list("thread", thread, since)
        for message in sorted(missed, key=lambda message: message.milliseconds):
            if message.by_person and not message.item.get("deleted"):
                await take(message, place.group)
        if gaps == self._gaps:
            del self._behind[place.chat]
            self.passed(place, max((message.milliseconds for message in missed), default=since))

    def _threads(self, place: Place, missed: list[Message], now: int) -> list[str]:
        """The topics that were alive last. A chat's list holds only their first messages."""
        kind = f"topics {place.chat}"
        new = {m["thread_id"]: m.milliseconds for m in missed if m["thread_id"]}
        alive = self._state.all(kind) | new
        latest = sorted(alive, key=alive.__getitem__)[-MOST_TOPICS:]
        kept = [thread for thread in latest if alive[thread] > now - LOOK_BACK_MS]
        for thread in alive.keys() - kept:
            self._state.drop(kind, thread)
        return kept

    async def _list(self, kind: str, name: str, since: int) -> list[Message]:
        items = self._api.pages(
            "im/v1/messages",
            MOST_PAGES,
            container_id_type=kind,
            container_id=name,
            sort_type="ByCreateTimeDesc",
            page_size=PAGE_SIZE,
            **({"start_time": since // 1000} if kind == "chat" else {}),
        )
        found = []
        async for item in items:
            if Message(item).milliseconds <= since:
                break
            found.append(Message(item))
        return found
