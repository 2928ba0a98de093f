"""Feishu's card JSON 2.0 as a strict schema, and what a card shows.

The properties are the documented ones, for the components that guanjia sends. Any other
component or property is an error, so a new one has to be looked up before it can be used.
"""

import html
import json
import re

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from markdown_it import MarkdownIt


class Refusal(Exception):
    def __init__(self, code, msg="refused", status=400, headers=None):
        self.code, self.msg, self.status, self.headers = code, msg, status, headers


def only(*required, **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def one_of(words):
    return {"enum": words.split()}


def component(tag, *required, **properties):
    name = {"type": "string", "pattern": r"^[A-Za-z]\w{0,19}$"}
    return only("tag", *required, tag={"const": tag}, element_id=name, margin=BOX, **properties)


TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
BOX = {"type": "string", "pattern": r"^-?\d\d?(px)?( -?\d\d?(px)?){0,3}$"}
GAP = {"type": "string", "pattern": r"^(small|medium|large|extra_large|\d\d?px)$"}
SIZE = one_of("heading-0 heading-1 heading-2 heading-3 heading-4 normal notation")
ACROSS, DOWN = one_of("left center right"), one_of("top center bottom")
TITLE = only("tag", "content", tag=one_of("plain_text lark_md"), content=TEXT)
ICON = only("tag", tag=one_of("standard_icon"), token=TEXT, color=TEXT, size=TEXT)
ELEMENTS = {"type": "array", "items": {"$ref": "#/$defs/element"}}
LAYOUT = {
    "direction": one_of("vertical horizontal"),
    "padding": BOX,
    "horizontal_spacing": GAP,
    "vertical_spacing": GAP,
    "vertical_align": DOWN,
    "elements": ELEMENTS,
}
CALLBACK = only("type", "value", type=one_of("callback"), value={"type": "object"})
COMPONENTS = {
    "markdown": component("markdown", "content", content=TEXT, text_size=SIZE, text_align=ACROSS),
    "div": component(
        "div",
        text=only(
            *TITLE["required"],
            **TITLE["properties"],
            text_size=SIZE,
            text_color=TEXT,
            text_align=ACROSS,
            lines={"type": "integer"},
        ),
    ),
    "button": component(
        "button",
        "text",
        "behaviors",
        text=only("tag", "content", tag=one_of("plain_text"), content=TEXT | {"maxLength": 100}),
        type=one_of("default primary danger text primary_filled danger_filled"),
        behaviors={"type": "array", "minItems": 1, "items": CALLBACK},
    ),
    "column_set": component(
        "column_set",
        "columns",
        flex_mode=one_of("none stretch flow bisect trisect"),
        horizontal_spacing=GAP,
        horizontal_align=ACROSS,
        columns={"type": "array", "items": component("column", width=TEXT, **LAYOUT)},
    ),
    "collapsible_panel": component(
        "collapsible_panel",
        "header",
        expanded=FLAG,
        border=only(color=TEXT, corner_radius=TEXT),
        header=only(
            title=only("tag", "content", tag=one_of("plain_text markdown"), content=TEXT),
            icon=ICON,
            icon_position=one_of("left right follow_text"),
            icon_expanded_angle={"enum": [-180, -90, 90, 180]},
        ),
        **LAYOUT,
    ),
    "chart": component(
        "chart",
        "chart_spec",
        aspect_ratio=one_of("1:1 2:1 4:3 16:9"),
        preview=FLAG,
        chart_spec=only(
            "type",
            "data",
            "xField",
            "yField",
            type=one_of("line area bar"),
            title=only("text", text=TEXT),
            data=only("values", values={"type": "array", "items": {"type": "object"}}),
            xField=TEXT,
            yField=TEXT,
        ),
    ),
}
COLOURS = "blue wathet turquoise green yellow orange red carmine violet purple indigo grey default"
CARD = only(
    "schema",
    "body",
    schema={"const": "2.0"},
    config=only(
        update_multi={"const": True},
        width_mode=one_of("default compact fill"),
        enable_forward=FLAG,
        streaming_mode=FLAG,
        summary=only("content", content=TEXT),
    ),
    header=only("title", title=TITLE, subtitle=TITLE, template=one_of(COLOURS), padding=BOX),
    body=only("elements", horizontal_align=ACROSS, **LAYOUT),
)
ELEMENT = {
    "required": ["tag"],
    "properties": {"tag": {"enum": list(COMPONENTS)}},
    "allOf": [
        {"if": {"properties": {"tag": {"const": tag}}}, "then": schema}
        for tag, schema in COMPONENTS.items()
    ],
}
VALIDATOR = Draft202012Validator(CARD | {"$defs": {"element": ELEMENT}})
MARKDOWN = MarkdownIt("commonmark").enable("table").disable("html_block")
MENTION = re.compile(r"<\s*(at|person)\b", re.I)


def nodes(value, depth=0):
    """Everything that has a tag, with the number of containers round it."""
    if isinstance(value, dict):
        if "tag" in value:
            yield value, depth
        depth += value.get("tag") in ("column_set", "collapsible_panel")
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from nodes(inner, depth)


def tagged(card, *tags):
    return [node for node, _ in nodes(card) if node["tag"] in tags]


def check(card):
    """Raise what Feishu would answer. Where its behaviour is unknown, assume the worst."""

    def refuse(code, why):
        raise Refusal(230099, f"Failed to create card content, ext=ErrCode: {code}; ErrMsg: {why}")

    if mistake := best_match(VALIDATOR.iter_errors(card)):
        refuse(200621, f"{mistake.json_path}: {mistake.message[:200]}")
    try:
        json.dumps(card, allow_nan=False)
    except ValueError:
        refuse(200621, "not JSON")
    found = list(nodes(card))
    names = [node["element_id"] for node, _ in found if "element_id" in node]
    if len(found) > 200 or any(depth > 5 for _, depth in found) or len(names) > len(set(names)):
        refuse(11310, "element exceeds the limit")
    texts = [node["content"] for node in tagged(card, "markdown", "lark_md")]
    tokens = [token for text in texts for token in MARKDOWN.parse(text)]
    if sum(token.type == "table_open" for token in tokens) > 3:
        refuse(11310, "card table number over limit")
    if any(inner.type == "image" for token in tokens for inner in token.children or ()):
        refuse(200570, "card contains invalid image keys")
    if any(map(MENTION.search, texts)):  # in code too
        refuse(100290, "there is an invalid user resource (at/person) in your card")


def text_of(card):
    def read(node):
        if node["tag"] == "chart":
            return json.dumps(node["chart_spec"], ensure_ascii=False)
        return node["content"] if node["tag"] == "plain_text" else html.unescape(node["content"])

    labels = [id(button["text"]) for button in tagged(card, "button")]
    found = tagged([card.get("header"), card["body"]], "markdown", "lark_md", "plain_text", "chart")
    return "\n".join(read(node) for node in found if id(node) not in labels)
