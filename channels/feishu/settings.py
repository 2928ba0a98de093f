"""The `feishu` section of the settings."""

from pydantic import SecretStr

from channels.platform import Audience


class FeishuSettings(Audience):
    app_id: str = ""
    app_secret: SecretStr = SecretStr("")
    domain: str = "https://open.feishu.cn"
