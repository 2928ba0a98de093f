"""The small things that every stored value is made of."""

import hashlib
import secrets
from collections.abc import Awaitable
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]


class Frozen(BaseModel):
    """An immutable value. Its validator is built on first use, which keeps start-up short."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Section(Frozen):
    """A part of a file that people write, where an unknown key is a typo and so an error."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def new_id(length: int = 12) -> str:
    return secrets.token_hex(length // 2)


def id_from(*parts: object) -> str:
    """An id that the same parts give again, as after a restart."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def now() -> datetime:
    return datetime.now(UTC)


async def settled[T](value: T | Awaitable[T]) -> T:
    """The result of a function that may or may not be async."""
    return await value if isinstance(value, Awaitable) else value
