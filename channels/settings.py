"""The `chats` section of the settings: what holds on every platform."""

from typing import Literal

from pydantic import Field

from brain.values import Section


class ChatSettings(Section):
    owner_dm: Literal["latest", "telegram", "feishu"] = "latest"
    copy_asks_after_seconds: float = Field(default=300, gt=0)
    member_messages_per_minute: int = Field(default=20, ge=1)
