"""Turns any history into messages that the API accepts.

Appending to a history only appends to its messages. The cache and thinking blocks depend on that.
"""

import base64
from collections.abc import Iterable, Mapping, Sequence

from brain.fence import fence
from brain.items import Item, Replied, Returned, Said
from brain.storage import Blobs
from brain.values import Json, new_id

THINKING = ("thinking", "redacted_thinking")
PAUSED = ("server_tool_use", "_tool_result")  # how the last block of a paused turn is named
NO_THOUGHT = {"type": "thinking", "thinking": "(Earlier reasoning is left out.)", "signature": ""}
NO_RESULT = "[No result was recorded. The call may or may not have run.]"
NO_IMAGE = "[An image was here, but it can no longer be read.]"
NO_OUTPUT = "[No output.]"
NO_REPLY = "[No reply.]"
GO_ON = "[Go on.]"


def messages(
    history: Sequence[Item], images: Mapping[str, Json], wants_thinking: bool = False
) -> list[Json]:
    found: list[Json] = []
    heard: list[Said | Returned] = []
    for item in (*history, None):
        if item is not None and item.type != "replied":
            heard.append(item)
            continue
        previous = found[-1]["content"] if found else []
        content = _user(heard, [b["id"] for b in previous if b["type"] == "tool_use"], images)
        heard = []
        # A paused turn goes back as it is. Any other reply in last place would be a prefill.
        if content or not previous or not previous[-1]["type"].endswith(PAUSED):
            found.append({"role": "user", "content": content or [text(GO_ON)]})
        if item is not None:
            blocks = _assistant(item, wants_thinking)
            paused = found.pop()["content"] if found[-1]["role"] == "assistant" else []
            found.append({"role": "assistant", "content": paused + blocks})
    return found


def with_new_ids(blocks: list[Json], history: Sequence[Item]) -> list[Json]:
    """Some endpoints number their calls afresh in each reply, but an id must name one call."""
    calls = [block for block in blocks if block["type"] == "tool_use"]
    used = {item.call for item in history if item.type == "returned"} if calls else set()
    for call in calls:
        if not call.get("id") or call["id"] in used:
            call["id"] = f"call_{new_id()}"
        used.add(call["id"])
    return blocks


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def load_images(names: Iterable[str], blobs: Blobs) -> dict[str, Json]:
    """The block for each name. Reads files, so call it in a thread."""
    from PIL import Image

    def block(name: str) -> Json:
        try:
            with Image.open(blobs.path(name)) as image:
                kind = image.get_format_mimetype()
            data = base64.b64encode(blobs.path(name).read_bytes()).decode()
        except OSError, Image.DecompressionBombError:
            return text(NO_IMAGE)
        return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}

    return {name: block(name) for name in names}


def mark_for_cache(body: Json, lifetime: str) -> None:
    """Put breakpoints after the tools, the system prompt, the previous request and this one.

    The first two are shared between chats. The third finds the history in the cache however many
    blocks came since. A lone question with no tools has no sequel, so writing it would be waste.
    """
    mark = {"type": "ephemeral"} | ({} if lifetime == "5m" else {"ttl": lifetime})
    asked = [message["content"] for message in body["messages"][-3:] if message["role"] == "user"]
    ongoing = "tools" in body or len(asked) > 1
    for blocks in body.get("tools"), body.get("system"), *(asked if ongoing else ()):
        if blocks:
            blocks[-1] = blocks[-1] | {"cache_control": mark}


def _assistant(reply: Replied, wants_thinking: bool) -> list[Json]:
    blocks = [b for b in reply.blocks if b["type"] != "text" or b["text"].strip()]
    if not blocks or blocks[-1]["type"] in THINKING:
        blocks.append(text(NO_REPLY))
    if wants_thinking and not any(block["type"] == "thinking" for block in blocks):
        blocks.insert(0, NO_THOUGHT)
    return blocks


def _user(heard: list[Said | Returned], calls: list[str], images: Mapping[str, Json]) -> list[Json]:
    """One result for each call, then the rest. A result without its call becomes a note."""
    results: dict[str, Json | None] = dict.fromkeys(calls)
    rest: list[Json] = []
    for item in heard:
        pictures = [images[name] for name in item.images]
        if item.type == "said":
            rest += [*pictures, text(item.text)] if item.text.strip() else pictures
        elif item.call in results and not results[item.call]:
            words = item.text if item.text.strip() else NO_OUTPUT
            content = [text(words), *pictures] if pictures else words
            results[item.call] = _result(item.call, content, item.is_error)
        else:
            rest += [text(fence("an earlier call", item.text)), *pictures]
    return [result or _result(call, NO_RESULT, True) for call, result in results.items()] + rest


def _result(call: str, content: str | list[Json], is_error: bool) -> Json:
    block = {"type": "tool_result", "tool_use_id": call, "content": content}
    return block | {"is_error": True} if is_error else block
