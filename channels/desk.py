"""The front desk, where every platform hands in its input: store first, then handle in order."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta

from brain import asks
from brain.ops import Interrupt, Press
from brain.people import Place, scope_of
from brain.words import Problem, Words
from channels import typed
from channels.clerk import Clerk
from channels.platform import Incoming, Sender
from channels.store import Inbox

log = logging.getLogger(__name__)

RETRY_SECONDS = 10
MAX_PARTS = 50
PARTS_WITHIN = timedelta(seconds=5)


class Desk:
    """Implements Intake."""

    def __init__(self, inbox: Inbox, clerk: Clerk, warn: Callable[[Words], None]) -> None:
        self._inbox, self._clerk, self._warn = inbox, clerk, warn
        self._hub, self._roster = clerk.hub, clerk.roster
        self._lanes: dict[str, asyncio.Task[None]] = {}

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        return [*self._lanes.values(), *self._clerk.aside]

    def resume(self, channels: Collection[str]) -> None:
        for lane in self._inbox.lanes():
            if lane.partition(":")[0] in channels:
                self._start(lane)

    def accept(self, messages: Sequence[Incoming]) -> None:
        new = filter(self._inbox.lacks, messages)  # a repeat must not enable its group again
        for message in self._inbox.add(filter(None, map(self._roster.admit, new))):
            self._start(message.place.key)

    async def press(self, place: Place, sender: Sender, token: str) -> str:
        id, _, rest = token.partition(":")
        card, _, button = rest.partition(":")
        language = self._clerk.language or sender.language or "en"
        if not (person := self._roster.requester(place, sender)):
            return asks.NOT_YOURS[language]
        try:
            thread = self._hub.threads.get(id)
            shown, chat = thread.state.cards.get(card), self._roster.original(place).chat
            here = shown and any(copy.to.chat == chat for copy in shown.copies.values())
            if person.role != "owner" and shown and not here:  # a client can send any token
                return asks.NOT_YOURS[language]
            language = thread.language
            person = await self._clerk.named(place, sender, person)
            notice = await self._hub.submit(thread, Press(card=card, button=button, by=person))
        except Problem as problem:
            notice = problem.words
        return notice[language] if notice else ""

    def is_stray(self, token: str, ref: str) -> bool:
        id, card, *_ = f"{token}:".split(":")
        try:
            shown = self._hub.threads.get(id).state.cards.get(card)
        except Problem:
            return False
        updated = shown and any(copy.ref == ref for copy in shown.copies.values())
        return not (updated or (shown and shown.card.buttons))

    async def stop(self, place: Place, sender: Sender) -> None:
        if person := self._roster.requester(place, sender):
            place = self._roster.original(place)
            thread = self._hub.threads.current(place, scope_of(place, person))
            await self._hub.submit(thread, Interrupt(by=person))

    def knows(self, place: Place) -> bool:
        return self._roster.knows(place)

    def places(self, channel: str) -> list[Place]:
        return [self._roster.present(place) for place in self._roster.places(channel)]

    def moved(self, old: str, new: str) -> None:
        self._roster.move(old, new)

    def warn(self, words: Words) -> None:
        self._warn(words)

    def _start(self, lane: str) -> None:
        if lane not in self._lanes:
            self._lanes[lane] = asyncio.create_task(self._work(lane))

    async def _work(self, lane: str) -> None:
        try:
            while first := self._inbox.first(lane):
                try:
                    message = await self._gather(lane) if first[0][0].linger else first[0][0]
                    await self._clerk.handle(message)
                    self._inbox.done(message)
                except Exception:  # nothing could be stored, so the message keeps its place
                    log.exception("%s is held up", lane)
                    await asyncio.sleep(RETRY_SECONDS)
        finally:
            del self._lanes[lane]

    async def _gather(self, lane: str) -> Incoming:
        """Join an album or a split paste into one message, once no more of it comes."""
        while True:
            (last, arrived), *later = self._inbox.first(lane, MAX_PARTS)
            parts, ended = [last], False
            for message, at in later:
                if message.sender.id != last.sender.id:
                    continue
                apart = message.sent_at - last.sent_at > PARTS_WITHIN
                if ended := bool(not last.linger or apart or typed.command(message.text)):
                    break
                parts.append(last := message)
                arrived = at
            if ended or (wait := min(arrived - time.time(), 0) + last.linger) <= 0:
                break
            await asyncio.sleep(min(wait, 0.1))
        whole = parts[0].model_copy(
            update={
                "text": "\n".join(part.text for part in parts if part.text),
                "addressed": any(part.addressed for part in parts),
                "excerpts": tuple(dict.fromkeys(e for part in parts for e in part.excerpts)),
                "attachments": tuple(dict.fromkeys(a for part in parts for a in part.attachments)),
                "quotes": next((part.quotes for part in parts if part.quotes), ""),
                "linger": 0,
            }
        )
        self._inbox.merge(whole, parts[1:])
        return whole
