"""GET, within limits of size and time. A connection goes only to addresses that were checked."""

import asyncio
import codecs
import errno
import re
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING, Any

from yarl import URL

from brain.words import Problem, Words
from skills.web.links import host_of, parse
from skills.web.settings import WebSettings

if TYPE_CHECKING:
    import aiohttp

MAX_BYTES = 20_000_000  # after decompression
MAX_REDIRECTS = 10
USUAL_FAKE_IP_RANGE = "198.18.0.0/15"
HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; guanjia)",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
}

NOT_PUBLIC = Words(
    "{host} is a private address ({address}).", "{host} 是内网或本机地址（{address}）。"
)
FAKE_IP = Words(
    '{host} resolves to {address}. Behind a fake-IP proxy, set web.fake_ip_ranges to ["{range}"].',
    '{host} 解析为 {address}。如果使用 fake-IP 代理，请把 web.fake_ip_ranges 设为 ["{range}"]。',
)
NO_NAME = Words("The name {host} does not resolve.", "域名 {host} 无法解析。")
OFFLINE = Words("This machine's network failed: {why}", "本机网络故障：{why}")
NO_PROXY = Words(
    "The proxy {proxy} (web.proxy) failed: {why}", "代理 {proxy}（web.proxy）出错：{why}"
)
FAILED = Words("No answer from {host}: {why}", "{host} 没有应答：{why}")
TOO_SLOW = Words(
    "No full answer from {host} in {seconds:g} s.", "{host} 未在 {seconds:g} 秒内答完。"
)
TOO_LARGE = Words("The answer from {host} is over 20 MB.", "{host} 返回的内容超过 20 MB。")
LOOPS = Words("{host} redirects over 10 times.", "{host} 的重定向超过 10 次。")

Resolver = Callable[[str], Awaitable[Sequence[str]]]

_LOCAL_NAME = re.compile(r"[^.]+|.*\.(localhost|local|lan|internal|home\.arpa)")
_META_CHARSET = re.compile(rb"""<meta[^<>]+charset=["' ]*([\w-]+)""", re.I)
_WEB_CHARSET = re.compile(r"utf-16|big5|cp\d|iso8859|iso2022|shift_jis|euc_|koi8")


class NoAnswer(Problem):
    """The fault is at the other end, as far as can be told from here."""


class NotPublic(Problem):
    """Nothing was sent."""


@dataclass(frozen=True)
class Reply:
    url: URL
    status: int
    kind: str  # the media type
    charset: str
    body: bytes
    redirect: URL | None = None  # one that was not followed

    @property
    def text(self) -> str:
        """In the charset that the header or the page declares, or else UTF-8."""
        meta = _META_CHARSET.search(self.body[:4096])
        name = ""
        with suppress(LookupError):
            name = codecs.lookup(self.charset or (meta[1].decode() if meta else "utf-8")).name
        if name.startswith("gb"):
            name = "gb18030"  # as in browsers: pages that say GB2312 use its supersets
        elif not _WEB_CHARSET.match(name):
            name = "utf-8-sig"
        return self.body.decode(name, "replace")


async def resolve_by_system(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


def looks_private(url: URL) -> bool:
    """Judged from the spelling alone: looking a name up would already send it out."""
    host = host_of(url)
    return _is_private(host) if _is_address(host) else bool(_LOCAL_NAME.fullmatch(host))


def refusal(host: str, address: str) -> NotPublic:
    fake = address != host and ip_address(address) in ip_network(USUAL_FAKE_IP_RANGE)
    words = FAKE_IP if fake else NOT_PUBLIC
    return NotPublic(words.format(host=host, address=address, range=USUAL_FAKE_IP_RANGE))


def failure(error: OSError, host: str) -> Problem:
    """Tells a fault of this machine from one of the host."""
    if error.errno in (socket.EAI_AGAIN, errno.ENETUNREACH, errno.ENETDOWN, errno.EMFILE):
        return Problem(OFFLINE.format(why=error.strerror))
    if isinstance(error, socket.gaierror):
        return NoAnswer(NO_NAME.format(host=host))
    return NoAnswer(FAILED.format(host=host, why=error))


class Http:
    def __init__(self, settings: WebSettings, resolve: Resolver = resolve_by_system) -> None:
        self.settings = settings
        self._resolve = resolve

    async def get(
        self,
        url: URL,
        *,
        private: Callable[[URL], bool],
        follows: Callable[[URL], bool] = lambda _: True,
        headers: Callable[[str], Mapping[str, str]] | None = None,
        seconds: float = 30,
    ) -> Reply:
        """Each hop asks anew whether it may be private, and for its headers. Raises Problem."""
        import aiohttp

        cookies = aiohttp.CookieJar()
        try:
            async with asyncio.timeout(seconds):
                for _ in range(MAX_REDIRECTS + 1):
                    route = await self._route(url, private(url))
                    async with aiohttp.ClientSession(
                        **route, cookie_jar=cookies, timeout=aiohttp.ClientTimeout()
                    ) as session:
                        reply = await self._hop(session, url, headers(str(url)) if headers else {})
                    if not reply.redirect or not follows(reply.redirect):
                        return reply
                    url = reply.redirect
        except TimeoutError:
            raise NoAnswer(TOO_SLOW.format(host=url.host, seconds=seconds)) from None
        raise NoAnswer(LOOPS.format(host=url.host))

    async def _route(self, url: URL, may_be_private: bool) -> dict[str, Any]:
        """A session's arguments: straight to the checked addresses, or through the proxy."""
        import aiohttp

        host, proxy = host_of(url), self.settings.proxy
        try:
            addresses = [host] if _is_address(host) else await self._resolve(host)
        except OSError as error:
            if not proxy or looks_private(url):
                raise failure(error, host) from None
            addresses = []  # such a network leaves names to its proxy
        private = next((a for a in addresses if _is_private(a) and not self._fake(a, host)), None)
        if private and not may_be_private:
            raise refusal(host, private)
        if private or not proxy:
            return {"connector": aiohttp.TCPConnector(resolver=_pinned(addresses))}
        if proxy.startswith("socks"):
            from aiohttp_socks import ProxyConnector

            return {"connector": ProxyConnector.from_url(proxy, rdns=True)}
        return {"proxy": proxy}

    def _fake(self, address: str, host: str) -> bool:
        ranges = () if address == host else self.settings.fake_ip_ranges
        return any(ip_address(address) in network for network in ranges)

    async def _hop(
        self, session: aiohttp.ClientSession, url: URL, headers: Mapping[str, str]
    ) -> Reply:
        import aiohttp
        import aiohttp_socks as socks

        try:
            sent = {**HEADERS, **headers}
            async with session.get(url, headers=sent, allow_redirects=False) as response:
                status, kind, charset = response.status, response.content_type, response.charset
                if status in (301, 302, 303, 307, 308) and "Location" in response.headers:
                    redirect = parse(str(url.join(URL(response.headers["Location"]))))
                    return Reply(url, status, kind, "", b"", redirect)
                body = bytearray()
                async for chunk in response.content.iter_chunked(1 << 16):
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise Problem(TOO_LARGE.format(host=url.host))
                return Reply(url, status, kind, charset or "", bytes(body))
        except (
            aiohttp.ClientProxyConnectionError,
            aiohttp.ClientHttpProxyError,
            socks.ProxyConnectionError,
            socks.ProxyTimeoutError,
            socks.ProxyError,
        ) as error:
            why = getattr(error, "message", error)  # the whole error may hold the proxy's password
            proxy = URL(self.settings.proxy).origin()
            raise Problem(NO_PROXY.format(proxy=proxy, why=why)) from None
        except OSError as error:
            raise failure(error, host_of(url)) from None
        except (aiohttp.ClientError, ValueError) as error:
            raise NoAnswer(FAILED.format(host=url.host, why=error)) from None


def _pinned(addresses: Sequence[str]) -> aiohttp.abc.AbstractResolver:
    """A second lookup could give another answer than the one that was checked."""
    from aiohttp.abc import AbstractResolver, ResolveResult

    class Pinned(AbstractResolver):
        async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
            families = {a: socket.AF_INET6 if ":" in a else socket.AF_INET for a in addresses}
            return [
                ResolveResult(hostname=host, host=a, port=port, family=f, proto=0, flags=0)
                for a, f in families.items()
            ]

        async def close(self) -> None:
            pass

    return Pinned()


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _is_private(address: str) -> bool:
    from ssrfguard import DEFAULT_DENIED

    return DEFAULT_DENIED.classify(address).blocked
