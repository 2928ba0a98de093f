"""Creates the Feishu app from a QR code, in place of the steps in the developer console."""

import asyncio
from collections.abc import Callable
from threading import Event
from typing import Any

import httpx
from pydantic import SecretStr
from socksio import SOCKSError

from brain.words import Problem, Words
from channels.feishu.errors import unreachable
from channels.feishu.sdk import http_client, lark, through
from channels.feishu.settings import FEISHU, LARK, FeishuSettings

ACCOUNTS = ("https://accounts.feishu.cn", "https://accounts.larksuite.com")
SCOPES = (
    "im:message.p2p_msg:readonly",
    "im:message.group_at_msg:readonly",
    "im:message.group_msg",
    "im:message:send_as_bot",
    "im:message:readonly",
    "im:message.reactions:write_only",
    "im:resource",
    "im:chat:read",
    "im:chat.members:read",
    "contact:user.basic_profile:readonly",
    "cardkit:card:write",
    "docx:document:readonly",
    "sheets:spreadsheet:readonly",
    "wiki:node:read",
    "docs:permission.member:retrieve",
    "docs:permission.setting:read",
)
_ADDONS = {
    "preset": False,  # Feishu's template would also let the app write documents
    "scopes": {"tenant": list(SCOPES)},
    "events": {"items": {"tenant": ["im.message.receive_v1"]}},
    "callbacks": {"items": ["card.action.trigger"]},
}

CONSOLE_STEPS = Words(
    "With guanjia running, open Events & Callbacks in the developer console. Choose the long"
    " connection on both tabs, add the event im.message.receive_v1 and the callback"
    " card.action.trigger, and publish a version. Without the callback, buttons show error 200340.",
    "保持 guanjia 运行，打开开发者后台的「事件与回调」，两个页签都选择长连接，添加事件"
    " im.message.receive_v1 和回调 card.action.trigger，然后发布版本。"
    "缺少回调时按钮会报错 200340。",
)
_ENDINGS = {
    "access_denied": Words("Creating the app was declined in Feishu.", "已在飞书中取消创建应用。"),
    "expired_token": Words("The QR code has expired. Try again.", "二维码已过期，请重试。"),
}
FAILED = Words("Feishu did not create the app: {why}", "飞书未能创建应用：{why}")


async def register(
    show: Callable[[str], None], proxy: str = "", accounts: tuple[str, str] = ACCOUNTS
) -> FeishuSettings:
    """The new app's settings, with whoever scanned as the owner. Raises a Problem.

    `show` is given the link to draw as a QR code. It is called from another thread.
    """
    cancelled = Event()
    try:
        app = await asyncio.to_thread(_register, show, proxy, accounts, cancelled)
    finally:
        cancelled.set()
    scanner = app.get("user_info") or {}
    return FeishuSettings(
        app_id=app["client_id"],
        app_secret=SecretStr(app["client_secret"]),
        domain=LARK if scanner.get("tenant_brand") == "lark" else FEISHU,
        owners=(scanner["open_id"],) if scanner.get("open_id") else (),
        proxy=proxy,
    )


def _register(
    show: Callable[[str], None], proxy: str, accounts: tuple[str, str], cancelled: Event
) -> Any:
    flow = lark("scene.registration")
    try:
        with http_client(proxy) as client, through(client):
            return flow.register_app(
                lambda code: show(code["url"]),
                source="guanjia",
                cancel_event=cancelled,
                domain=accounts[0],
                lark_domain=accounts[1],
                app_preset={"name": "管家"},
                addons=_ADDONS,
                create_only=True,
            )
    except flow.RegisterAppError as error:
        raise Problem(_ENDINGS.get(error.code) or FAILED.format(why=error)) from None
    except (httpx.HTTPError, SOCKSError, ValueError) as error:
        raise Problem(unreachable(error, proxy).words) from None
