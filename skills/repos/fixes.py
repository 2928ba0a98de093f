"""Past fixes: memory's fact files in `repos/<name>/fixes/`, with the failure as their topic."""

from collections.abc import Iterable

from brain.fence import fence
from brain.secrets import Secrets
from brain.values import id_from
from memory.facts import Fact, Facts
from skills.repos.manifest import Repo
from skills.repos.terms import overlap, terms

MAX_SIGNATURE, MAX_TEXT = 500, 2000
ALIKE = 0.6


def record_fix(repo: Repo, signature: str, text: str, secrets: Secrets, source: str = "") -> None:
    """Keep what mended a failure. Doing so twice changes nothing."""
    signature, text = secrets.scrub(signature)[:MAX_SIGNATURE], secrets.scrub(text)[:MAX_TEXT]
    fixes, id = Facts(repo.folder / "fixes"), id_from(signature, text)
    if not fixes.path(id).exists():
        sources = (source,) if source else ()
        fixes.save(Fact(id=id, topic=signature, text=text, origin="agent", sources=sources))


def past_fixes(repo: Repo, query: str, others: Iterable[Repo] = (), limit: int = 3) -> str:
    """Fixes of like failures, fenced: the repository's own, then those of the others."""
    wanted, found = terms(query), []
    for each in [repo, *(other for other in others if other.name != repo.name)]:
        for fix in Facts(each.folder / "fixes").all():
            # The query may be a long log that holds the failure, or a few words about it.
            failure = terms(fix.topic)
            likeness = max(overlap(failure, wanted), overlap(wanted, failure | terms(fix.text)))
            if likeness >= ALIKE and fix.status == "active":
                entry = f"{each.name}, {fix.last_seen:%Y-%m-%d}: {fix.topic}\n{fix.text[:MAX_TEXT]}"
                found.append((each is repo, likeness, fix.last_seen, entry))
    best = [entry for *_, entry in sorted(found, reverse=True)[:limit]]
    return fence("past fixes", "\n\n".join(best)) if best else ""
