"""Cuts long output down to what a model should read."""

from typing import BinaryIO


def digest(source: BinaryIO, budget: int, full_text_at: str = "") -> str:
    """At most `budget` characters. Input that fits comes back unchanged."""
    text = source.read().decode(errors="replace")
    if len(text) <= budget:
        return text
    mark = f"\n[… cut. Full text: {full_text_at}]\n" if full_text_at else "\n[… cut]\n"
    room = max(0, budget - len(mark))
    return (text[: room // 4] + mark + text[len(text) - (room - room // 4) :])[:budget]
