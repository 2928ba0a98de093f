"""The `shell` section of the settings."""

from pydantic import Field

from brain.values import Section


class ShellSettings(Section):
    timeout: int = Field(120, gt=0)  # seconds, for a call that names none
    max_timeout: int = Field(3600, gt=0)
    environment: tuple[str, ...] = ()  # further variables that `host` commands inherit
