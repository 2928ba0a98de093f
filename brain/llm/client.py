"""One model at one provider, on an SDK client that is made when first needed."""

import asyncio
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast, get_args
from urllib.parse import urlsplit

from pydantic_core import to_json
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    wait_exponential,
    wait_random,
)

from brain.llm import failures, render
from brain.llm.failures import Passing, Refusal
from brain.llm.lazy import defer_sdk
from brain.llm.presets import CLAUDE, preset_for, usage_of
from brain.llm.settings import Provider
from brain.llm.stream import Draft, Garbled
from brain.model import Overflow, Reply, Request, Stop
from brain.storage import Blobs
from brain.values import Json
from brain.words import Problem, Words

CONNECT_SECONDS = 15
IDLES_PER_ATTEMPT = 15  # pings keep a long thought alive, but not for ever
COSTLY_ATTEMPTS = 3
SCHEMA = "Answer with one JSON value that fits this schema, and nothing else:\n"
BAD_URL = Words(
    "{url} must start with https:// or http://.",
    "{url} 必须以 https:// 或 http:// 开头。",
)
ODD_KEY = Words(
    "{key} holds a character that no key has. Copy it again.",
    "{key} 里混入了不该有的字符，请重新复制。",
)


class Endpoint:
    """A provider's address, the connections to it, and the dialect that it speaks."""

    sdk = "anthropic"
    path = "/v1/messages"
    draft = Draft

    def __init__(self, settings: Provider, api_key: str, base_url: str, section: str) -> None:
        """Raises Problem if the address or key is malformed."""
        self.settings = settings
        self.preset = preset_for(settings, base_url)
        self.is_claude = self.preset is CLAUDE
        self.url = base_url or self.preset.urls[0]
        self.host = urlsplit(self.url).netloc.rpartition("@")[2]
        self.names = {
            "host": self.host,
            "section": section or "model",
            "key": f"{section}.api_key" if section else "ANTHROPIC_API_KEY",
            "url": f"{section}.base_url" if section else "ANTHROPIC_BASE_URL",
        }
        self.key = api_key.strip() or "none"  # a local server needs none, but the SDK wants one
        if not self.url.lower().startswith(("http://", "https://")) or not self.host:
            raise Problem(BAD_URL.format(**self.names))
        if not (self.key.isascii() and self.key.isprintable()):
            raise Problem(ODD_KEY.format(**self.names))
        self._client: Any = None
        self._opening = asyncio.Lock()

    async def client(self) -> Any:
        async with self._opening:
            self._client = self._client or await asyncio.to_thread(self.open)
        return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def open(self) -> Any:
        defer_sdk()
        import anthropic

        older = {"x-api-key": self.key, "anthropic-version": "2023-06-01"}
        return anthropic.AsyncAnthropic(
            base_url=self.url.removesuffix("/v1"),
            default_headers=None if self.is_claude else older,
            **self.options(anthropic),
        )

    def options(self, sdk: Any) -> Json:
        import httpx2

        limits = httpx2.Limits(
            max_connections=None, max_keepalive_connections=20, keepalive_expiry=60
        )
        return {
            "api_key": self.key,
            "max_retries": 0,
            "timeout": httpx2.Timeout(self.settings.idle_seconds, connect=CONNECT_SECONDS),
            "http_client": sdk.DefaultAsyncHttpxClient(
                proxy=self.settings.proxy or None, limits=limits
            ),
        }

    def translate(self, body: Json) -> Json:
        return body

    def refusal(self, error: Any) -> Refusal:
        return Refusal(
            error.status_code,
            error.type or "",
            error.error_code or "",
            error.api_message or error.message,
            error.response.headers.get("retry-after", ""),
        )


@dataclass(frozen=True)
class MessagesModel:
    name: str
    role: str
    endpoint: Endpoint
    blobs: Blobs

    async def reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        settings = self.endpoint.settings
        client = await self.endpoint.client()
        names = {name for item in request.history if item.type != "replied" for name in item.images}
        images = await asyncio.to_thread(render.load_images, names, self.blobs) if names else {}
        body = _encode(self.endpoint.translate(self._body(request, images)))
        backoff = wait_exponential(settings.retry_seconds, 30) + wait_random(
            0, settings.retry_seconds
        )

        def wait(state: RetryCallState) -> float:
            return max(backoff(state), _failure(state).wait_seconds)

        costly: list[bool] = []

        def enough(state: RetryCallState) -> bool:
            costly.append(_failure(state).costly)
            return len(costly) >= settings.attempts or sum(costly) >= COSTLY_ATTEMPTS

        drafts: list[Draft] = []
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(Passing),
            stop=enough,
            wait=wait,
            reraise=True,
        ):
            with attempt:
                drafts.append(self.endpoint.draft())
                blocks = await self._stream(client, body, drafts[-1], on_text, bool(images))
        return self._finish(render.with_new_ids(blocks, request.history), drafts)

    def _body(self, request: Request, images: dict[str, Json]) -> Json:
        settings, is_claude = self.endpoint.settings, self.endpoint.is_claude
        system = [request.system]
        config: Json = {}
        if is_claude and settings.effort and self.role != "background":
            config["effort"] = settings.effort
        if request.shape and is_claude:
            from anthropic import transform_schema

            config["format"] = {"type": "json_schema", "schema": transform_schema(request.shape)}
        elif request.shape:
            system.append(SCHEMA + json.dumps(request.shape.model_json_schema()))
        body = {
            "model": self.name,
            "max_tokens": settings.max_tokens,
            "stream": True,
            "output_config": config,
            "tools": [dict(tool) for tool in request.tools],
            "system": [render.text(part) for part in system if part.strip()],
            "messages": render.messages(
                request.history, images, self.endpoint.preset.wants_thinking
            ),
        }
        body = {field: value for field, value in body.items() if value}
        render.mark_for_cache(body, settings.cache_lifetime if is_claude else "5m")
        return body

    async def _stream(
        self,
        client: Any,
        body: bytes,
        draft: Draft,
        on_text: Callable[[str], None] | None,
        has_images: bool,
    ) -> list[Json]:
        import httpx2

        endpoint, sdk = self.endpoint, sys.modules[self.endpoint.sdk]
        idle, names = endpoint.settings.idle_seconds, endpoint.names
        try:
            async with asyncio.timeout(idle * IDLES_PER_ATTEMPT):
                events = await client.post(
                    endpoint.path,
                    content=body,
                    cast_to=object,
                    stream=True,
                    stream_cls=sdk.AsyncStream[object],
                )
                async with events:
                    async for event in events:
                        if draft.add(event) and on_text:
                            on_text(draft.text)
            return draft.blocks()
        except (sdk.APIConnectionError, httpx2.TransportError, TimeoutError) as error:
            cause = error.__cause__ if isinstance(error, sdk.APIConnectionError) else error
            if isinstance(cause, TimeoutError | httpx2.ReadTimeout):
                raise Passing(
                    failures.SILENT.format(why=f"{idle:g}", **names), costly=True
                ) from None
            raise Passing(
                failures.UNREACHABLE.format(why=type(cause or error).__name__, **names)
            ) from None
        except sdk.APIError as error:
            about = {"model": self.name, "role": self.role, **names}
            raise failures.explain(endpoint.refusal(error), has_images, **about) from None
        except (Garbled, ValueError) as error:
            raise Passing(failures.GARBLED.format(why=error, **names), costly=True) from None

    def _finish(self, blocks: list[Json], drafts: list[Draft]) -> Reply:
        endpoint, stop = self.endpoint, drafts[-1].stop
        if stop == "model_context_window_exceeded":
            raise Overflow(failures.TOO_LONG)
        if stop not in get_args(Stop):
            stop = "end_turn"
        if stop in ("end_turn", "tool_use"):  # compatible endpoints mix the two up
            stop = "tool_use" if any(b["type"] == "tool_use" for b in blocks) else "end_turn"
        *_, usage = usages = [
            usage_of(self.name, d.counts, endpoint.settings, endpoint.is_claude) for d in drafts
        ]
        if usage.usd is not None:  # discarded attempts are billed too
            usage = usage.model_copy(update={"usd": sum(u.usd or 0 for u in usages)})
        return Reply(blocks=tuple(blocks), stop=stop, usage=usage, detail=drafts[-1].category)


def _encode(body: Json) -> bytes:
    try:
        return to_json(body)
    except ValueError:  # a lone surrogate, as from a file name that is not UTF-8
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")


def _failure(state: RetryCallState) -> Passing:
    assert state.outcome
    return cast(Passing, state.outcome.exception())
