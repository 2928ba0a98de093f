"""The life of findings, as a pure function: a run that is not stored has changed nothing."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Literal

from brain.values import Frozen
from skills.inspections.checks import BaseCheck
from skills.inspections.findings import (
    RANK,
    Finding,
    Reading,
    State,
    Symptom,
    Track,
    fingerprint,
)

FLAPPING_FLIPS, FLAPPING_RUNS = 5, 12
CALM_RUNS = 5
QUIET = timedelta(hours=24)
MAX_POINTS = 288
MAX_FINDINGS = 1200  # of one check; the longest unseen are forgotten

Status = Literal["new", "flapping", "open", "resolved"]
Observation = tuple[BaseCheck, Reading]


class Change(Frozen):
    status: Status
    finding: Finding

    @property
    def wakes(self) -> bool:
        """Whether it is worth a report by itself."""
        return self.status != "open"


def advance(
    state: State, observations: Sequence[Observation], at: datetime
) -> tuple[State, list[Change]]:
    """The next state, and every finding to report, worst first. Unlisted checks are forgotten."""
    tracks, changes = {}, []
    for check, reading in observations:
        tracks[check.key], own = _advance(state.of(check.key), check, reading, at)
        changes += own
    return State(tracks=tracks), sorted(changes, key=worst_first)


def worst_first(change: Change) -> tuple[bool, int, bool]:
    return change.status == "resolved", -RANK[change.finding.severity], not change.wakes


def _advance(
    track: Track, check: BaseCheck, reading: Reading, at: datetime
) -> tuple[Track, list[Change]]:
    run, blind = track.runs + 1, reading.blind
    symptoms = {symptom.subject: symptom for symptom in reading.symptoms}
    findings, changes = {}, []
    for subject in symptoms | track.findings:
        old, symptom = track.findings.get(subject), symptoms.get(subject)
        status: Status | None
        if old and not symptom and _stands(old, blind, at):
            finding, status = old, "open" if old.open or old.flapping else None
        else:
            finding, status = _judge(old, _sighting(old, symptom, check, at), run)
        if status:
            changes.append(Change(status=status, finding=finding))
        remembered = finding.streak or finding.flips or finding.flapping
        if remembered and finding.symptom.nature != "news":
            findings[subject] = finding
    point = () if reading.value is None else ((at, reading.value),)
    return Track(
        runs=run,
        findings=dict(islice(findings.items(), MAX_FINDINGS)),
        cursor=track.cursor if reading.cursor is None else reading.cursor,
        trend=(track.trend + point)[-MAX_POINTS:],
        unit=reading.unit or track.unit,
    ), changes


def _stands(old: Finding, blind: bool, at: datetime) -> bool:
    """Whether a finding that this run did not see is left as it is."""
    return blind or (old.symptom.nature == "recurring" and at - old.seen < QUIET)


def _sighting(
    old: Finding | None, symptom: Symptom | None, check: BaseCheck, at: datetime
) -> Finding:
    """The finding as this run alone leaves it."""
    if not symptom:
        assert old
        return old.model_copy(update={"streak": 0, "open": False})
    signature = fingerprint(check.key, symptom.subject, symptom.cause)
    if old and old.signature == signature and not symptom.evidence:
        symptom = symptom.model_copy(update={"evidence": old.symptom.evidence})
    streak = (old.streak if old else 0) + 1
    return Finding(
        title=check.title,
        signature=signature,
        severity="warning" if symptom.mild and check.severity == "critical" else check.severity,
        symptom=symptom,
        since=old.since if old and (old.streak or old.flapping) else at,
        seen=at,
        streak=streak,
        open=streak >= check.after or symptom.nature != "state" or bool(old and old.open),
    )


def _judge(old: Finding | None, new: Finding, run: int) -> tuple[Finding, Status | None]:
    """A subject whose cause changes is new again, and is not said to be resolved."""
    flipped = (old.signature if old and old.open else "") != (new.signature if new.open else "")
    flips = [flip for flip in (old.flips if old else ()) if run - flip < FLAPPING_RUNS]
    flips += [run] * flipped
    turned: Status = "new" if new.open else "resolved"
    status: Status | None
    severity, flapping = new.severity, False
    if old and old.flapping and flips and run - flips[-1] < CALM_RUNS:
        severity, flapping = max(old.severity, new.severity, key=RANK.__getitem__), True
        status = "open" if severity == old.severity else "flapping"  # getting worse is told
    elif old and old.flapping:
        status, flips = turned, []
    elif flipped and len(flips) >= FLAPPING_FLIPS:
        status, flapping = "flapping", True
    else:
        status = turned if flipped else "open" if new.open else None
    update = {"flips": tuple(flips), "flapping": flapping, "severity": severity}
    return new.model_copy(update=update), status
