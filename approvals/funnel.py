"""The gate that every tool call passes: rules, hooks, Guardian if it is on, and then a person."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from approvals.guardian import SANDBOXED, ask_guardian, halts
from approvals.hooks import ask_hook, name_of
from approvals.names import FILE, SHELL, permission_named
from approvals.paths import expanded
from approvals.patterns import fits
from approvals.policy import PolicyFile
from approvals.rules import DEFAULT
from approvals.ruling import FileHearing, Hearing, Ruling, strictest
from approvals.settings import ApprovalSettings
from approvals.shell_ruling import ShellHearing
from brain.checking import WRONG
from brain.context import Context
from brain.gate import Case, Grant, Touch, Verdict
from brain.items import Call
from brain.model import Model
from brain.people import Requester, Scope
from brain.words import Problem, Words

log = logging.getLogger(__name__)

CARDS_BEFORE_HINT = 3
MAX_REASON_CHARS = 300

BROKEN = Words(
    "Nothing runs unasked until the policy is mended. {problem}",
    "策略文件修好之前，任何操作都要先询问。{problem}",
)
UNJUDGED = Words("The rules could not be applied to this call.", "无法对此操作应用规则。")
NEVER_ASK = Words("This chat is set never to ask.", "此聊天已设为从不询问。")
HOOK = {
    "allow": Words("The hook {name} allows it. {reason}", "钩子 {name} 允许此操作。{reason}"),
    "deny": Words("The hook {name} forbids it. {reason}", "钩子 {name} 禁止此操作。{reason}"),
}
GUARDIAN = Words("Guardian: {reason}", "Guardian：{reason}")
NO_GUARDIAN = Words("Guardian gave no answer.", "Guardian 没有给出结论。")
TRY_TRUST = Words(
    "Send /trust to let your sandboxed commands change this workspace unasked.",
    "发送 /trust 后，你的沙箱命令改动此工作区时不再询问。",
)

_HEARINGS = dict.fromkeys(SHELL, ShellHearing) | dict.fromkeys(FILE, FileHearing)


class Funnel:
    def __init__(
        self, policy: PolicyFile, home: Path, settings: ApprovalSettings, judge_model: Model
    ) -> None:
        self._policy = policy
        self._home = home
        self._settings = settings
        self._model = judge_model
        self._cards: Counter[Scope] = Counter()

    async def judge(self, case: Case) -> Verdict:
        ruling, owner_only = await asyncio.to_thread(_rule_on, self._policy, case)
        if ruling.action != "deny":
            ruling = await self._by_hooks(case, ruling)
        if ruling.action == "ask" and self._settings.guardian:
            ruling = await self._by_guardian(case, ruling)
        return _verdict(self._policy, case, self._with_hint(case, ruling), owner_only)

    def by_rules(self, case: Case) -> Verdict:
        return _verdict(self._policy, case, *_rule_on(self._policy, case))

    def amend(self, grants: Sequence[Grant], by: Requester) -> None:
        self._policy.amend(grants, by)

    async def _by_hooks(self, case: Case, ruling: Ruling) -> Ruling:
        """Every hook is heard, so one's allow cannot hide another's deny or crash."""
        allowed = failed = None
        for hook in self._settings.hooks:
            shown = [fits(hook.permission, touch.permission.casefold()) for touch in case.touches]
            if hook.permission != "*" and not any(shown):
                continue
            try:
                answer = await ask_hook(hook, case, ruling.action, self._home)
            except Problem as problem:
                failed = Ruling("ask", "hook", problem.words, firm=True)
                continue
            said = {"name": name_of(hook), "reason": answer.reason[:MAX_REASON_CHARS]}
            if answer.decision == "deny":
                return Ruling("deny", "hook", HOOK["deny"].format(**said))
            if answer.decision == "allow" and all(shown):
                allowed = Ruling("allow", "hook", HOOK["allow"].format(**said))
        return failed or (allowed if ruling.action == "ask" and not ruling.firm else None) or ruling

    async def _by_guardian(self, case: Case, ask: Ruling) -> Ruling:
        if ask.layer not in (DEFAULT, "wary"):
            return ask  # the rules did not leave it open: they want a person
        try:
            opinion = await ask_guardian(self._model, case, self._settings.guardian_timeout_seconds)
        except Exception:
            log.warning("Guardian gave no answer", exc_info=True)
            return ask.adding(NO_GUARDIAN)
        why = GUARDIAN.format(reason=opinion.reason[:MAX_REASON_CHARS] or opinion.outcome)
        if opinion.outcome == "deny":
            return Ruling("deny", "guardian", why)
        sandboxed = all(touch.permission in SANDBOXED for touch in case.touches)
        # A member's words authorise nothing: their side effects need a yes.
        if opinion.allows and sandboxed and not ask.firm and case.context.requester.role == "owner":
            return Ruling("allow", "guardian", why)
        return ask.adding(why)

    def _with_hint(self, case: Case, ruling: Ruling) -> Ruling:
        scope = case.context.scope
        if (
            (ruling.action, ruling.layer, ruling.firm) != ("ask", DEFAULT, False)
            or {touch.permission for touch in case.touches} != {"shell.write"}
            or case.context.requester.role != "owner"
            or self._policy.mode(scope) != "ask"
        ):
            return ruling
        self._cards[scope] += 1
        return ruling.adding(TRY_TRUST) if self._cards[scope] > CARDS_BEFORE_HINT else ruling


def try_out(policy: PolicyFile, context: Context, permission: str, target: str) -> Verdict:
    """What the rules would say. A relative path is taken from the workspace."""
    try:
        permission = permission_named(permission)
    except ValueError as error:
        raise Problem(WRONG.format(key=permission, why=error)) from None
    if permission.startswith("file."):
        target = str((context.workspace / expanded(target)).resolve())
    touch = Touch(permission=permission, target=target)
    case = Case(context, Call(id="", name="", input={}), (touch,))
    return _verdict(policy, case, *_rule_on(policy, case))


def _rule_on(file: PolicyFile, case: Case) -> tuple[Ruling, bool]:
    """The strictest ruling on the case's touches, and whether a yes must be the owner's."""
    try:
        policy, problem = file.load()
        folders = file.folders(case.context.scope)
        hearings = [
            _HEARINGS.get(touch.permission, Hearing)(touch, case, policy, file.home, folders)
            for touch in case.touches
        ]
        ruling = strictest(hearing.ruling() for hearing in hearings)
        owner_only = any(hearing.needs_owner() for hearing in hearings)
    except Exception:
        log.exception("The rules could not be applied")
        return Ruling("ask", "error", UNJUDGED, firm=True), True
    if problem and hearings:
        # What broke the file may be a new deny for this very call.
        broken = BROKEN.format(problem=problem)
        if ruling.action == "deny":
            return ruling.adding(broken), owner_only
        return Ruling("ask", "policy", broken, firm=True), True
    if case.doubt and ruling.action != "deny":
        return Ruling("ask", "doubt", case.doubt, firm=True), owner_only
    return ruling, owner_only


def _verdict(policy: PolicyFile, case: Case, ruling: Ruling, owner_only: bool) -> Verdict:
    if ruling.action == "ask" and policy.mode(case.context.scope) == "never-ask":
        layer = "wary" if ruling.layer == "wary" else "mode"  # or wariness would renew itself
        ruling = Ruling("deny", layer, ruling.why).adding(NEVER_ASK)
    return Verdict(
        action=ruling.action,
        layer=ruling.layer,
        why=ruling.why[case.context.language].strip(),
        grants=ruling.grants,
        owner_only=owner_only and ruling.action == "ask",
        halts=(ruling.layer, ruling.action) == ("guardian", "deny") and halts(case.recent),
    )
