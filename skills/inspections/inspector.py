"""Keeps the clock in step with the files, and runs an inspection when it is due."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from brain.clock import Clock, Due
from brain.people import OWNER_SCOPE, Place, Scope
from brain.schedule import Schedule
from brain.values import id_from
from brain.words import Language, Problem, Words, joined
from skills.inspections import network
from skills.inspections.checker import Checker
from skills.inspections.checks import HttpCheck
from skills.inspections.file import Inspection, load_inspection, schedule_on
from skills.inspections.folder import DIGEST, RELEASE, RUN
from skills.inspections.life import Observation, advance
from skills.inspections.record import Record, Report, choose, key_of, quiet_until
from skills.inspections.report import charts_for, line_for
from skills.inspections.reporter import Reporter

log = logging.getLogger(__name__)

HISTORY = 300

BROKEN = Words("The inspection {name} is not running. {why}", "巡检 {name} 没有在运行。{why}")
NO_HEARTBEAT = Words(
    "The heartbeat of the inspection {name} could not be sent. {why}",
    "巡检 {name} 的心跳未能发出。{why}",
)


@dataclass
class Inspector:
    home: Path
    clock: Clock
    checker: Checker
    reporter: Reporter
    language: Callable[[Place, Scope], Language]
    remember: Callable[[Report, Mapping[str, str]], Awaitable[object]]  # texts by id
    warn: Callable[[Words], None]
    broken: dict[str, Words] = field(default_factory=dict)
    _stamps: Mapping[str, object] = field(default_factory=dict)
    _locks: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    async def follow(self, stamps: Mapping[str, object]) -> None:
        """Take up changed files. One that stays broken is told; a half-saved one is not."""
        for name, stamp in stamps.items():
            if name not in self._stamps or stamp != self._stamps[name]:
                if inspection := await self._load(name):
                    schedule_on(self.clock, inspection)
            elif name in self.broken:
                self.warn(self.broken[name])
        for entry in (e for kind in (RUN, DIGEST, RELEASE) for e in self.clock.entries(kind)):
            if entry.name not in stamps:
                with suppress(Problem):  # a file that takes this name later has told nobody yet
                    await self.reporter.records.update(
                        entry.name, lambda old: old.model_copy(update={"to": ""})
                    )
                self.clock.remove(entry.kind, entry.name)
        self.broken = {name: why for name, why in self.broken.items() if name in stamps}
        self._stamps = stamps

    def status(self) -> Words | None:
        return joined(self.broken.values())

    async def run(self, due: Due) -> None:
        name, records = due.entry.name, self.reporter.records
        async with self._locks[name]:
            if not (inspection := await self._load(name)):
                return
            record = await self._send(inspection, await records.read(name))  # left by a crash
            if record.ran.get(due.entry.kind) != due.at:
                id = id_from(due.entry.kind, name, due.at.timestamp())
                run, keep = id_from(self.home, id), records.folder / f"{name}.evidence"
                if due.again:
                    await self.checker.abandon(inspection, run)
                seen = await self.checker.observe(inspection, record.state, OWNER_SCOPE, keep, run)
                to, scope = await self.reporter.locate(inspection.to)
                blank = Report(
                    id=id,
                    name=name,
                    at=self.clock.now(),
                    to=to,
                    scope=scope,
                    language=self.language(to, scope),
                    items=(),
                    checks=len(seen),
                    late=due.at if due.late else None,
                )
                record = await records.update(
                    name, lambda old: self._judge(old, inspection, seen, due, blank)
                )
            self._wake_for_held(inspection, record)
            await self._send(inspection, record)
        await self._beat(inspection)

    def _judge(
        self,
        record: Record,
        inspection: Inspection,
        seen: Sequence[Observation],
        due: Due,
        blank: Report,
    ) -> Record:
        kind, zone = due.entry.kind, self.clock.zone
        state, changes = advance(record.state, seen, blank.at)
        quiet = bool(self._quiet_until(inspection, blank.at))
        record, items = choose(
            record, changes, blank.at, quiet, kind == DIGEST, unheard=record.to != inspection.to
        )
        charts = charts_for(state, inspection.checks, items, zone)
        report = blank.model_copy(update={"items": tuple(items), "charts": charts})
        unsent = (report,) if items or kind == DIGEST else ()
        ran = record.ran | {kind: due.at}
        update = {"state": state, "ran": ran, "unsent": unsent, "to": inspection.to}
        return record.model_copy(update=update)

    async def _send(self, inspection: Inspection, record: Record) -> Record:
        for report in record.unsent:
            await self.reporter.send(report, inspection, record)
            record = await self._file_away(report)
        return record

    async def _file_away(self, report: Report) -> Record:
        when, told = f"{report.at.astimezone(self.clock.zone):%Y-%m-%d %H:%M}", []
        texts = {}
        for item in (item for item in report.items if item.wakes):
            line = f"{when} {report.name}: {' '.join(line_for(report, item).split())}"
            told.append((item.finding.title, line))
            texts[f"{report.id}:{key_of(item.finding)}"] = (
                f"{line}\n{item.finding.symptom.evidence}"
            )
        try:
            await self.remember(report, texts)
        except Exception:  # a broken index must not hold up the next check
            log.exception("findings could not be added to memory")

        def sent(record: Record) -> Record:
            history = (*record.history, *told)[-HISTORY:]
            return record.model_copy(update={"unsent": (), "history": history})

        return await self.reporter.records.update(report.name, sent)

    def _wake_for_held(self, inspection: Inspection, record: Record) -> None:
        """What is held comes when its time is up, however seldom the inspection runs."""
        times = [snooze.until for snooze in record.snoozed.values()]
        if record.held.keys() - record.snoozed.keys():
            now = self.clock.now()
            times.append(self._quiet_until(inspection, now) or now)
        if times:
            soonest = min(times)
            at = Schedule(text="", at=soonest)
            self.clock.set(RELEASE, inspection.name, at, at_once=soonest <= self.clock.now())

    async def _beat(self, inspection: Inspection) -> None:
        if not inspection.heartbeat:
            return
        ping = HttpCheck(kind="http", url=inspection.heartbeat)
        try:
            symptoms = (await network.service(ping, self.checker.http, None)).symptoms
            why = symptoms[0].summary if symptoms else None
        except Problem as problem:
            why = problem.words
        if why:
            self.warn(NO_HEARTBEAT.format(name=inspection.name, why=why))

    async def _load(self, name: str) -> Inspection | None:
        try:
            inspection = await asyncio.to_thread(load_inspection, self.home, name)
        except (Problem, OSError) as error:
            why = error.words if isinstance(error, Problem) else error
            self.broken[name] = BROKEN.format(name=name, why=why)
            return None
        self.broken.pop(name, None)
        return inspection

    def _quiet_until(self, inspection: Inspection, at: datetime) -> datetime | None:
        return quiet_until(inspection.quiet_hours, at.astimezone(self.clock.zone))
