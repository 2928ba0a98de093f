"""Turns a reply into Markdown, and Markdown into pages."""

import mimetypes
from pathlib import Path

from brain.documents import converted, document_text
from brain.words import Problem, Words
from skills.web.http import Reply

PAGE_CHARS = 14_000
MAX_CHARS = 5_000_000
HTML_SECONDS = 20

NOT_TEXT = Words(
    "The answer is {kind}, which has no text to read.", "返回的是 {kind}，没有文字可读。"
)
TOO_LONG = Words("The page is over 5 million characters.", "网页超过 500 万个字符。")


def markdown(reply: Reply) -> str:
    """Blocks. Raises Problem."""
    pdf = reply.body.startswith(b"%PDF-")
    suffix = ".pdf" if pdf else mimetypes.guess_extension(reply.kind)
    unlabelled = reply.kind == "application/octet-stream" and not pdf
    name = Path(reply.url.name if unlabelled else f"document{suffix or ''}")
    if (text := document_text(name, reply.body)) is not None:
        return text
    text = reply.text
    if "\0" in text[:4096] or reply.kind.startswith(("image/", "audio/", "video/")):
        raise Problem(NOT_TEXT.format(kind=reply.kind))
    if len(text) > MAX_CHARS:
        raise Problem(TOO_LONG)
    if "html" not in reply.kind:
        return text
    url, html = reply.url, text.encode(errors="replace")
    return converted("skills.web.article:from_html", url.host or "", HTML_SECONDS, html, str(url))


def paged(text: str, size: int = PAGE_CHARS) -> list[str]:
    """Nothing is lost, and a page ends at a line's end where one is near."""
    pages, start = [], 0
    while len(text) - start > size:
        end = text.rfind("\n", start + size // 2, start + size) + 1 or start + size
        pages.append(text[start:end])
        start = end
    return [*pages, text[start:]]
