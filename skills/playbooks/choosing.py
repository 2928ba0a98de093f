"""From a request to a plan: an existing playbook first, a generated plan only to read."""

import inspect
from pathlib import Path

from brain.people import Scope
from brain.values import Json
from brain.words import Problem, Words
from skills.playbooks.library import LIBRARY
from skills.playbooks.plan import (
    Plan,
    Unclear,
    check_steps,
    generated,
    load_playbook,
    make_plan,
    playbook_names,
)
from skills.playbooks.steps import Tier
from skills.repos.manifest import Registry

WHICH_REPO = Words("Which repository? Known: {known}.", "是哪个仓库？已有：{known}。")
WRITES = Words("{name} is of no use without writing.", "{name} 必须写入，不能只读运行。")

ONLY_WRITE = ("rebase", "publish")  # kinds

OWN_PLAN = (
    "If none fits, give `steps`: a list of {id, use, with, when, foreach}, where $id in a value "
    "stands for an earlier step's result. Such a plan can only read. Its steps:"
)


def choose(
    home: Path,
    scope: Scope,
    name: str,
    repo: str,
    params: Json,
    *,
    steps: object = None,
    read_only: bool = False,
) -> Plan:
    """Raises Unclear, or another Problem. Nothing given here can widen the kind's tier."""
    registry = Registry(home)
    playbook = load_playbook(home, name) if name else generated(steps)
    known = [] if repo else [each.name for each in registry.all(scope)]
    if len(known) > 1:
        raise Unclear(WHICH_REPO.format(known=", ".join(known)))
    found = registry.get(known[0] if known else repo, scope)
    plan = make_plan(name.lower() or "plan", playbook, found.name, params, LIBRARY)
    if read_only and playbook.kind in ONLY_WRITE:
        raise Problem(WRITES.format(name=name))
    return plan.model_copy(update={"tier": Tier.READ}) if read_only else plan


def catalogue(home: Path) -> list[Json]:
    """Each playbook, or what is wrong with it."""
    found: list[Json] = []
    for name in playbook_names(home):
        try:
            check_steps(name, playbook := load_playbook(home, name), LIBRARY)
        except Problem as problem:
            found.append({"name": name, "status": "broken", "about": problem.words, "params": {}})
        else:
            shown = playbook.model_dump(include={"status", "kind", "revision", "about", "params"})
            found.append({"name": name, **shown})
    return found


def usage(entry: Json) -> str:
    params = entry["params"].items()
    given = (f"{k}=…" if p["default"] is None else f"[{k}={p['default']}]" for k, p in params)
    return " ".join([entry["name"], *given])


def offered(home: Path, read_only: bool = False) -> list[str]:
    """A line for each playbook that can be run."""
    return [
        f"{usage(entry)}: {entry['about']}"
        for entry in catalogue(home)
        if entry["status"] not in ("retired", "broken")
        and not (read_only and entry["kind"] in ONLY_WRITE)
    ]


def manual(home: Path, scope: Scope) -> str:
    """For a model."""
    reading = (step for step in LIBRARY.values() if step.tier == Tier.READ)
    return "\n".join(
        [
            f"Repositories: {', '.join(repo.name for repo in Registry(home).all(scope))}",
            *offered(home),
            OWN_PLAN,
            *(f"{step.signature}: {inspect.getdoc(step.run)}" for step in reading),
        ]
    )
