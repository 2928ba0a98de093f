"""A funnel over a real policy.json."""

import json

from approvals.funnel import Funnel
from approvals.policy import PolicyFile
from approvals.settings import ApprovalSettings
from brain.gate import Case, Touch
from brain.items import Call
from tests.support import DM, OWNER, context_in


def rule(action, pattern, permission="shell.*", **more):
    return {"permission": permission, "pattern": pattern, "action": action, **more}


class House:
    def __init__(self, home, *rules, model=None, **settings):
        self.home = home
        self.workspace = context_in(home).workspace
        self.model, self.settings = model, ApprovalSettings(**settings)
        self.restart()
        self.write(*rules)

    def restart(self):
        self.policy = PolicyFile(self.home)
        self.funnel = Funnel(self.policy, self.home, self.settings, self.model)

    def write(self, *rules):
        self.policy.path.write_text(json.dumps({"version": 1, "rules": rules}, indent=1))

    def case(self, target, permission="shell.write", by=OWNER, place=DM, agent=None, **more):
        traits = {key: more.pop(key) for key in ("reads", "routine", "personal") if key in more}
        touch = Touch(permission=permission, target=str(target), **traits)
        context = context_in(self.home, by, place, **agent or {})
        return Case(context, Call(id="c", name="tool", input={"x": str(target)}), (touch,), **more)

    def verdict(self, *args, **more):
        return self.funnel.by_rules(self.case(*args, **more))

    def action(self, *args, **more):
        return self.verdict(*args, **more).action

    async def judge(self, *args, **more):
        return await self.funnel.judge(self.case(*args, **more))

    def always(self, *args, **more):
        grants = self.verdict(*args, **more).grants
        self.funnel.amend(grants, OWNER)
        return [grant.pattern for grant in grants]
