"""The `budget` section of the settings. Every cap is for one day in the owner's zone."""

from pydantic import PositiveFloat, PositiveInt

from brain.values import Section


class BudgetSettings(Section):
    daily_usd: PositiveFloat = 10
    job_usd: PositiveFloat = 2  # for each job or inspection
    member_usd: PositiveFloat = 1  # for each person but the owner
    # For models with no known price. Tokens read from the cache do not count.
    daily_tokens: PositiveInt = 5_000_000
    job_tokens: PositiveInt = 1_000_000
    member_tokens: PositiveInt = 500_000
