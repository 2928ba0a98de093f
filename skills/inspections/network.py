"""Checks over the network: a service, a certificate, and a page or feed that changed."""

import asyncio
import difflib
import html
import io
import re
import ssl
import time
from collections.abc import Callable
from pathlib import Path

from approvals.credentials import Credential
from brain.values import Json
from brain.words import Problem, Words
from skills.inspections.checks import HttpCheck, PageCheck, TlsCheck, UrlCheck
from skills.inspections.findings import Reading, Symptom, fingerprint, reading
from skills.web.http import Http, NoAnswer, Reply, failure, looks_private
from skills.web.links import parse, same_site
from skills.web.pages import markdown

LAST_DAYS = 3  # worth a second report
MAX_KEPT_CHARS = 100_000
MAX_KEPT_LINES = 2000
MAX_ENTRIES = 2000

STATUS = Words("Answered HTTP {status}.", "返回 HTTP {status}。")
LACKS = Words("The answer lacks {text!r}.", "返回的内容里没有 {text!r}。")
SLOW = Words("Took {ms} ms; the limit is {limit}.", "耗时 {ms} 毫秒，上限是 {limit}。")
EXPIRES = Words("The certificate expires in {days:.0f} days.", "证书将在 {days:.0f} 天后过期。")
INVALID = Words("The certificate is not valid: {why}.", "证书无效：{why}。")
CHANGED = Words("The page changed.", "网页有变化。")
NO_TEXT = Words(
    "The page has no text; it may need JavaScript.", "网页没有文字，可能需要 JavaScript。"
)
NO_FEED = Words("The answer is not an RSS or Atom feed.", "返回的不是 RSS 或 Atom 订阅源。")
ENTRY = Words("New: {title}", "新内容：{title}")


async def get(check: UrlCheck, http: Http, credential: Credential | None) -> Reply:
    """The owner named the host, so it may be private. Where a public one redirects may not be."""
    url = parse(check.url)
    redirect_wanted = isinstance(check, HttpCheck) and any(s // 100 == 3 for s in check.status)
    return await http.get(
        url,
        private=lambda hop: looks_private(url) or same_site(hop, url),
        follows=lambda _: not redirect_wanted,
        headers=credential.headers if credential else None,
        seconds=check.timeout,
    )


async def service(check: HttpCheck, http: Http, credential: Credential | None) -> Reading:
    start = time.monotonic()
    try:
        reply = await get(check, http, credential)
    except NoAnswer as silence:
        return reading(Symptom(summary=silence.words, cause="no answer"))
    ms, symptom = round(1000 * (time.monotonic() - start)), None
    if reply.status not in (check.status or range(200, 300)):
        summary = STATUS.format(status=reply.status)
        symptom = Symptom(summary=summary, cause=f"{reply.status // 100}xx", evidence=_said(reply))
    elif check.contains not in reply.text:
        summary = LACKS.format(text=check.contains)
        symptom = Symptom(summary=summary, cause="content", evidence=_said(reply))
    elif check.max_ms and ms > check.max_ms:
        symptom = Symptom(summary=SLOW.format(ms=ms, limit=check.max_ms), cause="slow", mild=True)
    return reading(symptom, value=ms, unit="ms")


async def certificate(check: TlsCheck, ca: Path | None) -> Reading:
    url = parse(check.host)
    context = await asyncio.to_thread(ssl.create_default_context, cafile=ca)
    try:
        _, writer = await asyncio.open_connection(url.raw_host, url.port, ssl=context)
    except ssl.SSLCertVerificationError as error:
        summary = INVALID.format(why=error.verify_message.rstrip("."))
        return reading(Symptom(summary=summary, cause=str(error.verify_code)))
    except OSError as error:
        raise failure(error, check.target) from None
    expiry = ssl.cert_time_to_seconds(writer.get_extra_info("peercert")["notAfter"])
    writer.transport.abort()
    days = (expiry - time.time()) / 86400
    symptom = Symptom(summary=EXPIRES.format(days=days), cause="last days" * (days < LAST_DAYS))
    return reading(symptom if days < check.days else None, value=round(days, 1), unit="d")


def page(check: PageCheck, reply: Reply, cursor: Json, scrub: Callable[[str], str]) -> Reading:
    """Blocks. The first run only notes the text."""
    lines = (line.strip() for line in scrub(markdown(_ok(reply))).splitlines())
    text = "\n".join(filter(None, (re.sub(check.ignore, "", line) for line in lines)))
    if not text:
        raise Problem(NO_TEXT)
    kept = text[:MAX_KEPT_CHARS].splitlines()[:MAX_KEPT_LINES]
    now = {"hash": fingerprint(text), "lines": kept}
    if not cursor or cursor["hash"] == now["hash"]:
        return Reading(cursor=now)
    diff = "\n".join(list(difflib.unified_diff(cursor["lines"], kept, n=1, lineterm=""))[2:])
    symptom = Symptom(
        summary=CHANGED, cause=fingerprint(text), evidence=diff, url=check.url, nature="news"
    )
    return Reading(symptoms=(symptom,), cursor=now)


def feed(reply: Reply, cursor: Json) -> Reading:
    """Blocks. The first run only notes the entries."""
    import feedparser

    headers = {"content-location": str(reply.url), "content-type": reply.kind}
    if reply.charset:
        headers["content-type"] += f"; charset={reply.charset}"
    parsed = feedparser.parse(io.BytesIO(_ok(reply).body), response_headers=headers)
    if not parsed.get("version"):
        raise Problem(NO_FEED)
    entries = {
        fingerprint(entry.get("id") or entry.get("link", "") + entry.get("title", "")): entry
        for entry in parsed.entries
    }
    seen = dict.fromkeys(cursor.get("seen", entries))
    symptoms = tuple(
        Symptom(
            summary=ENTRY.format(title=entry.get("title", "")),
            subject=key,
            evidence=_untagged(entry.get("summary", "")),
            url=link if re.match("https?://", link := entry.get("link", "")) else "",
            nature="news",
        )
        for key, entry in entries.items()
        if key not in seen
    )
    remembered = list(entries | seen)[: len(entries) + MAX_ENTRIES]
    return Reading(symptoms=symptoms, cursor={"seen": remembered})


def _said(reply: Reply) -> str:
    return _untagged(reply.text) if "html" in reply.kind else reply.text


def _untagged(markup: str) -> str:
    text = re.sub(r"(?is)<(script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>", " ", markup)
    lines = (" ".join(line.split()) for line in html.unescape(text).splitlines())
    return "\n".join(dict.fromkeys(filter(None, lines)))


def _ok(reply: Reply) -> Reply:
    if reply.status != 200:
        raise Problem(STATUS.format(status=reply.status))
    return reply
