"""Steps that study a repository. What they find is a draft until the owner accepts it."""

from brain.fence import fence
from brain.words import Words
from skills.playbooks.run import Run, prompt
from skills.playbooks.sources import Source
from skills.playbooks.steps import Step, Value, block
from skills.repos.claims import Proposal
from skills.repos.profile import propose, unstudied

FRESH = Words("The profile is up to date.", "仓库画像已是最新。")
LEFT = Words("Modules left for another run: {count}.", "还有 {count} 个模块留待下次运行。")
DRAFT = Words(
    "This is a draft. Tell me to accept it, or run `guanjia repo accept {name}`",
    "以上是草稿，可以让我确认，或运行 `guanjia repo accept {name}`",
)


class Modules(Value):
    names: list[str]
    left: int

    def report(self) -> list[Words]:
        return [FRESH] * (not self.names) + [LEFT.format(count=self.left)] * bool(self.left)


class Study(Value):
    module: str
    proposal: Proposal


class Drafted(Value):
    repo: str
    text: str
    facts: int

    def report(self) -> list[Words | str]:
        return [block(self.text), *[DRAFT.format(name=self.repo)] * bool(self.facts)]


async def pick_modules(run: Run, source: Source, most: int = 6) -> Modules:
    """The modules whose facts are stale or missing."""
    names = await unstudied(run.repo, await run.tree(source.commit))
    most = min(most, 50)
    return Modules(names=names[:most], left=len(names[most:]))


async def study(run: Run, source: Source, module: str) -> Study:
    """An agent looks for what a module's code shows and its docs do not."""
    task = fence("the module to study", module)
    proposal = await run.ask(prompt("study"), task, Proposal, source.commit)
    return Study(module=module, proposal=proposal)


async def draft_profile(run: Run, source: Source, studies: list[Study]) -> Drafted:
    """Check the evidence, drop what the docs say, and keep the rest as the draft."""
    tree = await run.tree(source.commit)
    found = {each.module: each.proposal for each in studies}
    draft = await propose(run.repo, tree, found.values(), run.kit.secrets, studied=list(found))
    text = draft.text(run.context.language)
    return Drafted(repo=run.repo.name, text=text, facts=len(draft.claims))


STEPS = (Step(pick_modules), Step(study, ("model",)), Step(draft_profile))
