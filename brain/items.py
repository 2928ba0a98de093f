"""The history that a model reads: what was said to it, what it replied, what its calls returned."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from brain.values import Frozen, Json

# Some compatible endpoints put reasoning in the text, a few without the opening tag.
_TAG = r"(?:think|thinking|thought|reasoning)"
_REASONING = re.compile(
    rf"(```.*?(?:```|\Z)|`[^`\n]*(?:`|\Z))"  # code is left alone
    rf"|<{_TAG}>.*?(?:</{_TAG}>|\Z)|\A[^<`]*</{_TAG}>",
    re.S | re.I,
)
_HALF_TAG = re.compile(r"<(?:t|th|thi\w{0,5}|tho\w{0,4}|r|re|rea\w{0,6})?\Z", re.I)


class Call(Frozen):
    id: str
    name: str
    input: Json


class _Item(Frozen):
    seq: int = 0  # the journal event that it came from
    origin: str = ""  # the thread of that journal, if a fork has inherited it from there


class Said(_Item):
    """A message from a person, or a note from code."""

    type: Literal["said"] = "said"
    text: str
    images: tuple[str, ...] = ()  # blob names
    words: str = ""  # the part of the text that a person wrote themselves
    opens_turn: bool = False
    brief: bool = False  # told again after a compaction, which may therefore drop it


class Replied(_Item):
    """The model's content blocks, verbatim: a thinking block is void once it is changed."""

    type: Literal["replied"] = "replied"
    blocks: tuple[Json, ...]

    @property
    def text(self) -> str:
        return visible("".join(b["text"] for b in self.blocks if b["type"] == "text")).strip()

    @property
    def calls(self) -> list[Call]:
        return [Call.model_validate(b) for b in self.blocks if b["type"] == "tool_use"]


class Returned(_Item):
    type: Literal["returned"] = "returned"
    call: str
    text: str
    is_error: bool = False
    data: Json = Field(default_factory=dict)  # never sent to a language model
    images: tuple[str, ...] = ()


Item = Annotated[Said | Replied | Returned, Field(discriminator="type")]


def inherited(items: Iterable[Item], origin: str) -> list[Item]:
    """Memory knows an item by its first thread, so that is kept through any number of forks."""
    return [i if i.origin else i.model_copy(update={"origin": origin}) for i in items]


def visible(text: str) -> str:
    """What a person may see of a reply, or of the start of one."""
    return _HALF_TAG.sub("", _REASONING.sub(r"\1", text)).lstrip("\n")
