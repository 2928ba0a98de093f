"""The `telegram` section of the settings."""

from pydantic import SecretStr, field_validator

from channels.platform import Audience


class TelegramSettings(Audience):
    token: SecretStr = SecretStr("")
    api_base: str = "https://api.telegram.org"

    @field_validator("owners", "approvers", "members", "groups")
    @classmethod
    def _numbers(cls, ids: tuple[str, ...]) -> tuple[str, ...]:
        if not all(id.isascii() and id.removeprefix("-").isdecimal() for id in ids):
            raise ValueError("a Telegram id is a number such as 123456789, not a user name")
        return ids
