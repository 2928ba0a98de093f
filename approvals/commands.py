"""The chat commands that show and change the policy: /policy, /trust, /mode, /grant, /revoke."""

import asyncio
import re
import unicodedata
from collections.abc import Callable
from typing import cast, get_args

from approvals.funnel import try_out
from approvals.policy import PolicyFile
from approvals.rules import Mode, Rule
from brain.commands import Command
from brain.context import Context
from brain.gate import Verdict
from brain.people import OWNER_SCOPE, Scope
from brain.words import Language, Problem, Words

USAGE = Words(
    "/policy list\n/policy check PERMISSION TARGET\n"
    "/policy add allow|ask|deny PERMISSION PATTERN\n/policy remove ID",
    "/policy list\n/policy check 权限 目标\n"
    "/policy add allow|ask|deny 权限 模式\n/policy remove 编号",
)
MODES: dict[Mode, Words] = {
    "ask": Words(
        "Mode: ask. What no rule allows is asked.", "模式：ask。规则未允许的操作会先询问。"
    ),
    "workspace": Words(
        "Mode: workspace. Your sandboxed commands change this workspace unasked; the network and"
        " the host still ask. /trust off undoes it.",
        "模式：workspace。你的沙箱命令改动此工作区时不再询问，联网和沙箱外的命令仍会询问。"
        "发送 /trust off 可撤销。",
    ),
    "never-ask": Words(
        "Mode: never-ask. What would be asked is denied.",
        "模式：never-ask。需要询问的操作一律拒绝。",
    ),
}
NO_MODE = Words(
    "The modes are ask, workspace and never-ask.", "模式有 ask、workspace 和 never-ask。"
)
NO_RULES = Words("There are no rules.", "还没有规则。")
ELSEWHERE = Words(
    "Only rules that name this chat are shown or changed here. Use a direct chat for the rest.",
    "这里只显示和修改指定了此聊天的规则，其余的请在私聊中处理。",
)
NO_SUCH_ID = Words(
    "No rule here has the id {name}. /policy list shows the ids.",
    "这里没有编号为 {name} 的规则，编号见 /policy list。",
)
ADDED = Words("Added: {rule}", "已添加：{rule}")
REMOVED = Words("Removed: {rule}", "已删除：{rule}")
WOULD_SAVE = Words("Always would save: {rule}", "选择“始终允许”会保存：{rule}")
FOLDERS = Words("Readable folders: {folders}", "可读取的文件夹：{folders}")
NO_FOLDERS = Words("No folder is granted.", "没有已授权的文件夹。")


def commands(policy: PolicyFile) -> list[Command]:
    def command(name: str, en: str, zh: str, act: Callable[..., Words | str]) -> Command:
        async def run(context: Context, text: str) -> Words | str:
            return await asyncio.to_thread(act, policy, context, text.strip())

        return Command(name, Words(en, zh), run, who="owner")

    return [
        command("policy", "List, check, add or remove rules", "查看、测试或增删规则", _policy),
        command("trust", "Let sandboxed writes run unasked", "沙箱内的写入不再询问", _trust),
        command("mode", "ask, workspace or never-ask", "设置审批模式", _mode),
        command("grant", "Let this chat read a folder", "允许此聊天读取某个文件夹", _grant),
        command("revoke", "Take a folder back", "收回文件夹的授权", _revoke),
    ]


def described(rule: Rule) -> str:
    notes = [*rule.chats, rule.note, rule.by, rule.at[:10]]
    notes = [f"amends {rule.amends}", *notes] if rule.amends else notes
    more = ", ".join(filter(None, notes))
    return f"[{rule.id}] {rule.action} {rule.key}" + (f"  ({more})" if more else "")


def listing(policy: PolicyFile, scope: Scope, language: Language, chat: str | None = None) -> str:
    """With a chat, only the rules that name it. Raises Problem if the file is broken."""
    loaded, problem = policy.load()
    if problem:
        raise Problem(problem)
    lines = [described(rule) for rule in loaded.rules if not chat or chat in rule.chats]
    lines = [*lines, ELSEWHERE[language]] if chat else lines or [NO_RULES[language]]
    scoped = MODES[policy.mode(scope)], granted(policy, scope)
    return "\n".join([*lines, *(words[language] for words in scoped)])


def explained(verdict: Verdict, language: Language) -> str:
    saves = (WOULD_SAVE.format(rule=f"{g.permission} {g.pattern}") for g in verdict.grants)
    return "\n".join([f"{verdict.action}: {verdict.why}", *(words[language] for words in saves)])


def granted(policy: PolicyFile, scope: Scope) -> Words:
    folders = ", ".join(map(str, policy.folders(scope)))
    return FOLDERS.format(folders=folders) if folders else NO_FOLDERS


def mode_named(text: str) -> Mode:
    name = "-".join(_keyword(text).replace("_", " ").split())
    name = "never-ask" if name == "never" else name
    if name not in get_args(Mode):
        raise Problem(NO_MODE)
    return cast(Mode, name)


def _keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def _folder(text: str) -> str:
    return re.sub("^～", "~", text.strip("'\"“”"))


def _policy(policy: PolicyFile, context: Context, text: str) -> Words | str:
    chat = None if context.scope == OWNER_SCOPE else context.place.chat
    verb, *rest = text.split(maxsplit=1) or ["list"]
    verb, tail = _keyword(verb), "".join(rest)
    if verb == "list":
        return listing(policy, context.scope, context.language, chat)
    if verb == "check" and len(parts := tail.split(maxsplit=1)) == 2:
        return explained(try_out(policy, context, _keyword(parts[0]), parts[1]), context.language)
    if verb == "add" and len(parts := tail.split(maxsplit=2)) == 3:
        rule = {"permission": parts[1], "pattern": parts[2], "action": _keyword(parts[0])}
        return ADDED.format(rule=described(policy.add(rule, context.requester)))
    if verb == "remove" and (name := _keyword(tail).strip("[]")):
        # Never by number: were a crash to repeat the command, it would remove the next rule too.
        ids = [rule.id for rule in policy.load().policy.rules if not chat or chat in rule.chats]
        if name not in ids:
            raise Problem(NO_SUCH_ID.format(name=name))
        return REMOVED.format(rule=described(policy.remove(name)))
    raise Problem(USAGE)


def _mode(policy: PolicyFile, context: Context, text: str) -> Words:
    if text:
        policy.set_mode(context.scope, mode_named(text))
    return MODES[policy.mode(context.scope)]


def _trust(policy: PolicyFile, context: Context, text: str) -> Words:
    mode = {"": "workspace", "on": "workspace", "off": "ask"}.get(_keyword(text), text)
    return _mode(policy, context, mode)


def _grant(policy: PolicyFile, context: Context, text: str) -> Words:
    if text:
        policy.grant(context.scope, _folder(text))
    return granted(policy, context.scope)


def _revoke(policy: PolicyFile, context: Context, text: str) -> Words:
    if text:
        policy.revoke(context.scope, _folder(text))
    return granted(policy, context.scope)
