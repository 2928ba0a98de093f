"""The `telegram` section of the settings."""

from pydantic import SecretStr

from channels.platform import Audience


class TelegramSettings(Audience):
    token: SecretStr = SecretStr("")
    api_base: str = "https://api.telegram.org"
