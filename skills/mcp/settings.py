"""The `mcp` section of the settings."""

from brain.values import Section


class McpSettings(Section):
    pass
