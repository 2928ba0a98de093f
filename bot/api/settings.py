"""The `api` section of the settings."""

from brain.values import Section


class ApiSettings(Section):
    pass
