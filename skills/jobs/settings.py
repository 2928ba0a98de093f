"""The `jobs` section of the settings."""

from pydantic import NonNegativeFloat, NonNegativeInt

from brain.values import Section


class JobSettings(Section):
    per_member: NonNegativeInt = 10  # for each person but the owner, over all chats
    per_owner: NonNegativeInt = 500
    explanation_seconds: NonNegativeFloat = 20  # that an inspection's report waits for the model
