"""Calls Feishu's REST API through lark-oapi, off the event loop."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import httpx
from socksio import SOCKSError

from brain.values import Json
from brain.words import Words
from channels.feishu import errors
from channels.feishu.sdk import http_client, lark, through
from channels.feishu.settings import FeishuSettings

_API = "/open-apis/"


class Api:
    """Each method raises `errors.Refused` or RetryLater."""

    def __init__(self, settings: FeishuSettings, warn: Callable[[Words], None]) -> None:
        self.settings = settings
        self.warn = warn
        self.quota_spent = False
        # Threads of its own, so that a slow Feishu holds up nothing else.
        self._threads = ThreadPoolExecutor(8, "feishu")
        self._http = http_client(settings.proxy)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._http.close()

    async def call(self, method: str, path: str, body: Any = None, **query: object) -> Json:
        answer = _json(await self._checked(method, _API + path, body, query))
        data: Json = answer.get("data") or answer
        return data

    async def pages(self, path: str, most: int, **query: object) -> AsyncIterator[Json]:
        """The items on a list's first pages."""
        for _ in range(most):
            page = await self.call("GET", path, **query)
            for item in page.get("items") or ():
                yield item
            if not page.get("has_more"):
                return
            query["page_token"] = page["page_token"]

    async def download(self, path: str, **query: object) -> bytes:
        return bytes((await self._checked("GET", _API + path, None, query, True)).content)

    async def upload(self, path: str, **fields: object) -> Json:
        return await self.call("POST", path, _Form(fields))

    async def endpoint(self) -> Json:
        """Where to open the long connection. This costs no quota."""
        secret = self.settings.app_secret.get_secret_value()
        login = {"AppID": self.settings.app_id, "AppSecret": secret}
        found: Json = _json(await self._checked("POST", "/callback/ws/endpoint", login, {}))["data"]
        return found

    async def _checked(
        self, method: str, uri: str, body: Any, query: Json, binary: bool = False
    ) -> Any:
        loop = asyncio.get_running_loop()
        raw = await loop.run_in_executor(self._threads, self._execute, method, uri, body, query)
        if raw.status_code == 200 and (binary or _json(raw).get("code") == 0):
            if uri.startswith(_API):
                self.quota_spent = False
            return raw
        reset = raw.headers.get("x-ogw-ratelimit-reset", "")
        error = errors.failure(raw.status_code, _json(raw), reset)
        if isinstance(error, errors.Refused):
            self.quota_spent |= error.code == errors.QUOTA_SPENT
            if error.code in {errors.QUOTA_SPENT, *errors.NOT_GRANTED}:
                self.warn(error.words)
        raise error

    def _execute(self, method: str, uri: str, body: Any, query: Json) -> Any:
        try:
            with through(self._http):
                raw = self._request(method, uri, body, query)
                if len(raw.content) < 4096 and _json(raw).get("code") in errors.BAD_TOKEN:
                    lark("core.token").TokenManager.cache.cache.clear()
                    raw = self._request(method, uri, body, query)
                return raw
        except lark("core.exception").ObtainAccessTokenException as error:
            raise errors.failure(500, {"code": error.code, "msg": error.msg}) from None
        except (httpx.HTTPError, SOCKSError, json.JSONDecodeError) as error:
            raise errors.unreachable(error, self.settings.proxy) from None

    def _request(self, method: str, uri: str, body: Any, query: Json) -> Any:
        """What the SDK's generated methods do. Its `Client` would import all of them."""
        core, transport = lark("core"), lark("core.http.transport")
        request, option = core.BaseRequest(), core.RequestOption()
        request.http_method, request.uri, request.body = core.HttpMethod[method], uri, body
        request.queries = list(query.items())
        request.headers["Content-Type"] = "application/json; charset=utf-8"
        if isinstance(body, _Form):
            request.body = transport.MultipartEncoder(body)
            request.headers["Content-Type"] = request.body.content_type
        if uri.startswith(_API):
            request.token_types = {core.AccessTokenType.TENANT}
        lark("core.token").verify(self._config, request, option)
        return transport.Transport.execute(self._config, request, option)

    @cached_property
    def _config(self) -> Any:
        lark("core.token").TokenManager.cache = lark("core.cache").LocalCache()
        config = lark("core.model").Config()
        config.app_id, config.domain = self.settings.app_id, self.settings.domain
        config.app_secret = self.settings.app_secret.get_secret_value()
        return config


class _Form(dict[str, object]):
    """A body that goes as multipart form data."""


def _json(raw: Any) -> Json:
    """Empty for a page that is not Feishu's, such as a gateway's."""
    try:
        return dict(json.loads(raw.content))
    except ValueError, TypeError:
        return {}
