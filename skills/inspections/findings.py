"""What a check sees, and what is remembered of it between runs."""

import hashlib
import re
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Literal

from pydantic import Field

from brain.values import Frozen, Json
from brain.words import Words

Severity = Literal["info", "warning", "critical"]
RANK: dict[Severity, int] = {"info": 0, "warning": 1, "critical": 2}

# A state ends when a run does not see it, an error in a log after a quiet day, and news at once.
Nature = Literal["state", "recurring", "news"]
BLIND = "cannot check"  # the subject of the finding that a check could not run

_VOLATILE = re.compile(
    r"(?:/private)?(?:/tmp|/var/tmp|/var/folders|/dev/shm)/[^\s'\"]*"
    r"|\d{4}-?\d\d-?\d\dT[\d:.,]+Z?"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|\b(?:[a-z_-]{0,20}(?:[_-]id|(?-i:Id|ID))|(?:uu|req|trace|span)?id)[\"']?[=:] ?[\"']?[\w-]+"
    r"|(?<![a-z0-9])(?:[0-9a-f]{7,}|(?=[a-z]*\d+[a-z]+\d|[a-z]*\d{3})[a-z0-9]{5,})(?![a-z0-9])"
    r"|\b(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|[ap]m)\b"
    r"|(?<![a-z0-9])\d[a-z0-9]*(?: (?:second|minute|hour|day|week|month|year)s?\b)?",
    re.I | re.A,
)


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


def gist(text: str) -> str:
    """The distinct lines of a text, without times, numbers, ids, hashes and temp paths."""
    text = _VOLATILE.sub("#", re.sub(r"\x1b\[[\d;]*m", "", text))
    lines = {" ".join(re.sub(r"#[#\s:.,/+-]*", "# ", line).split()) for line in text.splitlines()}
    return "\n".join(sorted(lines - {""}))


class Symptom(Frozen):
    """The summary and the evidence may quote what was checked, so they are untrusted text."""

    summary: Words
    subject: str = ""  # which of the check's things it is about, such as one pull request
    cause: str = ""  # when this changes, the same subject has a new problem
    evidence: str = ""  # empty keeps the last evidence of the same cause
    url: str = ""
    nature: Nature = "state"
    mild: bool = False  # never more than a warning


class Reading(Frozen):
    """What one run of one check saw. No symptoms means that it is fine."""

    symptoms: tuple[Symptom, ...] = ()
    value: float | None = None  # for the trend
    unit: str = ""
    cursor: Json | None = None  # where the next run goes on; None keeps the last

    @property
    def blind(self) -> bool:
        return any(symptom.subject == BLIND for symptom in self.symptoms)


Probe = Callable[[Json, Json], Awaitable[Reading]]  # a plugin's check: gets options and cursor


class Finding(Frozen):
    title: str  # of its check
    signature: str
    severity: Severity
    symptom: Symptom
    since: datetime
    seen: datetime
    streak: int = 0  # runs in a row that saw it
    open: bool = False  # not while it is below its threshold, nor once it is resolved
    flapping: bool = False
    flips: tuple[int, ...] = ()  # the recent runs in which it came, went or changed


class Track(Frozen):
    """All that is remembered of one check."""

    runs: int = 0
    findings: dict[str, Finding] = Field(default_factory=dict)  # by subject
    cursor: Json = Field(default_factory=dict)
    trend: tuple[tuple[datetime, float], ...] = ()
    unit: str = ""


class State(Frozen):
    """All that is remembered of one inspection."""

    version: Literal[1] = 1
    tracks: dict[str, Track] = Field(default_factory=dict)  # by the check's key

    def of(self, key: str) -> Track:
        return self.tracks.get(key, Track())


def reading(*symptoms: Symptom | None, value: float | None = None, unit: str = "") -> Reading:
    return Reading(symptoms=tuple(filter(None, symptoms)), value=value, unit=unit)
