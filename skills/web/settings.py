"""The `web` section of the settings."""

from brain.values import Section


class WebSettings(Section):
    pass
