"""Who asks, where they ask, and whose data that place may see."""

import re
from typing import Literal, NewType

from brain.values import Frozen

Role = Literal["owner", "approver", "member"]

# "owner", "group-<channel>-<chat id>" or "dm-<channel>-<chat id>"; safe as a folder's name.
Scope = NewType("Scope", str)
OWNER_SCOPE = Scope("owner")


class Requester(Frozen):
    id: str  # "<channel>:<user id>"
    name: str
    role: Role

    @property
    def identity(self) -> str:
        """The owner is one person, whichever account they write from."""
        return "owner" if self.role == "owner" else self.id


class Place(Frozen):
    """Somewhere that messages can be sent."""

    chat: str  # the chat's address, "<channel>:<chat id>"
    topic: str = ""
    group: bool = False

    @property
    def channel(self) -> str:
        return self.chat.partition(":")[0]

    @property
    def chat_id(self) -> str:
        return self.chat.partition(":")[2]

    @property
    def key(self) -> str:
        return f"{self.chat}#{self.topic}" if self.topic else self.chat


OWNER = Requester(id="owner", name="owner", role="owner")  # at the terminal, or in their files
TERMINAL = Place(chat="terminal:local")
OWNER_DM = Place(chat="owner")  # delivery turns this into the owner's preferred direct chat


def scope_of(place: Place, person: Requester) -> Scope:
    if person.role == "owner" and not place.group:
        return OWNER_SCOPE
    kind = "group" if place.group else "dm"
    return Scope(re.sub(r"[^\w-]", "-", f"{kind}-{place.chat}"))


def is_group(scope: Scope) -> bool:
    return scope.startswith("group-")
