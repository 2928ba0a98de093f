"""Routes for how things stand: status, rules, inspections and spending."""

import asyncio

from fastapi import APIRouter

from approvals.commands import NO_SUCH_ID
from bot.api.channel import CONSOLE
from bot.api.common import Refused, TheHouse, Tongue, scope_names
from brain.people import OWNER_SCOPE
from brain.values import Json, settled

router = APIRouter()


@router.get("/overview")
async def overview(house: TheHouse) -> Json:
    """Cheap enough to poll."""
    return {
        "thread": house.threads.current(CONSOLE, OWNER_SCOPE).id,
        "approvals": [ask.card for ask in house.threads.index.asks()],
        "language": house.settings.language,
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
