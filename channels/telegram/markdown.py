"""Markdown as Telegram's text and entities, which need no escaping and cannot be half open.

telegramify-markdown lays the text out. Its own parsing drops `List<int>`, and takes `a || b || c`
for a spoiler and `$A/$B` for maths, so it is given the events of `channels.markdown`.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from rich.cells import cell_len
from telegramify_markdown import MessageEntity, RenderConfig
from telegramify_markdown.converter import EventWalker

from channels.markdown import Event, parse

Cell = list[Event]

TABLE_COLUMNS = 40  # of fixed-width text that a phone shows without wrapping

_WEB = re.compile(r"https?://[^/\s]+\.\w\S*", re.IGNORECASE)  # Telegram drops other links


def convert(markdown: str) -> tuple[str, list[MessageEntity]]:
    config = RenderConfig.isolated()
    symbols = config.markdown_symbol
    symbols.heading_level_1 = symbols.heading_level_2 = ""
    symbols.heading_level_3 = symbols.heading_level_4 = ""
    symbols.unordered_list_item = "•"
    config.cite_expandable = False
    events = _tables(_links(parse(markdown)))
    text, entities, _ = EventWalker(config, "").walk(tuple(events))
    return text, entities


def _links(events: Iterator[Event]) -> Iterator[Event]:
    """Pictures become links. A target off the web, such as a mention's, is only spelled out."""
    endings: list[Event] = []
    for event in events:
        match event:
            case {"Start": {"Link": link} | {"Image": link}}:
                url = link["dest_url"]
                if link["link_type"] in ("Autolink", "Email") or not url:
                    endings.append({"Text": ""})
                elif "Link" in event["Start"] and _WEB.fullmatch(url) and not endings:
                    endings.append({"End": "Link"})
                    yield {"Start": {"Link": {"dest_url": url}}}
                else:
                    endings.append({"Text": f" ({url})"})
            case {"End": "Link" | "Image"}:
                yield endings.pop()
            case _:
                yield event


def _tables(events: Iterator[Event]) -> Iterator[Event]:
    for event in events:
        match event:
            case {"Start": {"Table": _}}:
                rows: list[list[Cell]] = []
                for inner in takewhile(lambda inner: inner != {"End": "Table"}, events):
                    if inner == {"Start": "TableCell"}:
                        rows[-1].append(
                            list(takewhile(lambda e: e != {"End": "TableCell"}, events))
                        )
                    elif "Start" in inner:
                        rows.append([])
                yield from _grid(rows) or _records(rows)
            case _:
                yield event


def _grid(rows: list[list[Cell]]) -> list[Event]:
    """Aligned columns, or nothing if a phone would wrap them or a link would be lost."""
    texts = [[_letters(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    wide = sum(widths) + 2 * (len(widths) - 1) > TABLE_COLUMNS
    if wide or any({"End": "Link"} in cell for row in rows for cell in row):
        return []
    texts.insert(1, ["-" * width for width in widths])
    lines = (
        "  ".join(text + " " * (widths[n] - cell_len(text)) for n, text in enumerate(row)).rstrip()
        for row in texts
    )
    block = {"CodeBlock": {"Fenced": ""}}
    return [{"Start": block}, {"Text": "\n".join(lines)}, {"End": "CodeBlock"}]


def _records(rows: list[list[Cell]]) -> Iterator[Event]:
    """A paragraph for each row, with a line of "heading: value" for each cell."""
    headings = [_letters(cell) for cell in rows[0]] if rows[1:] else [""] * len(rows[0])
    for row in rows[1:] or rows:
        first, *rest = (
            [{"Text": f"{heading}: " if heading else ""}, *cell]
            for heading, cell in zip(headings, row, strict=True)
        )
        yield from ({"Start": "Paragraph"}, {"Start": "Strong"}, *first, {"End": "Strong"})
        for line in rest:
            yield from ("SoftBreak", *line)
        yield {"End": "Paragraph"}


def _letters(cell: Cell) -> str:
    return "".join(" " if isinstance(e, str) else e.get("Text") or e.get("Code", "") for e in cell)
