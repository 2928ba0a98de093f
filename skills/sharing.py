"""Skills, commands and MCP servers are the owner's, and reach other chats only by address."""

import re
from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from brain.context import Context
from brain.people import OWNER_SCOPE


def _address(text: str) -> str:
    if not (found := re.fullmatch(r"\s*(\w+)\s*[:：]\s*([\w-]+)\s*", text)):
        raise ValueError("write a chat's address, such as feishu:oc_123")
    return f"{found[1].lower()}:{found[2]}"


Chats = Annotated[
    tuple[Annotated[str, AfterValidator(_address)], ...],
    BeforeValidator(lambda v: re.findall(r"[^,，、]+", v) if isinstance(v, str) else v),
]


def reaches(chats: Collection[str], context: Context) -> bool:
    return context.scope == OWNER_SCOPE or context.place.chat in chats
