"""Routes for how things stand: status, rules, inspections and spending."""

import asyncio
from dataclasses import asdict
from datetime import timedelta

from fastapi import APIRouter, Request

from approvals.commands import NO_SUCH_ID
from bot.api.channel import CONSOLE
from bot.api.common import Refused, TheHouse, Tongue, chat_name, scope_names
from brain.people import OWNER_SCOPE
from brain.values import Json, settled
from brain.words import Language, Problem
from skills.budget.ledger import Total
from skills.budget.report import tables
from skills.inspections.file import Inspection, load_inspection
from skills.inspections.findings import RANK
from skills.inspections.folder import inspection_files
from skills.inspections.record import Record, Records

router = APIRouter()

DAYS = 30


@router.get("/overview")
async def overview(house: TheHouse) -> Json:
    """Cheap enough to poll."""
    return {
        "thread": house.threads.current(CONSOLE, OWNER_SCOPE).id,
        "approvals": [ask.card for ask in house.threads.index.asks()],
    }


@router.get("/status")
async def status(house: TheHouse, language: Tongue) -> list[str]:
    lines = [await settled(status()) for status in house.statuses]
    return [words[language] for words in lines if words]


@router.get("/policy")
async def read_policy(house: TheHouse, language: Tongue) -> Json:
    policy, problem = await asyncio.to_thread(house.policy.load)
    names = scope_names(house)
    return {
        "rules": [rule.model_dump() | {"id": rule.id} for rule in policy.rules],
        "scopes": [
            {"scope": scope, "name": names.get(scope, scope), **own.model_dump()}
            for scope, own in policy.scopes.items()
        ],
        "problem": problem and problem[language],
    }


@router.delete("/policy/rules/{id}")
async def revoke_rule(house: TheHouse, id: str) -> Json:
    if id.isdecimal():  # a retry by number would remove the next rule too
        raise Refused(404, NO_SUCH_ID.format(name=id))
    return (await asyncio.to_thread(house.policy.remove, id)).model_dump()


@router.get("/inspections")
async def list_inspections(house: TheHouse, language: Tongue) -> list[Json]:
    listed = []
    for name in inspection_files(house.home):
        try:
            inspection = await asyncio.to_thread(load_inspection, house.home, name)
            listed.append(_standing(inspection, await Records(house.home).read(name), language))
        except Problem as problem:
            listed.append({"name": name, "problem": problem.words[language]})
    return listed


@router.get("/spending")
async def spending(house: TheHouse, request: Request) -> Json:
    today = house.clock.now().astimezone(house.clock.zone).date()

    def named(total: Total, by: str) -> Json:
        return asdict(total) | {
            "name": chat_name(house, total.name) if by == "chat" else total.name
        }

    found = tables(request.app.state.ledger, today, DAYS)
    return {
        "days": [today - timedelta(back) for back in reversed(range(DAYS))],
        "daily_usd": house.settings.budget.daily_usd,
        **{by: [named(total, by) for total in totals] for by, totals in found.items()},
    }


def _standing(inspection: Inspection, record: Record, language: Language) -> Json:
    tracks = {check.title: record.state.of(check.key) for check in inspection.checks}
    return {
        "name": inspection.name,
        "schedule": inspection.schedule,
        "ran": max(record.ran.values(), default=None),
        "checks": [{"title": k, "unit": t.unit, "trend": t.trend} for k, t in tracks.items()],
        "findings": [
            {
                "check": finding.title,
                "severity": finding.severity,
                "since": finding.since,
                "summary": finding.symptom.summary[language],
                "evidence": finding.symptom.evidence,
            }
            for finding in sorted(record.standing.values(), key=lambda f: -RANK[f.severity])
        ],
    }
