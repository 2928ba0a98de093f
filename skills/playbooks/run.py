"""What a step may use: the repository, its forge and clone, and agents."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from approvals.credentials import Credential, Vault
from approvals.sandbox import Sandbox
from brain.context import Agent, Context
from brain.gate import Touch
from brain.model import JSON_ATTEMPTS, NO_JSON
from brain.people import OWNER_SCOPE
from brain.posts import Post
from brain.prompt import packaged
from brain.secrets import Secrets
from brain.thread import Thread
from brain.words import Words
from skills.delegate.delegation import Delegate, Delegation, within
from skills.delegate.harnesses import HARNESSES
from skills.delegate.results import Coded
from skills.delegate.worktree import Repository
from skills.github.client import GitHub
from skills.github.project import Project
from skills.playbooks.clone import Clone
from skills.playbooks.plan import Plan
from skills.playbooks.steps import Failure, muted
from skills.repos.manifest import Registry, Repo
from skills.repos.profile import briefing
from skills.repos.tree import Tree
from skills.web.http import Http

READING = ("read_file", "grep", "glob", "repo_map", "skill")

NO_FORGE = Words("The manifest names no forge.", "清单里没有配置 forge。")
NO_CODER = Words(
    "{agent!r} is no coding agent. Known: {known}.", "{agent!r} 不是编码代理。已有：{known}。"
)
UNFINISHED = Words("{agent} did not finish. {why}", "{agent} 没有完成。{why}")


@dataclass(frozen=True)
class Kit:
    """The parts of the house that playbooks use."""

    home: Path
    registry: Registry
    delegation: Delegation
    vault: Vault
    secrets: Secrets
    sandbox: Sandbox
    github: GitHub
    http: Http
    has_model: bool
    locks: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))


@dataclass
class Run:
    """A run, as one call of one step sees it."""

    kit: Kit
    context: Context
    key: str  # of the step, the same for each try
    posts: list[Post] = field(default_factory=list)  # shown when the step ends

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate(self.context.agent.data["plan"])

    @cached_property
    def repo(self) -> Repo:
        """As the manifest is now, so that a person's edit holds for a run under way."""
        return self.kit.registry.get(self.plan.repo, self.context.scope)

    @property
    def thread(self) -> Thread:
        return self.kit.delegation.children.hub.threads.get(self.context.thread)

    @property
    def marker(self) -> str:
        return f"{self.context.thread}:{self.key}"

    @property
    def scratch(self) -> Path:
        """Outside the home, which no agent may read."""
        return self.kit.delegation.folder / "runs" / self.context.thread

    @cached_property
    def clone(self) -> Clone:
        name, manifest = self.repo.name, self.repo.manifest
        folder = self.kit.delegation.folder / "clones" / name
        forge = manifest.forge
        token = self.credential(forge.credential, forge.api) if forge else None
        return Clone(folder, manifest, token, self.kit.locks[name])

    async def tree(self, commit: str) -> Tree:
        return await Tree.at(self.clone.folder, commit)

    def credential(self, name: str, api: str) -> Credential | None:
        """Sharing a repository lends its credentials to these steps, and to nothing else."""
        return self.kit.vault.for_url(name, OWNER_SCOPE, api) if name else None

    def say(self, words: Words) -> str:
        return words[self.context.language]

    @asynccontextmanager
    async def forge(self) -> AsyncIterator[Project]:
        if not (forge := self.repo.manifest.forge):
            raise Failure("blocked", NO_FORGE)
        credential = self.credential(forge.credential, forge.api)
        async with self.kit.github.session(credential, forge.api) as session:
            yield Project(session, forge.repo)

    def writing(self, permission: str, where: str, shown: str, syntax: str = "") -> Touch:
        """Whatever leaves for the forge is shown whole, and needs the owner's own yes."""
        target = f"{self.repo.name} {where}"
        return Touch(
            permission=permission, target=target, shown=shown, syntax=syntax, personal=True
        )

    def public(self, text: str) -> str:
        """A model's text, fit to be posted: it holds no secret and notifies nobody."""
        return muted(self.kit.secrets.scrub(text))

    async def ask[Shape: BaseModel](
        self, role: str, task: str, shape: type[Shape], commit: str
    ) -> Shape:
        """The checked answer of a read-only agent that has the commit's files."""
        tree = await self.clone.copy_to_read(commit, self.scratch / commit[:12])
        closing = prompt("agent").format(schema=json.dumps(shape.model_json_schema()))
        agent = Agent(
            name=f"{self.plan.name}/{self.key}",
            prompt=f"{role}\n\n{closing}",
            tools=READING,
            reads_only=True,
            approved=within("file.read", tree),
            data={"repo": self.repo.name},
        )
        children, why = self.kit.delegation.children, ""
        child = children.start(agent, self.key, self.context)
        given = f"{await briefing(self.repo)}\n{task}"
        text = f"The files are in {tree}. Cite paths from there, without that prefix."
        if self.context.language == "zh":
            text += " Write for people in Chinese."
        for attempt in range(JSON_ATTEMPTS):
            await children.tell(child, text, self._numbered(attempt), given)
            end = await children.outcome(child, self.context)
            assert end
            if end.outcome != "done":
                raise Failure("transient", UNFINISHED.format(agent=agent.name, why=end.text))
            try:
                return shape.model_validate_json(re.sub(r"\A```\w*|```\Z", "", end.text.strip()))
            except ValidationError as error:
                why = "; ".join(f"{e['loc']}: {e['msg']}" for e in error.errors()[:5])
            given, text = "", f"Answer with the JSON alone. Your last try was refused: {why}"
        raise Failure("transient", NO_JSON.format(why=why))

    async def coding_touches(self, agent: str, task: str, base: str) -> list[Touch]:
        return await self._coder(base).touches(self._order(agent, task), self.context)

    async def code(self, agent: str, task: str, base: str, number: int = 0) -> Coded:
        """A coding job from `base`, in the clone. `number` tells one step's jobs apart."""
        done = await self._coder(base).run(self._order(agent, task), self._numbered(number))
        if done.is_error:
            raise Failure("blocked", UNFINISHED.format(agent=agent, why=done.text))
        return Coded.model_validate(done.data["coding"])

    def _coder(self, base: str) -> Delegation:
        repository = Repository(self.clone.folder, self.repo.manifest.test, base)
        return replace(self.kit.delegation, resolve=lambda _: repository)

    def _order(self, agent: str, task: str) -> Delegate:
        if agent.strip().lower() not in HARNESSES:
            raise Failure("failed", NO_CODER.format(agent=agent[:40], known=", ".join(HARNESSES)))
        return Delegate(agent=agent, task=task, repo=self.repo.name)

    def _numbered(self, number: int) -> Context:
        return replace(self.context, call=self.context.call + "+" * number)


def prompt(name: str) -> str:
    return packaged("skills.playbooks", name)
