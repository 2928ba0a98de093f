"""How text and cards look on Telegram."""

import math
import re
from dataclasses import dataclass, field
from typing import assert_never

from telegramify_markdown import MessageEntity, split_entities, utf16_len

from brain.posts import Card, Chart, Code, Markdown, Part, Plain
from brain.values import Json
from channels.platform import Envelope
from channels.telegram.markdown import convert

MAX_UNITS = 4096  # UTF-16
MAX_ENTITIES = 100  # Telegram drops the rest without a word
MAX_LINK_BYTES = 8000  # it refuses about 9,500
SPARK_POINTS = 24

_TONES = {"info": "", "success": "✅ ", "warning": "⚠️ ", "danger": "🚨 "}
_BARS = "▁▂▃▄▅▆▇█"
_MENTION = re.compile(r"https?://[\w-]+\.[\w./@-]+|(?<!\w)(@\w{3,})", re.ASCII)


@dataclass(frozen=True)
class Styled:
    text: str
    entities: list[MessageEntity] = field(default_factory=list)

    def fits(self) -> bool:
        return (
            utf16_len(self.text) <= MAX_UNITS
            and len(self.entities) <= MAX_ENTITIES
            and sum(len(e.url.encode()) for e in self.entities if e.url) <= MAX_LINK_BYTES
        )

    def cut(self, units: int = MAX_UNITS) -> list[Styled]:
        return [Styled(*piece) for piece in split_entities(self.text, self.entities, units)]

    def bare(self) -> Styled:
        """With no entities, yet with every link's target, and still mentioning nobody."""
        text = _MENTION.sub(lambda m: m[0].replace("@", "@\u2060") if m[1] else m[0], self.text)
        return Styled("\n".join([text, *(e.url for e in self.entities if e.url)]))

    def params(self) -> Json:
        return {"text": self.text, "entities": [e.to_dict() for e in self.entities] or None}


def render(content: Part | Card) -> Styled:
    match content:
        case Markdown(text=source):
            text, entities = convert(source)
            return _unmention(Styled(text, entities) if text.strip() else Styled(source))
        case Plain(text=text):
            return _unmention(Styled(text))
        case Code(text=text, syntax=syntax):
            return Styled(text, [MessageEntity("pre", 0, utf16_len(text), language=syntax or None)])
        case Chart():
            return _unmention(Styled(_sparkline(content)))
        case Card(title=title):
            title = _TONES[content.tone] + title if title[:1].isalnum() else title
            heading = _unmention(Styled(title, [MessageEntity("bold", 0, utf16_len(title))]))
            return _stack([heading, *map(render, content.parts)])
        case _:
            assert_never(content)


def keyboard(card: Card, to: Envelope) -> Json | None:
    buttons = [
        {
            "text": button.label,
            "callback_data": to.token(card, button.id),
            "style": None if button.style == "default" else button.style,
        }
        for button in card.buttons
    ]
    rows = [buttons[at : at + 2] for at in range(0, len(buttons), 2)]
    return {"inline_keyboard": rows} if rows else None


def _stack(parts: list[Styled]) -> Styled:
    text, entities = "", list[MessageEntity]()
    for part in parts:
        if part.text.strip():
            text += "\n\n" if text else ""
            entities += [e.copy_with(offset=e.offset + utf16_len(text)) for e in part.entities]
            text += part.text
    return Styled(text, entities)


def _unmention(styled: Styled) -> Styled:
    """Telegram notifies any @name that it finds, except in code or a link."""
    if "@" not in styled.text:
        return styled
    safe = (e for e in styled.entities if e.type in ("code", "pre", "text_link"))
    covered = {at for e in safe for at in range(e.offset, e.offset + e.length)}
    codes, index, offset = [], 0, 0
    for match in _MENTION.finditer(styled.text):
        index, offset = match.start(), offset + utf16_len(styled.text[index : match.start()])
        if match[1] and offset not in covered:
            codes.append(MessageEntity("code", offset, len(match[1])))
    return Styled(styled.text, codes + styled.entities)  # first, in case the last are dropped


def _sparkline(chart: Chart) -> str:
    points = [point for point in chart.points if math.isfinite(point[1])][-SPARK_POINTS:]
    if not points:
        return chart.title
    labels, values = zip(*points, strict=True)
    low, high = min(values), max(values)
    bars = "".join(_BARS[round((value - low) / (high - low or 1) * 7)] for value in values)
    return f"{chart.title}\n{bars} {values[-1]:g}\n{labels[0]} → {labels[-1]} · ↓{low:g} ↑{high:g}"
