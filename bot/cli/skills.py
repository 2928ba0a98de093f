"""`guanjia skills`."""

import sys
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import FAILED, AsJson, either, language, print_json, wrong_usage
from brain.words import Words

if TYPE_CHECKING:
    from skills.library.shelf import Shelf

app = typer.Typer()
commands = typer.Typer(help=either("Agent Skills.", "技能。"), no_args_is_help=True)
app.add_typer(commands, name="skills")

ONLY = either("Take only this skill. Repeatable.", "只安装这个技能，可重复。")
REPLACE = either("Replace skills of the same name.", "替换同名技能。")


@commands.command("list", help=either("List skills, and name broken ones.", "列出技能及其错误。"))
def list_(as_json: AsJson = False) -> None:
    from skills.library.shelf import SHIPPED

    shelf = _shelf()
    records, own = shelf.records(), shelf.scan(shelf.folder).skills
    rows = [
        {
            "name": name,
            "origin": "learned" if shelf.is_learned(name) else "own" if name in own else "shipped",
            "chats": ",".join(records[name].chats) if name in own and name in records else "",
            "description": skill.description,
        }
        for name, skill in sorted((shelf.scan(SHIPPED).skills | own).items())
    ]
    if as_json:
        print_json([{**row, "chats": list(filter(None, row["chats"].split(",")))} for row in rows])
    else:
        for row in rows:
            print(*(value[:100] for value in row.values() if value), sep="  ")
    _name(shelf.faults().values())


@commands.command(help=either("Install from a folder or a git URL.", "从文件夹或 git 地址安装。"))
def add(
    source: str,
    only: Annotated[list[str] | None, typer.Option(help=ONLY)] = None,
    replace: Annotated[bool, typer.Option("--replace", help=REPLACE)] = False,
) -> None:
    import asyncio

    from skills.library.installing import install

    done = asyncio.run(install(_shelf(), source, only or (), replace))
    for name in done.names:
        print(either(f"Installed {name}.", f"已安装 {name}。"))
    _name(done.faults)
    raise typer.Exit(FAILED if done.faults else 0)


@commands.command(
    help=either(
        "Let exactly these chats use a skill. With none, it is yours alone.",
        "指定哪些聊天可以使用某个技能；不指定则仅自己可用。",
    )
)
def share(name: str, chats: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    from brain.checking import check
    from skills.library.shelf import Record

    with wrong_usage():
        named = check(Record, {"chats": chats or ()}, name).chats
    _shelf().share(name, named)
    others = "".join(f", {chat}" for chat in named)
    print(either(f"{name} is for: you{others}", f"{name} 可用于：你自己{others}"))


@commands.command(help=either("Remove a skill.", "移除一个技能。"))
def remove(name: str) -> None:
    kept = _shelf().remove(name)
    print(either(f"Removed {name}. It is kept in {kept}", f"已移除 {name}，备份在 {kept}"))


def _name(faults: Collection[Words]) -> None:
    for fault in faults:
        print(either("Skipped: ", "已跳过：") + fault[language()], file=sys.stderr)


def _shelf() -> Shelf:
    from bot.settings import find_home
    from skills.library.shelf import Shelf

    return Shelf(find_home())
