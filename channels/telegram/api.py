"""Calls to the Bot API. Results are raw JSON, and no error holds the token."""

import json
from types import SimpleNamespace
from typing import Any

from brain.secrets import MASK
from brain.words import Problem, Words
from channels.platform import RetryLater, Undeliverable
from channels.telegram import sdk
from channels.telegram.settings import TelegramSettings

sdk.load()

# ruff: noqa: E402
import aiohttp_socks
from aiogram import Bot, exceptions, methods
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.types import BufferedInputFile
from aiogram.utils.token import TokenValidationError
from aiohttp import ClientError

__all__ = ["Api", "BufferedInputFile", "Conflict", "Moved", "Refused", "Unauthorized", "methods"]

TRANSFER_SECONDS = 300

REFUSED = Words("Telegram refused it: {why}", "Telegram 拒绝了请求：{why}")
BAD_TOKEN = Words(
    "telegram.token is not a bot token. @BotFather gives one like 123456:ABC-def.",
    "telegram.token 不是机器人令牌。@BotFather 给出的令牌形如 123456:ABC-def。",
)
BAD_PROXY = Words(
    "telegram.proxy must look like http://host:port or socks5://host:port.",
    "telegram.proxy 的格式应为 http://主机:端口 或 socks5://主机:端口。",
)

_UNREACHABLE = (
    ClientError,
    OSError,
    EOFError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)
_ANY_RESULT: Any = SimpleNamespace(__returning__=Any)


class Refused(Undeliverable):
    def __init__(self, why: str) -> None:
        super().__init__(REFUSED.format(why=why))
        self.why = why

    def says(self, *phrases: str) -> bool:
        return any(phrase in self.why.lower() for phrase in phrases)


class Moved(Refused):
    """The group has become a supergroup, with a new id."""

    def __init__(self, why: str, chat_id: int) -> None:
        super().__init__(why)
        self.chat_id = chat_id


class Conflict(RetryLater):
    """Something else is receiving this bot's updates."""


class Unauthorized(RetryLater):
    """Not final, so that replies are still there once the owner has set a new token."""


class _Session(AiohttpSession):
    def __init__(self, settings: TelegramSettings) -> None:
        server = TelegramAPIServer.from_base(settings.api_base)
        # By default pydantic reads the answer, and refuses a whole batch over half an emoji.
        super().__init__(settings.proxy or None, api=server, json_loads=json.loads)
        self._connector_init["limit"] = 0  # chats never queue; a proxy drops the `limit` argument

    def check_response(self, bot: Bot, method: Any, status_code: int, content: str) -> Any:
        # aiogram's models fail a whole batch over one unknown type, and validate nested rich text
        # in exponential time. That text is also echoed by a send that replies to it.
        return super().check_response(bot, _ANY_RESULT, status_code, content)

    async def close(self) -> None:
        if self._session:  # without aiogram's pause of a quarter of a second
            await self._session.close()


class Api:
    def __init__(self, settings: TelegramSettings) -> None:
        try:
            self._bot = Bot(settings.token.get_secret_value().strip(), _Session(settings))
        except TokenValidationError:
            raise Problem(BAD_TOKEN) from None
        except ValueError:
            raise Problem(BAD_PROXY) from None
        self.bot_id = self._bot.id

    async def __call__(self, method: methods.TelegramMethod[Any], seconds: int = 30) -> Any:
        try:
            return await self._bot(method, request_timeout=seconds)
        except (exceptions.AiogramError, *_UNREACHABLE) as error:
            failure = self._explain(error)
        raise failure  # outside the handler, so that it does not carry the original along

    async def download(self, file_id: str) -> bytes:
        file = await self(methods.GetFile(file_id=file_id))
        url = self._bot.session.api.file_url(self._bot.token, file["file_path"])
        try:
            chunks = self._bot.session.stream_content(url, timeout=TRANSFER_SECONDS)
            return b"".join([chunk async for chunk in chunks])
        except _UNREACHABLE as error:
            failure = self._explain(error)
        raise failure

    async def close(self) -> None:
        await self._bot.session.close()

    def _explain(self, error: Exception) -> RetryLater | Refused:
        own = isinstance(error, exceptions.DetailedAiogramError)
        why = vars(error)["message"] if own else f"{type(error).__name__}: {error}"
        why = str(why).replace(self._bot.token.partition(":")[2], MASK)
        match error:
            case exceptions.TelegramRetryAfter():
                return RetryLater(why, error.retry_after)
            case exceptions.TelegramMigrateToChat():
                return Moved(why, error.migrate_to_chat_id)
            case exceptions.TelegramConflictError():
                return Conflict(why)
            case exceptions.TelegramUnauthorizedError():
                return Unauthorized(why, 300)
            case (
                exceptions.TelegramBadRequest()
                | exceptions.TelegramForbiddenError()
                | exceptions.TelegramNotFound()
                | exceptions.TelegramEntityTooLarge()
            ):
                return Refused(why)
            case exceptions.ClientDecodeError():
                return RetryLater("the answer did not come from the Bot API")
        return RetryLater(why)
