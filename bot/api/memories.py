"""Routes for memory: facts, the words that they came from, and what each dream changed."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict

from fastapi import APIRouter

from bot.api.common import TheHouse, Tongue, scope_names
from bot.features.memory import dreams_of
from bot.house import House
from brain.git import try_git
from brain.people import OWNER_SCOPE, Scope
from brain.threads import NoThread
from brain.values import Json
from memory.journals import feed
from memory.records import Record
from memory.store import checked
from skills.remembering.dreams import UNDONE

router = APIRouter(prefix="/memory")

DREAMS = SOURCES = 20


@router.get("")
async def list_scopes(house: TheHouse) -> list[Json]:
    scopes = await house.memory.run(
        lambda: dict.fromkeys([OWNER_SCOPE, *house.memory.store.scopes()])
    )
    names = scope_names(house)
    return [{"scope": scope, "name": names.get(scope, scope)} for scope in scopes]


@router.get("/{scope}")
async def list_facts(house: TheHouse, language: Tongue, scope: str) -> Json:
    def read() -> Json:
        store = house.memory.store
        facts = sorted(store.facts(checked(scope)), key=lambda f: f.last_seen, reverse=True)
        return {
            "facts": [fact.model_dump(mode="json") for fact in facts],
            "broken": [words[language] for words in store.files(checked(scope)).broken()],
        }

    return await house.memory.run(read)


@router.get("/{scope}/facts/{id}/sources")
async def list_sources(house: TheHouse, scope: str, id: str) -> list[Json]:
    records = await house.memory.run(lambda: _sources(house, checked(scope), id))
    return [asdict(record) for record in records[-SOURCES:]]


@router.delete("/{scope}/facts/{id}")
async def forget_fact(house: TheHouse, scope: str, id: str) -> Json:
    await house.memory.run(lambda: _sources(house, checked(scope), id))  # so that they go too
    erased = await house.memory.run(lambda: house.memory.store.forget(checked(scope), id))
    return {"facts": len(erased.facts), "records": len(erased.records)}


@router.get("/{scope}/dreams")
async def list_dreams(house: TheHouse, scope: str) -> list[Json]:
    """Latest first. git still holds what was forgotten, so only present facts are shown."""
    root = house.home / "memory"
    facts = await house.memory.run(lambda: house.memory.store.facts(checked(scope)))
    if not (root / ".git").exists():
        return []
    shape = "--format=%x00%cI %s", "--patch", "--unified=9999", "--no-renames", "--no-ext-diff"
    log = await try_git(root, "log", f"-{DREAMS}", "--grep=Dream ", *shape, "--", scope)
    commits = re.findall(r"\0(\S+) (Undo: )?Dream (\w+)\n([^\0]*)", log.output)
    undone, present = {id for _, undo, id, _ in commits if undo}, {fact.id for fact in facts}
    return [
        {"id": id, "at": at, "undone": id in undone, "lines": list(_changes(patch, present))}
        for at, undo, id, patch in commits
        if not undo
    ]


@router.post("/{scope}/dreams/{id}/undo")
async def undo_dream(house: TheHouse, language: Tongue, scope: str, id: str) -> Json:
    undone, left = await dreams_of(house).dreamer.undo(checked(scope), re.sub(r"\W", "", id))
    return {"notice": UNDONE.format(undone=undone, left=left)[language]}


def _sources(house: House, scope: Scope, id: str) -> list[Record]:
    """The index runs a little behind the journals, so the cited ones are read first."""
    store = house.memory.store
    cited = [source for fact in store.facts(scope) if fact.id == id for source in fact.sources]
    for thread in {source.partition(":")[0] for source in cited}:
        with suppress(NoThread):  # an imported note
            feed(store, house.threads.path(thread))
    store.refresh(scope)
    shelf = store.index.shelf(scope)
    return [row.record for source in cited for row in store.index.named(shelf, source)]


def _changes(patch: str, present: Collection[str]) -> Iterator[str]:
    """The texts that came (+), went or fell dormant (-), or were confirmed (=)."""
    files = r"^\+\+\+ [^\n]*/([^/\n]+)\.md\t?\n@@.*\n((?:[-+ ].*\n?)*)"
    for id, hunk in re.findall(files, patch, re.M):
        old, new = (_text(hunk, side) for side in "-+")
        if id in present and old != new:
            yield from [f"- {old}", f"+ {new}"] if old else [f"+ {new}"]
        elif id in present:
            yield f"- {old}" if "\n+status: dormant\n" in hunk else f"= {new}"


def _text(hunk: str, side: str) -> str:
    file = "\n".join(line[1:] for line in hunk.split("\n") if line[:1] in (" ", side))
    return " ".join(re.sub(r"(?s)\A---\n.*?\n---\n", "", file).split())
