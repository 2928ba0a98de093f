"""The only ways in which a model may change facts, and the rules that hold whatever it asks.

Pure, and about no kind of source in particular. An operation cites notes, and code carries their
evidence into the fact, so a fact cannot cite what does not exist.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal, assert_never

from pydantic import Field, StringConstraints

from brain.values import Frozen, id_from
from memory.facts import Fact, Superseded
from memory.records import digest

SETTLED = 3  # confirmations from which a fact yields only to as much evidence
FADES_AFTER = timedelta(days=90)

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


class Note(Frozen):
    """Something newly learned. Whoever makes one has checked its evidence."""

    text: str
    evidence: dict[str, datetime]  # source items, with their times
    by: str = ""  # as in a fact


class Add(Frozen):
    """No fact covers these notes yet."""

    op: Literal["add"]
    topic: Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)]
    text: Text
    notes: list[int]


class Confirm(Frozen):
    """The notes say what a fact already says."""

    op: Literal["confirm"]
    fact: str
    notes: list[int]


class Supersede(Frozen):
    """The notes correct or extend a fact, whose text becomes this."""

    op: Literal["supersede"]
    fact: str
    text: Text
    notes: list[int]


class Merge(Frozen):
    """These facts are about one thing, and become one with this text."""

    op: Literal["merge"]
    facts: list[str] = Field(min_length=2)
    text: Text


class MarkDormant(Frozen):
    """The notes show that a fact no longer holds, and nothing takes its place."""

    op: Literal["dormant"]
    fact: str
    notes: list[int]


Operation = Add | Confirm | Supersede | Merge | MarkDormant


class Operations(Frozen):
    operations: list[Operation]


def rewritable(fact: Fact) -> bool:
    """Not a person's own text; nor a shared one, where new words would reach other readers."""
    return fact.origin in ("dream", "agent") and not fact.shared


def consolidated(
    facts: Iterable[Fact], notes: Sequence[Note], operations: Iterable[Operation]
) -> list[Fact]:
    """Every fact, after those operations that the rules allow. Notes are numbered from 1."""
    known = {fact.id: fact for fact in facts}
    for operation in operations:
        known |= {fact.id: fact for fact in _changes(known, notes, operation)}
    return list(known.values())


def faded(fact: Fact, at: datetime) -> Fact:
    """What was noted on a person's word stays: they take it to be remembered."""
    stale = fact.confirmations < 2 and at - fact.last_seen > FADES_AFTER and not fact.heard
    return fact.changed(status="dormant") if stale and rewritable(fact) else fact


def founded(note: Note, topic: str = "") -> Fact:
    first, last = min(note.evidence.values()), max(note.evidence.values())
    return Fact(
        id=id_from(note.text, min(note.evidence)),
        text=note.text,
        topic=topic,
        origin="dream",
        by=note.by,
        sources=tuple(note.evidence),
        first_seen=first,
        last_seen=last,
        confirmations=len(note.evidence),
    )


def _changes(known: dict[str, Fact], notes: Sequence[Note], operation: Operation) -> list[Fact]:
    if isinstance(operation, Merge):
        parts = [known[id] for id in dict.fromkeys(operation.facts) if id in known]
        return _merged(parts, operation.text)
    cited = [notes[n - 1] for n in operation.notes if 0 < n <= len(notes)]
    evidence = {source: at for note in cited for source, at in note.evidence.items()}
    if not evidence:
        return []
    note = Note(text=getattr(operation, "text", ""), evidence=evidence, by=cited[0].by)
    fact = None if isinstance(operation, Add) else known.get(operation.fact)
    match operation:
        case Add():
            return _added(known, note, operation.topic)
        case Confirm():
            return [_confirmed(fact, note)] if fact else []
        case MarkDormant():
            return [fact.changed(status="dormant")] if fact and _yields(fact, note) else []
        case Supersede() if fact and fact.text != note.text and _yields(fact, note):
            new = founded(note)
            replaced = fact.superseded(note.text, new.sources, new.last_seen)
            return [replaced.changed(origin="dream", confirmations=new.confirmations)]
        case Supersede() if fact and max(evidence.values()) < fact.last_seen:
            return []  # old news
        case Supersede():  # it stands beside the fact, where it can gather evidence of its own
            return _added(known, note, fact.topic if fact else "")
        case _:
            assert_never(operation)


def _yields(fact: Fact, note: Note) -> bool:
    newer = max(note.evidence.values()) >= fact.last_seen
    return (
        rewritable(fact) and newer and fact.by == note.by and _gives_way(fact, len(note.evidence))
    )


def _gives_way(fact: Fact, confirmations: int) -> bool:
    return fact.confirmations < SETTLED or confirmations >= fact.confirmations


def _added(known: dict[str, Fact], note: Note, topic: str) -> list[Fact]:
    new = founded(note, topic)
    alike = (f for f in known.values() if (digest(f.text), f.by) == (digest(new.text), new.by))
    if same := next(alike, None):
        return [_confirmed(same, note)]
    return [] if new.id in known else [new]


def _confirmed(fact: Fact, note: Note) -> Fact:
    if fact.origin != "owner":  # a file written by hand stays as it is, to the byte
        for source, at in note.evidence.items():
            fact = fact.confirmed((source,), at)
    return fact


def _merged(parts: list[Fact], text: str) -> list[Fact]:
    """The parts that are merged away go dormant. A merge is no evidence, so it confirms nothing."""
    support = max((part.confirmations for part in parts if part.text == text), default=0)
    if len(parts) < 2 or not all(
        rewritable(part) and part.by == parts[0].by and _gives_way(part, support) for part in parts
    ):
        return []
    first, *others = sorted(parts, key=lambda part: part.text != text)
    last_seen = max(part.last_seen for part in parts)
    earlier = (Superseded(text=part.text, until=last_seen) for part in parts if part.text != text)
    whole = first.changed(
        text=text,
        sources=tuple(dict.fromkeys(source for part in parts for source in part.sources)),
        first_seen=min(part.first_seen for part in parts),
        last_seen=last_seen,
        confirmations=support or min(part.confirmations for part in parts),
        status="active",
        history=(*first.history, *earlier),
    )
    return [whole, *(other.changed(status="dormant") for other in others)]
