"""`guanjia policy`. It reads no settings, so it starts quickly and works while they are broken."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import AsJson, either, language, print_json, scope_named, wrong_usage
from brain.words import Problem

if TYPE_CHECKING:
    from approvals.policy import PolicyFile

app = typer.Typer()
policy = typer.Typer(no_args_is_help=True)
app.add_typer(policy, name="policy", help=either("The approval rules.", "审批规则。"))

InScope = Annotated[
    str,
    typer.Option(
        "--scope", help=either("Such as group-feishu-oc_123.", "例如 group-feishu-oc_123。")
    ),
]
ForChats = Annotated[
    list[str] | None,
    typer.Option("--chat", help=either("Allow its members too.", "同时允许该聊天的成员。")),
]


def _file() -> PolicyFile:
    from approvals.policy import PolicyFile
    from bot.settings import find_home

    return PolicyFile(find_home())


def _show(as_json: bool, data: object, text: str) -> None:
    print_json(data) if as_json else print(text)


@policy.command("list", help=either("Show the rules.", "列出规则。"))
def list_rules(scope: InScope = "owner", as_json: AsJson = False) -> None:
    from approvals.commands import listing

    file = _file()
    text = listing(file, scope_named(scope), language())
    data = file.load().policy.model_dump(mode="json", exclude_defaults=True)
    _show(as_json, {"version": 1, "rules": [], "scopes": {}} | data, text)


@policy.command(
    help=either("Say what the rules make of a call.", "查看规则对某个操作的判定。"),
    context_settings={"ignore_unknown_options": True},
)
def check(permission: str, target: str, as_json: AsJson = False) -> None:
    from approvals.commands import explained
    from approvals.funnel import try_out
    from brain.context import Agent, Context
    from brain.people import OWNER, OWNER_DM, OWNER_SCOPE

    file = _file()
    workspace = file.home / "workspaces" / OWNER_SCOPE
    context = Context("", OWNER_DM, OWNER_SCOPE, Agent(), OWNER, language(), workspace)
    with wrong_usage():
        verdict = try_out(file, context, permission, target)
    always = [grant.model_dump() for grant in verdict.grants]
    data = {"action": verdict.action, "always": always, "why": verdict.why}
    _show(as_json, data, explained(verdict, language()))


@policy.command(help=either("Add a rule: allow, ask or deny.", "添加规则：allow、ask 或 deny。"))
def add(
    action: str, permission: str, pattern: str, chats: ForChats = None, as_json: AsJson = False
) -> None:
    from approvals.commands import ADDED, described
    from approvals.rules import Rule
    from brain.checking import check
    from brain.people import OWNER

    entry: dict[str, object] = {
        "permission": permission,
        "pattern": pattern,
        "action": action.lower(),
    }
    entry |= {"chats": chats} if chats else {}
    with wrong_usage():
        check(Rule, entry, "rule")
    rule = _file().add(entry, OWNER)
    text = ADDED.format(rule=described(rule))[language()]
    _show(as_json, rule.model_dump(exclude_defaults=True), text)


@policy.command(help=either("Remove a rule by its id or number.", "按编号删除规则。"))
def remove(name: str, as_json: AsJson = False) -> None:
    from approvals.commands import REMOVED, described

    rule = _file().remove(name)
    text = REMOVED.format(rule=described(rule))[language()]
    _show(as_json, rule.model_dump(exclude_defaults=True), text)


@policy.command(help=either("Show or set: ask, workspace or never-ask.", "查看或设置审批模式。"))
def mode(
    name: Annotated[str, typer.Argument()] = "", scope: InScope = "owner", as_json: AsJson = False
) -> None:
    from approvals.commands import MODES, mode_named

    file, named = _file(), scope_named(scope)
    if name:
        with wrong_usage():
            wanted = mode_named(name)
        file.set_mode(named, wanted)
    if problem := file.problem():
        raise Problem(problem)
    current = file.mode(named)
    _show(as_json, {"scope": scope, "mode": current}, MODES[current][language()])


@policy.command(help=either("Let a scope read a folder.", "允许读取某个文件夹。"))
def grant(folder: Path, scope: InScope = "owner", as_json: AsJson = False) -> None:
    _change_folders("grant", folder, scope, as_json)


@policy.command(help=either("Take a folder back.", "收回文件夹的授权。"))
def revoke(folder: Path, scope: InScope = "owner", as_json: AsJson = False) -> None:
    _change_folders("revoke", folder, scope, as_json)


def _change_folders(verb: str, folder: Path, name: str, as_json: bool) -> None:
    from approvals.commands import granted
    from approvals.paths import expanded

    file, scope = _file(), scope_named(name)
    (file.grant if verb == "grant" else file.revoke)(scope, str(expanded(folder).absolute()))
    data = {"scope": scope, "folders": file.folders(scope)}
    _show(as_json, data, granted(file, scope)[language()])
