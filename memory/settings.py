"""The `memory` section of the settings."""

from brain.values import Section


class MemorySettings(Section):
    pass
