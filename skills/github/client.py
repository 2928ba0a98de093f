"""GitHub's REST API as plain JSON: one request at a time, and none while a rate limit lasts."""

import asyncio
import importlib
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from approvals.credentials import Credential, origin_of
from brain.values import Json
from brain.words import Problem, Words

if TYPE_CHECKING:
    import githubkit
    import httpx2

API = "https://api.github.com"
MAX_PAGES = 10  # of 100 items
MAX_WAIT_SECONDS = 5  # a longer rate limit is reported, not waited out
MAX_LOG_BYTES = 10_000_000

LIMITED = Words(
    "GitHub's rate limit is used up for another {minutes} min.",
    "GitHub 的请求额度已用完，还需等待 {minutes} 分钟。",
)
REFUSED = Words(
    "GitHub answered {status} for {path}. {why}", "GitHub 对 {path} 返回 {status}。{why}"
)
HINTS = {
    401: Words("The token is wrong or has expired.", "令牌有误或已过期。"),
    404: Words("It does not exist, or needs a credential.", "它不存在，或需要凭据才能访问。"),
}
UNREACHABLE = Words("GitHub could not be reached: {why}", "无法连接 GitHub：{why}")
TOO_MANY = Words("GitHub lists over 1,000 items for {path}.", "GitHub 的 {path} 超过 1000 条。")
INCOMPLETE = Words("GitHub gave an incomplete list for {path}.", "GitHub 返回的 {path} 不完整。")


class Unavailable(Problem):
    """GitHub is down, out of reach or limiting us, so a later try may pass."""


@dataclass
class _Quota:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    blocked_until: float = 0


_certificates = cache(ssl.create_default_context)


class GitHub:
    """Make one for the process: it remembers each token's rate limit."""

    def __init__(self, proxy: str = "") -> None:
        self._proxy = proxy
        self._quotas: dict[tuple[str, str], _Quota] = {}

    @asynccontextmanager
    async def session(
        self, credential: Credential | None = None, api: str = API
    ) -> AsyncIterator[Session]:
        """The credential is sent only if it is bound to the API's host."""

        def make() -> Any:  # importing it and loading certificates would stall the event loop
            return importlib.import_module("githubkit").GitHub(
                bound[0].split()[-1] if bound else None,
                base_url=api,
                proxy=self._proxy or None,
                ssl_verify=_certificates(),
                trust_env=False,
                timeout=30,
                http_cache=False,
                auto_retry=False,
            )

        bound = list(credential.headers(api).values()) if credential else []
        quota = self._quotas.setdefault((api, "".join(bound)), _Quota())
        async with await asyncio.to_thread(make) as kit:
            yield Session(kit, quota, api)


class Session:
    """Every method raises Problem."""

    def __init__(self, kit: githubkit.GitHub[Any], quota: _Quota, api: str) -> None:
        self._kit = kit
        self._quota = quota
        self._api = api

    async def get(self, path: str, **params: str | int) -> Any:
        return (await self.request("GET", path, params=params)).json()

    async def items(self, path: str, key: str = "", **params: str | int) -> AsyncIterator[Json]:
        """A list, page by page as it is read. `key` names it where the answer is an object."""
        response = await self.request("GET", path, params={"per_page": 100, **params})
        for page in range(1, MAX_PAGES + 1):
            data = response.json()
            if key and data.get("incomplete_results"):
                raise Problem(INCOMPLETE.format(path=path))
            for item in data[key] if key else data:
                yield item
            if not (following := response.links.get("next", {}).get("url")):
                return
            if origin_of(following) != origin_of(self._api):  # the token would go along
                raise Problem(INCOMPLETE.format(path=path))
            if page < MAX_PAGES:
                response = await self.request("GET", following)
        raise Problem(TOO_MANY.format(path=path))

    async def job_log(self, repo: str, job: int) -> str:
        """The last 10 MB of it."""
        import httpx2

        response = await self.request("GET", f"/repos/{repo}/actions/jobs/{job}/logs", stream=True)
        tail = bytearray()
        try:
            async for chunk in response.aiter_bytes():
                tail += chunk
                del tail[:-MAX_LOG_BYTES]
        except httpx2.HTTPError as error:
            raise Unavailable(UNREACHABLE.format(why=repr(error))) from None
        finally:
            await response.aclose()
        return tail.decode("utf-8-sig", "replace")

    async def request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        """`options` are githubkit's, such as `params` and `json`."""
        async with self._quota.turn:
            for _ in range(2):
                wait = self._quota.blocked_until - time.time()
                if wait > MAX_WAIT_SECONDS:
                    break
                await asyncio.sleep(max(wait, 0))
                if response := await self._send(method, path, options):
                    return response
        minutes = int(self._quota.blocked_until - time.time()) // 60 + 1
        raise Unavailable(LIMITED.format(minutes=minutes))

    async def _send(self, method: str, path: str, options: Json) -> httpx2.Response | None:
        """None if a rate limit refused it."""
        from githubkit.exception import RateLimitExceeded, RequestError, RequestFailed

        try:
            return (await self._kit.arequest(method, path, **options)).raw_response
        except RateLimitExceeded as error:
            seconds = error.retry_after.total_seconds()
        except RequestFailed as error:
            status, text = error.response.status_code, error.response.text
            if status != 429 and not (status == 403 and "rate limit" in text):
                why = HINTS.get(status, text[:200])
                kind = Unavailable if status >= 500 else Problem
                raise kind(REFUSED.format(status=status, path=path, why=why)) from None
            seconds = 60  # what GitHub asks for when no header gives a time
        except RequestError as error:
            raise Unavailable(UNREACHABLE.format(why=repr(error.exc))) from None
        self._quota.blocked_until = time.time() + seconds
        return None
