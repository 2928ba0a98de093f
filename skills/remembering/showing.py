"""What memory tells a model, and what it takes back. Only a person's own text goes unfenced."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from brain.compaction import SUMMARY, turns
from brain.fence import disarm, fence
from brain.items import Item, Replied, Said
from brain.people import Scope, is_group
from memory.records import Record, digest, summary_id

if TYPE_CHECKING:
    from memory.facts import Fact
    from memory.keeping import Forgotten

PROFILE_WORDS, PROFILE_CHARS = 380, 4000  # with its headings, the profile stays under 400 words
RECALLED = "memory, perhaps relevant"
FORGOTTEN = "[Forgotten on request.]"

_WORD = re.compile(r"[\u3400-\u9fff]|[^\s\u3400-\u9fff]+")  # a Chinese character counts as one
_LISTED = re.compile(r"^- \[([^]\n]+)\] .*", re.M)
_ATTACHED = re.compile(rf'\n<untrusted from="{RECALLED}">.*?</untrusted>', re.S)


def profile(scope: Scope, facts: Iterable[Fact]) -> tuple[str, set[str]]:
    """The best-founded facts that fit, and their ids."""
    active = (f for f in facts if f.status == "active" and not f.logged)
    usable = (f for f in active if f.origin != "agent" or f.heard)
    chosen, words, chars = [], PROFILE_WORDS, PROFILE_CHARS

    def theirs(fact: Fact) -> bool:  # in a group, a member's wish must not bind the others
        return fact.origin in ("owner", "said") and not (fact.by and is_group(scope))

    for fact in sorted(usable, key=lambda f: (theirs(f), f.confirmations, f.last_seen))[::-1]:
        line = "- " + " ".join(f"{fact.topic}: {fact.text}".removeprefix(": ").split())
        if len(line) <= chars and (count := len(_WORD.findall(line))) <= words:
            chosen.append((fact, line))
            words, chars = words - count, chars - len(line)
    chosen.sort(key=lambda pair: pair[0].last_seen)  # where two disagree, the later comes later
    own = "\n".join(line for fact, line in chosen if theirs(fact))
    learned = "\n".join(line for fact, line in chosen if not theirs(fact))
    parts = own and f"In their own words:\n{disarm(own)}", learned and fence("memory", learned)
    return "\n".join(filter(None, parts)), {fact.id for fact, _ in chosen}


def listed(records: Iterable[Record], chars: int = 1200) -> str:
    """A line each, which starts with the id that /forget takes."""
    lines = (
        f"- [{r.id}] {str(r.at or '')[:16]} {r.speaker or r.kind}: {r.text[:chars]}"
        for r in records
    )
    return "\n".join(" ".join(line.split()) for line in lines)


def in_context(thread: str, history: Sequence[Item]) -> set[str]:
    """The ids of what the model has before it already."""
    ids = {f"{item.origin or thread}:{item.seq}" for item in history}
    for item in history:
        if not isinstance(item, Replied) and "\n- [" in item.text:
            ids.update(_LISTED.findall(item.text))
        if isinstance(item, Said) and item.text.startswith(SUMMARY):
            ids.add(summary_id(item.origin or thread, item.seq))
    return ids


def censored(thread: str, history: list[Item], gone: Forgotten) -> list[Item]:
    """The history without what was forgotten, and without the replies that may repeat it.

    Memories that were attached to earlier turns go too: a summary must not keep copies of them.
    """

    def unless_gone(line: re.Match[str]) -> str:
        return (
            FORGOTTEN
            if line[1] in gone.items or line[1].partition("/")[2] in gone.facts
            else line[0]
        )

    def clean(item: Item) -> Item:
        if isinstance(item, Replied):
            texts = [item.text, *(str(call.input.get("text")) for call in item.calls)]
            return _blank(item) if is_gone(f"{thread}:{item.seq}", *texts) else item
        if isinstance(item, Said) and item.text.startswith(SUMMARY):
            return _blank(item) if is_gone(summary_id(thread, item.seq)) else item
        if isinstance(item, Said) and is_gone(f"{thread}:{item.seq}", item.words):
            return _blank(item)
        return item.model_copy(update={"text": _LISTED.sub(unless_gone, item.text)})

    def is_gone(id: str, *texts: str) -> bool:
        return id in gone.items or any(digest(text) in gone.texts for text in texts)

    kept: list[Item] = []
    for turn in turns(history):
        cleaned = [clean(item) for item in turn]
        if cleaned != turn:
            cleaned = [_blank(item) if isinstance(item, Replied) else item for item in cleaned]
        kept += cleaned if turn[-1] is history[-1] else map(_unattached, cleaned)
    return kept


def _unattached(item: Item) -> Item:
    if isinstance(item, Said):
        return item.model_copy(update={"text": _ATTACHED.sub("", item.text)})
    return item


def _blank(item: Replied | Said) -> Item:
    """Other calls than memory's stay as they are, so that no action is repeated."""
    if isinstance(item, Said):
        return Said(text=FORGOTTEN, seq=item.seq, opens_turn=item.opens_turn)
    calls = (block for block in item.blocks if block["type"] == "tool_use")
    kept = (b | {"input": {}} if b["name"] in ("remember", "recall") else b for b in calls)
    return Replied(blocks=({"type": "text", "text": FORGOTTEN}, *kept), seq=item.seq)
