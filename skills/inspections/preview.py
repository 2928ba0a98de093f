"""Runs an inspection for someone who is looking: nothing is stored, sent or explained."""

from pathlib import Path

from brain.people import OWNER_SCOPE, TERMINAL
from brain.values import now
from brain.words import Language
from skills.inspections.checker import Checker
from skills.inspections.file import Inspection
from skills.inspections.life import advance
from skills.inspections.record import Records, Report


async def preview(
    home: Path, inspection: Inspection, checker: Checker, language: Language
) -> Report:
    state = (await Records(home).read(inspection.name)).state
    seen = await checker.observe(inspection, state, OWNER_SCOPE)
    # Thresholds spare people a passing fault. Whoever asks now wants to know of it.
    eager = [(check.model_copy(update={"after": 1}), reading) for check, reading in seen]
    _, changes = advance(state, eager, at := now())
    return Report(
        id="",
        name=inspection.name,
        at=at,
        to=TERMINAL,
        scope=OWNER_SCOPE,
        language=language,
        items=tuple(changes),
        checks=len(seen),
    )
