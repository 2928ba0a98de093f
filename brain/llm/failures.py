"""Decides what a failed attempt means: try again, shed something, or tell a person the remedy."""

import re
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from brain.model import Overflow, Rejected
from brain.values import now
from brain.words import Problem, Words

MAX_WAIT_SECONDS = 60

BAD_KEY = Words(
    "{host} refused the API key. Check {key}, and that it is this provider's.",
    "{host} 不接受这个 API 密钥。请检查 {key}，并确认它属于这家服务商。",
)
FORBIDDEN = Words(
    "{host} refused access ({why}). Check what the key may use. If the service is not offered in "
    "your region, choose another with {section}.preset.",
    "{host} 拒绝访问（{why}）。请检查密钥权限；若本地区没有该服务，可用 {section}.preset 换一家。",
)
SPENT = Words(
    "The account at {host} is out of credit or at its spend limit ({why}). Top it up or raise the "
    "limit there.",
    "{host} 的账户余额不足或已达消费上限（{why}）。请在服务商处充值或调高上限。",
)
NO_SUCH_MODEL = Words(
    "{host} does not know the model {model}, or the address is wrong ({why}). Check "
    "{section}.{role} and {url}.",
    "{host} 没有模型 {model}，或地址有误（{why}）。请检查 {section}.{role} 和 {url}。",
)
LIMITED = Words(
    "{host} is limiting the rate of requests ({why}). Try again later, or raise the limit there.",
    "{host} 正在限流（{why}）。请稍后再试，或在服务商处调高限额。",
)
BUSY = Words(
    "{host} is overloaded or down ({why}). Try again in a few minutes.",
    "{host} 过载或出现故障（{why}）。请过几分钟再试。",
)
REFUSED = Words(
    "{host} refused the request ({why}). Check the model settings, or start afresh with /new.",
    "{host} 拒绝了请求（{why}）。请检查 model 设置，或用 /new 重新开始。",
)
UNREACHABLE = Words(
    "The connection to {host} failed ({why}). Check the network, {url} and the proxy "
    "({section}.proxy or HTTPS_PROXY).",
    "连接 {host} 失败（{why}）。请检查网络、{url} 和代理（{section}.proxy 或 HTTPS_PROXY）。",
)
SILENT = Words(
    "{host} stopped answering (limit: {why} seconds). Try again, or raise {section}.idle_seconds.",
    "{host} 没有响应（上限 {why} 秒）。请重试；如果模型较慢，可调大 {section}.idle_seconds。",
)
GARBLED = Words(
    "{host} gave no usable answer ({why}). Try again, and check that {url} is the "
    "right kind of API.",
    "{host} 没有给出可用的回答（{why}）。请重试，并确认 {url} 指向正确类型的接口。",
)
TOO_LONG = Words(
    "The conversation is too long for the model. Start afresh with /new.",
    "对话太长，超出了模型的容量。请用 /new 重新开始。",
)
BAD_IMAGE = Words("The model cannot take an image ({why}).", "模型无法处理某张图片（{why}）。")
BAD_THINKING = Words(
    "The model refused its earlier reasoning ({why}).", "模型不接受之前的思考内容（{why}）。"
)

# An error inside a stream has status 200, so its type stands in.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_SPENT = re.compile(
    r"spend.limit|billing|credit balance|usage limits|insufficient.balance|余额不足|欠费", re.I
)
_TOO_LONG = re.compile(
    r"(prompt|input) (is )?too long|context.(length|window|size|limit)|model token limit"
    r"|range of input length",
    re.I,
)
_THINKING = re.compile(r"bound to a different|signature|thinking`? block", re.I)
_IMAGE = re.compile(r"image|vision\b|multimodal|图片", re.I)
_NO_MODEL = re.compile(r"model.{0,60}not (found|exist)|(unknown|invalid) model|模型不存在", re.I)


class Passing(Problem):
    """A failure that the next attempt may not meet."""

    def __init__(self, words: Words, wait_seconds: float = 0, *, costly: bool = False) -> None:
        super().__init__(words)
        self.wait_seconds = wait_seconds
        self.costly = costly  # it used up minutes or tokens, so it gets fewer attempts


@dataclass(frozen=True)
class Refusal:
    """An error as the provider gave it."""

    status: int
    type: str
    code: str
    message: str
    retry_after: str


def explain(refusal: Refusal, has_images: bool, **names: str) -> Problem:
    """`names`: host, model, role, and the names of the settings: section, key and url."""
    status = _STATUSES.get(refusal.type, 500) if refusal.status == 200 else refusal.status
    message = refusal.message

    def fill(words: Words) -> Words:
        return words.format(why=f"{status}: {' '.join(message.split())[:300]}", **names)

    if status == 401:
        return Problem(fill(BAD_KEY))
    if status == 402 or (status < 500 and _SPENT.search(f"{refusal.code} {message}")):
        return Problem(fill(SPENT))
    if status == 429:
        return _later(fill(LIMITED), refusal.retry_after)
    if status == 413 or _TOO_LONG.search(message):
        return Overflow(TOO_LONG)
    if status in (400, 422) and _THINKING.search(message):
        return Rejected(fill(BAD_THINKING), "thinking")
    if has_images and _IMAGE.search(message):
        return Rejected(fill(BAD_IMAGE), "images")
    if status in (408, 409) or status >= 500:
        return _later(fill(BUSY), refusal.retry_after)
    if status == 404 or _NO_MODEL.search(message):
        return Problem(fill(NO_SUCH_MODEL))
    return Problem(fill(FORBIDDEN if status == 403 else REFUSED))


def _later(words: Words, retry_after: str) -> Problem:
    """Nobody is kept waiting past the cap, and an earlier attempt would only be refused."""
    seconds = _seconds(retry_after)
    return Passing(words, seconds) if seconds <= MAX_WAIT_SECONDS else Problem(words)


def _seconds(retry_after: str) -> float:
    with suppress(ValueError):
        return max(0, float(retry_after))
    with suppress(ValueError, TypeError, OverflowError):
        return max(0, (parsedate_to_datetime(retry_after) - now()).total_seconds())
    return 0
