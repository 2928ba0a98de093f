"""Rules on a shell line: each command is judged by itself, and the strictest answer wins."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

from approvals import programs
from approvals.always import folders_of, named_files, narrowest
from approvals.bash import Line, Simple, read_line
from approvals.patterns import allows_through, exactly, is_exact, literal, may_catch, spelling
from approvals.rules import DEFAULT, Rule
from approvals.ruling import UNASKED, Hearing, Ruling, by_rule, strictest
from brain.gate import Action
from brain.words import Words

WARY_FOR = 8  # verdicts after a denial
_DENIED_TO_PARENT: tuple[str, Action] = ("parent", "deny")

REACH = {
    "shell.write": Words("It can change the workspace.", "它可以改动工作区。"),
    "shell.network": Words("It can use the network.", "它可以访问网络。"),
    "shell.host": Words("It runs outside the sandbox.", "它将在沙箱之外运行。"),
}
TRUSTED = Words("This chat's workspace is trusted.", "此聊天的工作区已被信任。")
UNCLEAR = Words("What this line runs cannot be read with certainty.", "无法确定它会运行什么。")
TOO_BIG = Words(
    "The line is too long or too deeply nested to be checked. Split it, or put it in a script.",
    "这行命令太长或嵌套太深，无法检查。请拆开，或写成脚本。",
)
MAYBE = Words("It may come under the rule “{rule}”.", "它可能触及规则“{rule}”。")
WARY = Words(
    "A call was denied a moment ago, and this one could do the same by other means.",
    "刚才有操作被拒绝，而此操作可能换一种方式做同样的事。",
)


def since_denial(recent: Sequence[tuple[str, Action]]) -> list[tuple[str, Action]]:
    """The verdicts from the latest denial on, or none if it is long past.

    What runs by default is not counted, so that looking around does not wear a denial off.
    """
    counted = [verdict for verdict in recent if verdict != (DEFAULT, "allow")][-WARY_FOR:]
    denials = [at for at, (by, action) in enumerate(counted) if action == "deny" and by != "wary"]
    return counted[denials[-1] :] if denials else []


class ShellHearing(Hearing):
    def needs_owner(self) -> bool:
        return super().needs_owner() or self.touch.permission == "shell.host"

    def _by_rules(self) -> Ruling:
        if self._reads and not self._rules:
            return UNASKED  # with no need even to load the parser
        if self._line.too_big:
            return Ruling("deny", DEFAULT, TOO_BIG)
        commands = self._line.commands or [Simple(())]
        rulings = [(command, self._lifted(self._of(command), command)) for command in commands]
        asked = [command for command, ruling in rulings if ruling.action == "ask"]
        own = {command: self._pattern(command, ruling) for command, ruling in rulings}
        whole = not all(own[command] for command in asked)
        return strictest(
            self._warily(
                self._with_offer(ruling, command, None if whole else own[command]), command
            )
            for command, ruling in rulings
        )

    def _of(self, command: Simple) -> Ruling:
        rule, near = None, []
        for other in self._rules:
            if other.matches(command):
                rule = other
                break
            if other.action != "allow" and may_catch(other.pattern, command):
                near.append(other)
        if self._reads or (rule and rule.action == "deny"):
            return by_rule(rule) if rule else UNASKED
        if near:
            worst = max(near, key=lambda other: other.action == "deny")
            denies, why = worst.action == "deny", MAYBE.format(rule=worst.key)
            return Ruling("ask", "rule", why, "" if denies else worst.key, firm=denies)
        if rule and (rule.action == "ask" or not self._line.unclear):
            return by_rule(rule)
        allows = (other for other in self._rules if other.action == "allow")
        rule = next((r for r in allows if self._is_line(r) or self._covers(r, command)), None)
        return by_rule(rule) if rule else self._default()

    def _default(self) -> Ruling:
        permission, unclear = self.touch.permission, self._line.unclear
        # An unclear line could hide what a rule forbids, and those rules hold in every mode.
        guarded = unclear and any(rule.action != "allow" for rule in self._rules)
        trusted = self._for_owner and self.policy.of(self.case.context.scope).mode == "workspace"
        if trusted and permission == "shell.write" and not guarded:
            return Ruling("allow", "mode", TRUSTED)
        ask = Ruling("ask", "unclear" if guarded else DEFAULT, REACH[permission], DEFAULT)
        return ask.adding(UNCLEAR) if unclear else ask

    def _lifted(self, ruling: Ruling, command: Simple) -> Ruling:
        for rule in self._lifters(ruling) if ruling.action == "ask" else ():
            whole = self._is_line(rule) and self._is_fresh(rule, None)
            if whole or (self._covers(rule, command) and self._is_fresh(rule, command.root)):
                return by_rule(rule)
        return ruling

    def _pattern(self, command: Simple, ask: Ruling) -> str | None:
        """What Always would save for it, unless only the whole line says what it does."""
        if self._line.unclear:
            return None
        pattern = narrowest(command.root, exact=self._is_far or ask.layer == "rule")
        return None if pattern and is_exact(pattern) and command.root in self._loose else pattern

    def _with_offer(self, ruling: Ruling, command: Simple, pattern: str | None) -> Ruling:
        if ruling.action != "ask" or self._line.garbled:
            return ruling
        files = self._named(command.root if pattern else None) if self._is_far else None
        return self._offer(ruling, pattern or exactly(self._line.text.strip()), files)

    def _warily(self, ruling: Ruling, command: Simple) -> Ruling:
        """Just after a denial, whatever might be the same thing in disguise goes to a person."""
        before = [_DENIED_TO_PARENT] if self.case.context.agent.denied else []
        since, rule = since_denial([*before, *self.case.recent]), ruling.rule
        if not since or self._reads or ruling.action == "deny":
            return ruling
        plain = not (self._line.unclear or command.writes or command.assigns)
        if plain and programs.is_mild(command.words):
            return ruling
        if rule and ruling.action == "allow":
            if rule.amends and ("person", "allow") in since:
                return ruling  # a person has looked again
            # An exact rule alone does not vouch for a script, which may just have been rewritten.
            direct = not (self._line.unclear or programs.runs_code(command.words))
            if is_exact(rule.pattern) and (direct or rule.files or rule in self._approved):
                return ruling
        layer = ruling.layer if ruling.action == "ask" and ruling.layer != DEFAULT else "wary"
        why = WARY if ruling.action == "allow" else ruling.why
        return Ruling("ask", layer, why, grants=ruling.grants, firm=True)

    def _is_approved(self) -> bool:
        return all(
            any(self._is_line(rule) or self._covers(rule, command) for rule in self._approved)
            for command in self._line.commands or [Simple(())]
        )

    def _is_line(self, rule: Rule) -> bool:
        return literal(rule.pattern).strip() == self._line.text.strip()

    def _covers(self, rule: Rule, command: Simple) -> bool:
        exact = is_exact(rule.pattern)
        if self._line.unclear or (exact and command.outer and command.root in self._loose):
            return False
        if rule.amends and exact:  # to the letter, input and all
            return literal(rule.pattern) in (spelling(command), spelling(command.root))
        return rule.matches(command) or allows_through(rule.pattern, command)

    def _is_fresh(self, rule: Rule, root: Simple | None) -> bool:
        return rule.files is None or rule.files == self._named(root)

    @cached_property
    def _named(self) -> Callable[[Simple | None], dict[str, str]]:
        folders = folders_of(self._line, self._workspace)
        host = self.touch.permission == "shell.host"
        return cache(lambda root: named_files(self._line, root, self._workspace, folders, host))

    @cached_property
    def _line(self) -> Line:
        return read_line(self.touch.target)

    @cached_property
    def _loose(self) -> set[Simple]:
        """Commands that get words from elsewhere in the line, as `xargs rm` does."""
        return {command.root for command in self._line.commands if not spelling(command)}

    @property
    def _reads(self) -> bool:
        return self.touch.permission == "shell.read"

    @property
    def _is_far(self) -> bool:
        return self.touch.permission in ("shell.network", "shell.host")
