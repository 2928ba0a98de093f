"""What Feishu's error codes mean for us."""

import re
from urllib.parse import urlsplit

from brain.values import Json
from brain.words import Words
from channels.platform import RetryLater, Undeliverable

BAD_TOKEN = {99991661, 99991663}
BAD_CREDENTIALS = {10003, 10014, 1000040345}
QUOTA_SPENT = 99991403
NOT_GRANTED = {99991672, 230027, 230006}
FILTERED = {230022, 230028}
CHAT_CLOSED = {230002, 230013, 230035, 230053, 232009}
ANCHOR_GONE = {230011, 230019, 230071}
_TOO_FAST = {99991400, 230020, 11232, 11233, 230049, 200810}

REFUSED = Words("Feishu refused ({code}): {why}", "飞书拒绝了请求（{code}）：{why}")
QUOTA = Words(
    "Feishu's monthly quota of API calls is used up (99991403). The bot cannot answer on Feishu"
    " until next month, or until an administrator raises the plan.",
    "飞书本月的 API 调用额度已用完（99991403）。下月或管理员升级套餐后，机器人才能在飞书回复。",
)
GRANT = Words(
    "The Feishu app lacks a permission: {scope}. Grant it under Permissions & Scopes in the"
    " developer console, then publish a new version.",
    "飞书应用缺少权限：{scope}。请在开发者后台的「权限管理」中开通，然后发布新版本。",
)
NO_BOT = Words(
    "The Feishu app has no bot. Add the Bot feature in the developer console, then publish it.",
    "飞书应用未启用机器人。请在开发者后台添加「机器人」能力并发布。",
)
CREDENTIALS = Words(
    "Feishu does not accept feishu.app_id and feishu.app_secret. For Lark, set feishu.domain too.",
    "飞书不接受 feishu.app_id 和 feishu.app_secret。若使用 Lark，还需设置 feishu.domain。",
)
FILTER = Words(
    "Feishu's content filter blocked a message ({code}). A phone number or an e-mail address"
    " can cause this.",
    "有一条消息被飞书的内容审核拦截（{code}）。手机号或邮箱地址都可能触发拦截。",
)
CLOSED = Words(
    "The bot may not write to this Feishu chat ({code}). Add it to the group, or add the person"
    " to the app's availability.",
    "机器人无法向这个飞书会话发消息（{code}）。请把它加入群聊，或把对方加入应用的可用范围。",
)
DIRECT = Words(
    "Feishu cannot be reached directly ({why}). Proxies in the environment are not used for it:"
    " set feishu.proxy if one is needed.",
    "无法直连飞书（{why}）。飞书不使用环境变量里的代理；如需代理，请设置 feishu.proxy。",
)
PROXIED = Words(
    "Feishu cannot be reached through feishu.proxy, {proxy} ({why}).",
    "无法通过 feishu.proxy（{proxy}）连接飞书（{why}）。",
)


class Refused(Undeliverable):
    def __init__(self, code: int, words: Words) -> None:
        super().__init__(words)
        self.code = code

    @property
    def of_form(self) -> bool:
        """Whether the same content might pass in another form."""
        return self.code not in {QUOTA_SPENT, *NOT_GRANTED, *FILTERED, *CHAT_CLOSED}


class Unreachable(RetryLater):
    def __init__(self, words: Words) -> None:
        super().__init__(words.en)
        self.words = words


def unreachable(error: Exception, proxy: str) -> Unreachable:
    """Only the error's kind is told: its text may hold a password or the socket's ticket."""
    where = urlsplit(proxy)
    shown = f"{where.scheme}://{where.netloc.rpartition('@')[2]}"
    return Unreachable((PROXIED if proxy else DIRECT).format(proxy=shown, why=type(error).__name__))


def failure(status: int, body: Json, reset: str = "") -> Refused | RetryLater:
    code, why = body.get("code") or status, str(body.get("msg", ""))[:300]
    words = REFUSED.format(code=code, why=why)
    if code == QUOTA_SPENT:
        words = QUOTA
    elif code in _TOO_FAST or status == 429 or "action is lock" in why:
        return RetryLater(words.en, float(reset) if reset.isdecimal() else 1)
    elif code in BAD_CREDENTIALS:
        return Unreachable(CREDENTIALS)
    elif status >= 500 or code in BAD_TOKEN or not (body.get("code") or status in (404, 413)):
        return Unreachable(words)
    elif code == 230006:
        words = NO_BOT
    elif code in NOT_GRANTED:
        scopes = re.search(r"(?:\[|scope: ?)([a-z]+:[\w.:, ]*\w)", str(body.get("msg")))
        words = GRANT.format(scope=scopes[1].replace(", ", " / ") if scopes else code)
    elif code in FILTERED:
        words = FILTER.format(code=code)
    elif code in CHAT_CLOSED:
        words = CLOSED.format(code=code)
    return Refused(code, words)
