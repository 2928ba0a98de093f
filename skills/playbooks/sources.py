"""Steps that pin what a run works on, and the check that a citation is real."""

from pydantic import Field

from brain.fence import fence
from brain.values import Frozen
from brain.words import Words
from skills.playbooks.run import Run, prompt
from skills.playbooks.steps import Failure, Step, Value, inline
from skills.repos.tree import Tree, pin

MAX_BODY_CHARS = 8_000

PULL = Words(
    "[#{number}]({url}) {title}, at `{commit}`", "[#{number}]({url}) {title}，提交 `{commit}`"
)
BRANCH = Words("{branch}, at `{commit}`", "{branch}，提交 `{commit}`")
SOURCES = Words("Sources:", "依据：")
UNSOURCED = Words(
    "The answer cites nothing that is in the code.", "回答没有引用代码中真实存在的内容。"
)


class Source(Value):
    """A pull request or a branch, at one commit. Its texts are other people's."""

    commit: str
    branch: str
    number: int = 0
    title: str = ""
    body: str = ""
    url: str = ""
    tip: str = ""  # of the branch that a pull request is for
    base: str = ""  # where it left that branch
    fork: bool = False
    open: bool = True

    @property
    def about(self) -> str:
        return fence(f"pull request {self.number}", f"{self.title}\n\n{self.body}")

    def report(self) -> list[Words]:
        names = {"title": inline(self.title), "branch": inline(self.branch)}
        words = PULL if self.number else BRANCH
        return [words.format(number=self.number, url=self.url, commit=self.commit[:10], **names)]


class Place(Frozen):
    path: str
    line: int
    quote: str = Field(description="That line of the file, copied exactly")


class Answer(Value):
    text: str = Field(max_length=20_000, description="Markdown")
    sources: list[Place] = Field(max_length=20)

    def report(self) -> list[Words | str]:
        cited = "\n".join(f"- {inline(place.path)}:{place.line}" for place in self.sources)
        return [self.text, SOURCES, cited]


async def fetch(run: Run, pr: int = 0, branch: str = "") -> Source:
    """Pin a pull request, or else a branch of the remote, by default its default branch."""
    clone = run.clone
    if not pr:
        branch = branch or await clone.default_branch()
        return Source(commit=await clone.fetch(f"refs/heads/{branch}"), branch=branch)
    async with run.forge() as forge:
        pull = await forge.get(f"/pulls/{pr}")
    tip = await clone.fetch(f"refs/heads/{pull['base']['ref']}")
    commit = await clone.fetch(f"refs/pull/{pr}/head")
    # The target of a merged pull request holds it, so its diff starts from the recorded base.
    start = pull["base"]["sha"] if await clone.holds(tip, commit) else tip
    return Source(
        commit=commit,
        branch=pull["head"]["ref"],
        number=pr,
        title=pull["title"],
        body=(pull["body"] or "")[:MAX_BODY_CHARS],
        url=pull["html_url"],
        tip=tip,
        base=await clone.git("merge-base", "--end-of-options", start, commit),
        fork=(pull["head"]["repo"] or {}).get("id") != pull["base"]["repo"]["id"],
        open=pull["state"] == "open",
    )


async def checkout(run: Run) -> Source:
    """Pin the last commit of the owner's checkout. It needs no network."""
    commit = await pin(run.repo.manifest.path, "HEAD")
    await run.clone.take(run.repo.manifest.path, commit)
    return Source(commit=commit, branch="HEAD")


async def explore(run: Run, source: Source, question: str) -> Answer:
    """An agent answers a question from the code, with sources."""
    return await sourced(run, prompt("explore"), fence("question", question), source.commit)


async def sourced(run: Run, role: str, task: str, commit: str) -> Answer:
    answer = await run.ask(role, task, Answer, commit)
    if not (real := await anchored(answer.sources, await run.tree(commit))):
        raise Failure("transient", UNSOURCED)
    return Answer(text=answer.text, sources=real)


async def anchored[Placed: Place](places: list[Placed], tree: Tree) -> list[Placed]:
    """Those whose quote is real, each at its true line."""
    lines = [(place, anchor(await tree.read(place.path), place)) for place in places]
    return [place.model_copy(update={"line": line}) for place, line in lines if line]


def anchor(text: str, place: Place) -> int:
    """The line nearest to the claimed one that holds the quote, or 0. Models miscount lines."""
    quote = "".join(place.quote.strip().partition("\n")[0].split())
    lines = enumerate(("".join(line.split()) for line in text.split("\n")), 1)
    found = (
        n for n, line in lines if quote and (quote in line if len(quote) > 7 else quote == line)
    )
    return min(found, key=lambda number: abs(number - place.line), default=0)


STEPS = (Step(fetch), Step(checkout), Step(explore, ("model",)))
