"""The `mcp` section of the settings. The servers themselves are in `mcp.json`."""

from pydantic import Field

from brain.values import Section


class McpSettings(Section):
    start_seconds: float = Field(default=60, gt=0)  # npx and uvx download on first use
    call_seconds: float = Field(default=120, gt=0)
    idle_seconds: float = Field(default=1800, gt=0)
    retry_seconds: float = Field(default=30, gt=0)  # doubles with each failure, five times
