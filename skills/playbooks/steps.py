"""What a vetted step is. Its function's signature says what it takes and what it gives."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, create_model

from brain.gate import Touch
from brain.values import Frozen, Section
from brain.words import Problem, Words
from skills.github.client import Unavailable
from skills.web.http import NoAnswer

Capability = Literal["forge", "ci", "model", "coder", "test", "push", "rebase"]

# transient: may pass if tried again. blocked: waits for a person. declined: a person said no.
FailureKind = Literal["transient", "blocked", "declined", "failed"]


class Tier(IntEnum):
    """How far a step reaches. Each tier includes those before it."""

    READ = 0
    POST = 1  # writes to the forge, but no code
    CHANGE = 2  # edits, runs or pushes code


class Failure(Problem):
    def __init__(self, kind: FailureKind, words: Words) -> None:
        super().__init__(words)
        self.kind = kind


def kind_of(problem: Problem) -> FailureKind:
    if isinstance(problem, Failure):
        return problem.kind
    return "transient" if isinstance(problem, Unavailable | NoAnswer) else "blocked"


class Value(Frozen):
    """What a step gives. It is the run's checkpoint, and later steps take it."""

    def report(self) -> Sequence[Words | str]:
        """Its paragraphs in the run's report, as Markdown."""
        return ()


class Posted(Value):
    url: str

    def report(self) -> list[Words]:
        return [Words("Posted: {url}", "已发布：{url}").format(url=self.url)]


@dataclass(frozen=True)
class Step:
    """`run` takes the Run and then named inputs; so does `touches`, which a writing step has.

    Every step is run again after a crash, so one that writes first looks whether it already has.
    """

    run: Callable[..., Awaitable[Value]]
    needs: tuple[Capability, ...] = ()
    tier: Tier = Tier.READ
    touches: Callable[..., Awaitable[Sequence[Touch]]] | None = None

    @property
    def name(self) -> str:
        return self.run.__name__

    @cached_property
    def takes(self) -> type[BaseModel]:
        _, *inputs = inspect.signature(self.run).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in inputs
        }
        return create_model(self.name, __base__=Section, **fields)

    @property
    def gives(self) -> type[Value]:
        value: type[Value] = inspect.signature(self.run).return_annotation
        return value

    @property
    def signature(self) -> str:
        _, *inputs = inspect.signature(self.run).parameters.values()
        written = f"{self.name}({', '.join(map(str, inputs))}) -> {self.gives.__name__}"
        return re.sub(r"\w+\.", "", written)


def inline(text: str) -> str:
    """Other people's text as one line of Markdown that shows it letter for letter."""
    return re.sub(r"[\\`*_\[\]<>|~]", r"\\\g<0>", " ".join(text.split()))


def muted(text: str) -> str:
    """Markdown that mentions nobody. Code is left alone, and an escaped backtick starts none."""
    kept = r"\\[\\`]|(?m:^```[^`\n]*\n(?s:.*?)\n```$)|(?<!`)`[^`\n]+`(?!`)"
    return re.sub(rf"({kept})|(?<![A-Za-z0-9])@(?=\w)", lambda found: found[1] or "＠", text)


def block(text: str) -> str:
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{ticks}\n{text.strip(chr(10))}\n{ticks}"
