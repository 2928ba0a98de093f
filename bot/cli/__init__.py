"""The `guanjia` command. Exit status: 0 done, 1 failed, 2 usage or settings, 3 blocked."""

import io
import sys
from typing import Annotated

import typer

from bot.cli import (
    care,
    console,
    credentials,
    digest,
    dream,
    inspect,
    jobs,
    mcp,
    memory,
    playbooks,
    policy,
    repos,
    setup,
    skills,
    talk,
    threads,
    usage,
)
from bot.cli.common import BLOCKED, FAILED, USAGE, either, language
from brain.words import Problem, Words

FULL = Words(
    "Data cannot be written, most likely because the disk is full ({why}).",
    "无法写入数据，很可能是磁盘已满（{why}）。",
)
UNUSABLE = Words(
    "Data cannot be used ({why}). `guanjia doctor` checks the home.",
    "无法使用数据（{why}）。可以运行 `guanjia doctor` 检查。",
)

app = typer.Typer(
    help=either(
        "A personal agent for Feishu and Telegram. With no command, it sets itself up and starts.",
        "飞书和 Telegram 里的个人管家。不带命令时，先完成配置再启动。",
    ),
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for commands in (
    talk,
    setup,
    console,
    threads,
    policy,
    credentials,
    memory,
    dream,
    jobs,
    inspect,
    usage,
    skills,
    repos,
    playbooks,
    mcp,
    digest,
    care,
):
    app.add_typer(commands.app)


@app.callback(invoke_without_command=True)
def bare(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help=either("Print the version.", "显示版本号。"))
    ] = False,
) -> None:
    if version:
        from importlib import metadata

        print("guanjia", metadata.version("guanjia"))
        raise typer.Exit
    if not context.invoked_subcommand:
        setup.start()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale that lacks a character must not crash
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Problem as problem:
        from bot.settings import BadSettings
        from bot.startup import Blocked

        print(problem.words[language()], file=sys.stderr)
        sys.exit({BadSettings: USAGE, Blocked: BLOCKED}.get(type(problem), FAILED))
    except Exception as error:
        import sqlite3

        from brain.storage import is_full

        if not isinstance(error, OSError | sqlite3.Error):
            raise
        sys.exit((FULL if is_full(error) else UNUSABLE).format(why=error)[language()])
