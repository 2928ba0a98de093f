"""Events and cards as the console shows them. Markdown becomes a tree, never a string of HTML."""

import re
from typing import Any

from bot.api.streams import View
from brain import events as e
from brain.items import Replied, Returned, Said
from brain.posts import Card, Content, Markdown, Part
from brain.values import Json
from channels.markdown import parse

MAX_DEPTH = 24
RESULT_CHARS = 20_000

TAGS = {
    "Paragraph": "p",
    "Heading": "h3",
    "BlockQuote": "blockquote",
    "CodeBlock": "pre",
    "Item": "li",
    "Emphasis": "em",
    "Strong": "strong",
    "Strikethrough": "del",
    "Table": "table",
    "TableHead": "tr",
    "TableRow": "tr",
    "TableCell": "td",
    "SoftBreak": "br",
    "HardBreak": "br",
    "Rule": "hr",
    "Code": "code",
}
_LINK = re.compile(r"(https?://|mailto:)\S+", re.I)

Node = list[Any]  # a tag, its attributes, then strings and nodes


def tree(markdown: str) -> Node:
    """HTML in it stays text, and an image is only a link: showing a reply loads nothing."""
    open: list[Node] = [["div", {}]]
    for event in parse(markdown):
        kind, value = _unpack(event)
        if kind == "Start" and len(open) > MAX_DEPTH:
            open.append(open[-1])
        elif kind == "Start":
            open[-1].append(node := _element(*_unpack(value)))
            open.append(node)
        elif kind == "End":
            open.pop()
        elif kind == "TaskListMarker":
            open[-1].append("☑ " if value else "☐ ")
        else:
            open[-1].append([TAGS[kind], {}, value or ""] if kind in TAGS else value)
    return open[0]


def _unpack(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))


def _element(name: str, about: Any) -> Node:
    if name == "List":
        return ["ul", {}] if about is None else ["ol", {"start": about}]
    if name in ("Link", "Image") and _LINK.fullmatch(about["dest_url"]):
        return ["a", {"href": about["dest_url"]}]
    return [TAGS.get(name, "span"), {}]


def shown(content: Content | Part) -> Json:
    if isinstance(content, Markdown):
        return {"type": "markdown", "tree": tree(content.text)}
    if isinstance(content, Card):
        parts = [shown(part) for part in content.parts]
        return content.model_dump(exclude={"data", "parts"}) | {"parts": parts}
    return content.model_dump()


def entry(event: e.Event) -> Json | None:
    facts = _facts(event)
    if facts is None and not event.posts:
        return None
    posts = [shown(post.content) for post in event.posts]
    return {"seq": event.seq, "at": event.at.isoformat(), "posts": posts, **(facts or {})}


def _facts(event: e.Event) -> Json | None:
    match event:
        case e.Opened():
            past = (
                {"words": item.words} if isinstance(item, Said) else {"tree": tree(item.text)}
                for item in event.items
                if (isinstance(item, Said) and item.words)
                or (isinstance(item, Replied) and item.text)
            )
            return {"forked_from": event.forked_from, "past": list(past)}
        case e.Received(message=message):
            said = {"words": message.words, "attached": message.attached[:RESULT_CHARS]}
            return {"by": message.by.name, "wakes": message.wakes, **said}
        case e.ModelReplied(reply=reply):
            calls = {
                f"{event.seq}c{number}": call.model_dump(exclude={"id"})
                for number, call in enumerate(Replied(blocks=reply.blocks).calls)
            }
            usage = reply.usage.model_dump() | {"prompt": reply.usage.prompt}
            return {"tree": reply.text and tree(reply.text), "calls": calls, "usage": usage}
        case e.Judged():
            return {"call": event.call, **event.verdict.model_dump(include={"action", "why"})}
        case e.Answered():
            return {"calls": [event.call, *event.also], "choice": event.choice}
        case e.CallStarted():
            return {"call": event.call}
        case e.CallFinished():
            failed = any(isinstance(item, Returned) and item.is_error for item in event.items)
            text = "\n".join(item.text for item in event.items)[:RESULT_CHARS]
            return {"call": event.call, "text": text, "failed": failed or event.unknown}
        case e.TurnEnded():
            return {"outcome": event.outcome, "parks": event.parks}
        case e.Delivered() if event.error:
            return {"error": event.error}
        case e.TurnStarted() | e.Compacted(history=tuple()):
            return {}
    return None


TIMELINE = View(entry, lambda text: {"tree": tree(text)})
