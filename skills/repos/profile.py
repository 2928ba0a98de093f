"""A repository's profile: a draft, the facts that the owner accepted, and the briefing.

Facts are memory's fact files, in `repos/<name>/facts/`, with the module as their topic. Whether
one is stale is never stored: it is worked out from the commit that is asked about.
"""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import chain, zip_longest
from typing import Literal, NamedTuple

from pydantic import ValidationError

from brain.checking import check, read_json
from brain.fence import fence
from brain.secrets import Secrets
from brain.storage import write_atomically
from brain.values import Frozen, id_from, now
from brain.words import Language, Problem, Words
from memory.facts import Fact, Facts
from memory.terms import RUNS
from skills.repos.claims import FLAWS, SAME, Claim, Evidence, Flaw, Proposal, judge
from skills.repos.fingerprint import Fingerprint, fingerprint, sources_in
from skills.repos.layout import is_test, module_of
from skills.repos.manifest import Repo
from skills.repos.terms import overlap, terms
from skills.repos.tree import Tree

BRIEFING_WORDS, BRIEFING_CHARS = 380, 4000  # the fence takes a few more
MAX_AGE = timedelta(days=180)
SAMPLE, MIN_DRIFT = 24, 3  # files of a module that are watched; how many must change at least

NO_DRAFT = Words(
    "{name} has no draft to accept. The repo-profile playbook writes one.",
    "{name} 没有待确认的草稿，可运行 repo-profile 剧本生成。",
)
REPLACED = Words(
    "The draft of {name} has been replaced since you saw it. Read the new one first.",
    "{name} 的草稿在你看过之后已被替换，请先查看新草稿。",
)
HEADING = Words(
    "Repository {name} at {commit}, {files} files.",
    "仓库 {name}，提交 {commit}，共 {files} 个文件。",
)
NOTHING_NEW = Words("No fact passed the checks.", "没有条目通过检查。")
RISKY = Words(" (high risk)", "（高风险）")
RETIRES = Words(
    "Stale, and removed unless found again: {text}", "已过时，若未再次发现将删除：{text}"
)
DROPPED = Words("Dropped {count}: {why}.", "已丢弃 {count} 条：{why}。")


class Grounds(Frozen):
    """The further keys in a fact's frontmatter."""

    evidence: tuple[Evidence, ...] = ()
    risky: bool = False
    sample: str = ""  # short ids of some of the module's files, as they were


class Drafted(Frozen):
    module: str
    claim: Claim
    sample: str


class Draft(Frozen):
    version: Literal[1] = 1
    commit: str
    claims: tuple[Drafted, ...]
    dropped: dict[Flaw, int]
    retires: dict[str, str]  # stale facts that agents wrote: the text of each, by id

    @property
    def id(self) -> str:
        return id_from(self.model_dump_json())

    def text(self, language: Language) -> str:
        """Written by agents, so it is shown letter for letter."""
        lines = [
            f"[{d.module}] {d.claim.text}{RISKY[language] * d.claim.risky}"
            + "".join(f"\n    {e.path}: {' '.join(e.quote.split())}" for e in d.claim.evidence)
            for d in self.claims
        ]
        notes = [RETIRES.format(text=text) for text in self.retires.values()]
        notes += (DROPPED.format(count=n, why=FLAWS[flaw]) for flaw, n in self.dropped.items())
        return "\n".join([*(lines or [NOTHING_NEW[language]]), *(w[language] for w in notes)])


class Studied(Frozen):
    """So that modules in which nothing was found do not keep the others from their turn."""

    version: Literal[1] = 1
    modules: tuple[str, ...]  # the latest last


class Known(NamedTuple):
    module: str
    text: str
    risky: bool
    stale: Literal["", "evidence", "drift", "age"]
    id: str
    by_owner: bool


class Profile(NamedTuple):
    fingerprint: Fingerprint
    facts: list[Known]

    @property
    def fresh(self) -> list[Known]:
        return [fact for fact in self.facts if not fact.stale]


def facts_of(repo: Repo) -> Facts:
    return Facts(repo.folder / "facts")


async def profile_of(repo: Repo, tree: Tree | None = None) -> Profile:
    """As of the tree, by default the checkout's HEAD."""
    tree = tree or await Tree.at(repo.manifest.path)
    present = {blob[:8] for blob in tree.blobs.values()}
    facts = await asyncio.to_thread(facts_of(repo).all)
    known = [await _weigh(fact, tree, present) for fact in facts if fact.status == "active"]
    return Profile(await fingerprint(tree), known)


async def _weigh(fact: Fact, tree: Tree, present: set[str]) -> Known:
    known = Known(fact.topic, fact.text, False, "", fact.id, fact.origin == "owner")
    try:
        grounds = Grounds.model_validate(fact.model_extra)
    except ValidationError:
        return known._replace(stale="evidence")
    known, sample = known._replace(risky=grounds.risky), grounds.sample.split()
    if any([await evidence.flaw(tree) for evidence in grounds.evidence]):
        return known._replace(stale="evidence")
    if known.by_owner:  # their own word does not wear out
        return known
    if sum(blob not in present for blob in sample) >= max(MIN_DRIFT, len(sample) / 2):
        return known._replace(stale="drift")
    return known._replace(stale="age") if now() - fact.last_seen > MAX_AGE else known


async def unstudied(repo: Repo, tree: Tree) -> list[str]:
    """Modules with a stale fact, then those with none: never studied first, largest first."""
    profile = await profile_of(repo, tree)
    stale = {fact.module for fact in profile.facts if fact.stale and not fact.by_owner}
    settled = {fact.module for fact in profile.facts} - stale
    wanting = (module for module in profile.fingerprint.modules if module not in settled)
    turn = {module: n for n, module in enumerate(_studied(repo), 1)}
    return sorted(wanting, key=lambda m: (m not in stale, turn.get(m, 0), is_test(f"{m}/")))


def _studied(repo: Repo) -> tuple[str, ...]:
    path = repo.folder / "studied.json"
    return check(Studied, read_json(path), path).modules if path.exists() else ()


async def propose(
    repo: Repo,
    tree: Tree,
    proposals: Iterable[Proposal],
    secrets: Secrets,
    studied: Sequence[str] = (),
) -> Draft:
    """Check what agents found in the tree, and keep it as the draft in place of any earlier one."""
    profile = await profile_of(repo, tree)
    modules = profile.fingerprint.modules
    judged = await judge([c for p in proposals for c in p.claims], tree, modules, secrets)
    blobs: dict[str, set[str]] = {}
    for path in sources_in(tree.blobs):
        blobs.setdefault(module_of(path, modules), set()).add(tree.blobs[path][:8])
    # Ids are as good as random, so the lowest are a fair sample.
    samples = {module: " ".join(sorted(ids)[:SAMPLE]) for module, ids in blobs.items()}
    kept = (
        Drafted(module=each.module, claim=each.claim, sample=samples.get(each.module, ""))
        for each in judged
        if not each.flaw
    )
    dropped = Counter(each.flaw for each in judged if each.flaw)
    retires = {fact.id: fact.text for fact in profile.facts if fact.stale and not fact.by_owner}
    draft = Draft(commit=tree.commit, claims=tuple(kept), dropped=dropped, retires=retires)
    await asyncio.to_thread(write_atomically, repo.folder / "draft.json", draft.model_dump_json())
    turns = Studied(modules=(*(m for m in _studied(repo) if m not in studied), *studied))
    await asyncio.to_thread(write_atomically, repo.folder / "studied.json", turns.model_dump_json())
    return draft


def draft_of(repo: Repo) -> Draft | None:
    path = repo.folder / "draft.json"
    return check(Draft, read_json(path), path) if path.exists() else None


def pending(repo: Repo) -> Draft:
    if draft := draft_of(repo):
        return draft
    raise Problem(NO_DRAFT.format(name=repo.name))


def accept(repo: Repo, draft_id: str) -> int:
    """Turn the draft that the owner saw into facts, and count them. Safe to repeat.

    A fact that is found again is renewed. What the owner wrote, reworded or made dormant stays.
    """
    store, source, draft = facts_of(repo), f"draft:{draft_id}", draft_of(repo)
    facts = store.all()
    if not draft or draft.id != draft_id:
        if done := sum(source in fact.sources for fact in facts):
            return done
        raise Problem((REPLACED if draft else NO_DRAFT).format(name=repo.name))
    earlier, saved = {fact.id: fact for fact in facts}, 0
    for each in draft.claims:
        text, id = each.claim.text, id_from(each.module, each.claim.text)
        alike = (f for f in earlier.values() if f.topic == each.module and _same(f.text, text))
        if old := earlier.get(id) or next(alike, None):
            del earlier[old.id]
            if old.origin == "owner" or old.status == "dormant":
                continue
            fact = old.superseded(text, (source,), now())
        else:
            fact = Fact(id=id, text=text, topic=each.module, origin="agent", sources=(source,))
        grounds = Grounds(evidence=each.claim.evidence, risky=each.claim.risky, sample=each.sample)
        store.save(fact.changed(**grounds.model_dump(mode="json")))
        saved += 1
    for fact in earlier.values():
        if fact.id in draft.retires and fact.origin != "owner":
            store.delete(fact.id)
    (repo.folder / "draft.json").unlink(missing_ok=True)
    return saved


def _same(one: str, other: str) -> bool:
    return min(overlap(terms(one), terms(other)), overlap(terms(other), terms(one))) >= SAME


async def briefing(repo: Repo) -> str:
    """All of a profile that enters a prompt, fenced."""
    return fence(f"repository {repo.name}", brief(repo, await profile_of(repo)))


def brief(repo: Repo, profile: Profile) -> str:
    """Whole lines, while they fit. Each module has its first fact before any has a second."""
    by_module: dict[str, list[str]] = {}
    for fact in sorted(profile.fresh, key=lambda fact: not fact.risky):
        by_module.setdefault(fact.module, []).append(line_of(fact))
    facts = filter(None, chain.from_iterable(zip_longest(*by_module.values())))
    text = ""
    for line in chain(outline(repo, profile.fingerprint), facts):
        longer = f"{text}\n{line}".lstrip()
        if count_words(longer) <= BRIEFING_WORDS and len(longer) <= BRIEFING_CHARS:
            text = longer
    return text


def line_of(fact: Known) -> str:
    return f"- {fact.module or 'all'}: {' '.join(fact.text.split())}"


def count_words(text: str) -> int:
    """Each Chinese character counts as one."""
    return len(text.split()) + sum(len(run) for run, _ in RUNS.findall(text))


def outline(repo: Repo, seen: Fingerprint, language: Language = "en") -> Iterator[str]:
    def counted(counts: dict[str, int], most: int) -> list[str]:
        return [f"{name[:80]} ({n})" for name, n in list(counts.items())[:most]]

    yield HEADING.format(name=repo.name, commit=seen.commit[:12], files=seen.files)[language]
    parts = {
        Words("Languages: ", "语言："): counted(seen.languages, 5),
        Words("Modules: ", "模块："): counted(seen.modules, 14),
        Words("Test: ", "测试："): [repo.manifest.test] if repo.manifest.test else seen.test[:3],
        Words("Format: ", "格式化："): seen.format[:3],
        Words("Docs: ", "文档："): seen.docs[:5],
    }
    yield from (label[language] + ", ".join(items) for label, items in parts.items() if items)
