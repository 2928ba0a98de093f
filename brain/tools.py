"""A tool is an input model, what it touches, and one async function."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import CoreSchema

from brain.context import Context
from brain.gate import Touch
from brain.model import ToolSpec
from brain.posts import Post
from brain.values import Frozen, Json


class Result(Frozen):
    text: str
    is_error: bool = False
    source: str = ""  # where untrusted text came from; it is then fenced
    note: str = ""  # our own words to the model, after the text and outside the fence
    images: tuple[str, ...] = ()  # blob names
    posts: tuple[Post, ...] = ()  # journalled with the result, so they are sent once
    data: Json = Field(default_factory=dict)  # journalled whole, for code that acts as the model
    consumes: str = ""  # the key of a waiting input that this result already tells


@dataclass(frozen=True)
class Tool[Input: BaseModel]:
    """The input model's docstring is the description that the model reads.

    `touches` and `run` may raise: the model reads the error as the call's result. `touches`
    is asked again just before the run, and the call is judged afresh if the answer has changed.
    """

    name: str
    input: type[Input]
    touches: Callable[[Input, Context], Sequence[Touch] | Awaitable[Sequence[Touch]]]
    run: Callable[[Input, Context], Awaitable[str | Result]]
    rare: bool = False  # costs one line until it is used
    private: bool = False  # only for agents whose `tools` name it
    repeatable: bool = False  # idempotent for a `context.call`, so it is rerun after a crash
    parallel: bool = False  # may run beside other calls although it does more than read
    abandon: Callable[[Context], None] | None = None  # ends what a crash left running
    source: str = ""  # who wrote its description, if that is untrusted
    declared: ToolSpec | None = None  # for a tool whose schema comes from outside

    @cached_property
    def spec(self) -> ToolSpec:
        if self.declared:
            return self.declared
        schema = self.input.model_json_schema(schema_generator=_Terse)
        description = " ".join(inspect.cleandoc(schema.pop("description", "")).split("\n"))
        for part in schema, *schema.get("$defs", {}).values():
            part.pop("title", None)
        return ToolSpec(name=self.name, description=description, input_schema=schema)


# Asked at every step, so it must be quick. Only rare tools may come and go.
ToolSource = Callable[[Context], Iterable[Tool[Any]]]


class _Terse(GenerateJsonSchema):
    """Leaves out what costs tokens on every request and tells a model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Json:
        inner: CoreSchema = schema["schema"]
        return self.generate_inner(inner)

    def default_schema(self, schema: Any) -> Json:
        full = super().default_schema(schema)
        return {key: value for key, value in full.items() if key != "default" or value}
