"""Playbook runs outside a chat: each in a process of its own, beside `guanjia run`."""

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

from rich.console import Console

from bot.chat import read_line
from bot.features import furnish
from bot.house import House
from bot.logs import start_logging
from bot.platforms import Platforms
from bot.settings import BadSettings, Settings
from brain import asks, fold
from brain.events import Opened
from brain.journal import scan
from brain.ops import Interrupt, Press, Publish
from brain.people import OWNER, OWNER_SCOPE, Place
from brain.posts import Card, Post
from brain.secrets import Secrets
from brain.state import State
from brain.thread import Thread
from brain.threads import Threads
from brain.values import Json, new_id, now
from brain.words import Language, Words
from channels.platform import Audience
from channels.terminal import Terminal
from skills.playbooks.choosing import choose
from skills.playbooks.plan import Plan
from skills.playbooks.runs import NO_RUN, Starter, open_run, resume_run, standing

CHANNEL = "playbook"  # so that neither `guanjia run` nor `guanjia chat` takes such a run up
STARTING = timedelta(seconds=60)

ELSEWHERE = Words(
    "Run {run} belongs to the chat {chat}. Ask there to resume it.",
    "运行 {run} 属于聊天 {chat}，请在那里要求继续。",
)


class OneRun(House):
    """Serves one run and its agents, and shows them at the terminal."""

    def __init__(self, home: Path, settings: Settings, place: Place, screen: Terminal) -> None:
        platforms, secrets = Platforms(home, settings), Secrets(settings.secrets())
        platforms.add(CHANNEL, Audience(), lambda: screen)
        start_logging(home / "logs" / "playbook.log", secrets, echo=False)
        super().__init__(home, settings, secrets, platforms, [CHANNEL], screen.language)
        self.place = place

    def serves(self, chat: str) -> bool:
        return chat == self.place.chat

    def cards(self) -> list[tuple[Thread, Card]]:
        open = (ask for ask in self.threads.index.asks() if self.serves(ask.chat))
        return [(t := self.threads.get(ask.thread), t.state.cards[ask.card].card) for ask in open]

    async def settle(self, run: Thread, stop: asyncio.Event) -> None:
        """Wait until the run, or an agent of it, can do no more by itself."""
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, stop.set)
        while not stop.is_set():
            agents = (self.threads.get(r.id) for r in self.threads.index.children(run.id) if r.busy)
            if any(not (thread.task or thread.state.outbox) for thread in (run, *agents)):
                return
            await asyncio.sleep(0.05)


def prepare(home: Path, settings: Settings, plan: Plan, language: Language) -> str:
    """Store a run for `attend` to carry out, and return its id."""
    id = new_id()
    with closing(Threads(home, Secrets(settings.secrets()))) as threads:
        starter = Starter(Place(chat=f"{CHANNEL}:{id}"), OWNER_SCOPE, OWNER, language)
        open_run(threads, plan, id, starter).journal.sync()
    return id


async def attend(home: Path, settings: Settings, run: str, quiet: bool) -> Json:
    """Go on until the run ends, or until a card waits and nobody is at the keyboard."""
    stored = _read(home, run)
    if (place := stored.opened.place).channel != CHANNEL:
        raise BadSettings(ELSEWHERE.format(run=run, chat=place.chat))
    screen = Terminal(
        Console(quiet=quiet), home / "workspaces" / OWNER_SCOPE, stored.language or "en"
    )
    furnish(house := OneRun(home, settings, place, screen))
    thread, stop = house.threads.get(run), asyncio.Event()
    resume_run(thread, OWNER)
    async with house.open():
        for asker, card in house.cards():  # an earlier process showed them
            await house.hub.submit(asker, Publish(posts=(Post(content=card),)))
        await house.settle(thread, stop)
        while house.cards() and sys.stdin.isatty() and not (quiet or stop.is_set()):
            await screen.close()
            if (line := await read_line()) is None:
                break
            if choice := dict(zip("1234", asks.LABELS, strict=True)).get(line.strip()):
                asker, card = house.cards()[0]
                await house.hub.submit(asker, Press(card=card.id, button=choice, by=OWNER))
            await house.settle(thread, stop)
        if stop.is_set():
            await house.hub.submit(thread, Interrupt(by=OWNER))
            await house.settle(thread, asyncio.Event())
        await house.hub.close()  # what still runs is waiting for a person
    found = standing(thread.state)
    return found | {"state": "waiting"} if found["state"] == "running" else found


def start_playbook(home: Path, settings: Settings, name: str, repo: str, params: Json) -> str:
    """Start a run that leaves out every writing step, and outlives this process. Blocks briefly."""
    plan = choose(home, OWNER_SCOPE, name, repo, params, read_only=True)
    run = prepare(home, settings, plan, "zh" if settings.language == "zh" else "en")
    guanjia = sys.executable, "-P", "-c", "from bot.cli import main; main()"
    subprocess.Popen(
        [*guanjia, "playbook", "resume", run, "--json"],
        env=os.environ | {"GUANJIA_HOME": str(home)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    return run


def poll_playbook(home: Path, run: str) -> Json:
    """`run`, `playbook`, `repo`, `state`, and once it is over the `report`, which is untrusted."""
    found = standing(state := _read(home, run))
    if found["state"] == "running" and now() - state.updated > STARTING:
        with (home / "threads" / f"{run}.jsonl").open("rb") as file, suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)  # so no process is working on it
            found["state"] = "interrupted"
    return found


def _read(home: Path, run: str) -> State:
    """Takes no lock."""
    path = home / "threads" / f"{run}.jsonl"
    events = [event for _, event in scan(path)] if run.isalnum() and path.exists() else []
    if not (events and isinstance(events[0], Opened) and "plan" in events[0].agent.data):
        raise BadSettings(NO_RUN.format(run=run[:40]))
    state = fold.begin(events[0])
    for event in events[1:]:
        fold.apply(state, event)
    return state
