"""What agents say of a repository, and the checks that it passes before the owner sees it."""

import asyncio
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from pydantic import Field

from brain.secrets import Secrets
from brain.values import Frozen
from brain.words import Words
from skills.repos.fingerprint import docs_in
from skills.repos.layout import module_of
from skills.repos.terms import overlap, terms
from skills.repos.tree import Tree

MIN_QUOTE = 12  # characters; a shorter one is found anywhere
MAX_DOCS, DOC_CHARS = 2000, 500_000
SAME = 0.75  # of a claim's terms in one passage, for the passage to say it
PASSAGE = 2  # sentences

Flaw = Literal["no_file", "no_quote", "secret", "documented", "repeated"]
FLAWS: dict[Flaw, Words] = {
    "no_file": Words("cites a file that is not there", "引用的文件不存在"),
    "no_quote": Words("quotes what the file does not say", "引文不在所引文件中"),
    "secret": Words("holds a secret", "含有密钥"),
    "documented": Words("is in the repository's docs", "仓库文档已有说明"),
    "repeated": Words("repeats another", "与其他条目重复"),
}


class Evidence(Frozen):
    path: str = Field(max_length=500, description="From the repository's root")
    quote: str = Field(
        min_length=MIN_QUOTE, max_length=400, description="A line or two, copied exactly"
    )

    async def flaw(self, tree: Tree) -> Flaw | None:
        """Spacing is ignored, so that a formatter changes nothing."""
        if self.path not in tree.blobs:
            return "no_file"
        quote, text = "".join(self.quote.split()), "".join((await tree.read(self.path)).split())
        return None if len(quote) >= MIN_QUOTE // 2 and quote in text else "no_quote"


class Claim(Frozen):
    text: str = Field(min_length=10, max_length=300, description="One sentence")
    evidence: tuple[Evidence, ...] = Field(
        min_length=1, max_length=3, description="The first lies in the module that this is about"
    )
    risky: bool = Field(False, description="A slip here loses data, money or security")


class Proposal(Frozen):
    """Facts about one module that its code shows and its docs do not."""

    claims: tuple[Claim, ...] = Field(max_length=8)


class Judged(Frozen):
    claim: Claim
    module: str
    flaw: Flaw | None = None


async def judge(
    claims: Sequence[Claim], tree: Tree, modules: Collection[str], secrets: Secrets
) -> list[Judged]:
    """Shows that the evidence exists. Whether it bears the claim out is for the owner to say."""
    docs = docs_in(tree.blobs)
    news = {claim.text: terms(claim.text) for claim in claims}
    for path in docs[:MAX_DOCS] if news else ():
        news = await asyncio.to_thread(_unsaid, news, (await tree.read(path))[:DOC_CHARS])
    judged: list[Judged] = []
    kept: list[set[str]] = []
    for given in claims:
        cited = tuple(
            Evidence(path=e.path.removeprefix("./"), quote=e.quote) for e in given.evidence
        )
        claim = given.model_copy(update={"text": " ".join(given.text.split()), "evidence": cited})
        words = terms(claim.text)
        flaws = [await evidence.flaw(tree) for evidence in cited]
        if any(secrets.scrub(text) != text for text in (claim.text, *(e.quote for e in cited))):
            claim = claim.model_copy(update={"text": secrets.scrub(claim.text)})
            flaws.append("secret")
        if all(e.path in docs for e in cited) or given.text not in news:
            flaws.append("documented")
        if _among(words, kept):
            flaws.append("repeated")
        if not (flaw := next(filter(None, flaws), None)):
            kept.append(words)
        judged.append(Judged(claim=claim, module=module_of(cited[0].path, modules), flaw=flaw))
    return judged


def _unsaid(claims: dict[str, set[str]], doc: str) -> dict[str, set[str]]:
    said = list(_passages(doc))
    return {text: words for text, words in claims.items() if not _among(words, said)}


def _passages(doc: str) -> Iterator[set[str]]:
    """The terms of each few sentences that follow one another in a paragraph or a list."""
    for paragraph in re.split(r"\n[ \t]*\n", doc):
        sentences = [terms(s) for s in re.split(r"[。！？]|[.!?]\s|\n[ \t]{0,8}[-*|]", paragraph)]
        yield from (set().union(*sentences[n : n + PASSAGE]) for n in range(len(sentences)))


def _among(words: set[str], others: Iterable[set[str]]) -> bool:
    return any(overlap(words, other) >= SAME for other in others)
