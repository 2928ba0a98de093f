"""How a change is to be reviewed: a route for each module that it touches, and a checklist."""

import re
from collections.abc import Collection, Iterable
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from brain.checking import check
from brain.fence import fence
from brain.frontmatter import split_frontmatter
from brain.storage import read_text
from brain.values import Frozen, Section
from brain.words import Problem, Words
from skills.repos.layout import folders_of, is_test, module_of
from skills.repos.manifest import Patterns, Repo, matches
from skills.repos.profile import line_of, profile_of
from skills.repos.tree import Tree

MAX_OWN_CHARS, MAX_AGENTS_CHARS, MAX_FACTS = 20_000, 16_000, 20
SHOWN_ROUTES, SHOWN_PATHS = 40, 15

Tier = Literal["high", "normal", "low"]
TIERS: tuple[Tier, ...] = ("high", "normal", "low")
LENSES: dict[Tier, tuple[str, ...]] = {
    "high": ("correctness", "security", "compatibility", "tests"),
    "normal": ("correctness", "tests"),
    "low": ("correctness",),
}
CHECKS = {
    "correctness": "The change does what it says, also on empty input, errors, retries and races.",
    "security": "No untrusted input reaches a shell, query or path, and no secret leaks.",
    "compatibility": "Callers, stored data and settings from before the change still work.",
    "tests": "Some test fails without the change, and none was weakened to pass.",
}
TEMPLATE = """\
---
high: []    # folders or patterns to review most closely, such as [billing, "*.sql"]
normal: []
low: []
---
<!-- What reviewers should know. Each line that starts with "- " joins the checklist. -->
"""

TOO_LONG = Words("{path} is over {limit:,} characters.", "{path} 超过 {limit:,} 个字符。")

_DELICATE = re.compile(
    r"(?i)(^|[/_.-])(o?auth[nz]?|authenticat\w+|authoriz\w+|security|crypto|permissions?|secrets?"
    r"|credentials?|payments?|billing|migrations?)([/_.-]|$)|^\.github/|^\.buildkite/"
    r"|(^|/)(AGENTS\.md|CODEOWNERS|Dockerfile|requirements[\w-]*\.txt)$"
)
_PROSE = re.compile(r"(?i)\.(md|rst|adoc|png|jpe?g|gif|po)$")
_ITEM = re.compile(r"(?m)^[ \t]*(?:[-*+－•]|\d+[.)、])[ \u3000]+(?:\[[ xX]\] )?(\S.*)\n?")

_Listed = Annotated[Patterns, BeforeValidator(lambda v: [v] * bool(v) if isinstance(v, str) else v)]


class Tiers(Section):
    """The frontmatter of `review.md`."""

    version: int = Field(1, ge=1, le=1)
    high: _Listed = ()
    normal: _Listed = ()
    low: _Listed = ()

    def of(self, path: str, risky: bool) -> Tier:
        """The owner's longest pattern decides. What agents found can only raise a tier."""
        own = [(p, tier) for tier in TIERS for p in getattr(self, tier) if matches(path, (p,))]
        if own:
            return max(own, key=lambda match: len(match[0]))[1]
        if risky or (_DELICATE.search(path) and not is_test(path)):
            return "high"
        return "low" if _PROSE.search(path) else "normal"


class Route(Frozen):
    module: str
    tier: Tier  # the highest among its paths
    paths: tuple[str, ...]
    lenses: tuple[str, ...]


class Guidance(Frozen):
    routes: tuple[Route, ...]  # riskiest first
    checklist: tuple[str, ...]  # ours and the owner's
    notes: str  # the owner's; then, fenced, AGENTS.md files and facts about these modules

    @property
    def text(self) -> str:
        routes = "\n".join(
            f"{r.module} ({r.tier} risk; {', '.join(r.lenses)}): {', '.join(r.paths[:SHOWN_PATHS])}"
            + ", …" * (len(r.paths) > SHOWN_PATHS)
            for r in self.routes[:SHOWN_ROUTES]
        )
        checklist = "\n".join(f"- {item}" for item in self.checklist)
        return f"Routes:\n{fence('changed paths', routes)}\nChecklist:\n{checklist}\n{self.notes}"


async def guidance(repo: Repo, paths: Iterable[str], base: Tree) -> Guidance:
    """Rules come from `base`: a change cannot write its own."""
    changed = sorted(set(paths))
    tiers, items, own = read_review(repo)
    profile = await profile_of(repo, base)
    risky = {fact.module for fact in profile.facts if fact.risky}  # stale or not, to be safe
    routes = route(changed, profile.fingerprint.modules, tiers, risky)
    lenses = {lens for each in routes for lens in each.lenses}
    touched = {"", *(each.module for each in routes)}
    facts = sorted((f for f in profile.fresh if f.module in touched), key=lambda f: not f.risky)
    notes = [own, *await _agents_files(base, changed)]
    if facts:
        notes.append(fence("repository profile", "\n".join(map(line_of, facts[:MAX_FACTS]))))
    checklist = (*(text for lens, text in CHECKS.items() if lens in lenses), *items)
    return Guidance(routes=routes, checklist=checklist, notes="\n".join(filter(None, notes)))


def route(
    paths: Iterable[str], modules: Collection[str], tiers: Tiers, risky: Collection[str]
) -> tuple[Route, ...]:
    grouped: dict[str, list[str]] = {}
    for path in paths:
        grouped.setdefault(module_of(path, modules), []).append(path)
    routes = []
    for module, own in grouped.items():
        tier = min((tiers.of(path, module in risky) for path in own), key=TIERS.index)
        routes.append(Route(module=module, tier=tier, paths=tuple(own), lenses=LENSES[tier]))
    return tuple(sorted(routes, key=lambda each: (TIERS.index(each.tier), each.module)))


def read_review(repo: Repo) -> tuple[Tiers, list[str], str]:
    """The owner's `review.md`: its tiers, its checklist, and the rest of its text."""
    path = repo.folder / "review.md"
    text = read_text(path) if path.exists() else ""
    if len(text) > MAX_OWN_CHARS:
        raise Problem(TOO_LONG.format(path=path, limit=MAX_OWN_CHARS))
    fields, body = split_frontmatter(text, path, required=False)
    body = re.sub(r"(?s)<!--.*?-->", "", body).replace("\xa0", " ")
    items = [item.strip() for item in _ITEM.findall(body)]
    return check(Tiers, fields, path), items, _ITEM.sub("", body).strip()


async def _agents_files(base: Tree, changed: Iterable[str]) -> list[str]:
    """The one at the top, and those in folders that hold a changed file. They share the room."""
    folders = sorted({f"{folder}/" for path in changed for folder in folders_of(path)})
    found = [p for folder in ("", *folders) if (p := f"{folder}AGENTS.md") in base.blobs][:16]
    room = MAX_AGENTS_CHARS // max(len(found), 1)
    texts = {path: await base.read(path) for path in found}
    return [
        fence(path, text[:room] + "\n[cut]" * (len(text) > room)) for path, text in texts.items()
    ]
