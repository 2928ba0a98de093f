"""Routes for threads, turns, events and cards. A write is answered once it is on disk."""

import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from bot.api.channel import CALLER, CONSOLE
from bot.api.common import Refused, TheHouse, Tongue, chat_name, find, take
from bot.api.streams import RAW, View
from bot.api.timeline import TIMELINE, shown
from bot.house import House
from brain import asks
from brain.events import ModelReplied
from brain.gate import Choice
from brain.index import Row
from brain.journal import scan
from brain.ops import Interrupt, Message, Press
from brain.people import OWNER_SCOPE, Place
from brain.thread import Thread
from brain.values import Json, id_from, new_id, now
from brain.words import Language, Words, language_of
from channels.platform import Incoming, Sender

router = APIRouter()

MAX_TEXT_CHARS = 200_000

NOT_OURS = Words(
    "That thread is not a conversation of the API. Resume or fork it first.",
    "该会话不是 API 的对话，请先 resume 或 fork。",
)
NO_FILE = Words("There is no such file.", "没有这个文件。")

Key = Annotated[str, Field(default_factory=new_id, min_length=1, max_length=200)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Where(Body):
    console: bool = False  # makes it the current thread of the console's chat

    @property
    def place(self) -> Place:
        """Otherwise a topic of its own, so that a script's threads disturb nobody."""
        return CONSOLE if self.console else Place(chat=CONSOLE.chat, topic=new_id())


class Start(Where):
    key: Key


class Fork(Where):
    turn: int | None = Field(default=None, ge=1)


class Say(Body):
    text: str = Field(max_length=MAX_TEXT_CHARS, pattern=r"\S")
    key: Key


class Answer(Body):
    choice: Choice
    reason: str = Field(default="", max_length=2_000)


class Pressed(Body):
    button: str = Field(max_length=20)


@router.get("/threads")
async def list_threads(
    house: TheHouse,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, le=1_000_000)] = 0,
) -> list[Json]:
    return [
        _listed(house, row) for row in house.threads.index.recent(limit=offset + limit)[offset:]
    ]


@router.post("/threads", status_code=201)
async def start_thread(house: TheHouse, body: Start | None = None) -> Json:
    body = body or Start(key=new_id())
    id = id_from(CONSOLE.chat, body.key)
    return await _stored(house, house.threads.start(body.place, OWNER_SCOPE, id=id))


@router.get("/threads/{id}")
async def read_thread(house: TheHouse, id: str) -> Json:
    listed = _listed(house, find(house, id))
    children = [_listed(house, row) for row in house.threads.index.children(id)[-100:]]
    return listed | {"children": children} | await asyncio.to_thread(_cost, house.threads.path(id))


@router.post("/threads/{id}/resume")
async def resume_thread(house: TheHouse, id: str, body: Where | None = None) -> Json:
    """A thread of another chat goes on as a fork."""
    body = body or Where()
    if find(house, id).chat == CONSOLE.chat and not body.console:
        return await _stored(house, take(house, id))  # it takes turns as it is
    return await _stored(house, await house.threads.resume(id, body.place, OWNER_SCOPE))


@router.post("/threads/{id}/fork", status_code=201)
async def fork_thread(house: TheHouse, id: str, body: Fork | None = None) -> Json:
    body = body or Fork()
    return await _stored(house, await house.threads.fork(id, body.place, OWNER_SCOPE, body.turn))


@router.post("/threads/{id}/turns", status_code=202)
async def start_turn(house: TheHouse, id: str, body: Say) -> Json:
    """The text goes to the model as it is. Follow the events that come `after`."""
    if (row := find(house, id)).chat != CONSOLE.chat or row.agent != "main":
        raise Refused(409, NOT_OURS)
    thread, key, chosen = take(house, id), f"api:{body.key}", house.settings.language
    repeated, after = key in thread.state.keys, thread.state.seq
    language = language_of(body.text) if chosen == "auto" else chosen
    await house.hub.submit(thread, Message(key=key, by=CALLER, words=body.text, language=language))
    return {"key": key, "repeated": repeated, "after": 0 if repeated else after}


@router.post("/threads/{id}/interrupt")
async def interrupt(house: TheHouse, id: str) -> Json:
    return {"stopped": await house.hub.submit(take(house, id), Interrupt(by=CALLER)) is None}


@router.post("/chat", status_code=202)
async def chat(house: TheHouse, language: Tongue, body: Say) -> Json:
    """As typed in a messenger: commands and typed answers work, in the current thread."""
    sender = Sender(id="owner", name=CALLER.name, language=language)
    await house.clerk.handle(
        Incoming(
            key=body.key, place=CONSOLE, sender=sender, ref=body.key, sent_at=now(), text=body.text
        )
    )
    return {"thread": house.threads.current(CONSOLE, OWNER_SCOPE).id}


class Following:
    def __init__(
        self,
        request: Request,
        id: str,
        after: Annotated[int, Query(ge=-100_000)] = 0,
        follow: bool = True,
        last_event_id: Annotated[int | None, Header(ge=0)] = None,
    ) -> None:
        self._state, self._id, self._live = request.app.state, id, follow
        self._after = after if last_event_id is None else last_event_id

    def through(self, view: View) -> Response:
        find(self._state.house, self._id)
        frames = self._state.streams.follow(self._id, self._after, view, self._live)
        unbuffered = {"X-Accel-Buffering": "no"}
        return StreamingResponse(frames, headers=unbuffered, media_type="text/event-stream")


@router.get("/threads/{id}/events")
async def events(following: Annotated[Following, Depends()]) -> Response:
    return following.through(RAW)


@router.get("/threads/{id}/timeline")
async def timeline(following: Annotated[Following, Depends()]) -> Response:
    return following.through(TIMELINE)


@router.post("/threads/{id}/cards/{card}")
async def press_button(
    house: TheHouse, language: Tongue, id: str, card: str, body: Pressed
) -> Json:
    return await _press(house, id, Press(card=card, button=body.button, by=CALLER), language)


@router.get("/approvals")
async def list_approvals(house: TheHouse) -> list[Json]:
    """Oldest first. `shown` is null where only another process can answer."""
    listed = []
    for ask in house.threads.index.asks():
        cards = take(house, ask.thread).state.cards if house.serves(ask.chat) else {}
        card = shown(cards[ask.card].card) if ask.card in cards else None
        about = {"chat_name": chat_name(house, ask.chat), "shown": card}
        listed.append(ask.model_dump(exclude={"copies"}) | about)
    return listed


@router.post("/approvals/{card}")
async def answer_approval(house: TheHouse, language: Tongue, card: str, body: Answer) -> Json:
    if not (ask := next((a for a in house.threads.index.asks() if a.card == card), None)):
        raise Refused(409, asks.SETTLED)
    press = Press(card=card, button=body.choice, by=CALLER, reason=body.reason)
    return await _press(house, ask.thread, press, language)


@router.get("/files/{blob}")
async def download(house: TheHouse, blob: str) -> Response:
    if not blob[:32].isalnum() or len(blob) > 64 or not house.blobs.path(blob).is_file():
        raise Refused(404, NO_FILE)
    return FileResponse(
        house.blobs.path(blob), media_type="application/octet-stream", filename=blob
    )


async def _press(house: House, thread: str, press: Press, language: Language) -> Json:
    notice = await house.hub.submit(take(house, thread), press)
    if notice == asks.SETTLED:
        raise Refused(409, asks.SETTLED)
    return {"notice": notice[language] if notice else ""}


async def _stored(house: House, thread: Thread) -> Json:
    await thread.sync()
    return _listed(house, find(house, thread.id))


def _listed(house: House, row: Row) -> Json:
    facts = {k: v for k, v in asdict(row).items() if k not in ("place", "size", "entered")}
    return facts | {"busy": bool(row.busy), "chat_name": chat_name(house, row.chat)}


def _cost(path: Path) -> Json:
    """`usd` is null where no call had a known price."""
    events = (event for _, event in scan(path, types=("model_replied",)))
    used = [event.reply.usage for event in events if isinstance(event, ModelReplied)]
    prices = [usage.usd for usage in used if usage.usd is not None]
    return {
        "usd": sum(prices) if prices else None,
        "model_calls": len(used),
        "prompt_tokens": sum(usage.prompt for usage in used),
        "cached_tokens": sum(usage.cache_read for usage in used),
        "output_tokens": sum(usage.output for usage in used),
    }
