"""The seam to the approval funnel, which every tool call passes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import ConfigDict

from brain.context import Context
from brain.items import Call
from brain.people import Requester
from brain.values import Frozen
from brain.words import Words

Action = Literal["allow", "ask", "deny"]
Choice = Literal["once", "conversation", "always", "deny"]


class Touch(Frozen):
    """One thing that a call would do. Rules match its permission and its target."""

    permission: str  # such as "shell.write" or "file.read"
    target: str  # a command line, a resolved path, a host
    reads: bool = False  # changes nothing: may run beside others, and again after a crash
    routine: bool = False  # runs unless a rule says otherwise
    personal: bool = False  # only the owner's own yes will do, each time; no rule allows it
    shown: str = ""  # what the card shows in place of the target, such as a diff
    syntax: str = ""  # of what is shown
    note: str = ""  # a further line for the card, in the chat's language


class Grant(Frozen):
    """A rule that a lasting yes would add. Further fields are the gate's own."""

    model_config = ConfigDict(extra="allow")

    permission: str
    pattern: str


class Verdict(Frozen):
    action: Action
    layer: str  # which part of the funnel decided
    why: str  # in the chat's language
    grants: tuple[Grant, ...] = ()  # what "this conversation" and "always" would keep
    owner_only: bool = False  # an approver's yes is not enough
    halts: bool = False  # a denial that also ends the turn


@dataclass(frozen=True)
class Case:
    """All that the gate is told about a call."""

    context: Context
    call: Call
    touches: tuple[Touch, ...]
    grants: tuple[Grant, ...] = ()  # what this requester was allowed for the conversation
    words: str = ""  # the requester's own recent words, with no fenced text
    doubt: Words | None = None  # a reason to ask even if a rule allows the call
    recent: tuple[tuple[str, Action], ...] = ()  # layer and action of the last 50 verdicts


class Gate(Protocol):
    async def judge(self, case: Case) -> Verdict:
        """The whole funnel short of a person. Never raises: what fails, asks."""

    def by_rules(self, case: Case) -> Verdict:
        """The rules alone, as they stand now: quick, and with no side effect."""

    def amend(self, grants: Sequence[Grant], by: Requester) -> None:
        """Keep the grants for good; doing so twice changes nothing. Raises Problem."""
