"""Web search, through the provider that the settings name."""

import asyncio
import html
import json
import re
from dataclasses import dataclass

from yarl import URL

from brain.words import Problem, Words
from skills.web.http import Http
from skills.web.links import parse

MAX_HITS = 8
BRAVE = "https://api.search.brave.com/res/v1/web/search"

FAILED = Words("The search provider {name} failed: {why}", "搜索服务 {name} 出错：{why}")
HINTS = {
    ("searxng", 403): "add json to search.formats in its settings.yml",
    ("brave", 401): "check web.search_key",
    ("brave", 422): "check web.search_key",
    ("brave", 429): "its rate limit or quota is used up",
}


@dataclass(frozen=True)
class Hit:
    title: str
    url: URL
    snippet: str


async def search(http: Http, query: str) -> list[Hit]:
    if http.settings.search == "ddgs":
        found = await asyncio.to_thread(_ask_ddgs, query, http.settings.proxy)
    else:
        found = await _ask_api(http, query)
    hits = []
    for title, url, snippet in found:
        try:
            hits.append(Hit(_plain(title, 200), parse(url), _plain(snippet, 400)))
        except Problem:
            continue  # such as a magnet link
    return [hit for hit in hits if len(str(hit.url)) <= 1000][:MAX_HITS]


def _ask_ddgs(query: str, proxy: str) -> list[tuple[str, str, str]]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    region = "cn-zh" if re.search(r"[\u4e00-\u9fff]", query) else "us-en"
    try:
        found = DDGS(proxy or None, timeout=10).text(query, region=region, max_results=MAX_HITS)
    except DDGSException as error:
        raise Problem(FAILED.format(name="ddgs", why=error)) from None
    return [(hit["title"], hit["href"], hit["body"]) for hit in found]


async def _ask_api(http: Http, query: str) -> list[tuple[str, str, str]]:
    settings, name = http.settings, http.settings.search
    headers = {"Accept": "application/json"}
    if name == "brave":
        url = URL(settings.search_url or BRAVE).update_query(q=query)
        headers["X-Subscription-Token"] = settings.search_key.get_secret_value()
    else:
        base = URL(settings.search_url.rstrip("/").removesuffix("/search"))
        url = (base / "search").with_query(q=query, format="json")
    # The owner chose this server, so it may be private. The key must follow no redirect.
    reply = await http.get(
        url, private=lambda _: True, follows=lambda _: False, headers=lambda _: headers
    )
    if reply.status != 200:
        why = f"HTTP {reply.status}; {HINTS.get((name, reply.status), 'check web.search_url')}"
        raise Problem(FAILED.format(name=name, why=why))
    try:
        data = json.loads(reply.body)
        found = data.get("web", {}).get("results", []) if name == "brave" else data["results"]
        return [
            (hit.get("title") or "", hit["url"], hit.get("description") or hit.get("content") or "")
            for hit in found
        ]
    except ValueError, KeyError, TypeError, AttributeError:
        raise Problem(FAILED.format(name=name, why="its answer is no list of results")) from None


def _plain(text: str, limit: int) -> str:
    return " ".join(html.unescape(re.sub(r"</?(strong|b|em)>", "", text)).split())[:limit]
