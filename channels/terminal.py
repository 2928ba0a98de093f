"""The terminal as a platform: the owner types, replies stream, and cards take a typed answer."""

import asyncio
import getpass
import re
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.markdown import Markdown as RichMarkdown
from rich.panel import Panel
from rich.text import Text

from brain.people import TERMINAL, Place
from brain.posts import Card, Chart, Code, Markdown, Plain
from brain.storage import write_inside
from brain.values import new_id, now
from brain.words import Language, Words
from channels.platform import (
    Attachment,
    Audience,
    Envelope,
    Incoming,
    Intake,
    Piece,
    Progress,
    Sender,
    Upload,
)

AUDIENCE = Audience(owners=("owner",))
COLOURS = {"info": "blue", "success": "green", "warning": "yellow", "danger": "red"}
SAVED = Words("File: {path}", "文件：{path}")

_ABOUT_CARDS = re.compile(r"\s*/(?:approve|deny|pending|status|help)\b", re.I)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass
class Terminal:
    """Implements Platform. Whoever reads the keyboard makes messages with `typed`."""

    console: Console
    workspace: Path
    language: Language
    said: list[str] = field(default_factory=list)
    buttons: list[str] = field(default_factory=list)  # tokens of the card on offer
    _offered: dict[str, list[str]] = field(default_factory=dict)
    _live: Live | None = None

    @property
    def sender(self) -> Sender:
        return Sender(id="owner", name=getpass.getuser(), language=self.language)

    def typed(self, text: str) -> Incoming:
        if not _ABOUT_CARDS.match(text):  # the talk has moved on, and a "1" may now mean anything
            self._offered, self.buttons = {}, []
        id = new_id()
        return Incoming(
            key=id, place=TERMINAL, sender=self.sender, ref=id, sent_at=now(), text=text
        )

    async def send(self, to: Envelope, piece: Piece) -> str:
        await self.end_preview(to)
        if isinstance(piece, Upload):
            path = write_inside(self.workspace, Path("sent", Path(piece.name).name), piece.data)
            piece = Plain(text=SAVED.format(path=path)[to.language])
        if isinstance(piece, Card):
            self._offer(piece.id, [to.token(piece, button.id) for button in piece.buttons])
        self.said.append(piece.text)
        self._show(piece)
        return to.key

    async def edit(self, to: Envelope, ref: str, card: Card) -> str:
        if card.buttons or card.kind != "approval":
            await self.send(to, card)
        else:
            self._offer(card.id, [])
            self.console.print(Text(_safe(card.title), COLOURS[card.tone]))
        return ref

    def preview_delay(self, seconds: float) -> float:
        return 0.08 if self.console.is_terminal else 3600

    async def preview(self, to: Envelope, progress: Progress) -> None:
        steps = Text("\n".join(f"· {_safe(step)}" for step in progress.steps[-5:]) or "…", "dim")
        rows = max(self.console.height - 12, 3)  # what scrolls off could not be redrawn
        text = "\n".join(progress.text.splitlines()[-rows:])
        if not self._live:
            self._live = Live(console=self.console, auto_refresh=False, transient=True)
            self._live.start()
        self._live.update(Group(steps, _markdown(text)), refresh=True)

    async def end_preview(self, to: Envelope) -> None:
        await self.close()

    async def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def fits(self, text: Markdown | Plain) -> bool:
        return True

    def status(self) -> Words:
        return Words("Terminal: connected", "终端：已连接")

    async def listen(self, intake: Intake) -> None:
        await asyncio.Event().wait()

    async def complete(self, message: Incoming) -> Incoming:
        return message

    async def name_of(self, place: Place, user: str) -> str:
        return self.sender.name

    async def download(self, attachment: Attachment) -> bytes:
        return Path(attachment.handle).read_bytes()

    async def acknowledge(self, message: Incoming) -> None:
        self.console.print("👀")

    async def direct_chat(self, user: str) -> Place:
        return TERMINAL

    def _offer(self, card: str, tokens: list[str]) -> None:
        """A number answers the oldest open card, since calls run in that order."""
        self._offered = {c: t for c, t in (self._offered | {card: tokens}).items() if t}
        self.buttons = next(iter(self._offered.values()), [])

    def _show(self, piece: Markdown | Plain | Card) -> None:
        if not isinstance(piece, Card):
            if isinstance(piece, Markdown) and self.console.is_terminal:
                return self.console.print(_markdown(piece.text))
            return self.console.print(Text(_safe(piece.text)), soft_wrap=True)
        choices = "   ".join(f"[{n}] {button.label}" for n, button in enumerate(piece.buttons, 1))
        if not self.console.is_terminal:
            return self.console.print(Text(_safe(piece.text)), soft_wrap=True)
        parts = [*map(_part, piece.parts), *([Text(choices, "bold")] if choices else [])]
        title = Text(_safe(piece.title))
        self.console.print(Panel(Group(*parts), title=title, border_style=COLOURS[piece.tone]))


def _part(part: Markdown | Plain | Code | Chart) -> RenderableType:
    if isinstance(part, Markdown):
        return _markdown(part.text)
    if isinstance(part, Chart):
        return Text(_safe(f"{part.title}: {' '.join(f'{v:g}' for _, v in part.points[-12:])}"))
    return Text(_safe(part.text), "bold cyan" if isinstance(part, Code) else "")


def _markdown(text: str) -> RichMarkdown:
    return RichMarkdown(_safe(text), hyperlinks=False)


def _safe(text: str) -> str:
    """An escape sequence could redraw a card, or write to the clipboard."""
    return _CONTROLS.sub("\ufffd", text)
