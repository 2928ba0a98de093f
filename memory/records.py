"""What search looks through, and what it finds."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from brain.people import Scope

Kind = Literal["fact", "message", "summary", "note", "finding"]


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


@dataclass(frozen=True, slots=True)
class Hit:
    record: Record
    score: float  # comparable within one search only


def digest(text: str) -> str:
    """Recognises a text, whatever its spacing, without holding it."""
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:16]
