"""Runs an inspection again and again, storing its state as JSON in between."""

import json

from approvals.credentials import Vault
from brain.people import OWNER_SCOPE
from brain.secrets import Secrets
from brain.values import now
from skills.github.client import GitHub
from skills.inspections.checker import Checker
from skills.inspections.file import parse_inspection
from skills.inspections.findings import State
from skills.inspections.life import advance
from skills.web.http import Http
from skills.web.settings import WebSettings
from tests.standins.site import PUBLIC, Resolver


class Watch:
    def __init__(self, home, *checks):
        text = f"---\nschedule: every 1h\nchecks: {json.dumps(checks, default=str)}\n---\n"
        self.inspection = parse_inspection("test", text, "test.md")
        self.resolver, self.secrets, self.keep = Resolver(), Secrets(), home / "evidence"
        self.vault = Vault(home, self.secrets)
        http = Http(WebSettings(fake_ip_ranges=[PUBLIC]), self.resolver)
        self.checker = Checker(home, http, GitHub(), self.vault, self.secrets, retry_seconds=0)
        self.stored = State().model_dump_json()

    async def run(self):
        """What is worth a report, as "status: summary"."""
        state = State.model_validate_json(self.stored)
        seen = await self.checker.observe(self.inspection, state, OWNER_SCOPE, self.keep)
        self.state, self.changes = advance(state, seen, now())
        self.stored = self.state.model_dump_json()
        return [f"{c.status}: {c.finding.symptom.summary.en}" for c in self.changes if c.wakes]

    @property
    def evidence(self):
        return "\n".join(change.finding.symptom.evidence for change in self.changes)
