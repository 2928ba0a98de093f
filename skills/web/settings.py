"""The `web` section of the settings."""

from ipaddress import IPv4Network, IPv6Network
from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from brain.values import Section


class WebSettings(Section):
    proxy: str = Field("", pattern=r"^((https?|socks5)://\S+)?$")
    fake_ip_ranges: tuple[IPv4Network | IPv6Network, ...] = ()
    search: Literal["ddgs", "searxng", "brave"] = "ddgs"
    search_url: str = Field("", pattern=r"^(https?://\S+)?$")
    search_key: SecretStr = SecretStr("")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.search == "searxng" and not self.search_url:
            raise ValueError("searxng needs search_url")
        if self.search == "brave" and not self.search_key:
            raise ValueError("brave needs search_key")
        if self.search == "ddgs" and (self.search_url or self.search_key):
            raise ValueError("search_url and search_key need search set to searxng or brave")
        return self
