"""How people name a chat or a permission. A name that nothing can have would fail silently."""

import re
from difflib import get_close_matches
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

SHELL = ("shell.read", "shell.write", "shell.network", "shell.host")
FILE = ("file.read", "file.send", "file.create", "file.write")

_FAMILIES = {"shell": SHELL, "bash": SHELL, "file": FILE}


def address(text: str) -> str:
    if not (found := re.fullmatch(r"\s*(\w+)\s*[:：]\s*([\w-]+)\s*", text)):
        raise ValueError("write a chat's address, such as feishu:oc_123")
    return f"{found[1].lower()}:{found[2]}"


Chats = Annotated[
    tuple[Annotated[str, AfterValidator(address)], ...],
    BeforeValidator(lambda v: re.findall(r"[^,，、]+", v) if isinstance(v, str) else v),
]


def family_of(permission: str) -> tuple[str, ...]:
    """SHELL or FILE if it is meant as one of theirs, even misspelt. Other families are open."""
    near = get_close_matches(re.split(r"[.:]", permission.casefold())[0], _FAMILIES, 1, 0.85)
    return _FAMILIES[near[0]] if near else ()


def permission_named(pattern: str) -> str:
    """Raises ValueError for a pattern that fits no permission, such as a tool's name."""
    from approvals.patterns import fits  # it loads the shell parser, which settings do not need

    pattern = pattern.casefold()
    if (known := family_of(pattern)) and not any(fits(pattern, name) for name in known):
        raise ValueError(f"the permission matches none of {', '.join(known)}")
    if not re.fullmatch(r"[\w*-]+\.[\w.*-]+|[a-z]*\*[a-z*]*|delegate", pattern):
        raise ValueError(
            "write a permission such as shell.* or web.fetch, with a plain dot and star,"
            " and not a tool's name"
        )
    return pattern
