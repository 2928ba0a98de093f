"""Turns a reply into Markdown, and Markdown into pages."""

import mimetypes
import re
import warnings
from pathlib import Path
from typing import Any

from brain.documents import document_text
from brain.words import Problem, Words
from skills.web.http import Reply

PAGE_CHARS = 14_000
MAX_CHARS = 5_000_000
MAX_ELEMENTS = 10_000  # the search for the main text grows faster than the page
MAX_DEPTH = 100  # and it recurses
MIN_ARTICLE_CHARS = 500

NOT_TEXT = Words(
    "The answer is {kind}, which has no text to read.", "返回的是 {kind}，没有文字可读。"
)
TOO_LONG = Words("The page is over 5 million characters.", "网页超过 500 万个字符。")

_LINE_TAGS = ("p", "div", "li", "tr", "br", "pre", "dt", "dd", "section", "blockquote")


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
    return _from_html(text, str(reply.url)) if "html" in reply.kind else text


def paged(text: str, size: int = PAGE_CHARS) -> list[str]:
    """Nothing is lost, and a page ends at a line's end where one is near."""
    pages, start = [], 0
    while len(text) - start > size:
        end = text.rfind("\n", start + size // 2, start + size) + 1 or start + size
        pages.append(text[start:end])
        start = end
    return [*pages, text[start:]]


def _from_html(html: str, url: str) -> str:
    """The main text of an article; all the text of a list, a short page or a huge one."""
    with warnings.catch_warnings(action="ignore"):  # about SOCKS in a downloader that is not used
        import trafilatura
    from lxml.html import HTMLParser, document_fromstring  # type: ignore[import-untyped]

    parser = HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    html = "<html>" + re.sub(r"[\0-\b\v\f\x0e-\x1f]", "", html)  # never empty, and valid in XML
    tree = document_fromstring(html.encode(), parser)
    title = " ".join(tree.findtext(".//title", "").split())
    text = ""
    if _weight(tree) <= MAX_ELEMENTS and not tree.xpath("/*" * MAX_DEPTH):
        options: Any = {"output_format": "markdown", "include_links": True, "favor_recall": True}
        text = trafilatura.extract(tree, url, **options) or ""
    linked = sum(map(len, tree.xpath("//a//text()")))
    if len(text) < MIN_ARTICLE_CHARS or ("](" not in text and 2 * linked > len(text)):
        text = _all_text(tree, url)
    return text if title in text[:500] else f"# {title}\n\n{text}"


def _weight(tree: Any) -> int:
    """Elements, counting the table cells that the extractor would make to fill spans."""

    def span(cell: Any, name: str) -> int:
        return max(1, int(re.sub(r"\D", "", cell.get(name, ""))[:9] or 1))

    spanning = tree.xpath("//*[@colspan or @rowspan]")
    filled = sum(span(cell, "colspan") * span(cell, "rowspan") for cell in spanning)
    return int(tree.xpath("count(//*)")) + filled


def _all_text(tree: Any, url: str) -> str:
    from lxml.etree import iterwalk, strip_elements  # type: ignore[import-untyped]

    tree.make_links_absolute(url, handle_failures="discard")
    strip_elements(tree, "head", "script", "style", "template", "svg", with_tail=False)
    parts = []
    for event, element in iterwalk(tree, events=("start", "end")):
        before = after = "\n" if element.tag in _LINE_TAGS else " " * (element.tag in ("td", "th"))
        if re.fullmatch("h[1-6]", element.tag):
            before, after = f"\n{'#' * int(element.tag[1])} ", "\n"
        elif element.tag == "a" and element.get("href", "").startswith("http"):
            before, after = "[", f"]({element.get('href')})"
        parts += [before, element.text] if event == "start" else [after, element.tail]
    lines = "".join(filter(None, parts)).splitlines()
    return "\n".join(" ".join(line.split()) for line in lines if line.strip())
