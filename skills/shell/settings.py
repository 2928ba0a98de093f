"""The `shell` section of the settings."""

from brain.values import Section


class ShellSettings(Section):
    pass
