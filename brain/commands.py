"""Chat commands, such as /status: answered by code, with no model call."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from brain.context import Context
from brain.ops import Message
from brain.posts import Content
from brain.words import Words

Status = Callable[[], Words | Awaitable[Words | None] | None]  # a line of /status for the owner


@dataclass(frozen=True)
class Command:
    """`run` gets the text after the name, and may raise Problem.

    Words and strings are shown letter for letter, and a Message goes to the model.
    A crash can make a command run twice.
    """

    name: str
    help: Words
    run: Callable[[Context, str], Awaitable[Words | str | Content | Message | None]]
    # "private" is the owner in their own scope, for what other people must not read.
    who: Literal["anyone", "owner", "private"] = "anyone"
    slow: bool = False  # the chat goes on meanwhile
