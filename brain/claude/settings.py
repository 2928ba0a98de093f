"""The `model` section of the settings."""

from pydantic import Field

from brain.values import Section


class ModelSettings(Section):
    context_budget: int = Field(default=64_000, ge=2_000)
