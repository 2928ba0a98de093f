"""One real call to each service. Each returns what answered, or raises Problem with the remedy."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from bot.settings import Settings
from brain.items import Said
from brain.llm.roles import WithFallback, models
from brain.llm.settings import ModelSettings
from brain.model import Caller, Request
from brain.people import OWNER_SCOPE
from brain.storage import Blobs
from brain.values import Json
from brain.words import Problem, Words
from channels.platform import RetryLater

SECONDS = 20
MODEL_SECONDS = 90  # a local model has to load first
GRANTED = 1

SILENT = Words(
    "No answer within {seconds} s. Check the network, and {section}.proxy.",
    "{seconds} 秒内没有响应。请检查网络和 {section}.proxy。",
)
UNREACHABLE = Words(
    "No connection ({why}). Check the network, and {section}.proxy.",
    "无法连接（{why}）。请检查网络和 {section}.proxy。",
)
BAD_TOKEN = Words(
    "Telegram does not accept telegram.token. Copy it again from @BotFather.",
    "Telegram 不接受 telegram.token。请从 @BotFather 重新复制。",
)


async def model(home: Path, settings: Settings, *, fallback: bool = False) -> str:
    """Costs a few tokens. Listing the models would not show an empty account."""
    brief = {"attempts": 1, "max_tokens": 64}
    if fallback and (second := settings.model.fallback):
        roles = models(ModelSettings(fallback=second.model_copy(update=brief)), "", "", Blobs(home))
    else:
        first = settings.model.model_copy(update=brief | {"fallback": None})
        roles = models(first, settings.api_key.get_secret_value(), settings.base_url, Blobs(home))
    everyday = roles["everyday"]
    asked = everyday.second if isinstance(everyday, WithFallback) else everyday
    try:
        async with _within(MODEL_SECONDS, "model.fallback" if fallback else "model"):
            request = Request(Caller(OWNER_SCOPE, "check"), "", [Said(text="Say OK.")])
            return (await asked.reply(request)).usage.model
    finally:
        await roles.close()


async def telegram(settings: Settings) -> str:
    from channels.telegram.api import Api, Refused, Unauthorized, methods

    api = Api(settings.telegram)
    async with _within(SECONDS, "telegram"):
        try:
            return f"@{(await api(methods.GetMe()))['username']}"
        except Unauthorized, Refused:
            raise Problem(BAD_TOKEN) from None
        finally:
            await api.close()


async def feishu(settings: Settings) -> str:
    """An app that is not published yet passes too."""
    await _ask_feishu(settings)
    return settings.feishu.app_id


async def missing_scopes(settings: Settings) -> list[str]:
    from channels.feishu.register import SCOPES

    listed = (await _ask_feishu(settings, "application/v6/scopes")).get("scopes") or ()
    ours = (scope for scope in listed if scope.get("scope_type") != "user")
    granted = {scope["scope_name"] for scope in ours if scope.get("grant_status") == GRANTED}
    return [scope for scope in SCOPES if scope not in granted]


async def _ask_feishu(settings: Settings, path: str = "") -> Json:
    from channels.feishu.api import Api

    api = Api(settings.feishu, lambda _: None)
    try:
        async with _within(SECONDS, "feishu"):
            return await (api.call("GET", path) if path else api.endpoint())
    finally:
        api.close()


@asynccontextmanager
async def _within(seconds: int, section: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise Problem(SILENT.format(seconds=seconds, section=section)) from None
    except RetryLater as error:
        words = getattr(error, "words", None) or UNREACHABLE.format(why=error, section=section)
        raise Problem(words) from None
