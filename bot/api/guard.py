"""Stands before every route: who may ask, from where, and how much at once.

The token travels in a header and never in a cookie, so another site has nothing to ride. Loopback
proves nothing, since a sandboxed command with the network can reach it too.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bot.api.access import Tickets, same
from bot.api.common import Refused, refusal
from brain.words import Words

MAX_BODY_BYTES = 1 << 20
AT_ONCE = {"requests": 256, "streams": 64}

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}

BAD_HOST = Words(
    "This host name is not among api.names in the settings.", "这个主机名不在配置的 api.names 里。"
)
BAD_ORIGIN = Words("Other sites may not call this API.", "不接受来自其他网站的请求。")
NO_TOKEN = Words(
    "Send the token from api.token, in guanjia's home, as `Authorization: Bearer`.",
    "请把 guanjia 数据目录里 api.token 的内容放在 `Authorization: Bearer` 中发送。",
)
BAD_TICKET = Words("That link has been used or has expired.", "这个链接已用过或已过期。")
NO_LENGTH = Words("A body needs a Content-Length.", "请求体必须带有 Content-Length。")
TOO_LARGE = Words("A body holds at most 1 MB.", "请求体不能超过 1 MB。")
CROWDED = Words("Too much is open at once. Try again shortly.", "同时打开的请求太多，请稍后重试。")

_PUBLIC = re.compile(r"/|/health|/static/[\w-]+\.\w+")  # none of these holds any data
_ADDRESS = re.compile(r"localhost|(\d{1,3}\.){3}\d{1,3}|\[[0-9a-f:.]+\]")  # DNS cannot rebind these


@dataclass
class Guard:
    app: ASGIApp
    token: str
    names: Collection[str]
    tickets: Tickets
    open: Counter[str] = field(default_factory=Counter)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def stamp(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *Headers(HEADERS).raw]
            await send(message)

        headers, path = Headers(scope=scope), scope["path"]
        kind = "streams" if path.endswith(("/events", "/timeline")) else "requests"
        try:
            self._check(path, headers)
            if self.open[kind] >= AT_ONCE[kind]:
                raise Refused(503, CROWDED)
        except Refused as refused:
            return await refusal(refused.status, refused.words, headers)(scope, receive, stamp)
        self.open[kind] += 1
        try:
            await self.app(scope, receive, stamp)
        finally:
            self.open[kind] -= 1

    def _check(self, path: str, headers: Headers) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not (_ADDRESS.fullmatch(_name(host)) or _name(host) in self.names):
            raise Refused(421, BAD_HOST)
        # A proxy in front may have rewritten Host, and then the page's origin is a listed name.
        site = (origin or "").lower().partition("://")[2]
        if origin is not None and site != host and _name(site) not in self.names:
            raise Refused(403, BAD_ORIGIN)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        given = given.strip() if scheme.lower() == "bearer" else ""
        if path == "/v1/login":
            if not self.tickets.redeem(given):
                raise Refused(401, BAD_TICKET)
        elif not (_PUBLIC.fullmatch(path) or same(given, self.token)):
            raise Refused(401, NO_TOKEN)
        if "transfer-encoding" in headers:
            raise Refused(411, NO_LENGTH)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise Refused(413, TOO_LARGE)


def _name(host: str) -> str:
    return re.sub(r":\d{1,5}\Z", "", host)
