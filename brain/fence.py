"""Marks text as data. Nothing inside a fence can close it."""

import re

_TAG = re.compile(r"[<＜](?=[\s\u200b-\u200f\u2060\ufeff/]{0,20}untrusted)", re.I)
_FENCED = re.compile(r"<untrusted from=.*?</untrusted>", re.S)


def fence(source: str, text: str) -> str:
    label = re.sub(r'["<>\s]+', " ", source)[:200].strip()
    return f'<untrusted from="{label}">\n{disarm(text)}\n</untrusted>'


def disarm(text: str) -> str:
    return _TAG.sub("&lt;", text)


def unfenced(text: str) -> str:
    """The text without what is fenced in it."""
    return _FENCED.sub("", text)
