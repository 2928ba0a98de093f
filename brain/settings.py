"""The `turn` section of the settings."""

from pydantic import Field

from brain.values import Section


class Limits(Section):
    max_steps: int = Field(default=50, ge=1)
    max_tokens: int = Field(default=1_000_000, ge=1)  # not counting those read from the cache
