"""The `jobs` section of the settings."""

from brain.values import Section


class JobSettings(Section):
    pass
