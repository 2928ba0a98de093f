"""Where a URL came from. One that a model composed may carry data out; one copied whole cannot."""

import asyncio
import hashlib
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal
from urllib.parse import unquote_plus

from yarl import URL

from brain.context import Context
from brain.people import Scope
from brain.storage import write_atomically
from brain.words import Problem, Words

MAX_URL_CHARS = 8192
MAX_REMEMBERED = 5000

BAD_URL = Words(
    "Not a usable URL: it must be http(s), with a host, no password and at most 8,192 characters.",
    "网址无效：必须是 http(s)，有主机名，不含密码，且不超过 8192 个字符。",
)

# "derived": found on the same site, starting from a composed URL that was allowed.
Provenance = Literal["copied", "derived", "composed"]

_PLAIN = r"""[^\s<>"`|()\[\]，。；：！？、（）【】「」《》“”‘’]"""
_LINK = re.compile(
    r"(?:https?://|(?<![a-z0-9@./-])(?=[a-z0-9-]{1,63}\.[a-z0-9]))"
    rf"(?:{_PLAIN}|\({_PLAIN}*\)|\[{_PLAIN}*\](?!\())+",
    re.I,
)


def parse(text: str) -> URL:
    """The one spelling that is judged, remembered and sent. Raises Problem."""
    text = text.strip()
    try:
        url = URL(text if re.match(r"\w+://", text) else f"https://{text}").with_fragment(None)
        usable = url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        raise Problem(BAD_URL) from None
    if not usable or "@" in url.raw_authority or len(text) > MAX_URL_CHARS:
        raise Problem(BAD_URL)
    return url


def host_of(url: URL) -> str:
    """As rules and cards name it: in ASCII, so that a look-alike shows, and with no final dot."""
    return (url.raw_host or "").rstrip(".")


def same_site(one: URL, other: URL) -> bool:
    return host_of(one).removeprefix("www.") == host_of(other).removeprefix("www.")


def links_in(text: str) -> Iterator[URL]:
    """Each reading of each link: prose puts stops, and Chinese puts words, right after one."""
    for found in _LINK.findall(text):
        in_ascii = re.split(r"[^\0-\x7f]", found, maxsplit=1)[0]
        for reading in {found, found.rstrip(".,;:!?'*"), in_ascii.rstrip(".,;:!?'*")}:
            with suppress(Problem):
                yield parse(reading)


def echoes(url: URL, query: str) -> bool:
    """Whether a search result may be no more than the model's own words."""
    query = " ".join(unquote_plus(query).casefold().split())
    result = unquote_plus(_bare(url)).casefold()
    typed = (link for link in links_in(re.sub(r"\bsite:\S+", "", query)) if link.path_qs != "/")
    return (
        result.removeprefix("www.").rstrip("/") in query
        or query in unquote_plus(url.raw_query_string).casefold()
        or any(unquote_plus(_bare(link)) in result for link in typed)
    )


class SeenLinks:
    """The latest links that each scope was shown, as hashes. Losing one only makes it ask."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writing = threading.Lock()

    def provenance(self, scope: Scope, url: URL, words: str) -> Provenance:
        """`words` are what a person wrote."""
        seen = self._read(scope)
        if _hash(url, "copied") in seen or _bare(url) in map(_bare, links_in(words)):
            return "copied"
        return "derived" if _hash(url, "derived") in seen else "composed"

    async def hear(self, context: Context, words: str, history: object, /) -> str:
        """A Recaller that only listens: a person's link also serves subagents and later jobs."""
        if _LINK.search(words):
            await asyncio.to_thread(self.add, context.scope, links_in(words))
        return ""

    def add_from(self, scope: Scope, page: URL, words: str, links: Iterable[URL]) -> None:
        """A page at a composed URL may be repeating it, so it vouches for no other site."""
        if page.raw_path_qs == "/" or self.provenance(scope, page, words) == "copied":
            self.add(scope, links)
        else:
            self.add(scope, (link for link in links if same_site(link, page)), "derived")

    def add(self, scope: Scope, links: Iterable[URL], provenance: Provenance = "copied") -> None:
        if fresh := [_hash(link, provenance) for link in links]:
            with self._writing:
                latest = list(dict.fromkeys(fresh + self._read(scope)))[:MAX_REMEMBERED]
                write_atomically(self._path(scope), b"\n".join(latest))

    def _read(self, scope: Scope) -> list[bytes]:
        return self._path(scope).read_bytes().split() if self._path(scope).exists() else []

    def _path(self, scope: Scope) -> Path:
        return self._folder / f"{scope}.v1"


def _bare(url: URL) -> str:
    return f"{url.host_port_subcomponent}{url.raw_path_qs}"


def _hash(url: URL, provenance: Provenance) -> bytes:
    return hashlib.sha256(f"{provenance} {_bare(url)}".encode()).hexdigest()[:32].encode()
