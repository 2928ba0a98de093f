"""Long polling that confirms an update only after it has been stored.

aiogram's own loop confirms while a handler still runs, so a crash there would lose a message.
"""

import asyncio
import logging
import sqlite3
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import cast

from brain.people import Place
from brain.values import Json
from brain.words import Words
from channels.platform import Incoming, Intake, RetryLater, Sender
from channels.telegram.api import Api, Conflict, Refused, Unauthorized, methods
from channels.telegram.reading import Me, address, place_of, read, sender_of

log = logging.getLogger(__name__)

POLL_SECONDS = 30
LONGEST_PAUSE = 15  # well within the 150 s for which Telegram keeps a button press
CONFLICTS, CONFLICT_SECONDS = 5, 120  # a restart causes one or two; this many means a rival
WANTED = ["message", "callback_query", "stopped_message_generation"]  # no edits: they rerun nothing

CONNECTING = Words("connecting", "正在连接")
CONNECTED = Words("connected as @{name}", "已连接，机器人为 @{name}")
OFFLINE = Words("not receiving, still trying: {why}", "无法接收消息，仍在重试：{why}")
REVOKED = Words(
    "Telegram rejects the bot's token. Set telegram.token to a new one from @BotFather.",
    "Telegram 不接受机器人令牌。请向 @BotFather 获取新令牌，并设置 telegram.token。",
)
RIVAL = Words(
    "Another program is taking this Telegram bot's messages. Stop it, or give each its own bot.",
    "另一个程序正在接收这个 Telegram 机器人的消息。请停止它，或让两者各用一个机器人。",
)
WEBHOOK = Words(
    "This Telegram bot had a webhook, which kept its messages from me. I have removed it.",
    "这个 Telegram 机器人设有 webhook，导致我收不到消息。我已将其移除。",
)


@dataclass(frozen=True)
class _Press:
    place: Place
    sender: Sender
    token: str
    id: str
    card: Json  # the message that holds the button


@dataclass(frozen=True)
class _Stop:
    place: Place


@dataclass(frozen=True)
class _Move:
    old: int
    new: int


class Poller:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._state = CONNECTING
        self._conflicts: deque[float] = deque(maxlen=CONFLICTS)
        self._toasts: set[asyncio.Task[None]] = set()

    def status(self) -> Words:
        return RIVAL if self._recent_conflicts() == CONFLICTS else self._state

    async def run(self, intake: Intake) -> None:
        me, offset, failures, wait = None, None, 0, 0
        while True:
            try:
                me = me or await self._identify()
                poll = methods.GetUpdates(offset=offset, timeout=wait, allowed_updates=WANTED)
                updates = await self._api(poll, wait + 15)
                await self._hand_over(updates, me, intake)
                # An offset is used once: after a silent week, ids start again at random.
                offset = updates[-1]["update_id"] + 1 if updates else None
            except Exception as error:  # noqa: BLE001 - whatever failed, polling goes on
                failures, wait = failures + 1, 0  # a poll that does not wait shows recovery at once
                await asyncio.sleep(await self._recover(error, failures, intake))
            else:
                if not wait:
                    self._state = CONNECTED.format(name=me.username)
                    log.info("Telegram: %s", self._state.en)
                failures, wait = 0, POLL_SECONDS

    async def _identify(self) -> Me:
        return Me(self._api.bot_id, (await self._api(methods.GetMe()))["username"])

    async def _hand_over(self, updates: list[Json], me: Me, intake: Intake) -> None:
        """In order, with each run of messages stored at once."""
        for kind, run in groupby(_inputs(updates, me), type):
            if kind is Incoming:
                intake.accept(cast(list[Incoming], list(run)))
                continue
            for action in run:
                try:
                    await self._act(action, intake)
                except OSError, sqlite3.Error:
                    raise  # not stored, so it must come again
                except Exception:  # it would fail again, and every chat would wait behind it
                    log.exception("Telegram: skipped a %s", type(action).__name__)

    async def _act(self, action: object, intake: Intake) -> None:
        match action:
            case _Press(place, sender, token, _, card):
                notice = await intake.press(place, sender, token)
                stray = token in _tokens(card) and intake.is_stray(token, str(card["message_id"]))
                toast = asyncio.create_task(self._toast(action, notice, stray))
                self._toasts.add(toast)
                toast.add_done_callback(self._toasts.discard)
            case _Stop(place):  # only in a direct chat, whose id is its user's
                await intake.stop(place, Sender(id=place.chat_id))
            case _Move(old, new):
                intake.moved(address(old), address(new))

    async def _toast(self, press: _Press, notice: str, stray: bool) -> None:
        """A crash can leave a card in two messages, of which only the later is on record."""
        with suppress(RetryLater, Refused):  # the press has counted, and its card will show that
            answer = methods.AnswerCallbackQuery(callback_query_id=press.id, text=notice[:190])
            await self._api(answer)
        if stray:
            where = {"chat_id": press.place.chat_id, "message_id": press.card["message_id"]}
            with suppress(RetryLater, Refused):
                await self._api(methods.EditMessageReplyMarkup(**where))

    async def _recover(self, error: Exception, failures: int, intake: Intake) -> float:
        """Report the failure, and return how long to pause."""
        expected = isinstance(error, RetryLater | Refused)
        log.warning("Telegram: polling failed: %s", error, exc_info=not expected)
        self._state, news = OFFLINE.format(why=error), None
        if isinstance(error, Unauthorized):
            self._state = news = REVOKED
        elif isinstance(error, Conflict):
            self._conflicts.append(time.monotonic())
            failures = max(failures, self._recent_conflicts())  # against a rival, some polls win
            if self._recent_conflicts() == CONFLICTS:
                news = RIVAL
            if "webhook" in str(error):
                with suppress(RetryLater, Refused):  # the next poll leads here again
                    await self._api(methods.DeleteWebhook())
                    news = news or WEBHOOK
        elif isinstance(error, RetryLater) and error.seconds:
            return error.seconds
        if news:
            log.error("%s", news.en)
            try:
                intake.warn(news)
            except Exception:
                log.exception("Telegram: the owner could not be warned")
        return float(min(0.05 * 2 ** min(failures, 10), LONGEST_PAUSE))

    def _recent_conflicts(self) -> int:
        return sum(time.monotonic() - at < CONFLICT_SECONDS for at in self._conflicts)


def _tokens(card: Json) -> list[str]:
    """Of the buttons that the message really has: a client can send any token."""
    rows = card.get("reply_markup", {}).get("inline_keyboard", ())
    return [button.get("callback_data") for row in rows for button in row]


def _inputs(updates: list[Json], me: Me) -> Iterator[Incoming | _Press | _Stop | _Move]:
    for update in updates:
        try:
            match update:
                case {"message": {"chat": {"id": old}, "migrate_to_chat_id": new}}:
                    yield _Move(old, new)
                case {"message": {"chat": {"id": new}, "migrate_from_chat_id": old}}:
                    yield _Move(old, new)
                case {"message": message} if incoming := read(message, me):
                    incoming.model_dump_json()  # what could never be stored must fail here
                    yield incoming
                case {"callback_query": {"id": id, "from": user, "message": card, "data": token}}:
                    yield _Press(place_of(card), sender_of(user), str(token), str(id), card)
                case {"stopped_message_generation": stopped}:
                    yield _Stop(place_of(stopped))
        except Exception as error:  # noqa: BLE001 - one update must not hold up the rest
            # Only the kind of error: its text may quote a stranger.
            log.warning(
                "Telegram: skipped update %s: %s", update["update_id"], type(error).__name__
            )
