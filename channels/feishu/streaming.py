"""Streams a reply into a CardKit card. A card ends as the whole answer, or it is taken away.

Each thread's card is noted on disk before Feishu hears of it, so this holds through a crash.
"""

import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from brain.posts import Markdown
from brain.values import Json
from channels.feishu import cards
from channels.feishu.api import Api
from channels.feishu.errors import NOT_GRANTED, Refused
from channels.feishu.sending import Sending
from channels.feishu.state import State
from channels.platform import Envelope, Progress, RetryLater

log = logging.getLogger(__name__)

LIFE_SECONDS = 540  # Feishu ends a stream after 600, and may then drop updates without a word
PREVIEW_CHARS = 6000
WORTH_CHARS, WORTH_SECONDS = 80, 10  # less news than this, sooner than this, is not worth a call
REST_SECONDS = 3600  # without previews, once Feishu has said that the app may not make them


def delay(seconds: float) -> float:
    return min(max(3, seconds / 4), 30)


def allowance(seconds: float) -> float:
    """The calls that a reply may have cost by now. A frame that would cost more is skipped."""
    return 3 + seconds / 4


@dataclass
class _Stream:
    card: str
    opened: float
    asked: str  # the place and the message that it answers
    ref: str = ""
    sequence: int = 0
    answer: str = ""  # the key of the send that took it over
    broken: bool = False


@dataclass(frozen=True)
class _Frame:
    text: str
    steps: tuple[str, ...]
    at: float


@dataclass
class _Reply:
    """A thread's work from its first preview on. It may have several cards, one after another."""

    shown: _Frame | None = None
    calls: int = 0
    refused: bool = False


class Streaming:
    def __init__(
        self, api: Api, sending: Sending, state: State, clock: Callable[[], float]
    ) -> None:
        self._api, self._sending, self._state, self._clock = api, sending, state, clock
        self._replies: dict[str, _Reply] = defaultdict(_Reply)
        self._rest_until = 0.0

    async def show(self, to: Envelope, progress: Progress) -> None:
        stream = self._load(to)
        if stream and stream.asked != _asked(to):
            await self.end(to)
        if stream and (stream.asked != _asked(to) or (stream.answer and not stream.broken)):
            stream = None
        reply = self._replies[to.thread]
        frame = _Frame(_start(progress.text), progress.steps, self._clock())
        cost = 1 if stream else 2
        if reply.refused or frame.at < self._rest_until or (stream and stream.broken):
            return
        if reply.calls + cost > allowance(progress.seconds):
            return
        if not (_is_news(reply.shown, frame) if stream else frame.text.strip() or frame.steps):
            return
        reply.calls += cost
        try:
            await (
                self._update(to, stream, reply.shown, frame) if stream else self._open(to, frame)
            )
            reply.shown = frame
        except Refused as error:
            log.info("No more previews of this reply: %s", error)
            reply.refused = True
            if error.code in NOT_GRANTED:
                self._rest_until = self._clock() + REST_SECONDS

    async def finish(self, to: Envelope, text: str) -> str | None:
        """Turn the thread's card into the answer. None if that has to go as a new message."""
        if reply := self._replies.get(to.thread):
            reply.calls += 1
        stream = self._load(to)
        if not stream or stream.asked != _asked(to) or stream.answer not in ("", to.key):
            return None
        # A card that was taken over may hold the answer already, so its age no longer counts.
        if not stream.broken and (stream.answer or not self._old(stream)):
            stream.answer = to.key
            try:
                await self._replace(to, stream, cards.answer(text, self._steps(to), to.language))
                return stream.ref or await self._post(to, stream)
            except (Refused, RetryLater) as error:
                if isinstance(error, RetryLater) and error.seconds is not None:
                    raise
                log.info("A streamed answer goes as a new message: %s", error)
        stream.broken = True
        self._save(to, stream)
        await self._remove(to, stream)
        return None

    async def end(self, to: Envelope) -> None:
        """What is left of a card that got no answer is its steps."""
        stream, steps = self._load(to), self._steps(to)
        self._replies.pop(to.thread, None)
        if stream and (stream.broken or not stream.ref or not (stream.answer or steps)):
            await self._remove(to, stream)
        elif stream and not stream.answer:
            try:
                await self._replace(to, stream, cards.answer("", steps, to.language))
            except Refused:
                await self._remove(to, stream)
        self._state.drop("stream", to.thread)

    async def _open(self, to: Envelope, frame: _Frame) -> None:
        card = cards.answer(frame.text, frame.steps, to.language, streaming=True)
        made = await self._api.call("POST", "cardkit/v1/cards", _entity(card))
        stream = _Stream(made["card_id"], frame.at, _asked(to))
        self._save(to, stream)
        await self._post(to, stream)

    async def _post(self, to: Envelope, stream: _Stream) -> str:
        content = {"type": "card", "data": {"card_id": stream.card}}
        once = replace(to, key=f"card-{stream.card}")
        stream.ref = await self._sending.send(once, ("interactive", content))
        self._save(to, stream)
        return stream.ref

    async def _update(
        self, to: Envelope, stream: _Stream, last: _Frame | None, frame: _Frame
    ) -> None:
        if not stream.ref:
            await self._post(to, stream)
        live = not self._old(stream)
        if live and last and frame.steps == last.steps and frame.text:
            typed = {"content": cards.escaped(frame.text)}
            await self._put(to, stream, f"/elements/{cards.ANSWER}/content", typed)
        else:
            card = cards.answer(frame.text, frame.steps, to.language, streaming=live)
            await self._replace(to, stream, card)

    async def _replace(self, to: Envelope, stream: _Stream, card: Json) -> None:
        await self._put(to, stream, "", {"card": _entity(card)})

    async def _put(self, to: Envelope, stream: _Stream, part: str, body: Json) -> None:
        stream.sequence += 1
        self._save(to, stream)
        path = f"cardkit/v1/cards/{stream.card}{part}"
        await self._api.call("PUT", path, body | {"sequence": stream.sequence})

    async def _remove(self, to: Envelope, stream: _Stream) -> None:
        """Recall the card or, where that is refused, empty it."""
        try:
            # Without a ref it may still have been sent. Sending it again tells which it is.
            ref = stream.ref or await self._post(to, stream)
            await self._api.call("DELETE", f"im/v1/messages/{ref}")
        except Refused:
            with suppress(Refused):
                await self._replace(to, stream, cards.answer("…", (), to.language))
        self._state.drop("stream", to.thread)

    def _old(self, stream: _Stream) -> bool:
        return self._clock() - stream.opened > LIFE_SECONDS

    def _steps(self, to: Envelope) -> tuple[str, ...]:
        reply = self._replies.get(to.thread)
        return reply.shown.steps if reply and reply.shown else ()

    def _load(self, to: Envelope) -> _Stream | None:
        saved = self._state.get("stream", to.thread)
        return _Stream(**saved) if saved else None

    def _save(self, to: Envelope, stream: _Stream) -> None:
        self._state.put("stream", to.thread, asdict(stream))


def _asked(to: Envelope) -> str:
    return f"{to.place.key} {to.reply_to}"


def _is_news(last: _Frame | None, frame: _Frame) -> bool:
    if not last or frame.steps != last.steps:
        return True
    grown = abs(len(frame.text) - len(last.text))
    return frame.text != last.text and (grown >= WORTH_CHARS or frame.at >= last.at + WORTH_SECONDS)


def _entity(card: Json) -> Json:
    return {"type": "card_json", "data": cards.dumps(card)}


def _start(text: str) -> str:
    """As much of a long text as one card holds. The rest follows in further messages."""
    text = text[:PREVIEW_CHARS]
    while not cards.fits(Markdown(text=text)):
        text = text[: len(text) * 3 // 4]
    return text
