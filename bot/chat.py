"""`guanjia chat`: the owner's conversation at the terminal, in a process of its own."""

import asyncio
import signal
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from bot.features import furnish
from bot.house import House
from bot.platforms import Platforms
from bot.settings import Settings
from brain.events import Outcome, Signal, TurnEnded
from brain.ops import Publish
from brain.people import OWNER_SCOPE, TERMINAL
from brain.posts import Post
from brain.secrets import Secrets
from brain.thread import Thread
from brain.words import Language, Words
from channels.terminal import AUDIENCE, Terminal

END_PASTE_MODE = "\x1b[?2004l"
GREETING = Words(
    "guanjia. /help lists commands, Ctrl-C stops a turn, Ctrl-D leaves.",
    "管家在此。/help 查看命令，Ctrl-C 停止当前任务，Ctrl-D 退出。",
)


@dataclass
class Session:
    house: House
    terminal: Terminal
    outcome: Outcome = "done"

    @property
    def thread(self) -> Thread:
        return self.house.threads.current(TERMINAL, OWNER_SCOPE)

    @property
    def blocked(self) -> bool:
        """Whether this conversation, or an agent of it, waits for the owner."""
        return self._agent_asks or self.thread.state.turn is not None

    @property
    def _agent_asks(self) -> bool:
        index = self.house.threads.index
        agents = {row.id for row in index.children(self.thread.id)}
        return any(ask.thread in agents for ask in index.asks())

    def watch(self, thread: Thread, signal: Signal) -> None:
        if isinstance(signal, TurnEnded) and thread.state.opened.agent.name == "main":
            self.outcome = signal.outcome

    async def show_open_cards(self) -> None:
        """An earlier process showed them, on a screen that may be long gone."""
        asked = (work.card for work in self.thread.state.asks if not work.parked)
        if posts := tuple(Post(content=card) for card in asked if card):
            await self.house.hub.submit(self.thread, Publish(posts=posts))

    async def say(self, line: str) -> None:
        numbers = {str(n): token for n, token in enumerate(self.terminal.buttons, 1)}
        if token := numbers.get(line.strip()):
            await self.house.desk.press(TERMINAL, self.terminal.sender, token)
        elif line.strip():
            self.house.desk.accept([self.terminal.typed(line)])
        await self.settle()

    async def settle(self) -> None:
        """Wait until all is said, or only the owner can move things on. Ctrl-C stops the turn."""
        house, interrupted = self.house, asyncio.Event()
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, interrupted.set)
        try:
            while house.desk.tasks or house.courier.tasks or house.hub.running:
                asking = self.terminal.buttons and not house.desk.tasks and self._agent_asks
                if house.hub.running and asking:
                    break  # an agent asks while its parent waits for it
                with suppress(TimeoutError):
                    await asyncio.wait_for(interrupted.wait(), 0.005)
                    interrupted.clear()
                    await house.desk.stop(TERMINAL, self.terminal.sender)
        finally:
            loop.remove_signal_handler(signal.SIGINT)

    async def converse(self, until_unblocked: bool = False) -> None:
        while not until_unblocked or self.blocked:
            await self.terminal.close()
            if (line := await read_line()) is None:
                return
            await self.say(line)


async def chat(
    home: Path, settings: Settings, secrets: Secrets, language: Language, text: str, quiet: bool
) -> dict[str, object]:
    """With a text, one turn; its cards are put to the owner only if they are at the keyboard."""
    terminal = Terminal(Console(quiet=quiet), home / "workspaces" / OWNER_SCOPE, language)
    platforms = Platforms(home, settings)
    platforms.add("terminal", AUDIENCE, lambda: terminal)
    house = furnish(House(home, settings, secrets, platforms, ["terminal"], language))
    session = Session(house, terminal)
    house.threads.watchers.append(session.watch)
    async with house.open():
        if not text:
            await session.show_open_cards()
        await session.settle()
        if text:
            await session.say(text)
        elif sys.stdin.isatty():
            print(GREETING[language])
        if not text or (sys.stdin.isatty() and not quiet):
            await session.converse(until_unblocked=bool(text))
        outcome = "blocked" if session.blocked else session.outcome
        return {"thread": session.thread.id, "outcome": outcome, "text": "\n".join(terminal.said)}


async def read_line() -> str | None:
    """None at the end of input. The thread is a daemon: nothing can wake a blocked read."""
    loop, read = asyncio.get_running_loop(), asyncio.Queue[str | None]()

    def ask() -> None:
        line = None
        with suppress(EOFError):
            line = input("› " if sys.stdin.isatty() else "")
        loop.call_soon_threadsafe(read.put_nowait, line)

    loop.add_signal_handler(signal.SIGINT, read.put_nowait, None)
    with _editing() if sys.stdin.isatty() else nullcontext():
        threading.Thread(target=ask, daemon=True).start()
        return await read.get()


@contextmanager
def _editing() -> Iterator[None]:
    """Line editing, in which a paste is one message. Ctrl-C leaves readline no time to tidy up."""
    modes = termios.tcgetattr(sys.stdin)
    with suppress(ImportError):
        import readline

        readline.parse_and_bind("set enable-bracketed-paste on")
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, modes)
        if sys.stdout.isatty():
            print(END_PASTE_MODE, end="", flush=True)
