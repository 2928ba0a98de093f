"""A strict Messages API on loopback. It refuses what the real one is documented to refuse.

    async with Claude() as claude:
        claude.script(call("shell", command="ls"), say("Two files."))
        claude.brain = lambda body: say(results(body)[0])  # once the script has run out
        ...
        assert not claude.rejected

A token is four bytes of UTF-8.
"""

import asyncio
import base64
import hashlib
import inspect
import io
import json
import re
import time
import uuid
from collections import deque
from dataclasses import dataclass, field, replace

from aiohttp import web

from tests.standins.base import Server

KEY = "sk-ant-stand-in-0123456789"
CHUNK = 24  # characters in a delta
LOOK_BACK = 20
MIN_CACHED = 512
IMAGE_TOKENS = 1500
LIFETIMES = {"5m": 300, "1h": 3600}
THINKING = ("thinking", "redacted_thinking")
FIELDS = {"model", "max_tokens", "messages", "system", "tools", "stream", "output_config"}
FIELDS |= {"thinking", "tool_choice", "cache_control", "metadata", "stop_sequences"}
UNBOUNDED = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "maxItems"}
UNBOUNDED |= {"minLength", "maxLength"}
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Step:
    """One answer of the server."""

    blocks: tuple = ()
    stop: str = "end_turn"
    delay: float = 0
    chunk_delay: float = 0
    fault: str = ""  # how the stream goes wrong
    status: int = 200
    error: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    category: str = ""


def say(text, delay=0, chunk_delay=0, stop=None):
    return Step(({"type": "text", "text": text},), stop or "end_turn", delay, chunk_delay)


def call(name, /, **input):
    return Step(({"type": "tool_use", "name": name, "input": input},), "tool_use")


def calls(*steps, text=""):
    opening = say(text).blocks if text else ()
    return Step((*opening, *(block for step in steps for block in step.blocks)), "tool_use")


def status(code, message="scripted failure", retry_after=None, error_code=None):
    error = {"type": ERROR_TYPES.get(code, "api_error"), "message": message}
    if error_code:
        error["details"] = {"error_code": error_code}
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    return Step(status=code, error=error, headers=headers)


def spend_limit():
    return status(429, "You have reached your limit.", error_code="enforced_spend_limit_reached")


def error_event(type="overloaded_error", message="Overloaded", text="Half a repl"):
    return replace(say(text), fault="error", error={"type": type, "message": message})


def cut(text="Half a repl"):
    """The connection drops."""
    return replace(say(text), fault="cut")


def stall(text="Half a repl"):
    """The connection stays open, and silent."""
    return replace(say(text), fault="stall")


def pings(text="Half a repl"):
    """The connection stays open, and sends nothing but pings."""
    return replace(say(text), fault="pings")


def clean_close(text="Half a repl"):
    """The body ends properly, but before the stop reason."""
    return replace(say(text), fault="close")


def empty_body():
    return Step(fault="empty")


def no_event_lines():
    return replace(say("Unnamed events."), fault="unnamed")


def malformed_call(name="shell", /, **input):
    return replace(call(name, **input), fault="malformed")


def cut_call(name="shell", /, **input):
    """The output limit falls inside the call's last field."""
    return replace(call(name, **input), fault="truncated", stop="max_tokens")


def refusal(category="cyber", text=""):
    return Step(say(text).blocks if text else (), "refusal", category=category)


def pause_turn(text="Searching."):
    search = {"type": "server_tool_use", "name": "web_search", "input": {"query": "news"}}
    return Step((*say(text).blocks, search), "pause_turn")


def silence():
    """A turn that ends without a word."""
    return Step()


def window_exceeded(text="Half a repl"):
    return say(text, stop="model_context_window_exceeded")


def schema_failed(text='{"half": '):
    return say(text, stop="schema_enforcement_failed")


def results(body):
    """The texts of the tool results in the last user turn."""
    turn = next(blocks for role, blocks in reversed(_turns(body)) if role == "user")
    return [_readable(block) for block in turn if block["type"] == "tool_result"]


def text_of(body):
    """Everything that the model reads."""
    return "\n".join(_readable(block) for _, block in _parts(body))


class Refused(Exception):
    def __init__(self, message, code=400):
        super().__init__(message)
        self.code = code


class Claude(Server):
    """`deepseek=True` acts as a compatible endpoint: x-api-key, no extras, thinking kept."""

    def __init__(self, *, thinking=True, deepseek=False, window=1_000_000, clock=time.monotonic):
        super().__init__()
        self.thinking, self.deepseek, self.window, self.clock = thinking, deepseek, window, clock
        self.key = KEY
        self.brain = lambda body: say("Hello.")  # may be async
        self.requests = []  # bodies, refused ones too
        self.headers = []
        self.rejected = []  # why; scripted failures are not among them
        self.usages = []  # of each request that was accepted
        self.active = self.peak = 0  # requests being answered
        self._script = deque()
        self._cache = {}  # digest -> (last use, lifetime)
        self.app.router.add_post("/{base:.*}v1/messages", self._messages)

    def script(self, *steps):
        self._script.extend(steps)

    def env(self):
        preset = {"GUANJIA_MODEL__PRESET": "deepseek"} if self.deepseek else {}
        return {"ANTHROPIC_API_KEY": self.key, "ANTHROPIC_BASE_URL": self.url} | preset

    async def _messages(self, http):
        raw = await http.read()
        body = json.loads(raw)
        self.requests.append(body)
        self.headers.append(http.headers)
        try:
            self._admit(http.headers, len(raw))
            _check_fields(body, self.deepseek)
            _check_turns(_turns(body))
            _check_images(body)
            binding = self._check_thinking(body)
            chain = self._measure(body)
        except Refused as why:
            self.rejected.append(str(why))
            return _failure(status(why.code, str(why)))
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            step = self._script.popleft() if self._script else self.brain(body)
            step = await step if inspect.isawaitable(step) else step
            await asyncio.sleep(step.delay)
            if step.status != 200:
                return _failure(step)
            return await self._answer(http, body, step, binding, self._charge(chain))
        finally:
            self.active -= 1

    def _admit(self, headers, size):
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if headers.get("x-api-key", "" if self.deepseek else bearer) != self.key:
            raise Refused("invalid x-api-key", 401)
        if (
            headers.get("anthropic-version")
            not in ("2023-06-01", "2026-10-21")[: 2 - self.deepseek]
        ):
            raise Refused("anthropic-version: not a valid version")
        if size > 32_000_000:
            raise Refused("Request exceeds the maximum size", 413)

    def _check_thinking(self, body):
        """Returns what a new thinking block is bound to.

        That is all other content before it, and the thinking block before it, if there is one.
        """
        if self.deepseek:
            for _, blocks in _turns(body):
                kinds = {block["type"] for block in blocks}
                if "tool_use" in kinds and "thinking" not in kinds:
                    raise Refused(
                        "The `content[].thinking` in the thinking mode must be passed back"
                    )
            return "", ""
        digest, previous = hashlib.sha256(), ""
        for role, block in _parts(body):
            if block["type"] not in THINKING:
                digest.update(role.encode() + _bytes(block))
                continue
            signed = block.get("signature", "").split(".")
            if len(signed) != 4 or signed[3] != _hash(block["thinking"]):
                raise Refused("Invalid `signature` in `thinking` block")
            if signed[1] != digest.hexdigest()[:16] or previous not in ("", signed[2]):
                raise Refused("`thinking` block is bound to a different conversation")
            previous = signed[0]
        return digest.hexdigest()[:16], previous

    def _measure(self, body):
        """For each block: the digest and size of the prompt through it, and its breakpoint."""
        digest, tokens, chain = hashlib.sha256(body["model"].encode()), 0, []
        parts = _parts(body)
        for role, block in parts:
            digest.update(role.encode() + _bytes(block))
            tokens += _tokens(block)
            mark = block.get("cache_control")
            if mark and block["type"] in THINKING:
                raise Refused("thinking.cache_control: Extra inputs are not permitted")
            if len(chain) == len(parts) - 1:
                mark = mark or body.get("cache_control")
            chain.append((digest.digest(), tokens, mark and mark.get("ttl", "5m")))
        marks = [ttl for *_, ttl in chain if ttl]
        if len(marks) > 4:
            raise Refused("A maximum of 4 blocks with cache_control may be provided")
        if set(marks) - set(LIFETIMES) or marks != sorted(marks):
            raise Refused("cache_control.ttl must be 1h or 5m, and 1h must come first")
        if tokens > self.window:
            raise Refused(f"prompt is too long: {tokens} tokens > {self.window} maximum")
        return chain

    def _charge(self, chain):
        now, read = self.clock(), 0
        for end in (i for i, (*_, ttl) in enumerate(chain, 1) if ttl):
            for digest, tokens, _ in chain[max(0, end - LOOK_BACK) : end]:
                used, lifetime = self._cache.get(digest, (now, 0))
                if now - used < lifetime:
                    self._cache[digest] = now, lifetime
                    read = max(read, tokens)
        cached, written = read, dict.fromkeys(LIFETIMES, 0)
        for digest, tokens, ttl in chain:
            if ttl and tokens >= MIN_CACHED:
                self._cache[digest] = now, LIFETIMES[ttl]
                written[ttl] += max(0, tokens - cached)
                cached = max(cached, tokens)
        return {
            "input_tokens": chain[-1][1] - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": sum(written.values()),
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": n for ttl, n in written.items()},
        }

    async def _answer(self, http, body, step, binding, usage):
        blocks = [{"id": f"toolu_{_new()}"} | b if "input" in b else b for b in step.blocks]
        if self.thinking:
            thought = "Let me see." if self.deepseek else ""
            signature = ".".join((_new(), *binding, _hash(thought)))
            blocks.insert(0, {"type": "thinking", "thinking": thought, "signature": signature})
        usage["output_tokens"] = sum(map(_tokens, blocks))
        self.usages.append(usage)
        message = {"id": f"msg_{_new()}", "type": "message", "role": "assistant"}
        message |= {"model": body["model"], "content": blocks, "stop_reason": step.stop}
        if not body.get("stream"):
            return web.json_response(message | {"usage": usage})
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(http)
        for event in _events(message, usage, step):
            name = "" if step.fault == "unnamed" else f"event: {event['type']}\n"
            await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            if step.chunk_delay and "text" in event.get("delta", ()):
                await asyncio.sleep(step.chunk_delay)
        if step.fault == "cut":
            http.transport.close()
        while step.fault in ("stall", "pings"):
            await asyncio.sleep(0.02)
            if step.fault == "pings":
                await response.write(b'event: ping\ndata: {"type": "ping"}\n\n')
        return response


def _events(message, usage, step):
    if step.fault == "empty":
        return
    start = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | start}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        if "input" in block:
            blank, kind, key = {"input": {}}, "input_json_delta", "partial_json"
            data = json.dumps(block["input"]) if block["input"] else ""
            data = {"malformed": data[:-1] + "]]", "truncated": data[:-3]}.get(step.fault, data)
        else:
            key = block["type"]
            blank, kind, data = {key: ""}, f"{key}_delta", block[key]
        deltas = [{"type": kind, key: data[i : i + CHUNK]} for i in range(0, len(data), CHUNK)]
        if "signature" in block:
            blank["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    if step.fault == "error":
        yield {"type": "error", "error": step.error}
    elif step.fault not in ("cut", "stall", "pings", "close"):
        details = {"type": "refusal", "category": step.category} if step.category else None
        delta = {"stop_reason": step.stop, "stop_sequence": None, "stop_details": details}
        final = {"output_tokens": usage["output_tokens"], "input_tokens": None}
        yield {"type": "message_delta", "delta": delta, "usage": final}
        yield {"type": "message_stop"}


def _check_fields(body, compatible):
    if unknown := set(body) - FIELDS | ({"output_config"} & set(body) if compatible else set()):
        raise Refused(f"{min(unknown)}: Extra inputs are not permitted")
    if not compatible and not body.get("model", "").startswith("claude-"):
        raise Refused(f"model: {body.get('model')}", 404)
    if not 1 <= body.get("max_tokens", 0) <= 128_000:
        raise Refused("max_tokens: out of range")
    if "budget_tokens" in body.get("thinking", ()):
        raise Refused("thinking.budget_tokens is not supported for this model")
    if body.get("tool_choice", {}).get("type") in ("any", "tool") and "haiku" not in body["model"]:
        raise Refused("tool_choice: forced tool use is not supported for this model")
    names = [tool["name"] for tool in body.get("tools", ())]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]{1,128}", n) for n in names):
        raise Refused("tools: names must be unique and match ^[a-zA-Z0-9_-]{1,128}$")
    if any(tool["input_schema"].get("type") != "object" for tool in body.get("tools", ())):
        raise Refused("tools: input_schema.type must be 'object'")
    config = body.get("output_config", {})
    if config.get("effort", "low") not in ("low", "medium", "high", "xhigh", "max"):
        raise Refused("output_config.effort: not a known level")
    if "format" in config:
        _check_schema(config["format"]["schema"])
    for _, block in _parts(body):
        for inner in (block, *_inside(block)):
            if inner["type"] == "text" and not inner["text"].strip():
                raise Refused("text content blocks must contain non-whitespace text")
    if re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False)):
        raise Refused("The request body is not valid JSON: lone surrogate in string")


def _check_schema(schema):
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        raise Refused("output_config.format.schema: additionalProperties must be false")
    if bounds := UNBOUNDED & set(schema):
        raise Refused(f"output_config.format.schema: {min(bounds)} is not supported")
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for inner in (*named, *schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        _check_schema(inner)


def _check_turns(turns):
    if not turns or turns[0][0] != "user":
        raise Refused("messages: the first message must use the user role")
    waiting, used = [], set()
    for role, blocks in turns:
        answered = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
        if sorted(answered) != sorted(waiting):
            raise Refused(f"`tool_use` ids {waiting} do not match `tool_result` ids {answered}")
        if any(block["type"] != "tool_result" for block in blocks[: len(answered)]):
            raise Refused("`tool_result` blocks must come first in their message")
        if any(b.get("is_error") and not b.get("content") for b in blocks):
            raise Refused("tool_result: content cannot be empty if `is_error` is true")
        if role == "assistant" and blocks[-1]["type"] in THINKING:
            raise Refused("The final block in an assistant message cannot be `thinking`")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if used & set(waiting) or len(set(waiting)) < len(waiting):
            raise Refused("`tool_use` ids must be unique")
        used.update(waiting)
    role, blocks = turns[-1]
    if role == "assistant" and (waiting or blocks[-1]["type"] != "server_tool_use"):
        raise Refused("This model does not support assistant message prefill")


def _check_images(body):
    blocks = (inner for _, block in _parts(body) for inner in (block, *_inside(block)))
    sources = [block["source"] for block in blocks if block["type"] == "image"]
    if len(sources) > 600:
        raise Refused("too many images: at most 600")
    for source in sources:
        from PIL import Image

        if len(source["data"]) > 10_000_000:
            raise Refused("image exceeds 10 MB maximum")
        try:
            image = Image.open(io.BytesIO(base64.b64decode(source["data"])))
        except OSError:
            raise Refused("Could not process image") from None
        if image.format not in ("JPEG", "PNG", "GIF", "WEBP"):
            raise Refused("image.source.media_type: not a supported type")
        if source["media_type"] != image.get_format_mimetype():
            raise Refused("image does not match the provided media type")
        if max(image.size) > (2000 if len(sources) > 20 else 8000):
            raise Refused("At least one of the image dimensions exceed max allowed size")


def _failure(step):
    error = {"type": "error", "error": step.error}
    return web.json_response(error, status=step.status, headers=step.headers)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _inside(block):
    return _blocks(block.get("content") or []) if block["type"] == "tool_result" else []


def _turns(body):
    turns = []
    for message in body["messages"]:
        if not message["content"]:
            raise Refused("messages: all messages must have non-empty content")
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(_blocks(message["content"]))
    return turns


def _parts(body):
    return [
        *(("tools", {"type": "custom"} | tool) for tool in body.get("tools", ())),
        *(("system", block) for block in _blocks(body.get("system") or [])),
        *((role, block) for role, blocks in _turns(body) for block in blocks),
    ]


def _readable(block):
    match block["type"]:
        case "text" | "thinking":
            return block[block["type"]]
        case "tool_result":
            return "\n".join(map(_readable, _inside(block)))
        case "image":
            return "[image]"
    return _bytes(block).decode()


def _tokens(block):
    images = sum(inner["type"] == "image" for inner in (block, *_inside(block)))
    return len(_readable(block).encode()) // 4 + 1 + images * IMAGE_TOKENS


def _bytes(block):
    bare = {key: block[key] for key in sorted(block) if key != "cache_control"}
    return json.dumps(bare, ensure_ascii=False, separators=(",", ":")).encode()


def _hash(text):
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _new():
    return uuid.uuid4().hex[:16]
