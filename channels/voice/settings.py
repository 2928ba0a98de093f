"""The `voice` section of the settings."""

from brain.values import Section


class VoiceSettings(Section):
    pass
