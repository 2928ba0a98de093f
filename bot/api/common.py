"""What every route shares: the house, the caller's language, and how a refusal is answered."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import Depends, Request
from fastapi.responses import JSONResponse

from bot.house import House
from brain.index import Row
from brain.people import Place, Requester, scope_of
from brain.thread import Thread
from brain.threads import NO_THREAD, NoThread
from brain.words import Language, Problem, Words

RETRY_SECONDS = 5
RETRYABLE = (429, 503, 507)

ELSEWHERE = Words(
    "That thread belongs to {chat}, which this process does not serve. Go on with it there.",
    "该会话属于 {chat}，不由当前进程处理，请到那里继续。",
)


class Refused(Problem):
    def __init__(self, status: int, words: Words) -> None:
        super().__init__(words)
        self.status = status


def language_of(headers: Mapping[str, str]) -> Language:
    return "zh" if headers.get("accept-language", "").lower().startswith("zh") else "en"


def refusal(status: int, words: Words, headers: Mapping[str, str]) -> JSONResponse:
    retry = status in RETRYABLE
    extra = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return JSONResponse(
        {"error": words[language_of(headers)], "retryable": retry},
        status,
        {"Retry-After": str(RETRY_SECONDS)} if retry else extra,
    )


def find(house: House, id: str) -> Row:
    if not (row := house.threads.index.find(id)) or not house.threads.path(id).exists():
        raise NoThread(NO_THREAD.format(thread=id[:40]))
    return row


def take(house: House, id: str) -> Thread:
    """Open a thread for writing. Taking the terminal's would lock `guanjia chat` out of it."""
    if not house.serves(chat := find(house, id).chat):
        raise Refused(409, ELSEWHERE.format(chat=chat))
    return house.threads.get(id)


def chat_name(house: House, chat: str) -> str:
    return house.roster.title(Place(chat=chat))


def scope_names(house: House) -> dict[str, str]:
    """The names of the groups and direct chats that have a scope of their own."""
    places = (place for channel in house.platforms for place in house.roster.places(channel))
    member = Requester(id="", name="", role="member")
    return {scope_of(place, member): house.roster.title(place) for place in places}


async def _house(request: Request) -> House:
    house: House = request.app.state.house
    return house


async def _language(request: Request) -> Language:
    return language_of(request.headers)


TheHouse = Annotated[House, Depends(_house)]
Tongue = Annotated[Language, Depends(_language)]
