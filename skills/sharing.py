"""Naming chats. Skills, commands and MCP servers are the owner's, and reach only those named."""

from collections.abc import Collection, Mapping

from brain.context import Context
from brain.people import OWNER_SCOPE, Place


def reaches(chats: Collection[str], context: Context) -> bool:
    return context.scope == OWNER_SCOPE or context.place.chat in chats


def group_named(wanted: str, groups: Mapping[Place, str]) -> tuple[Place, str]:
    """By its address, its name, or a part of the name that no other has."""
    known, word = groups.items(), wanted.strip().casefold()
    exact = [(p, name) for p, name in known if word in (name.casefold(), p.chat.casefold())]
    found = exact or [(p, name) for p, name in known if word in name.casefold()]
    if len(found) != 1:
        choices = "; ".join(f"{name[:60]!r} ({p.chat})" for p, name in found or known)
        raise ValueError(f"Name exactly one of the enabled groups: {choices or 'there are none'}")
    return found[0]
