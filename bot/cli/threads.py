"""`guanjia threads`, `resume`, `fork` and `audit`."""

from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import AsJson, either, language, print_json, setting_up

if TYPE_CHECKING:
    from brain.thread import Thread
    from brain.threads import Threads

app = typer.Typer()
Limit = Annotated[
    int, typer.Option(min=1, max=10**9, help=either("How many at most.", "最多显示多少条。"))
]


@app.command(help=either("List conversations, the latest first.", "列出会话，最近的在前。"))
def threads(limit: Limit = 30, as_json: AsJson = False) -> None:
    from dataclasses import asdict
    from datetime import datetime

    rows, zone = _threads().index.recent(limit=limit), setting_up()[1].zone
    if as_json:
        return print_json([{k: v for k, v in asdict(row).items() if k != "size"} for row in rows])
    for row in rows:
        when = datetime.fromisoformat(row.updated).astimezone(zone)
        print(f"{row.id}  {when:%Y-%m-%d %H:%M}  {row.chat}  {row.agent}  {row.title!r}")
    if not rows:
        print(either("No conversations yet.", "还没有会话。"))


@app.command(
    help=either("Make a thread the terminal's conversation.", "把某个会话设为终端的当前对话。")
)
def resume(thread: str, as_json: AsJson = False) -> None:
    import asyncio

    from brain.people import OWNER_SCOPE, TERMINAL

    _announce(asyncio.run(_threads().resume(thread, TERMINAL, OWNER_SCOPE)), as_json)


@app.command(help=either("Branch a thread into the terminal.", "把某个会话分叉到终端。"))
def fork(
    thread: str,
    turn: Annotated[
        int, typer.Option(min=0, help=either("After this turn.", "从第几轮之后分叉。"))
    ] = 0,
    as_json: AsJson = False,
) -> None:
    import asyncio

    from brain.people import OWNER_SCOPE, TERMINAL

    _announce(asyncio.run(_threads().fork(thread, TERMINAL, OWNER_SCOPE, turn or None)), as_json)


@app.command(
    help=either("Show who asked for what, and who decided.", "查看谁请求了什么、由谁决定。")
)
def audit(limit: Limit = 50, as_json: AsJson = False) -> None:
    from brain.audit import audit

    threads, (_, settings) = _threads(), setting_up()
    decisions = audit(threads, threads.index.recent(), limit)
    if as_json:
        return print_json([decision.model_dump(mode="json") for decision in decisions])
    for decision in decisions:
        print(decision.line(settings.zone, language(settings)))
    if not decisions:
        print(either("No decisions yet.", "还没有审批记录。"))


def _announce(thread: Thread, as_json: bool) -> None:
    from channels.commands import describe

    if as_json:
        return print_json({"thread": thread.id, "forked_from": thread.state.opened.forked_from})
    print(describe(thread)[language()], either("Go on with: guanjia chat", "继续：guanjia chat"))


def _threads() -> Threads:
    from brain.secrets import Secrets
    from brain.threads import Threads

    home, settings = setting_up()
    threads = Threads(home, Secrets(settings.secrets()))
    threads.catch_up()
    return threads
