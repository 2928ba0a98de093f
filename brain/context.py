"""What a thread is for, and what code may know about the turn that it serves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import Field

from brain.items import Item
from brain.model import Caller
from brain.people import Place, Requester, Scope
from brain.values import Frozen, Json
from brain.words import Language

CHAT = "chat"  # as a parent: whichever thread is current in the agent's place


class Agent(Frozen):
    """Who works in a thread. The default is the butler of a chat."""

    name: str = "main"
    prompt: str | None = None  # takes the place of the persona
    model: str = "everyday"  # a key of the wired models
    tools: tuple[str, ...] | None = None  # glob patterns; None is every tool meant for chats
    reads_only: bool = False  # a call that does more than read is denied
    speaks: bool = True  # its replies are posted to its place; its cards always are
    recalls: bool = True  # memories are attached to its messages
    compacts: bool = True  # not where code, which needs the whole history, is the model
    max_steps: int = 0  # for one turn; 0 leaves it to the settings
    parent: str = ""  # the thread that is told each turn's outcome, or CHAT
    job: str = ""  # the scheduled job that it works for
    approved: tuple[tuple[str, str], ...] = ()  # (permission, pattern) that the owner has allowed
    denied: tuple[tuple[str, str], ...] = ()  # (permission, target) that its parent was denied
    data: Json = Field(default_factory=dict)  # for the feature that started it


@dataclass(frozen=True)
class Context:
    thread: str
    place: Place
    scope: Scope
    agent: Agent
    requester: Requester
    language: Language
    workspace: Path
    call: str = ""  # unique to the tool call being served, and the same after a restart
    words: str = ""  # the latest of what the requester has written in this thread, unfenced

    def caller(self, purpose: str = "chat") -> Caller:
        person = self.requester.identity
        return Caller(self.scope, purpose, self.thread, self.place.chat, person, self.agent.job)


class Briefer(Protocol):
    async def __call__(self, context: Context, /) -> Mapping[str, str]:
        """Standing facts by name, such as the profile or the skills on offer. Asked each turn.

        Each is put in the history once, and again when it changes or after a compaction.
        """


class Recaller(Protocol):
    async def __call__(self, context: Context, words: str, history: Sequence[Item], /) -> str:
        """Text to attach to a person's message; usually none."""


class Compactor(Protocol):
    def due(self, prompt_tokens: int) -> bool: ...

    async def compact(self, context: Context, history: Sequence[Item]) -> list[Item]:
        """Return a shorter history with no thinking blocks, or raise Problem."""


class Reviser(Protocol):
    async def __call__(
        self, context: Context, history: Sequence[Item], tombstones: str, /
    ) -> tuple[list[Item], str] | None:
        """The history without what was forgotten, and the new stamp. None if this one holds."""
