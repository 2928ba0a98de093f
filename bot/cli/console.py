"""`guanjia console`."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from bot.cli import talk
from bot.cli.common import either
from brain.words import Problem, Words

app = typer.Typer()

WAIT_SECONDS = 30
NO_ANSWER = Words(
    "guanjia is running, but its API did not start. See {log}.",
    "管家正在运行，但 API 没有启动，详见 {log}。",
)


@app.command(help=either("Open the console in a browser.", "在浏览器里打开控制台。"))
def console(
    browser: Annotated[
        bool, typer.Option(help=either("Or only print the link.", "或者只打印链接。"))
    ] = True,
) -> None:
    from threading import Thread

    from filelock import FileLock, Timeout

    from bot.api import access
    from bot.settings import find_home

    home = find_home()
    token = access.read_token(home)
    try:
        with FileLock(home / "run.lock", timeout=0):
            (home / access.ADDRESS_FILE).unlink(missing_ok=True)  # a crash may have left one
    except Timeout:
        if not _open(home, token, browser, WAIT_SECONDS):
            raise Problem(NO_ANSWER.format(log=home / "logs" / "run.log")) from None
        return
    print(either("Starting guanjia. Ctrl-C stops it.", "正在启动管家，按 Ctrl-C 停止。"))
    os.environ["GUANJIA_API__ENABLED"] = "true"
    Thread(target=_open, args=(home, token, browser, float("inf")), daemon=True).start()
    talk.run()


def _open(home: Path, token: str, browser: bool, wait_seconds: float) -> bool:
    import webbrowser

    from bot.api import access

    deadline = time.monotonic() + wait_seconds
    while not (url := access.ring(home)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    link = f"{url}/#ticket={access.ticket(token, time.time_ns())}"
    print(either("This link works once, within 10 minutes:", "此链接 10 分钟内可用一次："))
    print(link, flush=True)
    # With no screen, `webbrowser` would hand the terminal to a text browser.
    screen = sys.platform == "darwin" or os.environ.keys() & {
        "DISPLAY",
        "WAYLAND_DISPLAY",
        "BROWSER",
    }
    if browser and screen:
        webbrowser.open(link)
    return True
