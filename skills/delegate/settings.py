"""The `delegate` section of the settings."""

from brain.values import Section


class DelegateSettings(Section):
    pass
