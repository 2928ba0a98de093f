"""Phase two: a model, with no tools, says how notes bear on facts. Also the read-only judge."""

from collections.abc import Sequence
from itertools import chain

from brain.fence import fence
from brain.model import Caller, Model, ask_json
from brain.prompt import packaged
from brain.values import Frozen
from memory.dream.operations import Note, Operations, consolidated, rewritable
from memory.facts import Fact
from memory.terms import terms

NOTES_AT_ONCE, FACTS_AT_ONCE, FACT_CHARS = 40, 200, 400


class Contradiction(Frozen):
    one: str
    other: str


class Contradictions(Frozen):
    contradictions: list[Contradiction]


async def consolidate(
    model: Model, caller: Caller, facts: list[Fact], notes: Sequence[Note]
) -> list[Fact]:
    """Every fact as it should be after these notes. Nothing is written."""
    for start in range(0, len(notes), NOTES_AT_ONCE):
        batch = notes[start : start + NOTES_AT_ONCE]
        news = "\n".join(
            f"{number}. ({max(note.evidence.values()):%F}) {note.text}"
            for number, note in enumerate(batch, 1)
        )
        text = f"{_listed(_nearest(facts, batch))}\n{fence('notes', news)}"
        system = packaged("memory.dream", "consolidate")
        answer = await ask_json(model, caller, system, text, Operations)
        facts = consolidated(facts, batch, answer.operations)
    return facts


async def contradictions(model: Model, caller: Caller, facts: list[Fact]) -> list[tuple[str, str]]:
    """Pairs of ids, among the facts seen most lately."""
    latest = sorted(facts, key=lambda fact: fact.last_seen)[-FACTS_AT_ONCE:]
    system = packaged("memory.dream", "judge")
    answer = await ask_json(model, caller, system, _listed(latest), Contradictions)
    pairs, ids = ((pair.one, pair.other) for pair in answer.contradictions), {f.id for f in latest}
    return [pair for pair in pairs if len(ids.intersection(pair)) == 2]


def _nearest(facts: list[Fact], notes: Sequence[Note]) -> list[Fact]:
    if len(facts) <= FACTS_AT_ONCE:
        return facts
    wanted = set(chain(*(terms(note.text) for note in notes)))
    return sorted(facts, key=lambda f: len(wanted & terms(f.text[:FACT_CHARS])))[-FACTS_AT_ONCE:]


def _listed(facts: list[Fact]) -> str:
    lines = (
        f"[{f.id}] ({f.topic or 'no topic'}; {f.status if rewritable(f) else 'fixed'}; "
        f"seen {f.confirmations}x, last {f.last_seen:%F}) {' '.join(f.text[:FACT_CHARS].split())}"
        for f in facts
    )
    return fence("facts", "\n".join(lines))
