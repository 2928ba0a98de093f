"""Phase one: a model reads a stretch of conversation, and code checks what it claims to find."""

import re
from collections.abc import Sequence
from datetime import tzinfo
from typing import Literal, NamedTuple

from brain.fence import fence
from brain.model import Caller, Model, ask_json
from brain.people import Requester
from brain.prompt import packaged
from brain.values import Frozen
from memory.dream.operations import Note, Text, founded
from memory.facts import LOG, Fact
from memory.records import Record
from memory.terms import grounding

GROUNDED = 1 / 3  # the share of a fact's terms that the person's own words must hold
_RELATIVE = re.compile(
    r"\b(today|tonight|tomorrow|yesterday|ago|(next|last|this) (week|month|year|\w+day))\b"
    r"|[今明昨前后][天晚年]|[上下本这]个?(周|星期|月)|去年",
    re.I,
)


class Line(NamedTuple):
    record: Record
    by: Requester | None  # None for a reply


class Finding(Frozen):
    kind: Literal["fact", "decision", "incident", "solution", "task"]
    text: Text
    lines: list[int]


class Findings(Frozen):
    findings: list[Finding]


async def extract(
    model: Model, caller: Caller, lines: Sequence[Line], zone: tzinfo
) -> tuple[list[Note], list[Fact]]:
    """Notes for phase two, and entries for the work log."""
    text = "\n".join(
        f"{number}. [{record.at and record.at.astimezone(zone):%a %F %R}] "
        + " ".join(f"{record.speaker} ({'person' if by else 'assistant'}): {record.text}".split())
        for number, (record, by) in enumerate(lines, 1)
    )
    system = packaged("memory.dream", "extract")
    answer = await ask_json(model, caller, system, fence("conversation", text), Findings)
    checked = [(f.kind, note) for f in answer.findings if (note := _checked(f, lines, zone))]
    log = [_entry(kind, note, zone) for kind, note in checked if kind != "fact"]
    return [note for kind, note in checked if kind == "fact"], log


def _checked(finding: Finding, lines: Sequence[Line], zone: tzinfo) -> Note | None:
    """A reply may repeat what a page said, so it is evidence for the work log alone."""
    cited = [lines[n - 1] for n in finding.lines if 0 < n <= len(lines)]
    if finding.kind == "fact":
        cited = [line for line in cited if line.by]
    if grounding(finding.text, " ".join(f"{r.speaker} {r.text}" for r, _ in cited)) < GROUNDED:
        return None
    evidence = {record.id: record.at for record, _ in cited if record.at}
    text = " ".join(finding.text.split())
    if _RELATIVE.search(text):
        text += f" ({max(evidence.values()).astimezone(zone):%F})"
    others = (by.id for _, by in cited if by and by.role != "owner")
    return Note(text=text, evidence=evidence, by=next(others, ""))


def _entry(kind: str, note: Note, zone: tzinfo) -> Fact:
    fact = founded(note, f"work log, {kind}")
    return fact.changed(id=f"{LOG}{fact.last_seen.astimezone(zone):%F}-{fact.id[:6]}")
