"""What the rules, the defaults and the mode say about one touch, and why."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from approvals import patterns, programs
from approvals.always import named_files, narrowest
from approvals.bash import Line, Simple, read_line
from approvals.paths import off_limits
from approvals.policy import amendment
from approvals.rules import DEFAULT, FILE, SHELL, Policy, Rule
from brain.gate import Action, Case, Grant, Touch
from brain.values import Json
from brain.words import Words

WARY_FOR = 8  # verdicts after a denial; what runs by default, such as reading, does not count
MAX_SAVED_CHARS = 4_000

BY_RULE = {
    "allow": Words("The rule “{rule}” allows it.", "规则“{rule}”允许此操作。"),
    "ask": Words("The rule “{rule}” says to ask.", "规则“{rule}”要求先询问。"),
    "deny": Words("The rule “{rule}” forbids it.", "规则“{rule}”禁止此操作。"),
}
ROUTINE = Words("It needs no approval.", "此操作无需批准。")
NO_RULE = Words("No rule allows it yet.", "还没有规则允许此操作。")
REACH = {
    "shell.write": Words("It can change the workspace.", "它可以改动工作区。"),
    "shell.network": Words("It can use the network.", "它可以访问网络。"),
    "shell.host": Words("It runs outside the sandbox.", "它将在沙箱之外运行。"),
}
TRUSTED = Words("This chat's workspace is trusted.", "此聊天的工作区已被信任。")
UNCLEAR = Words(
    "What this line runs cannot be read with certainty.", "无法确定这行命令会运行什么。"
)
MAYBE = Words("It may come under the rule “{rule}”.", "它可能触及规则“{rule}”。")
WARY = Words(
    "A call was denied a moment ago, and this one could do the same by other means.",
    "刚才有操作被拒绝，而此操作可能换一种方式做同样的事。",
)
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


def strictest(rulings: Iterable[Ruling]) -> Ruling:
    """With the grants of every ask, or with none if they would not cover them all."""
    found = list(rulings) or [Ruling("allow", DEFAULT, ROUTINE)]
    order = ("allow", "ask", "deny")
    worst = max(found, key=lambda r: (order.index(r.action), r.firm, r.layer != DEFAULT))
    asks = [ruling for ruling in found if ruling.action == "ask"]
    covered = worst.action == "ask" and all(ask.grants for ask in asks)
    grants = {grant.model_dump_json(): grant for ask in asks for grant in ask.grants if covered}
    return replace(worst, grants=tuple(grants.values()))


def _by(rule: Rule) -> Ruling:
    name = rule.key if len(rule.key) < 200 else f"{rule.key[:200]}…"
    return Ruling(rule.action, "rule", BY_RULE[rule.action].format(rule=name), rule.key)


@dataclass(frozen=True)
class Hearing:
    """One touch of one case, before the policy."""

    touch: Touch
    case: Case
    policy: Policy
    home: Path
    folders: Sequence[Path]

    def ruling(self) -> Ruling:
        touch = self.touch
        if touch.permission in FILE and off_limits(Path(touch.target), self.home, self._workspace):
            return Ruling("deny", DEFAULT, OFF_LIMITS)
        ruling = self._of_line() if touch.permission in SHELL else self._of_target()
        if ruling.action == "deny":
            return ruling
        if self.case.context.agent.reads_only and not touch.reads and not self._is_approved():
            return Ruling("deny", "agent", READS_ONLY)
        return Ruling("ask", DEFAULT, PERSONAL, firm=True) if touch.personal else ruling

    def needs_owner(self) -> bool:
        touch = self.touch
        outside = touch.permission in FILE and self._file_default().why == OUTSIDE
        return outside or touch.personal or touch.permission == "shell.host"

    @cached_property
    def _workspace(self) -> Path:
        return self.case.context.workspace.resolve()

    @property
    def _for_owner(self) -> bool:
        return self.case.context.requester.role == "owner"

    @cached_property
    def _in_force(self) -> list[Rule]:
        chat = self.case.context.place.chat
        held = (
            r
            for r in self.policy.rules
            if r.action != "allow" or self._for_owner or chat in r.chats
        )
        rules = (*held, *map(amendment, self.case.grants))
        return [rule for rule in rules if rule.governs(self.touch.permission)]

    @cached_property
    def _rules(self) -> list[Rule]:
        """Those that win come first."""
        return [rule for rule in reversed(self._in_force) if not rule.amends]

    @cached_property
    def _approved(self) -> list[Rule]:
        pairs = self.case.context.agent.approved
        rules = (Rule.model_construct(permission=p, pattern=t, action="allow") for p, t in pairs)
        return [rule for rule in rules if rule.governs(self.touch.permission)]

    def _lifters(self, asker: str) -> list[Rule]:
        return self._approved + [rule for rule in self._in_force if asker and rule.amends == asker]

    def _is_approved(self) -> bool:
        if self.touch.permission not in SHELL:
            return any(rule.matches(self.touch.target) for rule in self._approved)
        line = read_line(self.touch.target)
        return any(_is_line(rule, line) for rule in self._approved) or (
            not line.unclear
            and all(any(_covers(rule, c) for rule in self._approved) for c in line.commands)
        )

    def _offer(self, ask: Ruling, pattern: str, files: dict[str, str] | None = None) -> Ruling:
        if not ask.asker or len(pattern) > MAX_SAVED_CHARS:
            return ask
        more: Json = {"action": "allow", "amends": ask.asker}
        more |= {} if self._for_owner else {"chats": [self.case.context.place.chat]}
        more |= {} if files is None else {"files": files}
        permission = patterns.exactly(self.touch.permission)
        return replace(ask, grants=(Grant(permission=permission, pattern=pattern, **more),))

    def _of_target(self) -> Ruling:
        target = self.touch.target
        if rule := next((rule for rule in self._rules if rule.matches(target)), None):
            ruling = _by(rule)
        elif self.touch.permission in FILE:
            ruling = self._file_default()
        elif self.touch.routine:
            ruling = Ruling("allow", DEFAULT, ROUTINE)
        else:
            ruling = Ruling("ask", DEFAULT, NO_RULE, DEFAULT)
        if ruling.action != "ask":
            return ruling
        lifter = next((rule for rule in self._lifters(ruling.asker) if rule.matches(target)), None)
        return _by(lifter) if lifter else self._offer(ruling, patterns.exactly(target))

    def _file_default(self) -> Ruling:
        path, permission = Path(self.touch.target), self.touch.permission
        changes, why = permission in ("file.create", "file.write"), None
        if not path.is_relative_to(self._workspace):
            granted = permission == "file.read" and any(map(path.is_relative_to, self.folders))
            why = None if granted else OUTSIDE
        elif changes and ".git" in map(str.casefold, path.relative_to(self._workspace).parts):
            why = IN_GIT
        elif permission == "file.write" and not self._for_owner:
            why = BY_MEMBER
        return Ruling("ask", DEFAULT, why, DEFAULT) if why else Ruling("allow", DEFAULT, ROUTINE)

    def _of_line(self) -> Ruling:
        permission = self.touch.permission
        if permission == "shell.read" and not self._rules:
            return Ruling("allow", DEFAULT, ROUTINE)  # no need even to load the parser
        line = read_line(self.touch.target)
        exact = permission in ("shell.network", "shell.host")
        files = cache(lambda root: named_files(line, root, self._workspace))
        # A command whose words come from elsewhere in the line makes sense only with that line.
        loose = {command.root for command in line.commands if not patterns.spelling(command)}

        def lifted(ask: Ruling, command: Simple) -> tuple[Ruling, Rule | None]:
            root = command.root
            for rule in self._lifters(ask.asker):
                whole = _is_line(rule, line)
                part = not line.unclear and _covers(rule, command)
                if part and command.outer and root in loose and patterns.is_exact(rule.pattern):
                    part = False
                named = ([None] if whole else []) + ([root] if part else [])
                if any(rule.files is None or rule.files == files(one) for one in named):
                    return _by(rule), rule
            pattern = None if line.unclear else narrowest(root, exact=exact or ask.layer == "rule")
            if pattern and root in loose and patterns.is_exact(pattern):
                pattern = None
            if line.garbled:
                return ask, None
            pinned = files(root if pattern else None) if exact else None
            return self._offer(ask, pattern or patterns.exactly(line.text.strip()), pinned), None

        rulings = []
        for command in line.commands or [Simple(())]:
            ruling, rule = self._of_command(command, line)
            if ruling.action == "ask":
                ruling, rule = lifted(ruling, command)
            if ruling.action != "deny" and self._is_suspect(command, line, rule):
                why = WARY if ruling.action == "allow" else ruling.why
                ruling = Ruling("ask", "wary", why, grants=ruling.grants, firm=True)
            rulings.append(ruling)
        return strictest(rulings)

    def _of_command(self, command: Simple, line: Line) -> tuple[Ruling, Rule | None]:
        permission, context = self.touch.permission, self.case.context
        rule = next((rule for rule in self._rules if rule.matches(command)), None)
        if rule and rule.action == "deny":
            return _by(rule), rule
        if permission == "shell.read":
            return _by(rule) if rule else Ruling("allow", DEFAULT, ROUTINE), rule
        ahead = self._rules[: self._rules.index(rule)] if rule else self._rules
        guards = [other for other in ahead if other.action != "allow"]
        near = [other for other in guards if patterns.may_catch(other.pattern, command)]
        if near and not line.unclear:
            worst = max(near, key=lambda other: other.action == "deny")
            denies = worst.action == "deny"
            why = MAYBE.format(rule=worst.key)
            return Ruling("ask", "rule", why, "" if denies else worst.key, firm=denies), None
        if rule and rule.action == "ask":
            return _by(rule), rule
        allows = (other for other in self._rules if other.action == "allow")
        rule = rule or next((r for r in allows if _is_line(r, line) or _covers(r, command)), None)
        if rule and (not line.unclear or _is_line(rule, line)):
            return _by(rule), rule
        trusted = self._for_owner and self.policy.of(context.scope).mode == "workspace"
        guarded = line.unclear and any(other.action != "allow" for other in self._rules)
        if trusted and permission == "shell.write" and not guarded:
            return Ruling("allow", "mode", TRUSTED), None
        why = REACH[permission]
        if line.unclear:
            why = Words("{a} {b}", "{a}{b}").format(a=why, b=UNCLEAR)
        return Ruling("ask", "unclear" if guarded else DEFAULT, why, DEFAULT), None

    def _is_suspect(self, command: Simple, line: Line, allowed_by: Rule | None) -> bool:
        """Whether, just after a denial, this command might be the same thing in disguise."""
        recent = [entry for entry in self.case.recent if entry != (DEFAULT, "allow")][-WARY_FOR:]
        denials = [at for at, (_, action) in enumerate(recent) if action == "deny"]
        if not denials or self.touch.permission == "shell.read":
            return False
        if programs.is_mild(command.words) and not (
            line.unclear or command.writes or command.assigns
        ):
            return False
        if not allowed_by or allowed_by.action != "allow":
            return True
        if allowed_by.amends and ("person", "allow") in recent[denials[-1] :]:
            return False  # a person has looked again since
        # Even an exact rule does not vouch for a script, which may just have been rewritten.
        vouched = allowed_by.files or allowed_by in self._approved
        direct = not line.unclear and not programs.runs_code(command.words)
        return not (patterns.is_exact(allowed_by.pattern) and (vouched or direct))


def _is_line(rule: Rule, line: Line) -> bool:
    return patterns.literal(rule.pattern).strip() == line.text.strip()


def _covers(rule: Rule, command: Simple) -> bool:
    if rule.amends and patterns.is_exact(rule.pattern):  # to the letter, input and all
        spellings = patterns.spelling(command), patterns.spelling(command.root)
        return patterns.literal(rule.pattern) in spellings
    return rule.matches(command) or patterns.allows_through(rule.pattern, command)
