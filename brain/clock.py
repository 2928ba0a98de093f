"""The one scheduler: named entries in our own table, and APScheduler to wake us for them.

A run is noted before its handler is called and crossed out afterwards. After a crash it is
therefore called again with the same due time, from which the handler makes its keys.
"""

import asyncio
import importlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from brain.schedule import Schedule
from brain.sqlite import Database, Migrations
from brain.storage import is_full, open_database
from brain.values import Frozen, Json, now
from brain.words import Problem, Words

log = logging.getLogger(__name__)

LATE = timedelta(minutes=2)
LOOK_SECONDS = 3  # for what another process changed, and for a machine that slept
START_SECONDS = 2  # waiting messages come before APScheduler's import
RETRY_SECONDS = 30

FAILED = Words("The scheduled {kind} {name} failed: {why}", "定时任务 {name}（{kind}）失败：{why}")

migrations = Migrations("clock")


@migrations()
def create(db: Database) -> None:
    db.executescript("""
        create table entries (
            kind text, name text, wake real, entry text, primary key (kind, name)
        );
        create index by_wake on entries (wake);
    """)


class Entry(Frozen):
    kind: str  # names its handler
    name: str
    schedule: Schedule
    data: Json = Field(default_factory=dict)  # for the handler
    since: datetime
    zone: str  # in which `next` was worked out
    next: datetime | None  # None while paused, or once a one-off has begun
    paused: bool = False
    running: datetime | None = None  # the due time of a run that has not finished
    last: datetime | None = None
    error: str = ""  # of the last run


@dataclass(frozen=True)
class Due:
    entry: Entry
    at: datetime  # of the first run that was missed, where several were
    late: bool
    again: bool = False  # it had begun before a crash


class Clock:
    """Any process may change entries. One calls `serve`."""

    def __init__(
        self,
        path: Path,
        zone: tzinfo,
        warn: Callable[[Words], None],
        now: Callable[[], datetime] = now,
    ) -> None:
        self.zone, self.now, self._path, self._warn = zone, now, path, warn
        self.handlers: dict[str, Callable[[Due], Awaitable[object]]] = {}  # by kind
        self.running: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._changed: Callable[[], object] = lambda: None

    def set(
        self,
        kind: str,
        name: str,
        schedule: Schedule,
        data: Json | None = None,
        at_once: bool = False,
    ) -> Entry:
        """An entry that has this schedule already keeps its next run, so a miss is caught up."""
        moment = self.now()

        def change(old: Entry | None) -> Entry:
            fields = {**dict(old or ()), "kind": kind, "name": name, "data": data or {}}
            if not old or old.schedule != schedule:
                first = moment if at_once else schedule.after(moment, self.zone, moment)
                fields |= {"schedule": schedule, "since": moment, "zone": str(self.zone)}
                fields["next"] = None if old and old.paused else first
            return Entry(**fields)

        entry = self._change(kind, name, change)
        assert entry
        return entry

    def pause(self, kind: str, name: str, paused: bool = True) -> Entry | None:
        """Runs missed meanwhile are not caught up, but for a one-off's."""

        def change(old: Entry | None) -> Entry | None:
            if not old or old.paused == paused:
                return old
            due = None if paused else old.schedule.at or self._after(old, self.now())
            return old.model_copy(update={"paused": paused, "next": due})

        return self._change(kind, name, change)

    def note(self, kind: str, name: str, error: str) -> None:
        """The outcome of work that a handler only started."""
        self._change(kind, name, lambda old: old and old.model_copy(update={"error": error}))

    def remove(self, kind: str, name: str) -> None:
        self._change(kind, name, lambda _: None)

    def get(self, kind: str, name: str) -> Entry | None:
        return next(iter(self._select("kind = ? and name = ?", kind, name)), None)

    def entries(self, kind: str) -> list[Entry]:
        return self._select("kind = ? order by wake is null, wake", kind)

    def overdue(self) -> list[Entry]:
        return self._select("wake <= ? order by wake", self.now().timestamp())

    def skip(self, entry: Entry) -> None:
        """Drop its overdue runs, as after a backup is restored."""

        def change(old: Entry | None) -> Entry | None:
            return old and _ended(self._begun(old.model_copy(update={"running": None})), "")

        self._change(entry.kind, entry.name, change)

    def tick(self) -> datetime | None:
        """Start whatever is due and not running. Returns when there will be more."""
        moment = self.now().timestamp()
        for entry in self.overdue():
            if (key := (entry.kind, entry.name)) not in self.running and key[0] in self.handlers:
                self.running[key] = asyncio.create_task(self._run(*key, bool(entry.running)))
        [(wake,)] = self._db.execute("select min(wake) from entries where wake > ?", [moment])
        return datetime.fromtimestamp(wake, UTC) if wake else None

    async def serve(self) -> None:
        for entry in self._select("json_extract(entry, '$.zone') != ?", str(self.zone)):
            self._change(entry.kind, entry.name, lambda old: old and self._moved(old))
        self._changed = self.tick
        try:
            self.tick()
            await asyncio.sleep(START_SECONDS)
            await self._keep_time()
        finally:
            self._changed = lambda: None
            for task in self.running.values():
                task.cancel()

    async def _keep_time(self) -> None:
        module = await asyncio.to_thread(importlib.import_module, "apscheduler.schedulers.asyncio")
        logging.getLogger("apscheduler").setLevel(logging.CRITICAL)  # to it, a shutdown is an error
        defaults = {"misfire_grace_time": None}  # or a busy second would drop a run
        scheduler = module.AsyncIOScheduler(timezone=UTC, job_defaults=defaults)

        async def ring() -> None:
            try:
                arm()
            except Exception:
                log.exception("the schedule could not be read")

        def arm() -> None:
            if wake := self.tick():
                scheduler.add_job(ring, "date", run_date=wake, id="next", replace_existing=True)

        scheduler.start()
        try:
            scheduler.add_job(ring, "interval", seconds=LOOK_SECONDS)
            self._changed = arm
            arm()
            await asyncio.Event().wait()
        finally:
            scheduler.shutdown(wait=False)

    async def _run(self, kind: str, name: str, again: bool) -> None:
        try:
            entry = self._change(kind, name, lambda old: old and self._begun(old), flush=False)
            if entry and entry.running:
                late = self.now() - entry.running > LATE
                error = await self._call(Due(entry, entry.running, late, again))
                self._change(kind, name, lambda old: old and _ended(old, error), flush=False)
        except Exception:  # most likely a full disk; the run stays noted
            log.exception("the scheduled %s %s is held up", kind, name)
            await asyncio.sleep(RETRY_SECONDS)
        finally:
            del self.running[kind, name]
        self._changed()

    async def _call(self, due: Due) -> str:
        """Returns what went wrong, which the owner is told."""
        entry, year = due.entry, due.at.astimezone(self.zone).year
        years_first = not entry.last or entry.last.astimezone(self.zone).year != year
        if years_first and (caveat := entry.schedule.caveat(due.at, self.zone)):
            self._warn(caveat)
        try:
            await self.handlers[entry.kind](due)
        except Exception as error:
            if is_full(error):
                raise
            if not isinstance(error, Problem):
                log.exception("the scheduled %s %s failed", entry.kind, entry.name)
            why = error.words if isinstance(error, Problem) else repr(error)
            self._warn(FAILED.format(kind=entry.kind, name=entry.name, why=why))
            return str(error) or repr(error)
        return ""

    def _begun(self, entry: Entry) -> Entry:
        moment = self.now()
        if entry.running or not entry.next or entry.next > moment:
            return entry
        update = {"running": entry.next, "next": self._after(entry, moment), "error": ""}
        return entry.model_copy(update=update)

    def _moved(self, entry: Entry) -> Entry:
        """9:00 stays 9:00 when the owner's zone changes."""
        ahead = entry.next and entry.next > self.now()
        due = self._after(entry, self.now()) if ahead else entry.next
        return entry.model_copy(update={"zone": str(self.zone), "next": due})

    def _after(self, entry: Entry, moment: datetime) -> datetime | None:
        return entry.schedule.after(moment, self.zone, entry.since)

    def _change(
        self,
        kind: str,
        name: str,
        change: Callable[[Entry | None], Entry | None],
        flush: bool = True,
    ) -> Entry | None:
        """A power cut can only repeat a run's own notes, so those need no flush."""
        self._db.execute("begin immediate")
        with self._db.conn:
            new = change(old := self.get(kind, name))
            if new == old:
                return new
            if new:
                wake = 0 if new.running else new.next and new.next.timestamp()
                row = kind, name, wake, new.model_dump_json()
                self._db.conn.execute("replace into entries values (?,?,?,?)", row)
            else:
                self._db.conn.execute(
                    "delete from entries where (kind, name) = (?,?)", [kind, name]
                )
        if flush:
            self._db.execute("pragma wal_checkpoint")
            self._changed()
        return new

    def _select(self, where: str, *values: Any) -> list[Entry]:
        rows = self._db.execute(f"select entry from entries where {where}", values)
        return [Entry.model_validate_json(entry) for (entry,) in rows]

    @cached_property
    def _db(self) -> Database:
        return open_database(self._path, migrations, durable=False)


def _ended(entry: Entry, error: str) -> Entry | None:
    """A one-off goes once it has run, unless it failed."""
    error = error or entry.error
    if entry.schedule.at and not (entry.next or error):
        return None
    return entry.model_copy(update={"running": None, "last": entry.running, "error": error})
