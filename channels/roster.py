"""Who is who, and which chats the bot serves: the settings, plus what the owner did in chat."""

import secrets
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from brain.people import Place, Requester, Role
from brain.sqlite import Database
from channels.platform import Audience, Incoming, Sender

CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"


class Roster:
    def __init__(self, db: Database, audiences: Mapping[str, Audience]) -> None:
        self._db, self._audiences = db, audiences
        self._codes: dict[str, str] = {}

    def owners(self, channel: str) -> list[str]:
        paired = self._db.execute("select user from owners where channel = ?", [channel])
        return [*self._audiences[channel].owners, *(user for (user,) in paired)]

    def pairing_code(self, channel: str) -> str | None:
        """While a channel has no owner, whoever first sends this code in a DM becomes it."""
        if self.owners(channel):
            return None
        code = "".join(secrets.choice(CODE_LETTERS) for _ in range(8))
        return self._codes.setdefault(channel, code)

    def unpair(self, channel: str) -> None:
        """For a new app, under which the same person may have another id."""
        self._db.execute("delete from owners where channel = ?", [channel])

    def admit(self, message: Incoming) -> Incoming | None:
        """The message as it is to be stored, or None for a stranger's, of which nothing is kept."""
        place, user = message.place, message.sender.id
        if self._pairs(message):
            self._db.execute("insert or ignore into owners values (?,?)", [place.channel, user])
            del self._codes[place.channel]
            message = message.model_copy(update={"text": "/start"})
        invited = place.group and message.addressed and user in self.owners(place.channel)
        if not invited and not self.requester(place, message.sender):
            return None
        self._db.execute(
            """insert into chats values (?,?,?,?,?,?,null) on conflict do update set
               title = coalesce(nullif(excluded.title, ''), title), seen = excluded.seen,
               enabled = max(enabled, excluded.enabled)""",
            [
                *(self.original(place).chat, place.group),
                *((message.title, "") if place.group else (message.sender.name, user)),
                *(invited, time.time()),
            ],
        )
        return message

    def requester(self, place: Place, sender: Sender) -> Requester | None:
        if role := self._role(place, sender.id):
            return Requester(id=f"{place.channel}:{sender.id}", name=sender.name or role, role=role)
        return None

    def knows(self, place: Place) -> bool:
        chat = self.original(place).chat
        row = self._db.execute("select enabled, user from chats where address = ?", [chat])
        enabled, user = row.fetchone() or (False, "")
        ids = {self.original(place).chat_id, self.present(place).chat_id}
        listed = not ids.isdisjoint(self._audiences[place.channel].groups)
        return bool(enabled or listed or (user and self._role(Place(chat=chat), user)))

    def places(self, channel: str) -> list[Place]:
        query = "select address, is_group from chats where address like ?"
        seen = self._db.execute(query, [f"{channel}:%"])
        listed = ((f"{channel}:{id}", True) for id in self._audiences[channel].groups)
        places = (self.original(Place(chat=c, group=group)) for c, group in [*seen, *listed])
        return [place for place in dict.fromkeys(places) if self.knows(place)]

    def groups(self) -> dict[Place, str]:
        """The enabled groups, with their names."""
        places = (place for channel in self._audiences for place in self.places(channel))
        return {place: self.title(place) for place in places if place.group}

    def title(self, place: Place) -> str:
        row = self._db.execute("select title from chats where address = ?", [place.chat]).fetchone()
        return (row and row[0]) or place.chat

    def rename(self, place: Place, title: str) -> None:
        self._db.execute("update chats set title = ? where address = ?", [title, place.chat])

    def disable(self, place: Place) -> bool:
        """Returns False where the settings list the group, and so keep it enabled."""
        self._db.execute("update chats set enabled = 0 where address = ?", [place.chat])
        return not self.knows(place)

    def note_aside(self, place: Place) -> None:
        """Something from outside its conversation, such as a reminder, was just said there."""
        self._db.execute("replace into asides values (?,?)", [place.key, time.time()])

    def last_aside(self, place: Place) -> datetime | None:
        row = self._db.execute("select at from asides where place = ?", [place.key]).fetchone()
        return datetime.fromtimestamp(row[0], UTC) if row else None

    def owner_dms(self) -> list[Place]:
        """The direct chats that the owner has written in, the latest first."""
        rows = self._db.execute(
            "select address, user from chats where user != '' order by seen desc"
        )
        chats = ((Place(chat=address), user) for address, user in rows.fetchall())
        return [
            p
            for p, user in chats
            if p.channel in self._audiences and user in self.owners(p.channel)
        ]

    def move(self, old: str, new: str) -> None:
        """A chat keeps its first address here, and with it its scope, threads and jobs."""
        first = self.original(Place(chat=old, group=True))
        if self.knows(first):
            self._db.execute(
                "insert into chats values (?,1,'','',0,0,?) on conflict do update set moved_to = ?",
                [first.chat, new, new],
            )

    def original(self, place: Place) -> Place:
        return self._translate(place, "select address from chats where moved_to = ?")

    def present(self, place: Place) -> Place:
        return self._translate(place, "select moved_to from chats where address = ?")

    def _translate(self, place: Place, query: str) -> Place:
        row = self._db.execute(query, [place.chat]).fetchone() if place.group else None
        return place.model_copy(update={"chat": row[0]}) if row and row[0] else place

    def _role(self, place: Place, user: str) -> Role | None:
        audience = self._audiences[place.channel]
        if place.group and not self.knows(place):
            return None
        if user in self.owners(place.channel):
            return "owner"
        if user in audience.approvers:
            return "approver"
        return "member" if place.group or user in audience.members else None

    def _pairs(self, message: Incoming) -> bool:
        code, words = self._codes.get(message.place.channel), message.text.upper().split()
        if not code or message.place.group or not 1 <= len(words) <= 2:
            return False
        return secrets.compare_digest(words[-1].encode(errors="replace"), code.encode())
