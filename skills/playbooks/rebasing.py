"""Steps that rebase: a pull request in the clone, or a repository by its own command."""

import asyncio
import re
import shlex
import time
from pathlib import Path

from approvals.sandbox import Command
from brain import processes
from brain.fence import fence
from brain.gate import Touch
from brain.git import GitFailed, git
from brain.words import Words
from skills.playbooks.pushing import Change, excerpt, own_branch
from skills.playbooks.run import Run, prompt
from skills.playbooks.sources import Source
from skills.playbooks.steps import Failure, Step, Tier, Value, inline
from skills.repos.tree import Tree, listing

MAX_CONFLICTS = 10  # commits
COMMAND_SECONDS = 6 * 3600

CURRENT = Words("It is up to date with its target.", "它已经基于目标分支的最新提交。")
CONFLICTS = Words("Conflicts in {paths}.", "存在冲突：{paths}。")
REBASED = Words("Rebased onto `{tip}`.", "已变基到 `{tip}`。")
TOO_MANY = Words(
    "Over 10 commits conflict. Rebase it by hand.", "超过 10 个提交有冲突，请手动变基。"
)
UNRESOLVED = Words("Conflicts remain in {paths}.", "仍有未解决的冲突：{paths}。")
EMPTY = Words("The target already holds all of its changes.", "目标分支已包含它的全部改动。")
IN_CHECKOUT = Words("Runs in {path}, with no sandbox.", "在 {path} 中运行，没有沙箱。")
FINISHED = Words("The rebase command succeeded.\n{output}", "变基命令执行成功。\n{output}")
EXITED = Words(
    "The rebase command ended with status {code}.\n{output}",
    "变基命令以状态码 {code} 结束。\n{output}",
)
VANISHED = Words(
    "The rebase command was cut short. Check the checkout before you resume.\n{output}",
    "变基命令中途被终止，请先检查工作目录再继续。\n{output}",
)


class Trial(Value):
    behind: bool
    conflicts: list[str]  # of the first commit that has any

    def report(self) -> list[Words]:
        conflicts = CONFLICTS.format(paths=inline(", ".join(self.conflicts[:20])))
        return [CURRENT] * (not self.behind) + [conflicts] * bool(self.conflicts)


class Ran(Value):
    output: str

    def report(self) -> list[Words]:
        return [FINISHED.format(output=self.output)]


async def try_rebase(run: Run, source: Source) -> Trial:
    """Find whether a pull request is behind its target, and whether it conflicts."""
    own_branch(source)
    if source.base == source.tip:
        return Trial(behind=False, conflicts=[])
    return Trial(behind=True, conflicts=(await _begin(run, source))[1])


async def rebase(run: Run, source: Source, trial: Trial, agent: str) -> Change:
    """Rebase commit by commit, with a coding job for each that conflicts.

    After a crash it starts over, and finds the finished jobs again by their number.
    """
    tree, conflicts = await _begin(run, source)
    notes = [run.say(REBASED.format(tip=source.tip[:10]))]
    while conflicts:
        if len(notes) > MAX_CONFLICTS or not trial.conflicts:  # no card has allowed a job
            raise Failure("blocked", TOO_MANY)
        await git(tree, "add", "--all")
        marked = await git(tree, "write-tree")
        start = await git(tree, "commit-tree", marked, "-p", "HEAD", "-m", "Conflicts")
        commit = await git(tree, "log", "-1", "--format=%B", "REBASE_HEAD")
        task = f"{_task(conflicts)}\n{fence('the commit being replayed', commit)}"
        coded = await run.code(agent, task, start, len(notes) - 1)
        resolved = await Tree.at(tree, coded.commit or start)
        left = [p for p in conflicts if re.search(r"(?m)^(<{7}|>{7}) ", await resolved.read(p))]
        if left or not coded.commit:
            raise Failure("blocked", UNRESOLVED.format(paths=inline(", ".join(left or conflicts))))
        await git(tree, "read-tree", "--reset", "-u", coded.commit)
        notes.append(coded.summary)
        conflicts = await _replay(tree, "--continue")
    if (head := await git(tree, "rev-parse", "HEAD")) == source.tip:
        raise Failure("blocked", EMPTY)
    summary = "\n\n".join(notes)
    return Change(
        commit=head, base=source.tip, branch=source.branch, lease=source.commit, summary=summary
    )


async def _rebasing(run: Run, source: Source, trial: Trial, agent: str) -> list[Touch]:
    own_branch(source)
    if not trial.conflicts:
        return []
    return await run.coding_touches(agent, _task(trial.conflicts), source.commit)


def _task(conflicts: list[str]) -> str:
    return f"{prompt('conflicts')}\n{fence('files in conflict', ', '.join(conflicts))}"


async def _begin(run: Run, source: Source) -> tuple[Path, list[str]]:
    tree = await run.clone.copy_to_work(source.commit, run.scratch / "rebase")
    return tree, await _replay(tree, "--merge", "--no-autosquash", source.tip)


async def _replay(tree: Path, *arguments: str) -> list[str]:
    """The files in conflict where the rebase stopped; none once it is through."""
    try:
        await git(tree, "rebase", *arguments, timeout_seconds=900)
    except GitFailed:
        if conflicts := await listing(tree, "diff", "--name-only", "--diff-filter=U"):
            return conflicts
        raise
    return []


async def run_rebase_command(run: Run) -> Ran:
    """Run the manifest's rebase command in the checkout. After a crash it is found again."""
    manifest, mark = run.repo.manifest, processes.mark_of(run.context)
    log = run.repo.folder / "runs" / f"{run.context.call}.log"
    status, pid = log.with_suffix(".status"), log.with_suffix(".pid")
    if not log.exists():
        log.parent.mkdir(exist_ok=True)
        log.touch()
        log_at, status_at, pid_at = (shlex.quote(str(path)) for path in (log, status, pid))
        line = f"exec >{log_at} 2>&1; echo $$ >{pid_at}; (eval {shlex.quote(manifest.rebase)})"
        line += f"; echo $? >{status_at}"
        await run.kit.sandbox.run(Command(line, "host", manifest.path, COMMAND_SECONDS, mark=mark))
    try:
        while _alive(pid, mark) and time.time() - pid.stat().st_mtime < COMMAND_SECONDS:
            await asyncio.sleep(0.5)
    finally:
        if not status.exists():
            await asyncio.shield(asyncio.to_thread(processes.end, mark))
    output = await excerpt(run, await asyncio.to_thread(_tail, log))
    if not status.exists():
        raise Failure("blocked", VANISHED.format(output=output))
    if (code := status.read_text().strip()) != "0":
        raise Failure("blocked", EXITED.format(code=code, output=output))
    return Ran(output=output)


async def _commanding(run: Run) -> list[Touch]:
    manifest = run.repo.manifest
    note = run.say(IN_CHECKOUT.format(path=manifest.path))
    return [Touch(permission="shell.host", target=manifest.rebase, syntax="bash", note=note)]


def _alive(pid: Path, mark: str) -> bool:
    import psutil

    try:
        return psutil.Process(int(pid.read_text())).environ().get(processes.MARKER) == mark
    except OSError, ValueError, psutil.Error:
        return False


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - processes.MAX_OUTPUT_BYTES))
        return file.read().decode(errors="replace")


STEPS = (
    Step(try_rebase, (), Tier.CHANGE),
    Step(rebase, (), Tier.CHANGE, _rebasing),
    Step(run_rebase_command, ("rebase",), Tier.CHANGE, _commanding),
)
