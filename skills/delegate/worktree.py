"""A coding job's worktree and branch. The user's checkout changes only in `merge`."""

import asyncio
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from brain.context import Agent
from brain.git import GitFailed, git, try_git
from brain.storage import write_atomically
from brain.values import Frozen
from brain.words import Problem, Words

KEPT_DAYS = 14

NOT_A_REPO = Words(
    "{path} is not a git repository with a commit at {base}. Give the repository's full path.",
    "{path} 不是 git 仓库，或在 {base} 处没有提交。请给出仓库的完整路径。",
)
NO_ROOM = Words(
    "Worktrees cannot be kept in {folder}. Set delegate.folder to a writable folder that is "
    "outside guanjia's home.",
    "无法在 {folder} 存放工作树。请把 delegate.folder 设为 guanjia 主目录之外的可写文件夹。",
)
DIRTY = Words(
    "{path} has uncommitted changes or a merge under way, so nothing was merged.",
    "{path} 有未提交的改动或正在进行的合并，因此没有合并。",
)
CONFLICT = Words(
    "The merge was given up, and nothing changed. {why}", "已放弃合并，没有任何改动。{why}"
)


@dataclass(frozen=True)
class Repository:
    path: Path
    test: str = ""  # the command that the start card approves
    base: str = "HEAD"


def by_path(name: str) -> Repository:
    return Repository(Path(name).expanduser())


class Job(Frozen):
    """Kept in the thread's `Agent.data`."""

    id: str
    harness: str
    repo: Path
    git_dir: Path
    base: str  # a commit
    test: str
    folder: Path

    @property
    def tree(self) -> Path:
        return self.folder / self.id

    @property
    def state(self) -> Path:
        """The harness's own home, and our notes about its session."""
        return self.folder / f"{self.id}.state"

    @property
    def branch(self) -> str:
        return f"guanjia/{self.id}"


def job_of(agent: Agent) -> Job | None:
    return Job.model_validate(agent.data["coding"]) if "coding" in agent.data else None


async def plan(id: str, harness: str, repository: Repository, folder: Path) -> Job:
    """Only looks. Raises Problem."""
    path, base = repository.path, repository.base
    asked = "--path-format=absolute", "--git-common-dir", "--verify"
    found = path.is_absolute() and path.is_dir()
    ran = await try_git(path, "rev-parse", *asked, f"{base}^{{commit}}") if found else None
    if not ran or ran.code:
        raise Problem(NOT_A_REPO.format(path=path, base=base))
    git_dir, commit = ran.output.splitlines()
    top = await try_git(path, "rev-parse", "--show-toplevel")  # a bare clone has none
    return Job(
        id=id,
        harness=harness,
        repo=Path(top.output.removesuffix("\n") or git_dir),
        git_dir=Path(git_dir),
        base=commit,
        test=repository.test.strip(),
        folder=folder,
    )


async def check_out(job: Job) -> None:
    """Detached, which leaves the branch free for the user to check out."""
    ready = job.state / "ready"
    (job.state / "committed").unlink(missing_ok=True)
    await _sweep(job.folder)
    if ready.exists() and job.tree.exists():
        return
    try:
        job.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        raise Problem(NO_ROOM.format(folder=job.folder)) from None
    await _remove_tree(job)  # half of one, after a crash
    start = await tip(job) or job.base
    await git(job.repo, "worktree", "add", "--detach", job.tree, start, timeout_seconds=900)
    write_atomically(ready, "")


async def tip(job: Job) -> str:
    ran = await try_git(job.repo, "rev-parse", "--verify", "-q", f"refs/heads/{job.branch}")
    return ran.output.strip()


async def instructions(job: Job) -> str:
    """From the commit, where a link cannot lead out of the repository."""
    return (await try_git(job.repo, "cat-file", "blob", f"{job.base}:AGENTS.md")).output


async def commit(job: Job, message: str) -> str:
    """The job's last commit, or nothing if it has changed nothing. Harmless to repeat."""
    # The harness could write both: a `.git` of its making could name programs for git to run.
    write_atomically(job.tree / ".git", f"gitdir: {job.git_dir / 'worktrees' / job.id}\n")
    nested = await asyncio.to_thread(_nested_repositories, job.tree)
    await git(job.tree, "add", "--all", "--", ".", *(f":(exclude,literal){n}" for n in nested))
    head, tree = await git(job.tree, "rev-parse", "HEAD"), await git(job.tree, "write-tree")
    if tree != await git(job.tree, "rev-parse", "HEAD^{tree}"):
        head = await git(job.tree, "commit-tree", tree, "-p", head, "-m", message)
        await git(job.tree, "update-ref", "--no-deref", "HEAD", head)
    if head not in (job.base, await tip(job)):
        # A fetch neither drops commits nor moves a branch that is checked out.
        refspec = f"{head}:refs/heads/{job.branch}"
        await git(
            job.repo, "fetch", "--no-write-fetch-head", "--no-recurse-submodules", ".", refspec
        )
    write_atomically(job.state / "committed", head)
    return "" if head == job.base else head


async def diff(job: Job, head: str, *options: str) -> str:
    return await git(job.repo, "diff-tree", "-r", "-M", *options, job.base, head)


async def diffstat(job: Job, head: str) -> str:
    return await diff(job, head, "--stat=72,50,30")


async def merge(job: Job, head: str) -> None:
    merging = await try_git(job.repo, "rev-parse", "--verify", "-q", "MERGE_HEAD")
    if merging.output or await git(job.repo, "status", "--porcelain", "--untracked-files=no"):
        raise Problem(DIRTY.format(path=job.repo))
    try:
        await git(job.repo, "merge", "--no-overwrite-ignore", "-m", f"Merge {job.branch}", head)
    except GitFailed as failed:
        await try_git(job.repo, "merge", "--abort")
        raise Problem(CONFLICT.format(why=failed.words)) from None


async def remove(job: Job) -> None:
    """The worktree and the session go. The branch stays."""
    await _remove_tree(job)
    await asyncio.to_thread(shutil.rmtree, job.state, ignore_errors=True)


async def _remove_tree(job: Job) -> None:
    for folder in job.tree, job.git_dir / "worktrees" / job.id:
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


async def _sweep(folder: Path) -> None:
    """Remove worktrees that are as they were committed long ago. git forgets them by itself."""
    for mark in list(folder.glob("*.state/committed")):
        tree = mark.parent.with_suffix("")
        with suppress(OSError, GitFailed):
            if time.time() - mark.stat().st_mtime < KEPT_DAYS * 86_400:
                continue
            changes = await git(tree, "status", "--porcelain", "--ignore-submodules")
            if not changes and await git(tree, "rev-parse", "HEAD") == mark.read_text():
                for gone in tree, mark.parent:
                    await asyncio.to_thread(shutil.rmtree, gone)


def _nested_repositories(tree: Path) -> list[Path]:
    walk = os.walk(tree)
    next(walk)
    return [Path(at).relative_to(tree) for at, folders, files in walk if ".git" in folders + files]
