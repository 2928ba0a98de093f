"""The `remember` and `recall` tools. Neither takes a scope: it is the turn's, and code's to set."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from brain.context import Context
from brain.gate import Touch
from brain.items import Item, Said
from brain.people import is_group
from brain.tools import Result, Tool
from brain.values import now
from memory.keeper import Keeper
from skills.remembering.memories import Memories
from skills.remembering.showing import listed

if TYPE_CHECKING:
    from memory.facts import Fact

HITS, DAYS_RECORDS, DAYS_CHARS = 10, 2000, 14_000

QUOTED = "Remembered, word for word."
NOTED = (
    "Kept as your own note, which recall finds. It is not in the profile, "
    "which takes only an exact quote of the person's words."
)
MORE = "More was said on these days than fits. Ask for fewer days, or search by query."


class Remember(BaseModel):
    """Keep a lasting fact or wish for later conversations. People remove one with /forget."""

    text: str = Field(description="An exact quote of the person's words, where possible")


class Recall(BaseModel):
    """Search memory and past chats by `query`, or read whole days, work log first."""

    query: str = ""
    since: date | None = None
    until: date | None = None


def remember_words(keeper: Keeper, context: Context, text: str, *sources: str) -> "Fact":
    """Keep what the requester wrote themselves."""
    person = context.requester
    by = "" if person.role == "owner" else person.id
    topic = person.name if is_group(context.scope) else ""  # or nobody would know who "I" is
    return keeper.store.remember(context.scope, text, sources, topic, by)


def memory_tools(
    memories: Memories, history: Callable[[Context], Sequence[Item]]
) -> list[Tool[Any]]:
    keeper = memories.keeper

    async def remember(wanted: Remember, context: Context) -> str:
        spoken = [i for i in history(context) if isinstance(i, Said) and i.words]
        quoting = [item for item in spoken if _holds(item.words, wanted.text)]
        sources = [f"{context.thread}:{item.seq}" for item in (quoting or spoken)[-1:]]
        if _holds(context.words, wanted.text):
            await keeper.run(lambda: remember_words(keeper, context, wanted.text, *sources))
            return QUOTED
        # The model may have it from a page, so it must never pass for the person's wish.
        await keeper.run(lambda: keeper.store.note(context.scope, wanted.text, tuple(sources)))
        return NOTED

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
