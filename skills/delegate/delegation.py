"""The `delegate` tool: one door to subagents and coding harnesses."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError, field_validator

from approvals.patterns import exactly
from brain.context import Agent, Context
from brain.fence import disarm
from brain.gate import Touch
from brain.items import Returned
from brain.model import Model, ask_json
from brain.people import OWNER_SCOPE
from brain.prompt import packaged
from brain.thread import Thread
from brain.tools import Result, Tool
from brain.values import Frozen, Json, id_from
from brain.words import Problem, Words
from skills.delegate import worktree
from skills.delegate.children import Children, is_child, title_of
from skills.delegate.coder import ACT
from skills.delegate.definitions import BUILT_IN, Definition, definitions, inherited
from skills.delegate.harnesses import HARNESSES, can_sandbox
from skills.delegate.results import FINISH, controls
from skills.delegate.settings import DelegateSettings
from skills.delegate.worktree import Job, Repository, by_path

MODEL = "coding"  # the coder's key among the models
MAX_ACTIONS = 1_000
MAX_TASK_CHARS = 200_000
BRIEF_LINES = 40

BACKGROUND = (
    "{name} {id} goes on in the background, and you will be told its outcome. "
    "Do not poll it or start it again."
)
SHOWN = "The person has been shown this result and the patch. Follow up with agent id {id}."
NO_AGENT = Words(
    "There is no agent {name!r}. There are: {known}.", "没有代理 {name!r}。可用的有：{known}。"
)
OWNER_ONLY = Words("Only the owner can hand over a repository.", "只有主人可以交出仓库。")
START = Words(
    "Repository: {repo}\nWorktree: {tree}\nTest command: {test}\n\n{task}",
    "仓库：{repo}\n工作树：{tree}\n测试命令：{test}\n\n{task}",
)
COVERS = Words(
    "It starts from the last commit. A yes covers reads and edits in the worktree, and the test "
    "command, which runs the code that it writes.",
    "从最近一次提交开始。批准范围：在工作树内读写，以及测试命令（会运行它写的代码）。",
)

Memories = Callable[[Context, str], Awaitable[str]]


class Delegate(BaseModel):
    """Hand a self-contained task to an agent: explore (research), review, grok (codes in repo,
    a path or name; test is its test command), or one in <agents>."""

    agent: str
    task: str
    repo: str = ""
    test: str = ""

    @field_validator("agent")
    @classmethod
    def _any_case(cls, name: str) -> str:
        return name.strip().lower()

    @field_validator("task")
    @classmethod
    def _bounded(cls, task: str) -> str:
        if not task.strip() or len(task) > MAX_TASK_CHARS:
            raise ValueError("give 1 to 200,000 characters; put more in a file")
        return task


class Finding(Frozen):
    priority: Literal[0, 1, 2, 3]
    title: str
    path: str = ""
    line: int | None = None
    body: str = ""


class Review(Frozen):
    summary: str
    findings: list[Finding] = Field(max_length=200)


@dataclass
class Delegation:
    children: Children
    settings: DelegateSettings
    home: Path
    model: Model  # puts a review into shape
    memories: Memories
    resolve: Callable[[str], Repository] = by_path

    @property
    def tool(self) -> Tool[Delegate]:
        return Tool("delegate", Delegate, self.touches, self.run, repeatable=True, parallel=True)

    @property
    def folder(self) -> Path:
        """For worktrees. Outside the home, which the sandbox can then hide whole."""
        folder = self.settings.folder or self.home.with_name(f"{self.home.name}-coding")
        if (folder := folder.expanduser().resolve()).is_relative_to(self.home):
            raise Problem(worktree.NO_ROOM.format(folder=folder))
        return folder

    async def touches(self, call: Delegate, context: Context) -> list[Touch]:
        if call.agent not in HARNESSES:
            await self._definition(call.agent, context)
            start = Touch(permission="delegate", target=call.agent, reads=True, routine=True)
            if not call.repo:
                return [start]
            folder = str(self._repository(call, context).path.resolve())
            return [
                start,
                Touch(
                    permission="delegate.read",
                    target=folder,
                    reads=True,
                    personal=context.place.group,
                ),
            ]
        job, harness = await self._job(call, context), HARNESSES[call.agent]
        harness.find(getattr(self.settings, harness.name))
        shown = START.format(repo=job.repo, tree=job.tree, test=job.test or "-", task=call.task)
        notes = [COVERS, *controls(job, harness.sandbox and await can_sandbox())]
        start = Touch(
            permission="coding.start",
            target=f"{job.harness} in {job.repo}, test: {job.test or '-'}",
            shown=shown[context.language],
            note="\n".join(note[context.language] for note in notes),
            personal=context.place.group,  # it grants host access, which an approver may not
        )
        return [start]

    async def run(self, call: Delegate, context: Context) -> Result:
        """Harmless to repeat for one `context.call`. The caller must have cleared `touches`."""
        prepare = self._coder if call.agent in HARNESSES else self._subagent
        agent, given = await prepare(call, context)
        child = self.children.start(agent, call.task, context)
        await self.children.tell(child, call.task, context, given)
        return await self.result(child, context)

    async def result(self, child: Thread, context: Context) -> Result:
        name = child.state.opened.agent.name
        data: Json = {"agent": name, "thread": child.id, "outcome": "running"}
        if not (end := await self.children.outcome(child, context)):
            return Result(text=BACKGROUND.format(name=name, id=child.id), data=data)
        text, note, done = end.text, "", end.outcome == "done"
        if done and name in HARNESSES:
            last = next(i for i in reversed(child.state.history) if isinstance(i, Returned))
            data["coding"], note = last.data, SHOWN.format(id=child.id)
        elif done and name == "review":
            review = await self._checked(text, context)
            data, text = data | review.model_dump(), review.model_dump_json()
        return Result(
            text=text,
            is_error=not done,
            source=f"{name} {child.id}",
            note=note,
            data=data | {"outcome": end.outcome, "text": text},
            consumes=end.key,
        )

    async def brief(self, context: Context) -> dict[str, str]:
        """Running children are a standing fact, so no compaction can lose them."""
        if is_child(context.agent):
            return {}
        running = [
            f"{child.state.opened.agent.name} {child.id}: {disarm(title_of(child))}"
            for child in self.children.running(context.thread)
        ]
        own = await self._offered(context) if context.agent.tools is None else {}
        offered = [f"{d.name}: {d.description}" for d in own.values() if isinstance(d, Definition)]
        return {"agents": "\n".join(offered[:BRIEF_LINES]), "running_agents": "\n".join(running)}

    async def own_agents(self) -> dict[str, Definition | Problem]:
        folder = self.home / "agents"
        if not folder.exists():
            return {}
        return await asyncio.to_thread(definitions, folder)

    async def _offered(self, context: Context) -> dict[str, Definition | Problem]:
        own = await self.own_agents()
        if context.scope == OWNER_SCOPE:
            return own
        return {name: d for name, d in own.items() if isinstance(d, Definition) and d.shared}

    async def _definition(self, name: str, context: Context) -> Definition:
        known = await asyncio.to_thread(definitions, BUILT_IN) | await self._offered(context)
        if not (found := known.get(name)):
            raise Problem(NO_AGENT.format(name=name[:40], known=", ".join([*known, *HARNESSES])))
        if isinstance(found, Problem):
            raise found
        return found

    async def _subagent(self, call: Delegate, context: Context) -> tuple[Agent, str]:
        found = await self._definition(call.agent, context)
        history = self.children.hub.threads.get(context.thread).state.history
        given = [inherited(history, found.context)]
        given += [await self.memories(context, query) for query in found.memories]
        approved: tuple[tuple[str, str], ...] = ()
        if call.repo:
            folder = self._repository(call, context).path.resolve()
            approved = within("file.read", folder)
            given.append(f"[The files are in {folder}. Use read_file, grep and glob there.]")
        agent = Agent(
            name=found.name,
            prompt=f"{found.role}\n\n{packaged('skills.delegate', 'subagent')}",
            model=found.model,
            tools=found.tools,
            reads_only=found.read_only,
            max_steps=found.max_steps,
            approved=approved,
        )
        return agent, "\n".join(filter(None, given))

    async def _coder(self, call: Delegate, context: Context) -> tuple[Agent, str]:
        job = await self._job(call, context)
        tests = [("shell.host", exactly(job.test))] if job.test else []
        agent = Agent(
            name=job.harness,
            model=MODEL,
            tools=(ACT, FINISH),
            compacts=False,
            max_steps=MAX_ACTIONS,
            approved=(*within("file.read", job.tree), *within("file.write", job.tree), *tests),
            data={"coding": job.model_dump(mode="json")},
        )
        return agent, ""

    async def _job(self, call: Delegate, context: Context) -> Job:
        repository = self._repository(call, context)
        return await worktree.plan(id_from(context.call), call.agent, repository, self.folder)

    def _repository(self, call: Delegate, context: Context) -> Repository:
        if context.requester.role != "owner":
            raise Problem(OWNER_ONLY)
        if not call.repo:
            raise ValueError(f"{call.agent} needs repo: a git repository's path.")
        found = self.resolve(call.repo)
        return replace(found, path=context.workspace / found.path, test=call.test or found.test)

    async def _checked(self, text: str, context: Context) -> Review:
        try:
            review = Review.model_validate_json(text)
        except ValidationError:
            system = packaged("skills.delegate", "findings")
            review = await ask_json(self.model, context.caller("review"), system, text, Review)
        review.findings.sort(key=lambda finding: finding.priority)
        return review


def within(permission: str, folder: Path) -> tuple[tuple[str, str], ...]:
    """For `Agent.approved`."""
    return (permission, exactly(str(folder))), (permission, f"{exactly(str(folder))}/*")
