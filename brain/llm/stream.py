"""Folds the events of one stream into a message, in plain dicts and in linear time."""

import json
from contextlib import suppress

from brain.values import Json


class Garbled(Exception):
    """The answer is incomplete or makes no sense. Another attempt may do better."""


class Draft:
    """The message so far."""

    def __init__(self) -> None:
        self.text = ""
        self.stop = ""
        self.category = ""  # of a refusal
        self.counts: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}  # by block and field

    def add(self, event: Json) -> bool:
        """Returns whether the text grew. Unknown events are skipped, as the API asks."""
        match event:
            case {"type": "content_block_delta", "index": int(index), "delta": dict(delta)}:
                for field in "text", "thinking", "signature", "partial_json":
                    if isinstance(piece := delta.get(field), str):
                        self._pieces.setdefault((index, field), []).append(piece)
                return self._grow(delta)
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)}:
                self._blocks[index] = block
                return self._grow(block)
            case {"type": "message_start", "message": {"usage": dict(counts)}}:
                self._count(counts)
            case {"type": "message_delta", "delta": dict(delta)}:
                self.stop = delta.get("stop_reason") or self.stop
                self.category = (delta.get("stop_details") or {}).get("category") or ""
                self._count(event.get("usage") or {})
        return False

    def blocks(self) -> list[Json]:
        """Raises Garbled unless the message is whole, or was ended early for a stated reason."""
        if not self.stop:
            raise Garbled("the stream ended before the reply did")
        if self.stop == "schema_enforcement_failed":
            raise Garbled("the reply did not fit its schema")
        for (index, field), pieces in self._pieces.items():
            if (block := self._blocks.get(index)) is None:
                raise Garbled("a block has no start")
            if field == "partial_json":
                block["input"] = self._input("".join(pieces))
            else:
                block[field] = (block.get(field) or "") + "".join(pieces)
        return list(self._blocks.values())

    def _input(self, written: str) -> Json:
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(written or "{}"), dict):
                return value
        if self.stop in ("max_tokens", "refusal", "model_context_window_exceeded"):
            return {}  # never a part of it, which could pass for the whole
        raise Garbled("a tool call is not valid JSON")

    def _grow(self, part: Json) -> bool:
        self.text += (more := part.get("text") or "")
        return bool(more)

    def _count(self, counts: Json) -> None:
        # Counts are totals so far. Some endpoints send null or 0 for those that did not change.
        self.counts |= {name: n for name, n in counts.items() if n}
