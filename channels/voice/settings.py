"""The `voice` section of the settings."""

from pydantic import Field, SecretStr

from brain.values import Section


class VoiceSettings(Section):
    base_url: str = Field(default="", pattern=r"^(https?://\S+)?$")  # an OpenAI-compatible API
    api_key: SecretStr = SecretStr("")
    model: str = ""  # without an address, a local Whisper model's name or folder
    proxy: str = Field(default="", pattern=r"^((https?|socks5h?)://\S+)?$")
