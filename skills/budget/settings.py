"""The `budget` section of the settings."""

from brain.values import Section


class BudgetSettings(Section):
    pass
