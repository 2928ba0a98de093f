"""The spending caps: a meter round each model, and the card that lets work go on."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date

from brain.context import Context
from brain.events import Posted
from brain.hub import Hub
from brain.model import Caller, Model, Paused, Reply, Request, Usage
from brain.ops import Publish
from brain.people import is_group
from brain.posts import Button, Card, Plain, Post
from brain.thread import Thread
from brain.values import id_from
from brain.words import Language, Problem, Words
from skills.budget.ledger import Account, Balance, Ledger, accounts_of
from skills.budget.settings import BudgetSettings

log = logging.getLogger(__name__)

KIND = "budget"
LOOK_SECONDS = 2

WHOSE = {
    "daily": Words("Today's spending cap", "今天的花费上限"),
    "job": Words("Today's spending cap for job {name}", "任务 {name} 今天的花费上限"),
    "member": Words("Today's spending cap for {name}", "{name} 今天的花费上限"),
}
PAUSED = Words(
    "A spending cap is reached. This goes on when the owner raises it, or tomorrow.",
    "已达到花费上限。主人提高上限后或到明天，会自动继续。",
)
ASK_AGAIN = Words(
    "Your spending cap for today is reached. Ask again when the owner has raised it, or tomorrow.",
    "你今天的花费已达上限。请在主人提高上限后或明天再问。",
)
REACHED = Words("{whose} is reached", "{whose}已到")
EXPLAINED = Words(
    "The cap is {amount} (budget.{setting}). Model calls under it wait until tomorrow; "
    "reminders and checks go on. /usage shows where it went.",
    "上限为 {amount}（budget.{setting}）。相关的模型调用会等到明天；提醒和巡检照常进行。"
    "明细见 /usage。",
)
TOKENS = Words("{count:,} tokens", "{count:,} token")
MORE = Words("Allow {amount} more today", "今天再允许 {amount}")
RAISED = Words("Raised for today", "已提高今天的上限")
STALE = Words("That day is over, and its cap with it.", "那一天已经过去，上限已重置。")
OWNER_ONLY = Words("Only the owner can raise a cap.", "只有主人可以提高上限。")


def reached(
    settings: BudgetSettings, account: Account, balance: Balance
) -> tuple[str, Words | str] | None:
    """The setting whose cap is reached, and its amount."""
    if balance.usd >= (usd := getattr(settings, setting := f"{account.kind}_usd")):
        return setting, f"${usd:g}"
    if balance.unpriced >= (tokens := getattr(settings, setting := f"{account.kind}_tokens")):
        return setting, TOKENS.format(count=tokens)
    return None


@dataclass
class Caps:
    ledger: Ledger
    settings: BudgetSettings
    hub: Hub
    today: Callable[[], date]
    owner: Callable[[], tuple[Thread, Language]]  # where the owner is told, and in what language
    _stopped: dict[Account, tuple[date, int]] = field(default_factory=dict)  # day and raises
    _any_stopped: asyncio.Event = field(default_factory=asyncio.Event)

    def admit(self, caller: Caller) -> None:
        day = self.today()
        for account in accounts_of(caller):
            balance = self.ledger.balance(day, account)
            if cap := reached(self.settings, account, balance):
                if self._stopped.get(account) != (day, balance.raises):
                    self._ask(day, account, balance.raises, self._whose(account, caller), *cap)
                    self._stopped[account] = day, balance.raises
                    self._any_stopped.set()
                # A paused turn holds its thread, and a group's thread is everyone's.
                if account.kind == "member" and is_group(caller.scope) and not caller.job:
                    raise Problem(ASK_AGAIN)
                raise Paused(PAUSED)

    def charge(self, caller: Caller, usage: Usage) -> None:
        try:
            if usage.prompt or usage.output or usage.usd:
                self.ledger.record(self.today(), caller, usage)
        except sqlite3.Error:  # the reply is paid for, and must not be lost as well
            log.exception("usage could not be recorded")

    async def press(self, context: Context, card: Card, _: str) -> Words:
        if context.requester.role != "owner":
            raise Problem(OWNER_ONLY)
        self.ledger.renew(**card.data)
        notice = RAISED if card.data["day"] == str(self.today()) else STALE
        parts = (Plain(text=notice[context.language]),)
        settled = card.model_copy(update={"buttons": (), "tone": "success", "parts": parts})
        thread = self.hub.threads.get(context.thread)
        await self.hub.submit(thread, Publish(posts=(Post(content=settled),)))
        self.hub.unpause()
        return notice

    async def serve(self) -> None:
        """Lets paused turns go on at midnight, or once another process has raised their cap."""
        while await self._any_stopped.wait():
            await asyncio.sleep(LOOK_SECONDS)
            day = self.today()
            for account, stopped in list(self._stopped.items()):
                if stopped != (day, self.ledger.balance(day, account).raises):
                    del self._stopped[account]
                    self.hub.unpause()
            if not self._stopped:
                self._any_stopped.clear()

    def status(self) -> Words | None:
        day, account = self.today(), Account("daily")
        stopped = reached(self.settings, account, self.ledger.balance(day, account))
        return REACHED.format(whose=WHOSE["daily"]) if stopped else None

    def _whose(self, account: Account, caller: Caller) -> Words:
        """A member's id alone would tell the owner nothing."""
        name, threads = account.name, self.hub.threads
        if account.kind == "member" and caller.thread:
            turn = threads.get(caller.thread).state.turn
            name = f"{turn.requester.name} ({name})" if turn else name
        return WHOSE[account.kind].format(name=name)

    def _ask(
        self,
        day: date,
        account: Account,
        raises: int,
        whose: Words,
        setting: str,
        amount: Words | str,
    ) -> None:
        (thread, language), id = self.owner(), id_from(day, *account, raises)
        if id in thread.state.cards:  # from before a restart
            return
        card = Card(
            id=id,
            kind=KIND,
            title=REACHED.format(whose=whose)[language],
            tone="warning",
            parts=(Plain(text=EXPLAINED.format(amount=amount, setting=setting)[language]),),
            buttons=(Button(id="raise", label=MORE.format(amount=amount)[language]),),
            data={"day": str(day), **account._asdict(), "raises": str(raises)},
        )
        thread.record(Posted(posts=(Post(content=card),)))


@dataclass(frozen=True)
class Metered:
    model: Model
    caps: Caps

    async def reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        self.caps.admit(request.caller)
        reply = await self.model.reply(request, on_text)
        self.caps.charge(request.caller, reply.usage)
        return reply
