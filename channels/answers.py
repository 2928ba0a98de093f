"""Finds the ask that a typed answer is meant for. Where that is in doubt, it finds none."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from brain.journal import InUse
from brain.people import Place, Requester
from brain.state import Copy, Work
from brain.thread import Thread
from brain.threads import NoThread, Threads
from brain.words import Problem, Words
from channels.platform import Incoming

CLOCK_SLACK = timedelta(seconds=1)  # platforms give times in whole seconds
SEND_SLACK = timedelta(seconds=1)  # a card can be read before its send has returned

WHICH = Words(
    "Several requests are open. Press a button, or name one:\n{commands}",
    "有多个待批请求。请点按钮，或指明是哪一个：\n{commands}",
)
UNSEEN = Words(
    "No open request has been shown here. Name the one that you mean:\n{commands}",
    "这里没有显示过待批请求。请指明是哪一个：\n{commands}",
)


@dataclass(frozen=True)
class Ask:
    thread: Thread
    work: Work
    card: str
    at: datetime
    summary: str

    def copy_in(self, place: Place) -> Copy | None:
        """Its card, if that has arrived there."""
        copies = self.thread.state.cards[self.card].copies.values()
        return next((copy for copy in copies if copy.place == place), None)


def open_asks(threads: Threads, place: Place, person: Requester) -> list[Ask]:
    """Those of this chat; for the owner in private, all that this process serves."""
    found = []
    for row in threads.index.asks():
        theirs = row.chat == place.chat or (person.role == "owner" and not place.group)
        if theirs and threads.serves(row.chat):
            try:
                thread = threads.get(row.thread)
            except InUse, NoThread:
                continue
            works = (work for work in thread.state.asks if work.card and work.card.id == row.card)
            found += [Ask(thread, work, row.card, row.at, row.summary) for work in works]
    return found


def meant_by(
    message: Incoming, current: Thread, asks: list[Ask], denies: bool, last_aside: datetime | None
) -> Ask | None:
    """A bare "yes" answers the card that it quotes, or else the last thing said in the chat."""
    fresh = []
    for ask in asks:
        if not (copy := ask.copy_in(current.place)) or not copy.at:
            continue
        if copy.ref == message.quotes:
            return ask
        if ask.thread is current:
            last = not ask.work.parked
        else:
            unused = not current.state.history and bool(ask.thread.state.entered)
            last = unused or copy.at > current.state.updated
        seen = message.sent_at + CLOCK_SLACK > max(ask.at, copy.at - SEND_SLACK)
        if last and seen and not message.quotes and copy.at > (last_aside or ask.at):
            fresh.append(ask)
    return only(fresh, current.place, denies) if fresh else None


def only(asks: list[Ask], place: Place, denies: bool) -> Ask:
    """The one that has been shown here. A denial cancels a whole turn's, so any of them will do."""
    here = [ask for ask in asks if ask.copy_in(place)]
    if len(here) == 1 or (denies and len({(a.thread, a.work.turn) for a in here}) == 1):
        return here[0]
    verb = "/deny" if denies else "/approve"
    commands = "\n".join(f"{verb} {ask.card}  {ask.summary}" for ask in asks)
    raise Problem((WHICH if here else UNSEEN).format(commands=commands))
