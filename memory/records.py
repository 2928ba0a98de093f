"""What search looks through, and what it finds."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from brain.people import Scope

Kind = Literal["fact", "message", "summary", "note", "finding"]
BUTLER = "guanjia"  # the speaker of a reply


@dataclass(frozen=True, slots=True)
class Record:
    id: str  # a message's is "<thread>:<seq>", which is how facts cite it
    scope: Scope
    text: str
    kind: Kind = "message"
    thread: str = ""  # records of one thread are neighbours, in the order that they were added
    speaker: str = ""
    at: datetime | None = None

    @property
    def key(self) -> str:
        """What makes it the same record. Two imported files may well use the same ids."""
        return f"{self.id}#{digest(self.text)}" if self.kind == "note" else self.id

    @property
    def seq(self) -> int:
        """The journal event that a message is, or the last that a summary covers."""
        return int(self.id.rpartition(":")[2].removesuffix("s"))


@dataclass(frozen=True, slots=True)
class Hit:
    record: Record
    score: float  # comparable within one search only


def summary_id(thread: str, seq: int) -> str:
    return f"{thread}:{seq}s"


def digest(text: str) -> str:
    """Recognises a text, whatever its spacing, without holding it."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:16]
