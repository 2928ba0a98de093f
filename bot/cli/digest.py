"""`guanjia digest`."""

import sys
from typing import Annotated

import typer

from bot.cli.common import either

app = typer.Typer()

BUDGET = either("Print at most this many characters.", "最多输出多少个字符。")


@app.command(
    help=either("Cut standard input as a model would get it.", "按模型看到的样子精简标准输入。")
)
def digest(
    budget: Annotated[int, typer.Option(min=1, metavar="CHARS", help=BUDGET)] = 8000,
) -> None:
    from brain.digest import digest

    sys.stdout.buffer.write(digest(sys.stdin.buffer, budget).encode())
