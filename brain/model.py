"""The seam to whatever decides a thread's next step: usually a language model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from pydantic import BaseModel, ValidationError

from brain.items import Item, Replied, Said
from brain.people import Scope
from brain.values import Frozen, Json
from brain.words import Problem, Words

Stop = Literal["end_turn", "tool_use", "max_tokens", "pause_turn", "refusal"]
Ballast = Literal["thinking", "images"]

JSON_ATTEMPTS = 3
NO_JSON = Words("The model gave no usable answer: {why}", "模型没有给出可用的回答：{why}")


class ToolSpec(Frozen):
    name: str
    description: str
    input_schema: Json


class Usage(Frozen):
    model: str = ""
    input: int = 0  # neither read from the cache nor written to it
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    usd: float | None = None  # None where the price is unknown

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


@dataclass(frozen=True)
class Caller:
    """On whose account a request is made."""

    scope: Scope
    purpose: str = "chat"
    thread: str = ""
    chat: str = ""
    person: str = "owner"  # a requester's identity
    job: str = ""


@dataclass(frozen=True)
class Request:
    caller: Caller
    system: str
    history: Sequence[Item]
    tools: Sequence[ToolSpec] = ()
    shape: type[BaseModel] | None = None  # the reply's text should be JSON of this shape


class Reply(Frozen):
    blocks: tuple[Json, ...]  # as in the Messages API: text, thinking, tool_use
    stop: Stop
    usage: Usage = Usage()
    detail: str = ""  # a refusal's category

    @property
    def text(self) -> str:
        return Replied(blocks=self.blocks).text


class Model(Protocol):
    async def reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        """Return one whole reply, having retried whatever may pass next time.

        `on_text` gets all the text so far, which starts again with each attempt.
        Raises Overflow, Rejected, Paused or another Problem.
        """


@dataclass(frozen=True)
class Named:
    """Whichever model has this name when it is called, with all that was wrapped round it since."""

    models: Mapping[str, Model]
    name: str

    async def reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        return await self.models[self.name].reply(request, on_text)


@dataclass(frozen=True)
class Absent:
    """Stands where no model is set up, so that all which needs none still works."""

    why: Words

    async def reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        raise Problem(self.why)


class Overflow(Problem):
    """The history no longer fits the model's window."""


class Rejected(Problem):
    """The provider refuses something in the history that the conversation can do without."""

    def __init__(self, words: Words, ballast: Ballast) -> None:
        super().__init__(words)
        self.ballast = ballast


class Paused(Problem):
    """No call may be made now. The turn stays open, and goes on when its thread is woken."""


class Unusable(Problem):
    """The model answered, but never in the shape asked for."""


async def ask_json[Shape: BaseModel](
    model: Model, caller: Caller, system: str, text: str, shape: type[Shape]
) -> Shape:
    """One question with a checked answer. Raises Unusable once the attempts are used up."""
    request = Request(caller, system, [Said(text=text)], shape=shape)
    why = ""
    for _ in range(JSON_ATTEMPTS):
        reply = await model.reply(request)
        try:
            return shape.model_validate_json(reply.text)
        except ValidationError as error:
            why = "; ".join(f"{e['loc']}: {e['msg']}" for e in error.errors()[:5])
        hint = Said(text=f"[Answer with the JSON alone. Your last try was refused: {why}]")
        request = replace(request, history=[Said(text=text), hint])
    raise Unusable(NO_JSON.format(why=why))
