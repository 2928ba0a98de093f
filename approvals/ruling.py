"""What the rules and the defaults say about one touch, and why."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from approvals import patterns
from approvals.paths import off_limits
from approvals.rules import DEFAULT, Policy, Rule, amendment
from brain.gate import Action, Case, Grant, Touch
from brain.values import Json
from brain.words import Words

MAX_SAVED_CHARS = 4_000

BY_RULE = {
    "allow": Words("The rule “{rule}” allows it.", "规则“{rule}”允许此操作。"),
    "ask": Words("The rule “{rule}” says to ask.", "规则“{rule}”要求先询问。"),
    "deny": Words("The rule “{rule}” forbids it.", "规则“{rule}”禁止此操作。"),
}
ROUTINE = Words("It needs no approval.", "此操作无需批准。")
NO_RULE = Words("No rule allows it yet.", "还没有规则允许此操作。")
OFF_LIMITS = Words(
    "guanjia's own data, other chats' files, .env files and /proc are off limits.",
    "guanjia 自身的数据、其他聊天的文件、.env 文件和 /proc 不可访问。",
)
OUTSIDE = Words("The path is outside this chat's workspace.", "该路径在此聊天的工作区之外。")
IN_GIT = Words("Files under .git can make git run programs.", ".git 下的文件可以让 git 运行程序。")
BY_MEMBER = Words("A member asks to change a file.", "成员请求修改文件。")
PERSONAL = Words("Only the owner can approve this, each time.", "此操作每次都须由主人亲自批准。")
READS_ONLY = Words("This agent may only read.", "此代理只能读取。")


@dataclass(frozen=True)
class Ruling:
    action: Action
    layer: str
    why: Words
    asker: str = ""  # what an amendment must amend to lift this ask; none can if it is empty
    grants: tuple[Grant, ...] = ()
    firm: bool = False  # only a person may say yes
    rule: Rule | None = None  # that decided

    def adding(self, more: Words) -> Ruling:
        return replace(self, why=Words("{a} {b}", "{a}{b}").format(a=self.why, b=more))


UNASKED = Ruling("allow", DEFAULT, ROUTINE)


def by_rule(rule: Rule) -> Ruling:
    name = rule.key if len(rule.key) < 200 else f"{rule.key[:200]}…"
    return Ruling(rule.action, "rule", BY_RULE[rule.action].format(rule=name), rule.key, rule=rule)


def strictest(rulings: Iterable[Ruling]) -> Ruling:
    """With the grants of every ask, or with none if they would not cover them all."""
    found = list(rulings) or [UNASKED]
    order = ("allow", "ask", "deny")
    worst = max(found, key=lambda r: (order.index(r.action), r.firm, r.layer != DEFAULT))
    asks = [ruling for ruling in found if ruling.action == "ask"]
    covered = worst.action == "ask" and all(ask.grants for ask in asks)
    grants = {grant.model_dump_json(): grant for ask in asks for grant in ask.grants if covered}
    return replace(worst, grants=tuple(grants.values()))


@dataclass(frozen=True)
class Hearing:
    """One touch of one case, before the policy. Its target is plain text, such as a host."""

    touch: Touch
    case: Case
    policy: Policy
    home: Path
    folders: Sequence[Path]

    def ruling(self) -> Ruling:
        ruling = self._by_rules()
        if ruling.action == "deny":
            return ruling
        if self.case.context.agent.reads_only and not (self.touch.reads or self._is_approved()):
            return Ruling("deny", "agent", READS_ONLY)
        return Ruling("ask", "personal", PERSONAL, firm=True) if self.touch.personal else ruling

    def needs_owner(self) -> bool:
        return self.touch.personal

    def _by_rules(self) -> Ruling:
        target = self.touch.target
        rule = next((rule for rule in self._rules if rule.matches(target)), None)
        ruling = by_rule(rule) if rule else self._default()
        if ruling.action != "ask":
            return ruling
        lifter = next((rule for rule in self._lifters(ruling) if rule.matches(target)), None)
        return by_rule(lifter) if lifter else self._offer(ruling, patterns.exactly(target))

    def _default(self) -> Ruling:
        return UNASKED if self.touch.routine else Ruling("ask", DEFAULT, NO_RULE, DEFAULT)

    def _is_approved(self) -> bool:
        return any(rule.matches(self.touch.target) for rule in self._approved)

    def _lifters(self, ask: Ruling) -> list[Rule]:
        """What may turn this ask into an allow."""
        if not ask.asker:
            return [rule for rule in self._approved if patterns.is_exact(rule.pattern)]
        return self._approved + [rule for rule in self._in_force if rule.amends == ask.asker]

    def _offer(self, ask: Ruling, pattern: str, files: dict[str, str] | None = None) -> Ruling:
        if not ask.asker or len(pattern) > MAX_SAVED_CHARS:
            return ask
        more: Json = {"action": "allow", "amends": ask.asker}
        more |= {} if self._for_owner else {"chats": [self.case.context.place.chat]}
        more |= {} if files is None else {"files": files}
        permission = patterns.exactly(self.touch.permission)
        return replace(ask, grants=(Grant(permission=permission, pattern=pattern, **more),))

    @cached_property
    def _workspace(self) -> Path:
        return self.case.context.workspace.resolve()

    @property
    def _for_owner(self) -> bool:
        return self.case.context.requester.role == "owner"

    @cached_property
    def _in_force(self) -> list[Rule]:
        chat = self.case.context.place.chat
        held = [
            rule
            for rule in self.policy.rules
            if rule.action != "allow" or self._for_owner or chat in rule.chats
        ]
        rules = (*held, *map(amendment, self.case.grants))
        return [rule for rule in rules if rule.governs(self.touch.permission)]

    @cached_property
    def _rules(self) -> list[Rule]:
        """Without amendments; those that win come first."""
        return [rule for rule in reversed(self._in_force) if not rule.amends]

    @cached_property
    def _approved(self) -> list[Rule]:
        pairs = self.case.context.agent.approved
        rules = (Rule.model_construct(permission=p, pattern=t, action="allow") for p, t in pairs)
        return [rule for rule in rules if rule.governs(self.touch.permission)]


class FileHearing(Hearing):
    """The target is a resolved path."""

    def needs_owner(self) -> bool:
        return super().needs_owner() or self._default().why == OUTSIDE

    def _by_rules(self) -> Ruling:
        if off_limits(Path(self.touch.target), self.home, self._workspace):
            return Ruling("deny", DEFAULT, OFF_LIMITS)
        return super()._by_rules()

    def _default(self) -> Ruling:
        path, permission = Path(self.touch.target), self.touch.permission
        changes, why = permission in ("file.create", "file.write"), None
        if not path.is_relative_to(self._workspace):
            granted = permission == "file.read" and any(map(path.is_relative_to, self.folders))
            why = None if granted else OUTSIDE
        elif changes and ".git" in map(str.casefold, path.relative_to(self._workspace).parts):
            why = IN_GIT
        elif permission == "file.write" and not self._for_owner:
            why = BY_MEMBER
        return Ruling("ask", DEFAULT, why, DEFAULT) if why else UNASKED
