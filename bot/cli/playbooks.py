"""`guanjia playbook`: list, run and resume."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import (
    BLOCKED,
    FAILED,
    AsJson,
    either,
    language,
    print_json,
    setting_up,
    wrong_usage,
)
from brain.words import Problem, Words

if TYPE_CHECKING:
    from bot.settings import Settings

app = typer.Typer()
playbook = typer.Typer(help=either("Run playbooks on repositories.", "在仓库上运行剧本。"))
app.add_typer(playbook, name="playbook")

STATUS = {"done": 0, "blocked": BLOCKED, "waiting": BLOCKED}
BEGUN = Words("Run {run}", "运行 {run}")
GO_ON = Words(
    "To go on, at a keyboard: guanjia playbook resume {run}",
    "如需继续，请在终端运行：guanjia playbook resume {run}",
)
NOT_A_PAIR = Words("Write {given!r} as name=value.", "请把 {given!r} 写成 名称=值。")


@playbook.command("list", help=either("List the playbooks.", "列出剧本。"))
def list_(as_json: AsJson = False) -> None:
    from skills.playbooks.choosing import catalogue, usage

    home, settings = setting_up()
    found = catalogue(home)
    for entry in found:
        if isinstance(about := entry["about"], Words):
            entry["about"] = about[language(settings)]
        if not as_json:
            print(f"{usage(entry)}  ({entry['status']})\n    {entry['about']}")
    if as_json:
        print_json(found)


@playbook.command(
    help=either("Run one: pr-review --repo shop pr=12", "运行剧本：pr-review --repo shop pr=12")
)
def run(
    name: str,
    params: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
    repo: Annotated[
        str, typer.Option(help=either("Unless there is only one.", "只有一个时可省略。"))
    ] = "",
    read_only: Annotated[
        bool, typer.Option("--read-only", help=either("Leave out what writes.", "略过写入步骤。"))
    ] = False,
    as_json: AsJson = False,
) -> None:
    from bot.playbooks import prepare
    from brain.people import OWNER_SCOPE
    from skills.playbooks.choosing import choose

    home, settings = setting_up()
    with wrong_usage():
        given = dict(map(_pair, params or ()))
        plan = choose(home, OWNER_SCOPE, name, repo, given, read_only=read_only)
    id = prepare(home, settings, plan, language(settings))
    print(BEGUN.format(run=id)[language(settings)], file=sys.stderr, flush=True)
    _attend(home, settings, id, as_json)


@playbook.command(help=either("Go on with a stopped run.", "继续一次中断的运行。"))
def resume(run: str, as_json: AsJson = False) -> None:
    _attend(*setting_up(), run, as_json)


def _attend(home: Path, settings: Settings, run: str, as_json: bool) -> None:
    import asyncio

    from bot.playbooks import attend

    result = asyncio.run(attend(home, settings, run, as_json))
    if as_json:
        print_json(result)
    elif result["state"] != "done":
        print(GO_ON.format(run=run)[language(settings)], file=sys.stderr)
    raise typer.Exit(STATUS.get(result["state"], FAILED))


def _pair(given: str) -> tuple[str, str]:
    name, equals, value = given.partition("=")
    if not equals:
        raise Problem(NOT_A_PAIR.format(given=given))
    return name.strip().lower(), value
