"""Builds card JSON 2.0. No text that passes through here can mention anyone or load an image."""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, assert_never

import pyromark

from brain.posts import Button, Card, Chart, Code, Markdown, Part, Plain
from brain.values import Json
from brain.words import Language, Words
from channels.markdown import with_line_feeds

TEXT_BYTES = 22_000  # of a request's 30,000; the rest is for the steps and the card round it
MOST_TABLES = 3
MOST_STEPS, STEP_CHARS = 15, 80
MOST_POINTS = 100
ANSWER = "answer"  # the element that text streams into

STEPS = Words("Steps: {count}", "已执行 {count} 步")

_COLOURS = {"info": "blue", "success": "green", "warning": "orange", "danger": "red"}
_MENTION = re.compile(r"<(?=[\s/]*(?:at|person)\b)", re.IGNORECASE)
_LIVE = re.compile(rb"\\[^<]|<br ?/?>|(\\?<)|(!)(?=\[)")


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def defused(text: str) -> str:
    """For text where an entity would show. Whether Feishu obeys a mention there is not known."""
    return _MENTION.sub("<\u200b", text)


def escaped(markdown: str) -> str:
    """Tags become text and images become links. Code keeps its characters."""

    def prose(part: bytes) -> bytes:
        return _LIVE.sub(lambda m: b"&#60;" if m[1] else "!\u200b".encode() if m[2] else m[0], part)

    markdown = with_line_feeds(markdown)
    source, parts, at = markdown.encode(), [], 0
    for event, span in _events(markdown):
        if "Code" in event or "CodeBlock" in event.get("Start", ()):
            parts += [prose(source[at : span["start"]]), source[span["start"] : span["end"]]]
            at = span["end"]
    return defused(b"".join([*parts, prose(source[at:])]).decode())


def _events(markdown: str) -> list[tuple[Any, Any]]:
    # With tags blanked, the parser sees no HTML, as Feishu will not. Offsets stay the same.
    found = pyromark.events_with_range(
        markdown.replace("<", "?"), options=pyromark.Options.ENABLE_TABLES
    )
    return [(event, span) for event, span in found if isinstance(event, dict)]


def fits(text: Markdown | Plain) -> bool:
    if len(text.text) > TEXT_BYTES:
        return False
    content = escaped(text.text) if isinstance(text, Markdown) else defused(text.text)
    if len(dumps(dumps(content)).encode()) > TEXT_BYTES:  # it travels as JSON inside JSON
        return False
    starts = [event.get("Start") for event, _ in _events(text.text)]
    tables = sum(isinstance(start, dict) and "Table" in start for start in starts)
    return isinstance(text, Plain) or tables <= MOST_TABLES


def answer(text: str, steps: Sequence[str], language: Language, streaming: bool = False) -> Json:
    elements = [_panel(steps, language)] if steps else []
    if text or streaming:
        elements.append({"tag": "markdown", "element_id": ANSWER, "content": escaped(text) or "…"})
    summary = text or STEPS.format(count=len(steps))[language]
    return _card(elements, summary, streaming_mode=streaming)


def render(card: Card, value: Callable[[Button], Json], note: str, simple: bool = False) -> Json:
    """A simple card has nothing but plain text and buttons, for when the full one is refused."""
    parts = [Plain(text=_as_text(part)) for part in card.parts] if simple else card.parts
    elements = [_element(part) for part in parts if _as_text(part)]
    if card.buttons:
        buttons = [_button(button, value(button)) for button in card.buttons]
        columns = [{"tag": "column", "width": "auto", "elements": [each]} for each in buttons]
        elements.append({"tag": "column_set", "flex_mode": "flow", "columns": columns})
        elements += [_small(note)] if note else []
    header = {"title": _plain(card.title), "template": _COLOURS[card.tone]}
    return _card(elements, card.title, enable_forward=not card.buttons) | {"header": header}


def post(text: str) -> Json:
    """A message that shows its text letter for letter. One of type `text` obeys some markup."""
    return {"zh_cn": {"content": [[{"tag": "text", "text": defused(text)}]]}}


def as_text(card: Card) -> str:
    labels = " / ".join(button.label for button in card.buttons)
    return "\n\n".join(filter(None, [card.title, *map(_as_text, card.parts), labels]))


def _as_text(part: Part) -> str:
    if not isinstance(part, Chart):
        return part.text
    return "\n".join([part.title, *(f"{at}: {value:g}" for at, value in part.points[-10:])])


def _card(elements: list[Json], summary: str, **config: bool) -> Json:
    line = defused(" ".join(summary[:200].split())[:60])
    settings = {"update_multi": True, "summary": {"content": line}, **config}
    return {"schema": "2.0", "config": settings, "body": {"elements": elements}}


def _element(part: Part) -> Json:
    match part:
        case Markdown():
            return {"tag": "markdown", "content": escaped(part.text)}
        case Code() if not re.search(r"[`<]|&#?\w+;", part.text):  # nothing can leave the block
            syntax = re.sub(r"\W", "", part.syntax)
            return {"tag": "markdown", "content": f"```{syntax}\n{part.text}\n```"}
        case Code() | Plain():
            return {"tag": "div", "text": _plain(part.text)}
        case Chart():
            points = part.points[-MOST_POINTS:]
            values = [{"x": at, "y": y if math.isfinite(y) else None} for at, y in points]
            chart = {"type": "line", "title": {"text": part.title}, "data": {"values": values}}
            return {"tag": "chart", "chart_spec": chart | {"xField": "x", "yField": "y"}}
        case _:
            assert_never(part)


def _button(button: Button, value: Json) -> Json:
    return {
        "tag": "button",
        "type": button.style,
        "text": _plain(button.label[:90]),
        "behaviors": [{"type": "callback", "value": value}],
    }


def _panel(steps: Sequence[str], language: Language) -> Json:
    lines = [re.sub(r"[\s\0- ]+", " ", step)[:STEP_CHARS] for step in steps[-MOST_STEPS:]]
    header = {
        "title": _plain(STEPS.format(count=len(steps))[language]),
        "icon": {"tag": "standard_icon", "token": "down-small-ccm_outlined", "size": "16px 16px"},
        "icon_position": "follow_text",
        "icon_expanded_angle": -180,
    }
    elements = [_small("\n".join(lines))]
    return {"tag": "collapsible_panel", "expanded": False, "header": header, "elements": elements}


def _small(text: str) -> Json:
    return {"tag": "div", "text": _plain(text) | {"text_size": "notation", "text_color": "grey"}}


def _plain(text: str) -> Json:
    return {"tag": "plain_text", "content": defused(text)}
