"""The names of groups and people, which events leave out. Each costs a call, so they are kept."""

import time
from collections.abc import Awaitable, Callable

from brain.people import Place
from channels.feishu.api import Api
from channels.feishu.errors import Refused
from channels.platform import RetryLater

KEEP_SECONDS = 86400
MEMBER_PAGES = 5


class Names:
    """A name that cannot be had is empty: no answer waits or fails for the lack of one."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[str, str] = {}
        self._since = time.monotonic()

    def known(self, key: str) -> str:
        return self._known.get(key, "")

    async def title(self, place: Place) -> str:
        async def fetch() -> None:
            chat = await self._api.call("GET", f"im/v1/chats/{place.chat_id}")
            self._known[place.chat_id] = chat.get("name") or ""

        return await self._find(place.chat_id, fetch) if place.group else ""

    async def person(self, place: Place, user: str) -> str:
        async def in_group() -> None:
            path = f"im/v1/chats/{place.chat_id}/members"
            async for member in self._api.pages(path, MEMBER_PAGES, page_size=100):
                self._known[member["member_id"]] = member.get("name") or ""

        async def alone() -> None:
            path, body = "contact/v3/users/basic_batch", {"user_ids": [user]}
            found = await self._api.call("POST", path, body, user_id_type="open_id")
            for person in found.get("users") or ():
                self._known[user] = person.get("name") or ""

        if not user.startswith("ou_"):
            return "bot"
        return await self._find(user, in_group if place.group else alone)

    async def _find(self, key: str, fetch: Callable[[], Awaitable[None]]) -> str:
        if time.monotonic() - self._since > KEEP_SECONDS:
            self._known, self._since = {}, time.monotonic()
        if key not in self._known:
            try:
                await fetch()
            except RetryLater:
                return ""
            except Refused:
                pass  # and it would be again, so the empty name is kept
        return self._known.setdefault(key, "")
