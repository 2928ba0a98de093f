"""`web_fetch` and `web_search`. Judging a call sends nothing, not even a DNS query."""

import asyncio
from collections.abc import Iterable
from typing import Any

from boltons.cacheutils import LRU
from pydantic import Field
from yarl import URL

from approvals.credentials import Vault
from brain.context import Context
from brain.gate import Touch
from brain.tools import Result, Tool
from brain.values import Frozen
from brain.words import Words
from skills.web.http import Http, NotPublic, looks_private
from skills.web.links import SeenLinks, echoes, host_of, links_in, parse, same_site
from skills.web.pages import markdown, paged
from skills.web.search import search

COMPOSED = Words(
    "This link is not from you or from a page, so it could carry data out.",
    "这个链接不是你给的，也不是来自网页，可能把数据带出去。",
)
PRIVATE = Words("This is on a private network or this machine.", "这是内网或本机地址。")


class Fetch(Frozen):
    """Read a page or PDF as Markdown. A URL not copied whole from a person, page or search
    result needs approval."""

    url: str
    page: int = 1
    credential: str = ""
    private: bool = False


class Search(Frozen):
    """Search the web."""

    query: str = Field(max_length=400)


def web_tools(seen: SeenLinks, http: Http, vault: Vault) -> list[Tool[Any]]:
    web = _Web(http, vault, seen)
    return [
        Tool("web_fetch", Fetch, web.fetch_touches, web.fetch),
        Tool("web_search", Search, _search_touches, web.search),
    ]


def _search_touches(call: Search, _: Context) -> list[Touch]:
    return [Touch(permission="web.search", target=call.query, reads=True, routine=True)]


class _Web:
    def __init__(self, http: Http, vault: Vault, seen: SeenLinks) -> None:
        self._http = http
        self._vault = vault
        self._seen = seen
        self._long: LRU[tuple[str, URL], list[str]] = LRU(8)  # by thread and URL

    async def fetch_touches(self, call: Fetch, context: Context) -> list[Touch]:
        url = parse(call.url)
        touch = Touch(
            permission="web.fetch", target=host_of(url), reads=True, routine=True, shown=str(url)
        )
        if call.page != 1:
            return [touch]  # further pages come from memory
        found = await asyncio.to_thread(self._seen.provenance, context.scope, url, context.words)
        if found == "composed":
            touch = touch.model_copy(update={"routine": False, "note": COMPOSED[context.language]})
        touches = [touch]
        if call.private or looks_private(url):
            target, note = f"{host_of(url)}:{url.port}", PRIVATE[context.language]
            touches.append(
                Touch(permission="web.private", target=target, reads=True, personal=True, note=note)
            )
        if call.credential:
            touches.append(self._vault.touch(call.credential, context, str(url)))
        return touches

    async def fetch(self, call: Fetch, context: Context) -> Result:
        url = parse(call.url)
        if call.page != 1:
            return await self._page(url, self._long.get((context.thread, url), []), call, context)
        approved = (url.host, url.port) if call.private or looks_private(url) else None
        credential = self._vault.get(call.credential, context.scope) if call.credential else None
        try:
            reply = await self._http.get(
                url,
                private=lambda hop: (hop.host, hop.port) == approved,
                # Another host, or another port of a private one, must pass the gate by itself.
                follows=lambda hop: (
                    (hop.host, hop.port) == approved if approved else same_site(hop, url)
                ),
                headers=credential.headers if credential else None,
            )
        except NotPublic as refusal:
            note = "Nothing was sent there. To ask the owner, call again with private=true."
            return Result(text=str(refusal), is_error=True, note=note)
        if reply.redirect:
            await self._remember([reply.redirect], url, context)
            note = "It redirects to that URL. Fetch it to go on."
            return Result(text=str(reply.redirect), source=str(url), note=note)
        text = await asyncio.to_thread(markdown, reply)
        if reply.status >= 400:
            note = f"HTTP {reply.status}."
            return Result(text=text[:1000], is_error=True, source=str(url), note=note)
        pages = paged(text)
        self._long.pop((context.thread, url), None)
        if len(pages) > 1:
            self._long[context.thread, url] = pages
        return await self._page(url, pages, call, context)

    async def search(self, call: Search, context: Context) -> Result:
        hits = await search(self._http, call.query)
        found = [hit.url for hit in hits if not echoes(hit.url, call.query)]
        await asyncio.to_thread(self._seen.add, context.scope, found)
        text = "\n\n".join(f"{hit.title}\n{hit.url}\n{hit.snippet}" for hit in hits)
        return Result(text=text, source="web search") if hits else Result(text="No results.")

    async def _page(self, url: URL, pages: list[str], call: Fetch, context: Context) -> Result:
        if not 1 <= call.page <= len(pages):
            why = f"The pages are 1 to {len(pages)}." if pages else "Fetch page 1 first."
            return Result(text=why, is_error=True)
        text = pages[call.page - 1]
        await self._remember(links_in(text), url, context)
        note = f"Page {call.page} of {len(pages)}." if len(pages) > 1 else ""
        empty = "It has no text; it may need JavaScript."
        return Result(text=text, source=str(url), note=note if text.strip() else empty)

    async def _remember(self, links: Iterable[URL], page: URL, context: Context) -> None:
        await asyncio.to_thread(self._seen.add_from, context.scope, page, context.words, links)
