"""OpenAI-compatible providers: a request and its stream, translated from and to our own form."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from brain.llm.client import Endpoint
from brain.llm.failures import Refusal
from brain.llm.stream import Draft
from brain.values import Json
from brain.words import Problem, Words

STOPS = {"length": "max_tokens", "content_filter": "refusal"}
NO_EXTRA = Words(
    "This provider needs guanjia's openai extra. See docs/setup.md.",
    "OpenAI 兼容接口需要 guanjia 的 openai 扩展，安装方法见 docs/setup.md。",
)


class ChatDraft(Draft):
    def add(self, event: Json) -> bool:
        if usage := event.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            self.counts = {
                "input_tokens": (usage.get("prompt_tokens") or 0) - cached,
                "cache_read_input_tokens": cached,
                "output_tokens": usage.get("completion_tokens") or 0,
            }
        before = len(self.text)
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            if thought := delta.get("reasoning_content"):
                self._part(-2, {"type": "thinking", "signature": ""}, {"thinking": thought})
            if text := delta.get("content"):
                self._part(-1, {"type": "text"}, {"text": text})
            for call in delta.get("tool_calls") or ():
                function = call.get("function") or {}
                block = {
                    "type": "tool_use",
                    "id": call.get("id"),
                    "name": function.get("name") or "",
                }
                # Some servers number no calls, and send each one whole.
                index = call.get("index", len(self._blocks))
                self._part(index, block, {"partial_json": function.get("arguments") or ""})
            if reason := choice.get("finish_reason"):
                self.stop = STOPS.get(reason, "end_turn")
        return len(self.text) > before

    def _part(self, index: int, block: Json, delta: Json) -> None:
        self._blocks.setdefault(index, block)
        super().add({"type": "content_block_delta", "index": index, "delta": delta})


class ChatEndpoint(Endpoint):
    sdk = "openai"
    path = "/chat/completions"
    draft = ChatDraft

    def open(self) -> Any:
        if not find_spec("openai"):
            raise Problem(NO_EXTRA)
        import openai

        return openai.AsyncOpenAI(base_url=self.url, **self.options(openai))

    def translate(self, body: Json) -> Json:
        system = "\n\n".join(block["text"] for block in body.get("system", ()))
        messages = [{"role": "system", "content": system}] if system else []
        for message in body["messages"]:
            messages += (_user if message["role"] == "user" else _assistant)(message["content"])
        tools = [
            {"name": t["name"], "description": t["description"], "parameters": t["input_schema"]}
            for t in body.get("tools", ())
        ]
        request = {
            "model": body["model"],
            "messages": messages,
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if "max_tokens" in self.settings.model_fields_set:  # limits differ too much for a default
            own = self.host == "api.openai.com"
            request["max_completion_tokens" if own else "max_tokens"] = body["max_tokens"]
        return {field: value for field, value in request.items() if value}

    def refusal(self, error: Any) -> Refusal:
        response = getattr(error, "response", None)  # an error inside a stream has none
        message = error.body.get("message") if isinstance(error.body, dict) else None
        spent = error.code == "insufficient_quota"  # a 429 that will not pass
        return Refusal(
            402 if spent else getattr(response, "status_code", 200),
            error.type or "",
            str(error.code or ""),
            str(message or error.message),
            response.headers.get("retry-after", "") if response is not None else "",
        )


def _assistant(blocks: list[Json]) -> Iterator[Json]:
    calls = [
        {
            "id": block["id"],
            "type": "function",
            "function": {
                "name": block["name"],
                "arguments": json.dumps(block["input"], ensure_ascii=False),
            },
        }
        for block in blocks
        if block["type"] == "tool_use"
    ]
    # Unsigned thinking came from such a provider, which may want it back after a call.
    thought = "".join(
        b["thinking"] for b in blocks if b["type"] == "thinking" and not b.get("signature")
    )
    more = {"tool_calls": calls, "reasoning_content": thought}
    yield {"role": "assistant", "content": _text(blocks)} | {k: v for k, v in more.items() if v}


def _user(blocks: list[Json]) -> Iterator[Json]:
    rest: list[Json] = []
    for block in blocks:
        if block["type"] != "tool_result":
            rest.append(block)
            continue
        content = block["content"]
        inner = [{"type": "text", "text": content}] if isinstance(content, str) else content
        yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": _text(inner)}
        rest += [part for part in inner if part["type"] == "image"]  # a tool message holds none
    sources = [block["source"] for block in rest if block["type"] == "image"]
    urls = [f"data:{source['media_type']};base64,{source['data']}" for source in sources]
    if urls:
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        yield {"role": "user", "content": [*images, {"type": "text", "text": _text(rest) or "."}]}
    elif rest:
        yield {"role": "user", "content": _text(rest)}


def _text(blocks: list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")
