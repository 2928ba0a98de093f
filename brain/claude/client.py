"""The three models, on one SDK client that is made when first needed."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast, get_args
from urllib.parse import urlsplit

from pydantic_core import to_json
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    wait_exponential,
    wait_random,
)

from brain.claude import failures, render
from brain.claude.failures import Passing, Refusal
from brain.claude.lazy import defer_sdk
from brain.claude.presets import CLAUDE, preset_for, usage_of
from brain.claude.settings import ModelSettings
from brain.claude.stream import Draft, Garbled
from brain.model import Model, Overflow, Reply, Request, Stop
from brain.storage import Blobs
from brain.values import Json
from brain.words import Problem, Words

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

ROLES = ("everyday", "strong", "background")
CONNECT_SECONDS = 15
IDLES_PER_ATTEMPT = 15  # pings keep a long thought alive, but not for ever
COSTLY_ATTEMPTS = 3
SCHEMA = "Answer with one JSON value that fits this schema, and nothing else:\n"
BAD_URL = Words(
    "ANTHROPIC_BASE_URL must start with https:// or http://.",
    "ANTHROPIC_BASE_URL 必须以 https:// 或 http:// 开头。",
)
ODD_KEY = Words(
    "ANTHROPIC_API_KEY holds a character that no key has. Copy it again.",
    "ANTHROPIC_API_KEY 里混入了不该有的字符，请重新复制。",
)
UNNAMED = Words(
    "This provider has no default model. Name one in model.everyday.",
    "这家服务商没有默认模型，请在 model.everyday 里填写模型名。",
)


class Endpoint:
    """A provider's address, and the connections to it."""

    def __init__(self, settings: ModelSettings, api_key: str, base_url: str) -> None:
        self.settings = settings
        self.preset = preset_for(settings, base_url)
        self.is_claude = self.preset is CLAUDE
        self.url = base_url or self.preset.urls[0]
        self.host = urlsplit(self.url).netloc.rpartition("@")[2]
        self._key = api_key
        self._client: AsyncAnthropic | None = None
        self._opening = asyncio.Lock()

    async def client(self) -> "AsyncAnthropic":
        async with self._opening:
            self._client = self._client or await asyncio.to_thread(self._open)
        return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _open(self) -> "AsyncAnthropic":
        defer_sdk()
        import anthropic
        import httpx2

        older = {"x-api-key": self._key, "anthropic-version": "2023-06-01"}
        return anthropic.AsyncAnthropic(
            api_key=self._key,
            base_url=self.url,
            default_headers=None if self.is_claude else older,
            max_retries=0,
            timeout=httpx2.Timeout(self.settings.idle_seconds, connect=CONNECT_SECONDS),
            http_client=anthropic.DefaultAsyncHttpxClient(
                proxy=self.settings.proxy or None,
                limits=httpx2.Limits(
                    max_connections=None, max_keepalive_connections=20, keepalive_expiry=60
                ),
            ),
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
        body = _encode(self._body(request, images))
        backoff = wait_exponential(settings.retry_seconds, 30) + wait_random(
            0, settings.retry_seconds
        )

        def wait(state: RetryCallState) -> float:
            return max(backoff(state), _failure(state).wait_seconds)

        drafts: list[Draft] = []
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(Passing),
            stop=lambda state: state.attempt_number >= _attempts(_failure(state), settings),
            wait=wait,
            reraise=True,
        ):
            with attempt:
                drafts.append(Draft())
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
        client: "AsyncAnthropic",
        body: bytes,
        draft: Draft,
        on_text: Callable[[str], None] | None,
        has_images: bool,
    ) -> list[Json]:
        import anthropic
        import httpx2

        idle, host = self.endpoint.settings.idle_seconds, self.endpoint.host
        try:
            async with asyncio.timeout(idle * IDLES_PER_ATTEMPT):
                events = await client.post(
                    "/v1/messages",
                    content=body,
                    cast_to=object,
                    stream=True,
                    stream_cls=anthropic.AsyncStream[object],
                )
                async with events:
                    async for event in events:
                        if draft.add(cast(Json, event)) and on_text:
                            on_text(draft.text)
            return draft.blocks()
        except anthropic.APIStatusError as error:
            refusal = Refusal(
                error.status_code,
                error.type or "",
                error.error_code or "",
                error.api_message or error.message,
                error.response.headers.get("retry-after", ""),
            )
            names = {"host": host, "model": self.name, "role": self.role}
            raise failures.explain(refusal, has_images, **names) from None
        except (anthropic.APIConnectionError, TimeoutError) as error:
            if isinstance(error, TimeoutError) or isinstance(error.__cause__, httpx2.ReadTimeout):
                raise Passing(
                    failures.SILENT.format(host=host, why=f"{idle:g}"), costly=True
                ) from None
            why = type(error.__cause__ or error).__name__
            raise Passing(failures.UNREACHABLE.format(host=host, why=why)) from None
        except (Garbled, ValueError) as error:
            raise Passing(failures.GARBLED.format(host=host, why=error), costly=True) from None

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


def _attempts(failure: Passing, settings: ModelSettings) -> int:
    return min(settings.attempts, COSTLY_ATTEMPTS) if failure.costly else settings.attempts


class Models(dict[str, Model]):
    """The models by role."""

    def __init__(self, endpoint: Endpoint, models: dict[str, Model]) -> None:
        super().__init__(models)
        self._endpoint = endpoint

    async def warm(self) -> None:
        """Load the SDK in a thread, so that the first message need not wait for it."""
        await self._endpoint.client()

    async def close(self) -> None:
        await self._endpoint.close()


def models(settings: ModelSettings, api_key: str, base_url: str, blobs: Blobs) -> Models:
    """Raises Problem if the address or key is malformed, or no model is named."""
    api_key = api_key.strip() or "none"  # a local server needs none, but the SDK wants one
    endpoint = Endpoint(settings, api_key, base_url.strip().rstrip("/").removesuffix("/v1"))
    if not endpoint.url.lower().startswith(("http://", "https://")) or not endpoint.host:
        raise Problem(BAD_URL)
    if not (api_key.isascii() and api_key.isprintable()):
        raise Problem(ODD_KEY)
    everyday = settings.everyday or endpoint.preset.everyday
    if not everyday:
        raise Problem(UNNAMED)
    names = {r: getattr(settings, r) or getattr(endpoint.preset, r) or everyday for r in ROLES}
    return Models(endpoint, {r: MessagesModel(names[r], r, endpoint, blobs) for r in ROLES})
