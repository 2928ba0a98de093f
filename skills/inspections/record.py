"""What is stored of an inspection between runs, and the pure choice of what to tell now.

The new state and the report that it calls for are stored in one write, so a crash can neither
lose a change nor find it twice.
"""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from brain.people import Place, Scope
from brain.posts import Chart
from brain.storage import write_atomically
from brain.values import Frozen
from brain.words import Language, Problem, Words
from skills.inspections.findings import RANK, Finding, Severity, State, fingerprint
from skills.inspections.life import Change, worst_first

UNREADABLE = Words(
    "{path} is damaged, or from a newer guanjia. Delete it to start this inspection afresh.",
    "{path} 已损坏，或来自更新版本的 guanjia。删除它即可让这项巡检重新开始。",
)


class Report(Frozen):
    id: str
    name: str
    at: datetime
    to: Place
    scope: Scope
    language: Language
    items: tuple[Change, ...]  # worst first
    checks: int
    charts: tuple[Chart, ...] = ()
    late: datetime | None = None  # when it was due


class Snooze(Frozen):
    until: datetime
    severity: Severity  # a worse one is told all the same


class Record(Frozen):
    version: Literal[1] = 1
    state: State = State()
    to: str = ""  # who has been told of it
    ran: dict[str, datetime] = Field(default_factory=dict)  # the last due time, by clock kind
    unsent: tuple[Report, ...] = ()
    held: dict[str, Change] = Field(default_factory=dict)  # by `key_of`, as are the snoozes
    snoozed: dict[str, Snooze] = Field(default_factory=dict)
    history: tuple[tuple[str, str], ...] = ()  # a check's title, and a line that was reported

    @property
    def standing(self) -> dict[str, Finding]:
        found = (f for track in self.state.tracks.values() for f in track.findings.values())
        return {key_of(finding): finding for finding in found if finding.open or finding.flapping}


def key_of(finding: Finding) -> str:
    """Unlike a signature, it stays when the cause changes. But no news replaces other news."""
    symptom = finding.symptom
    return fingerprint(finding.title, symptom.subject, symptom.cause * (symptom.nature == "news"))


def quiet_until(hours: tuple[time, time] | None, local: datetime) -> datetime | None:
    if not hours:
        return None
    (start, end), now = hours, local.time()
    if not (start <= now < end if start <= end else now >= start or now < end):
        return None
    return datetime.combine(local.date() + timedelta(days=now >= end), end, local.tzinfo)


def choose(
    record: Record,
    changes: Sequence[Change],
    at: datetime,
    quiet: bool,
    everything: bool,
    unheard: bool = False,
) -> tuple[Record, list[Change]]:
    """What to report now, which is nothing unless something changed, and what is held for later.

    An open finding counts as a change when its snooze ends, or where it is `unheard` of.
    """
    snoozed = {key: snooze for key, snooze in record.snoozed.items() if snooze.until > at}
    woken = record.snoozed.keys() - snoozed.keys()
    owed, standing = dict(record.held), []
    for change in changes:
        key = key_of(change.finding)
        if change.wakes or ((unheard or key in woken) and key not in owed):
            owed[key] = change
        elif key in owed:
            owed[key] = change.model_copy(update={"status": owed[key].status})
        else:
            standing.append(change)

    def waits(key: str, change: Change) -> bool:
        severity = change.finding.severity
        muted = key in snoozed and RANK[severity] <= RANK[snoozed[key].severity]
        return not everything and (muted or (quiet and severity != "critical"))

    held = {key: change for key, change in owed.items() if waits(key, change)}
    told = [change for key, change in owed.items() if key not in held]
    items = sorted([*told, *standing], key=worst_first) if told or everything else []
    return record.model_copy(update={"held": held, "snoozed": snoozed}), items


class Records:
    def __init__(self, home: Path) -> None:
        self.folder = home / "inspections" / ".state"
        self._lock = asyncio.Lock()

    async def read(self, name: str) -> Record:
        return await asyncio.to_thread(self._read, self.folder / f"{name}.json")

    async def update(self, name: str, change: Callable[[Record], Record]) -> Record:
        async with self._lock:
            record = change(await self.read(name))
            path = self.folder / f"{name}.json"
            await asyncio.to_thread(lambda: write_atomically(path, record.model_dump_json()))
        return record

    def _read(self, path: Path) -> Record:
        try:
            return Record.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return Record()
        except ValidationError:
            raise Problem(UNREADABLE.format(path=path)) from None
