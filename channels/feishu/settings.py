"""The `feishu` section of the settings."""

import re

from pydantic import SecretStr, field_validator

from channels.platform import Audience

FEISHU = "https://open.feishu.cn"
LARK = "https://open.larksuite.com"

# The secret and every token travel to this origin, so plain HTTP may not leave the machine.
_ORIGIN = re.compile(r"(https://[a-z\d.-]+|http://(127\.0\.0\.1|localhost|\[::1\]))(:\d+)?")
_PROXY = re.compile(r"(https?|socks5h?)://(\S+@)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?/?")


class FeishuSettings(Audience):
    app_id: str = ""
    app_secret: SecretStr = SecretStr("")
    domain: str = FEISHU

    @field_validator("domain")
    @classmethod
    def _is_an_origin(cls, domain: str) -> str:
        if not _ORIGIN.fullmatch(origin := domain.strip().rstrip("/").lower()):
            raise ValueError(f"give an https URL without a path, such as {FEISHU} or {LARK}")
        return origin

    @field_validator("proxy")
    @classmethod
    def _is_a_proxy(cls, proxy: str) -> str:
        if (proxy := proxy.strip()) and not _PROXY.fullmatch(proxy):
            raise ValueError("give a URL that starts with http://, https:// or socks5://")
        return proxy.rstrip("/")
