"""The `remember` and `recall` tools. Neither takes a scope: it is the turn's, and code's to set."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from brain.context import Context
from brain.fence import unfenced
from brain.gate import Touch
from brain.items import Item, Returned, Said
from brain.people import is_group
from brain.tools import Result, Tool
from brain.values import now
from memory.keeper import Keeper
from skills.remembering.memories import Memories
from skills.remembering.showing import listed

if TYPE_CHECKING:
    from memory.facts import Fact

HITS, DAYS_RECORDS, DAYS_CHARS = 10, 2000, 14_000

GROUNDED = 1 / 2  # the share of a note's terms that the person's own words must hold

REMEMBERED = "Remembered."
NOTED = "Kept as your own note, which recall finds. The profile takes only what the person said."
MORE = "More was said on these days than fits. Ask for fewer days, or search by query."


class Remember(BaseModel):
    """Keep a lasting fact or wish for later conversations. People remove one with /forget."""

    text: str = Field(description="An exact quote of the person's words, where possible")


class Recall(BaseModel):
    """Search memory and past chats by `query`, or read whole days, work log first."""

    query: str = ""
    since: date | None = None
    until: date | None = None


def remember_words(keeper: Keeper, context: Context, text: str, *sources: str) -> Fact:
    """Keep what the requester wrote themselves."""
    return keeper.store.remember(context.scope, text, sources, **_whose(context))


def memory_tools(
    memories: Memories, history: Callable[[Context], Sequence[Item]]
) -> list[Tool[Any]]:
    keeper = memories.keeper

    async def remember(wanted: Remember, context: Context) -> str:
        items = list(history(context))
        return await keeper.run(lambda: _remembered(keeper, wanted.text, context, items))

    async def recall(wanted: Recall, context: Context) -> Result:
        await memories.feed()
        return await keeper.run(lambda: _recalled(keeper, wanted, context))

    def writes(wanted: Remember, _: Context) -> list[Touch]:
        return [Touch(permission="memory.write", target=wanted.text, routine=True)]

    def reads(wanted: Recall, _: Context) -> list[Touch]:
        return [Touch(permission="memory.read", target=wanted.query, reads=True, routine=True)]

    return [
        Tool("remember", Remember, writes, remember, repeatable=True),
        Tool("recall", Recall, reads, recall),
    ]


def _whose(context: Context) -> dict[str, Any]:
    person = context.requester
    topic = person.name if is_group(context.scope) else ""  # or nobody would know who "I" is
    return {"topic": topic, "by": "" if person.role == "owner" else person.id}


def _remembered(keeper: Keeper, text: str, context: Context, history: Sequence[Item]) -> str:
    """A quote is the person's wish. A rewording is data, and counts only if they bear it out."""
    from memory.facts import Fact
    from memory.terms import grounding

    spoken = [item for item in history if isinstance(item, Said) and item.words]
    quoting = [item for item in spoken if _holds(item.words, text)]
    sources = tuple(f"{context.thread}:{item.seq}" for item in (quoting or spoken)[-1:])
    if _holds(context.words, text):
        remember_words(keeper, context, text, *sources)
        return REMEMBERED
    heard = bool(sources) and (
        not any(map(_from_outside, history)) or grounding(text, context.words) >= GROUNDED
    )
    note = Fact(text=text, sources=sources, confirmations=int(heard), **_whose(context))
    keeper.store.note(context.scope, note)
    return REMEMBERED if heard else NOTED


def _from_outside(item: Item) -> bool:
    if isinstance(item, Said):
        return not item.brief and bool(item.images or unfenced(item.text) != item.text)
    return isinstance(item, Returned) and item.text != REMEMBERED


def _holds(words: str, text: str) -> bool:
    return " ".join(text.casefold().split()).rstrip(".。") in " ".join(words.casefold().split())


def _recalled(keeper: Keeper, wanted: Recall, context: Context) -> Result:
    scope, groups = context.scope, context.requester.role == "owner"
    days = wanted.since and sorted(
        [wanted.since, wanted.until or now().astimezone(keeper.zone).date()]
    )
    if wanted.query.strip():
        query = f"{wanted.query} {days[0]} to {days[1]}" if days else wanted.query
        hits = keeper.recall.search(scope, query, HITS, groups=groups, used=True)
        text = listed(hit.record for hit in hits)
    elif days:
        records = keeper.recall.between(scope, days[0], days[1], DAYS_RECORDS, groups=groups)
        text = listed(sorted(records, key=lambda record: record.kind == "message"), 400)
    else:
        raise ValueError("Give a query, or a first day in `since`.")
    if not text:
        return Result(text="Nothing found.")
    if len(text) > DAYS_CHARS:
        return Result(text=text[:DAYS_CHARS].rpartition("\n")[0], source="memory", note=MORE)
    return Result(text=text, source="memory")
