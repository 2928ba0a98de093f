"""Markdown as a model means it: HTML stays text, `__init__` is no bold, and Chinese bold works."""

import re
from collections.abc import Iterator
from typing import Any

import pyromark

Event = Any  # pyromark's: a name, or a dict with one key

_SYNTAX = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
)
_BOLD = re.compile(r"(?<!\*)\*\*([^\s*](?:.{0,500}?[^\s*])??)\*\*(?!\*)")
_LETTER = "\ufdd0"  # a noncharacter: Markdown counts it as a letter, and no text holds it
_FALSE_STYLE = re.compile(rb"(__)\w+__|(~)[^~].*", re.DOTALL)  # __init__, and ~5 to 10~


def parse(markdown: str) -> Iterator[Event]:
    markdown = _BOLD.sub(_pad, with_line_feeds(markdown))
    source = markdown.encode()
    events: Any = pyromark.events_with_range(markdown, options=_SYNTAX)
    for event, span in events:
        match event:
            case {"InlineHtml": "<br>" | "<br/>" | "<br />"}:
                yield "SoftBreak"
            case {"Text": text} | {"Html": text} | {"InlineHtml": text}:
                yield {"Text": text.replace(_LETTER, "")}
            case {"Code": text}:
                yield {"Code": text.replace(_LETTER, "")}
            case {"Start": {"CodeBlock": {"Fenced": syntax}}}:
                yield {"Start": {"CodeBlock": {"Fenced": syntax.replace(_LETTER, "")}}}
            case {"Start": {"Link": link} | {"Image": link}}:
                link["dest_url"] = link["dest_url"].replace(_LETTER, "")
                yield event
            case {"Start": "HtmlBlock"} | {"End": "HtmlBlock"}:
                yield dict.fromkeys(event, "Paragraph")
            case {"Start": "Strong" | "Strikethrough"} | {"End": "Strong" | "Strikethrough"}:
                false = _FALSE_STYLE.fullmatch(source, span["start"], span["end"])
                yield {"Text": (false[1] or false[2]).decode()} if false else event
            case _:
                yield event


def with_line_feeds(markdown: str) -> str:
    """A lone carriage return ends a line too, but pyromark may drop what follows or see code."""
    return markdown.replace("\r\n", "\n").replace("\r", "\n")


def _pad(bold: re.Match[str]) -> str:
    """CommonMark sees no bold in `**注意：**后面`, where only spaces would set it off."""
    around = bold.string[max(bold.start() - 1, 0) : bold.end() + 1]
    return bold[0] if around.isascii() else f"**{_LETTER}{bold[1]}{_LETTER}**"
