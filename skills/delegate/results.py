"""The end of a coding job: the commit, and what the chat and the parent are told about it."""

import asyncio
import tempfile
from dataclasses import dataclass
from pathlib import Path

from brain.context import Context
from brain.gate import Touch
from brain.model import Usage
from brain.posts import Card, Code, File, Markdown, Plain, Post
from brain.secrets import Secrets
from brain.storage import Blobs
from brain.thread import Thread
from brain.threads import Threads
from brain.tools import Result, Tool
from brain.values import Frozen
from brain.words import Language, Words
from skills.delegate import worktree
from skills.delegate.children import title_of
from skills.delegate.harnesses import HARNESSES
from skills.delegate.worktree import Job, job_of

FINISH = "coding_finish"
MAX_PATCH_BYTES = 20_000_000
TEMPORARY = ("/tmp", "/var/tmp", "/private/tmp", "/private/var")

DONE = Words("{name} has finished", "{name} 已完成")
BRANCH = Words(
    "Branch {branch} in {repo}. Nothing is merged or pushed.",
    "分支 {branch}，位于 {repo}。尚未合并或推送。",
)
UNCHANGED = Words("No file was changed.", "没有改动任何文件。")
NO_PATCH = Words("The patch is too large to send.", "补丁太大，未发送。")
COST = Words("Cost: ${usd:.4f}.", "费用：${usd:.4f}。")
PART_COST = Words(
    "Cost: ${usd:.4f} since the interruption, unknown before it.",
    "费用：中断后 ${usd:.4f}，中断前未知。",
)
NO_COST = Words("Cost: unknown.", "费用：未知。")
AFRESH = Words(
    "The earlier session could not be resumed, so a new one went on in the same worktree.",
    "无法恢复之前的会话，已在同一工作树中用新会话继续。",
)
UNASKED = Words("Actions taken without asking: {count}.", "未经请示的操作：{count} 个。")
SANDBOX = Words(
    "Sandbox: it can write only the worktree and temporary folders, and cannot read guanjia's "
    "home or the usual credential folders. The network is open.",
    "沙箱：只能写工作树和临时目录，不能读取 guanjia 主目录和常见的凭据目录。网络不受限。",
)
EXPOSED = Words(
    "The repository is in a temporary folder, so the sandbox does not protect it.",
    "仓库位于临时目录，不受沙箱保护。",
)
NO_SANDBOX = Words(
    "No sandbox: its commands can do whatever you can.", "没有沙箱：它的命令拥有你的全部权限。"
)


class Finish(Frozen):
    """Commit what a coding harness has done."""

    summary: str
    usage: Usage
    sandboxed: bool
    unasked: int
    afresh: bool
    interrupted: bool  # what was used before that is not known


class Coded(Frozen):
    """`Result.data["coding"]`. Commit, branch and patch are empty if nothing changed."""

    repo: Path
    worktree: Path
    base: str
    commit: str
    branch: str
    diffstat: str
    patch: str  # a blob
    summary: str
    usd: float | None
    sandboxed: bool


def controls(job: Job, sandboxed: bool) -> list[Words]:
    exposed = sandboxed and any(map(job.git_dir.is_relative_to, TEMPORARY))
    return [HARNESSES[job.harness].asks, SANDBOX if sandboxed else NO_SANDBOX, *[EXPOSED] * exposed]


def card_id(thread: Thread) -> str:
    """One card for each turn: it shows the progress, and then the result."""
    assert thread.state.turn
    return f"job-{thread.state.turn.id}"


@dataclass(frozen=True)
class Finisher:
    threads: Threads
    blobs: Blobs
    secrets: Secrets

    @property
    def tool(self) -> Tool[Finish]:
        return Tool(FINISH, Finish, self._touches, self._run, private=True, repeatable=True)

    def _touches(self, finish: Finish, context: Context) -> list[Touch]:
        return [Touch(permission="coding.commit", target=context.thread, routine=True)]

    async def _run(self, finish: Finish, context: Context) -> Result:
        thread, job = self.threads.get(context.thread), job_of(context.agent)
        assert job
        message = self.secrets.scrub(f"{title_of(thread)}\n\n{finish.summary}").replace("\0", "")
        head = await worktree.commit(job, message)
        coded = Coded(
            repo=job.repo,
            worktree=job.tree,
            base=job.base,
            commit=head,
            branch=head and job.branch,
            diffstat=head and await worktree.diffstat(job, head),
            patch=head and await self._patch(job, head),
            summary=finish.summary,
            usd=finish.usage.usd,
            sandboxed=finish.sandboxed,
        )
        facts = [BRANCH.format(branch=job.branch, repo=job.repo) if head else UNCHANGED]
        facts += [NO_PATCH] if head and not coded.patch else []
        cost = PART_COST if finish.interrupted else COST
        facts += [NO_COST if coded.usd is None else cost.format(usd=coded.usd)]
        facts += [AFRESH] * finish.afresh + controls(job, finish.sandboxed)
        facts += [UNASKED.format(count=finish.unasked)] if finish.unasked else []

        def told(language: Language) -> str:
            return "\n".join(fact[language] for fact in facts)

        parts: list[Markdown | Code] = [Markdown(text=coded.summary), Code(text=coded.diffstat)]
        card = Card(
            id=card_id(thread),
            kind="coding",
            title=DONE.format(name=job.harness)[context.language],
            tone="success",
            parts=(*(part for part in parts if part.text), Plain(text=told(context.language))),
        )
        files = [File(name=f"{job.id}.patch", blob=coded.patch)] if coded.patch else []
        return Result(
            text="\n\n".join(filter(None, [coded.summary, coded.diffstat, told("en")])),
            posts=(Post(content=card), *(Post(content=file) for file in files)),
            data=coded.model_dump(mode="json"),
        )

    async def _patch(self, job: Job, head: str) -> str:
        """By way of a file, since source code need not be UTF-8."""

        def keep(path: Path) -> str:
            text = path.read_bytes().decode(errors="surrogateescape")
            return self.blobs.put(
                self.secrets.mask(text).encode(errors="surrogateescape"), ".patch"
            )

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "patch")
            await worktree.diff(job, head, "--patch", "--binary", f"--output={path}")
            small = path.stat().st_size <= MAX_PATCH_BYTES
            return await asyncio.to_thread(keep, path) if small else ""
