"""Listing, messaging and stopping agents, and merging what one has coded: a tool and a command."""

from dataclasses import dataclass
from typing import Literal

from brain.commands import Command
from brain.context import Context
from brain.gate import Touch
from brain.git import git
from brain.ops import Interrupt
from brain.people import OWNER_SCOPE
from brain.thread import Thread
from brain.tools import Result, Tool
from brain.values import Frozen
from brain.words import Problem, Words, joined
from skills.delegate import worktree
from skills.delegate.children import is_busy, title_of
from skills.delegate.delegation import Delegation
from skills.delegate.worktree import Job, job_of

HELP = Words(
    "List agents; /agents stop <id>, /agents tell <id> <text>",
    "列出代理；/agents stop <编号>，/agents tell <编号> <内容>",
)
NONE = Words("No agent has been started in this conversation.", "本次对话还没有启动过代理。")
RUNNING = Words("running", "运行中")
ASKING = Words("awaiting approval", "等待批准")
ENDED = Words("ended", "已结束")
PASSED_ON = Words("Passed on.", "已转达。")
NOT_YOURS = Words("That is someone else's agent.", "这是别人的代理。")
STILL_WORKING = Words(
    "That job is still running. Wait for it, or stop it first.", "该任务仍在运行，请等待或先停止。"
)
NO_BRANCH = Words("That agent has made no branch.", "该代理没有创建分支。")
NOT_CODING = Words("That agent has no worktree.", "该代理没有工作树。")


class Manage(Frozen):
    """List, message (a follow-up) or stop agents; merge a coding job's branch, or discard its
    worktree. A message resumes the agent with all that it knew. merge is into the branch that
    the repository has checked out. discard keeps the branch."""

    action: Literal["list", "message", "stop", "merge", "discard"]
    id: str = ""
    text: str = ""


@dataclass(frozen=True)
class Manager:
    delegation: Delegation

    @property
    def tool(self) -> Tool[Manage]:
        return Tool("agents", Manage, self._touches, self._run, rare=True, repeatable=True)

    @property
    def command(self) -> Command:
        return Command("agents", HELP, self._command)

    async def problems(self) -> Words | None:
        own = await self.delegation.own_agents()
        return joined([found.words for found in own.values() if isinstance(found, Problem)])

    async def _touches(self, call: Manage, context: Context) -> list[Touch]:
        if call.action == "merge":
            job, head = await self._branch(call, context)
            into = await git(job.repo, "rev-parse", "--abbrev-ref", "HEAD")
            target = f"{job.branch} ({head[:10]}) → {into} in {job.repo}"
            shown = await worktree.diffstat(job, head)
            return [Touch(permission="coding.merge", target=target, shown=shown, personal=True)]
        if call.action == "discard":
            return [Touch(permission="coding.discard", target=str(self._job(call, context).tree))]
        target = f"{call.action} {call.id}".strip()
        return [Touch(permission="delegate", target=target, routine=True)]

    async def _run(self, call: Manage, context: Context) -> str | Result:
        match call.action:
            case "list":
                return self._list(context).en
            case "message":
                return await self.delegation.result(await self._tell(call, context), context)
            case "stop":
                return (await self._stop(call, context) or Words("Stopped.", "")).en
            case "merge":
                job, head = await self._branch(call, context)
                await worktree.merge(job, head)
                await worktree.remove(job)
                return f"Merged {job.branch} in {job.repo}. Nothing was pushed."
            case "discard":
                await worktree.remove(self._job(call, context))
                return "The worktree is removed."

    async def _command(self, context: Context, line: str) -> Words | None:
        verb, id, text = [*line.split(maxsplit=2), "", "", ""][:3]
        if verb.lower() == "stop":
            return await self._stop(Manage(action="stop", id=id), context)
        if verb.lower() == "tell" and text:
            await self._tell(Manage(action="message", id=id, text=text), context)
            return PASSED_ON
        if verb:
            return HELP
        broken = await self.problems() if context.scope == OWNER_SCOPE else None
        return joined([self._list(context), *filter(None, [broken])])

    def _list(self, context: Context) -> Words:
        def line(child: Thread) -> Words:
            state = ASKING if child.state.asks else RUNNING if is_busy(child) else ENDED
            return Words(
                "{id} {name} ({state}): {title}", "{id} {name}（{state}）：{title}"
            ).format(
                id=child.id, name=child.state.opened.agent.name, state=state, title=title_of(child)
            )

        return joined([line(child) for child in self.delegation.children.listed(context)]) or NONE

    async def _tell(self, call: Manage, context: Context) -> Thread:
        child = self._child(call, context)
        if not call.text.strip():
            raise ValueError("A message needs text.")
        # A harness cannot hear anything in the middle of its turn.
        coding = job_of(child.state.opened.agent)
        if coding and is_busy(child) and context.call not in child.state.keys:
            raise Problem(STILL_WORKING)
        await self.delegation.children.tell(child, call.text, context)
        return child

    async def _stop(self, call: Manage, context: Context) -> Words | None:
        children = self.delegation.children
        return await children.hub.submit(
            children.find(call.id, context, earlier=True), Interrupt(by=context.requester)
        )

    def _child(self, call: Manage, context: Context) -> Thread:
        """What the owner has approved for an agent is not for others to steer."""
        child = self.delegation.children.find(call.id, context, earlier=call.action != "message")
        if child.state.opened.agent.approved and context.requester.role != "owner":
            raise Problem(NOT_YOURS)
        return child

    def _job(self, call: Manage, context: Context) -> Job:
        child = self._child(call, context)
        if not (job := job_of(child.state.opened.agent)):
            raise Problem(NOT_CODING)
        if is_busy(child):
            raise Problem(STILL_WORKING)
        return job

    async def _branch(self, call: Manage, context: Context) -> tuple[Job, str]:
        job = self._job(call, context)
        if not (head := await worktree.tip(job)):
            raise Problem(NO_BRANCH)
        return job, head
