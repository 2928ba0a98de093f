"""`guanjia credentials`. A value is never an argument, where `ps` and the history would show it."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import AsJson, either, print_json, wrong_usage
from brain.words import Problem, Words

if TYPE_CHECKING:
    from approvals.credentials import Vault

app = typer.Typer()
commands = typer.Typer(
    help=either("Secrets that tools use by name.", "供工具按名称使用的凭据。"), no_args_is_help=True
)
app.add_typer(commands, name="credentials")

NOT_AN_ARGUMENT = Words(
    "Give the value at the prompt, with --from FILE or on standard input, never as an argument.",
    "请在提示时输入凭据的值，或用 --from 文件、标准输入提供，不要写在参数里。",
)
BOTH = Words("Give --header or --file, not both.", "--header 和 --file 只能选一个。")

ENV = either(
    "The variable that a command finds it in. Default: NAME in capitals.",
    "命令读取它所用的环境变量，默认为大写的 NAME。",
)
HEADER = either(
    "Send the value as this HTTP header, not as a bearer token.",
    "把值放在这个 HTTP 头里发送，而不是作为 Bearer 令牌。",
)
FILE = either(
    "Commands get it as a file, whose path is in the variable.",
    "以文件形式交给命令，环境变量里是文件路径。",
)
FROM = either("Read the value from this file.", "从这个文件读取值。")
HOST = either("A host that it may be sent to. Repeatable.", "允许发往的主机，可重复。")
SCOPE = either(
    "owner (default), or a chat's address. Repeatable.", "owner（默认）或聊天地址，可重复。"
)
REPLACE = either("Replace a credential of this name.", "替换同名凭据。")


@commands.command(
    help=either("Store a credential.", "保存一个凭据。"),
    context_settings={"allow_extra_args": True},  # or the usage error would repeat the value
)
def add(
    context: typer.Context,
    name: str,
    env: Annotated[str, typer.Option(help=ENV)] = "",
    header: Annotated[str, typer.Option(help=HEADER)] = "",
    file: Annotated[bool, typer.Option("--file", help=FILE)] = False,
    source: Annotated[
        Path | None, typer.Option("--from", help=FROM, exists=True, dir_okay=False)
    ] = None,
    host: Annotated[list[str] | None, typer.Option(help=HOST)] = None,
    scope: Annotated[list[str] | None, typer.Option(help=SCOPE)] = None,
    replace: Annotated[bool, typer.Option("--replace", help=REPLACE)] = False,
) -> None:
    from approvals.credentials import Credential
    from brain.checking import check
    from brain.storage import read_text

    with wrong_usage():
        if context.args:
            raise Problem(NOT_AN_ARGUMENT)
        if header and file:
            raise Problem(BOTH)
    if source:
        value = read_text(source)
    elif sys.stdin.isatty() and not file:
        value = typer.prompt(either("Value", "值"), hide_input=True)
    else:
        value = sys.stdin.read().removeprefix("\ufeff")
    written = {
        "name": name,
        "kind": "file" if file else "header" if header else "token",
        "value": value if file else value.strip(),
        "env": env or re.sub(r"\W", "_", name).upper(),
        "header": header,
        "hosts": host,
        "scopes": scope,
    }
    with wrong_usage():
        credential = check(Credential, {key: v for key, v in written.items() if v}, name)
    _vault().add(credential, replace=replace)
    print(either(f"Stored {name}.", f"已保存 {name}。"))


@commands.command("list", help=either("List them, without values.", "列出凭据，不显示值。"))
def list_(as_json: AsJson = False) -> None:
    credentials = _vault().all()
    if as_json:
        print_json([credential.model_dump(exclude={"value"}) for credential in credentials])
    elif not credentials:
        print(either("No credentials.", "还没有凭据。"))
    else:
        for c in credentials:
            print(c.name, c.kind, f"${c.env}", ",".join(c.scopes), *c.hosts, sep="  ")


@commands.command(help=either("Delete a credential.", "删除一个凭据。"))
def remove(name: str) -> None:
    _vault().remove(name)
    print(either(f"Removed {name}.", f"已删除 {name}。"))


def _vault() -> Vault:
    from approvals.credentials import Vault
    from bot.settings import find_home
    from brain.secrets import Secrets

    return Vault(find_home(), Secrets())
