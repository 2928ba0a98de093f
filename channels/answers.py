"""Finds the ask that a typed answer is meant for. Where that is in doubt, it finds none."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from brain.journal import InUse
from brain.people import OWNER_DM, Place, Requester
from brain.state import Work
from brain.thread import Thread
from brain.threads import NoThread, Threads
from brain.words import Problem, Words
from channels.platform import Incoming

CLOCK_SLACK = timedelta(seconds=1)  # platforms give times in whole seconds

WHICH = Words(
    "Several requests are open. Press a button, or name one:\n{commands}",
    "有多个待批请求。请点按钮，或指明是哪一个：\n{commands}",
)


@dataclass(frozen=True)
class Ask:
    thread: Thread
    work: Work
    card: str
    at: datetime
    summary: str


def open_asks(threads: Threads, place: Place, person: Requester) -> list[Ask]:
    """Those of this chat; for the owner in private, all."""
    found = []
    for row in threads.index.asks():
        if row.chat == place.chat or (person.role == "owner" and not place.group):
            try:
                thread = threads.get(row.thread)
            except (InUse, NoThread):
                continue
            works = (work for work in thread.state.asks if work.card and work.card.id == row.card)
            found += [Ask(thread, work, row.card, row.at, row.summary) for work in works]
    return found


def meant_by(message: Incoming, current: Thread, asks: list[Ask], denies: bool) -> Ask | None:
    """A bare "yes" answers the card that it quotes, or else the last thing said in the chat."""
    fresh = []
    for ask in asks:
        for copy in ask.thread.state.cards[ask.card].copies.values():
            place = copy.place or copy.to
            if place == OWNER_DM or place.chat != current.place.chat:
                continue
            if copy.ref and copy.ref == message.quotes:
                return ask
            if ask.thread is current:
                shown_at, last = ask.at, not ask.work.parked
            else:
                shown_at = copy.at or ask.at
                last = shown_at > current.state.updated or not current.state.history
            unquoted = not message.quotes or bool(place.topic)
            if (
                last
                and unquoted
                and place == current.place
                and message.sent_at > shown_at - CLOCK_SLACK
            ):
                fresh.append(ask)
    return only(fresh, denies) if fresh else None


def only(asks: list[Ask], denies: bool) -> Ask:
    """One denial cancels a whole turn's asks, so it need not say which."""
    if len(asks) == 1 or (denies and len({(a.thread, a.work.turn) for a in asks}) == 1):
        return asks[0]
    verb = "/deny" if denies else "/approve"
    raise Problem(WHICH.format(commands="\n".join(f"{verb} {a.card}  {a.summary}" for a in asks)))
