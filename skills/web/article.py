"""Turns HTML into Markdown. It runs in a child process, and the bot never imports it."""

import re
from typing import Any

import trafilatura
from lxml.etree import iterwalk, strip_elements  # type: ignore[import-untyped]
from lxml.html import HTMLParser, document_fromstring  # type: ignore[import-untyped]

MAX_ELEMENTS = 10_000  # the search for the main text grows faster than the page
MAX_DEPTH = 100  # and it recurses
MIN_ARTICLE_CHARS = 500

_LINE_TAGS = ("p", "div", "li", "tr", "br", "pre", "dt", "dd", "section", "blockquote")


def from_html(data: bytes, url: str) -> str:
    """The main text of an article; all the text of a list, a short page or a huge one."""
    parser = HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    # Never empty, and valid in XML.
    html = "<html>" + re.sub(r"[\0-\b\v\f\x0e-\x1f]", "", data.decode())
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
