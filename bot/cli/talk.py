"""`guanjia run` and `guanjia chat`."""

from typing import Annotated

import typer

from bot.cli.common import BLOCKED, FAILED, AsJson, either, language, print_json, setting_up

app = typer.Typer()


@app.command(help=either("Run the channels and the scheduler.", "运行聊天渠道和定时任务。"))
def run() -> None:
    import asyncio
    import os
    import sys

    from bot.serve import serve
    from bot.settings import find_home
    from bot.startup import settings_to_run, started

    home = find_home()
    settings, trouble = settings_to_run(home)
    with started(home, settings, "run") as secrets:
        again = asyncio.run(serve(home, settings, secrets, language(settings), trouble))
    if again:  # under the same process id, so a supervisor sees no exit
        os.execv(sys.executable, [sys.executable, sys.argv[0], "run"])


@app.command(
    help=either("Chat here, or with TEXT do one turn.", "在终端聊天；给出 TEXT 则只问一轮。")
)
def chat(
    text: Annotated[list[str] | None, typer.Argument()] = None, as_json: AsJson = False
) -> None:
    import asyncio
    import sys

    from bot.chat import chat
    from bot.settings import NO_KEY, BadSettings
    from bot.startup import started

    home, settings = setting_up()
    if not settings.has_model:
        raise BadSettings(NO_KEY)
    with started(home, settings, "chat") as secrets:
        words = " ".join(text or ())
        result = asyncio.run(chat(home, settings, secrets, language(settings), words, as_json))
    if as_json:
        print_json(result)
    if result["outcome"] != "done" and (text or not sys.stdin.isatty()):
        raise typer.Exit(BLOCKED if result["outcome"] == "blocked" else FAILED)
