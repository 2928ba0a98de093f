"""Shortens a history. Images go first, then old tool output, and dialogue only into a summary.

Nothing here changes a thread. The loop journals the result as one event, so a failure or a crash
leaves the history as it was.
"""

import json
import re
import zlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby, takewhile

from brain.context import Context
from brain.fence import disarm, fence, unfenced
from brain.fold import shed
from brain.items import Item, Replied, Returned, Said, inherited
from brain.model import Caller, Model, Overflow, Paused, Request
from brain.people import Scope
from brain.prompt import packaged
from brain.words import Problem, Words

ATTEMPTS = 3
IMAGE_TOKENS = 1500
LEAST_ROOM = 2000  # tokens; a history is never squeezed as if the budget were smaller
STUB, EXCERPT, LINE = 60, 400, 2000  # tokens: of old output; of output and speech to summarise

SUMMARY = (
    "[The conversation was compacted here. Messages above this line were dealt with: do not act "
    "on them again, though the rules that they set still hold. These notes tell the rest.]"
)
NO_SUMMARY = Words("The model gave no usable summary.", "模型没有给出可用的摘要。")
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W_\u3040-\u9fff]+")


@dataclass(frozen=True)
class Compaction:
    model: Model
    budget: int
    censor: Callable[[Context, list[Item]], Awaitable[list[Item]]]  # takes out what was forgotten
    tombstones: Callable[[Scope], str]  # a stamp that changes when more is forgotten
    keep: Callable[[Context, int, str], Awaitable[None]]  # a summary, with the last seq it covers

    def due(self, prompt_tokens: int) -> bool:
        return prompt_tokens > 0.9 * self.budget  # the next message must fit too

    async def revise(
        self, context: Context, history: Sequence[Item], tombstones: str
    ) -> tuple[list[Item], str] | None:
        # Read before the cleaning, so that what is forgotten meanwhile is caught the next time.
        stamp = self.tombstones(context.scope)
        return None if stamp == tombstones else (await self._cleaned(context, history), stamp)

    async def _cleaned(self, context: Context, history: Sequence[Item]) -> list[Item]:
        """Without what was forgotten, and without the thinking and briefs that may repeat it."""
        items, cleaned = _without_briefs(shed(list(history), "thinking")), list[Item]()
        for origin, run in groupby(items, lambda item: item.origin):
            kept = await self.censor(replace(context, thread=origin or context.thread), list(run))
            cleaned += inherited(kept, origin) if origin else kept
        return cleaned

    async def compact(self, context: Context, history: Sequence[Item]) -> list[Item]:
        items = await self._cleaned(context, history)
        # After an overflow or /compact, the history may well be smaller than the budget.
        room = min(self.budget, max(size(items), LEAST_ROOM))
        old, request, recent = _split(items, room // 8)
        request, recent = _squeezed(request, room // 4), _squeezed(recent, room // 4)
        old, skills = shed(old, "images"), _skills(old, self.budget // 4)
        light = [
            _shortened(i, STUB) if i.type == "returned" and i not in skills else i for i in old
        ]
        if not old or size([*light, *recent]) < min(room, size(items)) // 3:
            return [*light, *recent]
        lines = [line for item in old if item not in skills and (line := _line(item))]
        limit = max(room // 10, EXCERPT)
        try:
            summary = await self._summarise(context.caller("compaction"), lines, limit)
        except Problem as problem:
            if isinstance(problem, Paused) or size([*light, *recent]) > 0.6 * min(
                room, size(items)
            ):
                raise
            return [*light, *recent]  # worth having, and it loses no dialogue
        if await self._cleaned(context, history) != items:  # forgotten while the model wrote
            return await self.compact(context, history)
        summary = _clip(summary, 2 * limit)
        seq = max((item.seq for item in old if not item.origin), default=1)
        await self.keep(context, seq, summary)
        asked = {(item.origin, item.seq) for item in request}
        earlier = [item for item in old if (item.origin, item.seq) not in asked]
        words = _own_words(earlier, min(self.budget // 8, room // 4))
        # A model wrote it from pages and files among the rest, so it is data like them.
        notes = Said(text=f"{SUMMARY}\n{fence('summary', summary)}", seq=seq)
        return [*words, notes, *skills, *request, *recent]

    async def _summarise(self, caller: Caller, lines: list[str], tokens: int) -> str:
        text = "\n\n".join([*lines, f"[Write the notes now, in under {tokens // 2} words.]"])
        request = Request(caller, packaged("brain", "compaction"), [Said(text=text)])
        try:
            for left in reversed(range(ATTEMPTS)):
                reply = await self.model.reply(request)
                # A short one is doubted, but a chat of small talk leaves no more to say.
                enough = len(reply.text.strip().encode()) >= 30 or not left
                if reply.stop == "end_turn" and enough and not _degenerate(reply.text):
                    return reply.text
        except Overflow:
            if (half := len(lines) // 2) < 2:
                raise
            earlier = await self._summarise(caller, lines[:half], tokens)
            return await self._summarise(caller, [fence("notes", earlier), *lines[half:]], tokens)
        raise Problem(NO_SUMMARY)


def size(items: Iterable[Item]) -> int:
    """In tokens, erring high. Counting bytes makes it hold for Chinese too."""
    return sum(
        len(json.dumps(item.blocks, ensure_ascii=False).encode()) // 3
        if isinstance(item, Replied)
        else len(item.text.encode()) // 3 + len(item.images) * IMAGE_TOKENS
        for item in items
    )


def turns(history: Iterable[Item]) -> list[list[Item]]:
    found: list[list[Item]] = []
    for item in history:
        if not found or (isinstance(item, Said) and item.opens_turn):
            found.append([])
        found[-1].append(item)
    return found


def _without_briefs(history: list[Item]) -> list[Item]:
    items: list[Item] = []
    for turn in turns(history):
        kept = [item for item in turn if not (isinstance(item, Said) and item.brief)]
        if kept and kept[0] is not turn[0]:
            kept[0] = kept[0].model_copy(update={"opens_turn": True})
        items += kept
    return items


def _split(items: list[Item], tokens: int) -> tuple[list[Item], list[Item], list[Item]]:
    """The old items; among those, the request of a turn that had to be cut; the recent ones."""
    if whole := _fitting(turns(items)[::-1], tokens):
        cut = len(items) - sum(map(len, whole))
        return items[:cut], [], items[cut:]
    last = turns(items)[-1] if items else []
    start = len(items) - len(last)
    steps = [at for at in range(start, len(items)) if items[at].type == "replied"]
    if len(steps) < 2:
        return items[:start], [], last
    cut = next((at for at in steps if size(items[at:]) <= tokens), steps[-1])
    joined = [item for item in items[steps[0] : cut] if isinstance(item, Said) and item.words]
    return items[:cut], [*items[start : steps[0]], *joined], items[cut:]


def _fitting(groups: Sequence[list[Item]], tokens: int) -> Sequence[list[Item]]:
    """As many of the first groups as fit."""
    totals = takewhile(lambda total: total <= tokens, accumulate(map(size, groups)))
    return groups[: len(list(totals))]


def _own_words(old: list[Item], tokens: int) -> list[Item]:
    """The latest, and the very first, since that is where people set their rules."""
    said: list[list[Item]] = [
        [Said(text=_clip(_spoken(i), tokens // 4 - 20), words=i.words, seq=i.seq, origin=i.origin)]
        for i in old
        if isinstance(i, Said) and i.words
    ]
    first = _fitting(said, tokens // 4)
    latest = _fitting(said[len(first) :][::-1], tokens - size(chain(*first)))
    return [*chain(*first, *latest[::-1])]


def _skills(old: list[Item], tokens: int) -> list[Item]:
    """The call and the result that loaded each skill, for as many of the latest as fit."""
    results = {item.call: item for item in old if isinstance(item, Returned) and not item.is_error}
    loaded: dict[str, list[Item]] = {}
    for item in reversed(old):
        for block in item.blocks if isinstance(item, Replied) else ():
            if block.get("name") == "skill" and (result := results.get(block["id"])):
                loaded.setdefault(str(block["input"]), [Replied(blocks=(block,)), result])
    return [*chain(*_fitting(list(loaded.values()), tokens)[::-1])]


def _squeezed(items: list[Item], tokens: int) -> list[Item]:
    """The longest items give way first. Images stay: the model may not have seen them yet."""
    shorter, limit = items, tokens
    while size(shed(shorter, "images")) > tokens and limit > STUB:
        shorter, limit = [_shortened(item, limit) for item in items], limit * 3 // 4
    return shorter


def _shortened(item: Item, tokens: int) -> Item:
    if isinstance(item, Replied):
        return item.model_copy(update={"blocks": tuple(_within(b, tokens) for b in item.blocks)})
    if _clip(item.text, tokens) == item.text:
        return item
    own = _spoken(item) if isinstance(item, Said) else ""
    rest = item.text.removeprefix(own)
    # A cut may take a fence's end or its start, so what is left gets a new one.
    rest = _clip(rest, tokens) if unfenced(rest) == rest else fence("excerpt", _clip(rest, tokens))
    return item.model_copy(update={"text": f"{_clip(own, tokens)}\n{rest}".strip()})


def _within(value: object, tokens: int) -> object:
    if isinstance(value, dict):
        return {key: _within(inner, tokens) for key, inner in value.items()}
    return _clip(value, tokens) if isinstance(value, str) else value


def _spoken(item: Said) -> str:
    """A person's words under their time and name, without what was attached."""
    if not item.words:
        return ""
    words = disarm(item.words).rstrip()
    before, found, _ = item.text.partition(f"] {words}")
    # Words that were shortened are not found, and a fence must still not be cut open.
    return before + found if found else item.text.partition("<untrusted from=")[0].rstrip()


def _clip(text: str, tokens: int) -> str:
    data, half = text.encode(), max(tokens, STUB) * 3 // 2
    if len(data) <= 2 * half + 40:
        return text
    return (data[:half] + b"\n[... cut to save room ...]\n" + data[-half:]).decode(errors="ignore")


def _line(item: Item) -> str:
    if isinstance(item, Replied):
        calls = (f"Assistant calls {c.name} {_clip(str(c.input), EXCERPT)}" for c in item.calls)
        return disarm("\n".join([f"Assistant: {_clip(item.text, LINE)}", *calls]))
    if isinstance(item, Returned):
        return fence("failed call" if item.is_error else "tool output", _clip(item.text, EXCERPT))
    return item.text if item.text.startswith(SUMMARY) else _shortened(item, LINE).text


def _degenerate(summary: str) -> bool:
    """Less than two words, or the same few over and over."""
    data = summary.encode()
    return len(_WORD.findall(summary)) < 2 or len(zlib.compress(data)) < len(data) / 12
