"""Delivery: reads each thread's outbox, sends it in order, and records what was sent.

A crash between a send and its record repeats one piece on a platform that has no key for it.
"""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from brain import asks
from brain.events import Delivered, Drafted, Signal
from brain.people import OWNER_DM, Place
from brain.posts import Card, Content, Plain
from brain.secrets import Secrets
from brain.state import Copy, Outgoing
from brain.storage import Blobs, is_full
from brain.thread import Thread
from brain.words import Problem, Words
from channels.pieces import pieces
from channels.platform import Envelope, Piece, Platform, RetryLater, Undeliverable
from channels.previews import show_previews
from channels.roster import Roster

log = logging.getLogger(__name__)

MAX_BACKOFF_SECONDS = 60
FULL_DISK_SECONDS = 1
TRIES_AFTER_A_FAULT = 4
LARGE_CHARS = 8_000  # splitting more than this would hold up the other chats

NO_CHANNEL = Words("{channel} is not set up.", "{channel} 尚未配置。")
UNDELIVERED = Words(
    "A message to {chat} could not be delivered: {why} It is kept in thread {thread}.",
    "发往 {chat} 的消息未能送达：{why} 内容保存在会话 {thread} 中。",
)


class Courier:
    def __init__(
        self,
        platforms: Mapping[str, Platform],
        roster: Roster,
        blobs: Blobs,
        secrets: Secrets,
        owner_dm: Callable[[], Awaitable[Place]],
        warn: Callable[[Words], None],
    ) -> None:
        self._platforms, self._roster, self._blobs = platforms, roster, blobs
        self._secrets, self._owner_dm, self._warn = secrets, owner_dm, warn
        # A lane for each destination, so that one chat that is down holds up no other.
        self._lanes: dict[tuple[Thread, Place], asyncio.Task[None]] = {}
        self._previews: dict[Thread, tuple[asyncio.Task[None], asyncio.Lock]] = {}

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        return [*self._lanes.values(), *(task for task, _ in self._previews.values())]

    def watch(self, thread: Thread, signal: Signal | None = None) -> None:
        if isinstance(signal, Drafted):
            return
        places = {outgoing.to for outgoing in thread.state.outbox}
        platform = self._platforms.get(thread.place.channel)
        if thread in self._previews:
            places |= set() if thread.task else {thread.place}  # its lane ends the preview
        elif platform and thread.task and thread.state.opened.agent.speaks:
            line, address = asyncio.Lock(), partial(self._envelope, thread, thread.place)
            frames = show_previews(thread, platform, address, line, self._secrets)
            self._previews[thread] = asyncio.create_task(frames), line
        for to in places:
            if (thread, to) not in self._lanes:
                self._lanes[thread, to] = asyncio.create_task(self._drain(thread, to))

    async def _drain(self, thread: Thread, to: Place) -> None:
        try:
            while True:
                if outgoing := next((o for o in thread.state.outbox if o.to == to), None):
                    await self._insist(thread, outgoing)
                elif to == thread.place and thread in self._previews and not thread.task:
                    await self._end_preview(thread)
                else:
                    return
        finally:
            del self._lanes[thread, to]

    async def _insist(self, thread: Thread, outgoing: Outgoing) -> None:
        faults = 0
        for attempt in itertools.count():
            wait = min(0.5 * 2 ** min(attempt, 10), MAX_BACKOFF_SECONDS)
            try:
                return await self._deliver(thread, outgoing)
            except RetryLater as error:
                log.warning("a send to %s will be tried again: %s", outgoing.to.chat, error)
                wait = error.seconds or wait
            except Problem as problem:
                return await self._give_up(thread, outgoing, problem.words)
            except Exception as error:
                log.exception("a send to %s failed", outgoing.to.chat)
                faults += not is_full(error)
                if faults >= TRIES_AFTER_A_FAULT:
                    return await self._give_up(thread, outgoing, Words(repr(error), repr(error)))
            await asyncio.sleep(wait)

    async def _deliver(self, thread: Thread, outgoing: Outgoing) -> None:
        """Send the pieces that are left. A card that the chat already shows is edited."""
        card = outgoing.content if isinstance(outgoing.content, Card) else None
        shown = thread.state.cards.get(card.id) if card else None
        copy = (shown and shown.copies.get(outgoing.to.key)) or Copy(to=outgoing.to)
        place = copy.place or (await self._owner_dm() if outgoing.to == OWNER_DM else outgoing.to)
        if not (platform := self._platforms.get(place.channel)):
            raise Undeliverable(NO_CHANNEL.format(channel=place.channel))
        await thread.sync()  # what people have seen must not be lost to a power cut
        parts = await self._cut(thread, outgoing.content, place, platform)
        is_ask = bool(card and card.kind == asks.KIND)
        if is_ask and copy.ref:
            parts = parts[-1:]  # its file went with the question
        for number, piece in list(enumerate(parts))[outgoing.sent :]:
            to = self._envelope(thread, place, outgoing.id, outgoing.reply_to, number)
            preview = self._previews.get(thread) if place == thread.place else None
            async with preview[1] if preview else asyncio.Lock():
                if isinstance(piece, Card) and copy.ref:
                    ref = await platform.edit(to, copy.ref, piece)
                else:
                    ref = await platform.send(to, piece)
                if outgoing.to == OWNER_DM and not self._roster.knows(place):
                    # A platform may learn a direct chat's real id only from the first send to it.
                    learnt = await self._owner_dm()
                    place = learnt if learnt.channel == place.channel else place
                if not (is_ask or copy.ref or _converses(thread, place)):
                    await _store(partial(self._roster.note_aside, place))
                done = number == len(parts) - 1
                sent = Delivered(outgoing=outgoing.id, done=done, place=place, ref=ref)
                await _store(partial(thread.record, sent))
        if outgoing in thread.state.outbox:  # it held nothing that can be shown
            thread.record(Delivered(outgoing=outgoing.id, done=True))

    async def _cut(
        self, thread: Thread, content: Content, place: Place, platform: Platform
    ) -> list[Piece]:
        if isinstance(content, Card) and thread.place not in (place, OWNER_DM):
            origin = Plain(text=f"📍 {self._roster.title(thread.place)}")
            content = content.model_copy(update={"parts": (origin, *content.parts)})
        cut = partial(pieces, content, platform, self._blobs, thread.language)
        large = content.type == "file" or len(content.text) > LARGE_CHARS
        return await asyncio.to_thread(cut) if large else cut()

    async def _give_up(self, thread: Thread, outgoing: Outgoing, why: Words) -> None:
        given_up = Delivered(outgoing=outgoing.id, done=True, error=why.en)
        await _store(partial(thread.record, given_up))
        words = UNDELIVERED.format(chat=self._roster.title(outgoing.to), why=why, thread=thread.id)
        if thread.place == OWNER_DM:
            log.error("%s", words.en)
        else:
            self._warn(words)

    async def _end_preview(self, thread: Thread) -> None:
        task, line = self._previews[thread]
        async with line:  # never in the middle of a frame
            task.cancel()
            try:
                to = self._envelope(thread, thread.place, "end", "")
                await self._platforms[thread.place.channel].end_preview(to)
            except Exception:  # all is sent, so at worst a preview is left over
                log.info("a preview could not be cleared", exc_info=True)
            del self._previews[thread]
        self.watch(thread)  # another turn may have begun meanwhile

    def _envelope(
        self, thread: Thread, place: Place, id: str, reply_to: str, piece: int = 0
    ) -> Envelope:
        key = f"{thread.id}-{id}-{piece}"
        return Envelope(self._roster.present(place), thread.id, key, thread.language, reply_to)


def _converses(thread: Thread, place: Place) -> bool:
    """Whether it is the conversation that the chat is in."""
    state = thread.state
    return place == thread.place and state.opened.agent.name == "main" and bool(state.entered)


async def _store(write: Callable[[], None]) -> None:
    """On a full disk the record of a send is tried again, and never the send."""
    while True:
        try:
            return write()
        except Exception as error:
            if not is_full(error):
                raise
        await asyncio.sleep(FULL_DISK_SECONDS)
