"""The `api` section of the settings."""

from pydantic import Field

from brain.values import Section


class ApiSettings(Section):
    enabled: bool = False
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=4852, ge=0, le=65535)  # 0 takes any that is free
    names: tuple[str, ...] = ()  # DNS names that it answers to, besides localhost
