"""How far one scope's dreaming has come. Each step replaces the file whole."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field

from brain.values import Frozen
from memory.dream.operations import Note
from memory.facts import Fact

NIGHT = timedelta(hours=20)
WEEK = timedelta(days=6, hours=12)
MAX_NIGHTS = 8  # between tries, while they fail

Phase = Literal["extract", "consolidate"]
Verb = Literal["added", "logged", "rewritten", "confirmed", "dormant"]


class Change(Frozen):
    before: Fact | None
    after: Fact

    @property
    def verb(self) -> Verb:
        if not self.before:
            return "logged" if self.after.logged else "added"
        if self.after.text != self.before.text:
            return "rewritten"
        return "confirmed" if self.after.status == "active" else "dormant"


class Report(Frozen):
    """Holds only ids, so what is forgotten before the morning is not shown then."""

    id: str
    changes: dict[str, Verb] = Field(default_factory=dict)
    contradictions: Sequence[tuple[str, str]] = ()


class Progress(BaseModel):
    version: Literal[1] = 1
    read: dict[str, int] = {}  # by thread, the last journal event that phase one has seen
    sizes: dict[str, int] = {}  # of the journals that it has read to their end
    notes: list[Note] = []  # found, and waiting for phase two
    log: list[Fact] = []
    plan: tuple[str, list[Change]] | None = None  # a dream's id, and what it is about to write
    reports: list[Report] = []  # not yet shown
    tried: datetime | None = None
    dreamed: datetime | None = None
    judged: datetime | None = None
    failures: int = 0  # tries in a row
    unusable: dict[Phase, int] = {"extract": 0, "consolidate": 0}  # answers to the same input

    def rested(self, at: datetime) -> bool:
        nights: int = min(2 ** max(self.failures - 1, 0), MAX_NIGHTS)
        return not self.tried or at - self.tried >= NIGHT + timedelta(days=nights - 1)
