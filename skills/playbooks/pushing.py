"""The one way that a commit reaches a remote: tests, a patch review, the guard and a card."""

import asyncio
import io
import time
from collections.abc import Collection, Sequence

from pydantic import Field, StrictBool

from approvals.sandbox import Command
from brain.digest import digest
from brain.fence import fence
from brain.gate import Touch
from brain.items import Returned
from brain.posts import Markdown, Post
from brain.processes import mark_of
from brain.values import Frozen
from brain.words import Words
from skills.delegate.children import title_of
from skills.delegate.worktree import job_of, tip
from skills.playbooks.ci import builds
from skills.playbooks.run import Run, prompt
from skills.playbooks.sources import Source
from skills.playbooks.steps import Failure, Step, Tier, Value, block, inline
from skills.repos.manifest import PushPolicy

MAX_PATCH_CHARS = 200_000
TEST_SECONDS = 1800
FIRST_BUILD_SECONDS = 180  # CI that has not begun by then does not run for this push

NOT_ALLOWED = Words(
    "The manifest does not allow pushes (push.allow).", "清单不允许推送（push.allow）。"
)
PROTECTED = Words("The branch {branch} is protected.", "分支 {branch} 受保护。")
UNTOUCHABLE = Words("It changes never-touch paths: {paths}", "改动了禁止触碰的路径：{paths}")
UNREVIEWED = Words("No patch review has passed {commit}.", "提交 {commit} 没有通过补丁评审。")
TOO_LARGE = Words("The patch is too large to review.", "补丁太大，无法评审。")
LEAKS = Words("The patch holds one of guanjia's secrets.", "补丁里含有 guanjia 保管的密钥。")
REJECTED = Words("The patch review said no: {why}", "补丁评审未通过：{why}")
NOT_OURS = Words(
    "The pull request is closed, or its branch lives in a fork.",
    "该拉取请求已关闭，或其分支位于 fork 中。",
)
NO_JOB = Words(
    "There is no finished coding job {job} with a new commit for this repository.",
    "这个仓库没有已完成且带新提交的编码任务 {job}。",
)
RUNS = Words("Runs the code of {commit}, with no sandbox.", "在沙箱之外运行提交 {commit} 的代码。")
PASSED = Words("The tests pass at `{commit}`.", "提交 `{commit}` 通过了测试。")
FAILING = Words("The tests fail at `{commit}`.\n{output}", "提交 `{commit}` 未通过测试。\n{output}")
MADE = Words("Commit `{commit}`: {summary}", "提交 `{commit}`：{summary}")
REPLACES = Words(
    "Rewrites the branch, if it is still at {lease}.", "改写该分支（前提是它仍在 {lease}）。"
)
UNTESTED = Words("No test command has passed for it.", "尚未通过测试命令的验证。")
PUSHED = Words("Pushed `{commit}` to {branch}. {url}", "已把 `{commit}` 推送到 {branch}。{url}")
VERDICTS = {
    "failed": Words("CI failed: {builds}", "CI 失败：{builds}"),
    "running": Words("CI is still running: {builds}", "CI 仍在运行：{builds}"),
    "passed": Words("CI passed: {builds}", "CI 通过：{builds}"),
    "skipped": Words("CI gave no result. {builds}", "CI 没有给出结果。{builds}"),
}


class Change(Value):
    """Commits in the clone that are meant for a branch."""

    commit: str
    base: str  # the remote has all up to here
    branch: str
    lease: str  # where the branch must be; empty for a new one
    target: str = ""  # the branch for which a draft pull request is opened
    title: str = ""
    summary: str = ""

    def report(self) -> list[Words]:
        return [MADE.format(commit=self.commit[:10], summary=self.summary)]


class Tested(Value):
    commit: str

    def report(self) -> list[Words]:
        return [PASSED.format(commit=self.commit[:10])]


class Opinion(Frozen):
    reason: str = Field(max_length=2_000)
    safe: StrictBool


class Reviewed(Value):
    """A no is a value too, so that resuming does not ask until the answer changes."""

    commit: str
    safe: bool
    reason: str

    def report(self) -> list[Words]:
        return [REJECTED.format(why=inline(self.reason))] * (not self.safe)


class Pushed(Value):
    commit: str
    branch: str
    url: str

    def report(self) -> list[Words]:
        return [PUSHED.format(commit=self.commit[:10], branch=inline(self.branch), url=self.url)]


class Watched(Value):
    state: str
    builds: str

    def report(self) -> list[Words]:
        return [VERDICTS[self.state].format(builds=self.builds)]


def objection(
    policy: PushPolicy,
    default_branch: str,
    change: Change,
    paths: Sequence[str],
    reviewed: Collection[str],
) -> Words | None:
    """The guard. What remains after it is a person's yes."""
    if not policy.allow:
        return NOT_ALLOWED
    if policy.protects(change.branch) or change.branch == default_branch:
        return PROTECTED.format(branch=inline(change.branch))
    if forbidden := [path for path in paths if policy.forbids(path)]:
        return UNTOUCHABLE.format(paths=inline(", ".join(forbidden[:20])))
    return None if change.commit in reviewed else UNREVIEWED.format(commit=change.commit[:10])


def own_branch(source: Source) -> None:
    if source.fork or not source.open:
        raise Failure("blocked", NOT_OURS)


async def take_job(run: Run, source: Source, job: str) -> Change:
    """A finished coding job's branch, with whatever else of it the remote lacks."""
    threads = run.kit.delegation.children.hub.threads
    row = threads.index.find(job)
    child = threads.get(job) if row and row.scope == run.context.scope and not row.busy else None
    found = child and job_of(child.state.opened.agent)
    ours = found and found.repo == run.repo.manifest.path.resolve()
    if not (child and found and ours and (commit := await tip(found))):
        raise Failure("failed", NO_JOB.format(job=inline(job[:40])))
    await run.clone.take(found.repo, commit)
    there = await run.clone.remote_tip(f"refs/heads/{found.branch}")
    return Change(
        commit=commit,
        base=await run.clone.git("merge-base", source.commit, commit),
        branch=found.branch,
        lease=there if there and await run.clone.holds(commit, there) else "",
        target=source.branch,
        title=title_of(child),
        summary=(await run.clone.git("log", "-1", "--format=%b", commit)).strip(),
    )


async def test(run: Run, change: Change) -> Tested:
    """Run the manifest's test command on a clean copy of the commit."""
    sandbox, mark = run.kit.sandbox, mark_of(run.context)
    await asyncio.to_thread(sandbox.abandon, mark)  # what a crash left running
    tree = await run.clone.copy_to_work(change.commit, run.scratch / "test")
    ran = await sandbox.run(Command(run.repo.manifest.test, "host", tree, TEST_SECONDS, mark=mark))
    if ran.code or ran.timed_out:
        output = await excerpt(run, ran.output)
        raise Failure("blocked", FAILING.format(commit=change.commit[:10], output=output))
    return Tested(commit=change.commit)


async def _testing(run: Run, change: Change) -> list[Touch]:
    """A rule for this command was made with the owner's own code in mind, so none counts here."""
    line, note = run.repo.manifest.test, run.say(RUNS.format(commit=change.commit[:10]))
    return [Touch(permission="shell.host", target=line, syntax="bash", note=note, personal=True)]


async def excerpt(run: Run, output: str) -> str:
    def cut() -> str:
        return digest(io.BytesIO(run.kit.secrets.scrub(output).encode(errors="replace")), 2_500)

    return block(await asyncio.to_thread(cut)) if output.strip() else ""


async def review_patch(run: Run, change: Change) -> Reviewed:
    """An agent reads the very commits that would be pushed. Anything but a clear yes is a no."""
    patch = await _guarded(run, change, [change.commit])  # no review of what cannot be pushed
    opinion = await run.ask(prompt("patch"), fence("patch", patch), Opinion, change.commit)
    return Reviewed(commit=change.commit, **dict(opinion))


async def push(run: Run, change: Change) -> Pushed:
    """Push with a lease, and open a draft pull request for a new branch."""
    await _guarded(run, change, _passed(run, "review_patch"))
    await run.clone.push(change.commit, change.branch, change.lease)
    url = ""
    if change.target:
        async with run.forge() as forge:
            texts = run.public(change.title), run.public(change.summary)
            url = await forge.draft_pull(change.branch, change.target, *texts)
    pushed = Pushed(commit=change.commit, branch=change.branch, url=url)
    run.posts.append(Post(content=Markdown(text=run.say(pushed.report()[0]))))  # CI takes a while
    return pushed


async def _pushing(run: Run, change: Change) -> list[Touch]:
    patch = await _guarded(run, change, _passed(run, "review_patch"))
    rewrites = change.lease and not await run.clone.holds(change.commit, change.lease)
    notes = [REPLACES.format(lease=change.lease[:10])] * bool(rewrites)
    notes += [UNTESTED] * (change.commit not in _passed(run, "test"))
    touch = run.writing("git.push", f"{change.branch} {change.commit}", patch, "diff")
    pull = run.public(f"{change.title}\n\n{change.summary}")
    opens = run.writing("forge.draft_pr", f"{change.branch} → {change.target}", pull, "markdown")
    noted = touch.model_copy(update={"note": "\n".join(map(run.say, notes))})
    return [noted, *[opens] * bool(change.target)]


async def _guarded(run: Run, change: Change, reviewed: Collection[str]) -> str:
    """The patch, if the guard has no objection."""
    clone, span = run.clone, (change.base, change.commit)
    paths, default = await clone.paths(*span), await clone.default_branch()
    if why := objection(run.repo.manifest.push, default, change, paths, reviewed):
        raise Failure("blocked", why)
    if len(patch := await clone.patches(*span)) > MAX_PATCH_CHARS:
        raise Failure("blocked", TOO_LARGE)
    whole = await clone.patches(*span, "--text") if "\nBinary files " in patch else patch
    if await asyncio.to_thread(run.kit.secrets.mask, whole) != whole:
        raise Failure("blocked", LEAKS)
    return patch


def _passed(run: Run, step: str) -> list[str]:
    """The commits that a step has passed. The journal says so, whatever the plan claims."""
    results = (item.data for item in run.thread.state.history if isinstance(item, Returned))
    values = (data["value"] for data in results if data.get("step") == step)
    return [value["commit"] for value in values if value.get("safe", True)]


async def watch_ci(run: Run, pushed: Pushed, minutes: int = 60) -> Watched:
    """Wait for CI's verdict on the pushed commit."""
    began, pause, last = time.monotonic(), 0.5, ""
    while True:
        async with builds(run, pushed.commit) as found:
            state = next((s for s in VERDICTS if any(b.state == s for b in found)), "skipped")
        waited = time.monotonic() - began
        # One quick workflow may pass before the others are listed, so a pass is seen twice.
        early = (state, last != state) == ("passed", True) or state == "running"
        if waited >= minutes * 60 or not (early or (not found and waited < FIRST_BUILD_SECONDS)):
            links = (f"[{inline(b.name)}]({b.url})" for b in found if b.state == state)
            return Watched(state=state, builds=", ".join(links))
        await asyncio.sleep(pause)
        pause, last = min(pause * 2, 60), state


STEPS = (
    Step(take_job, (), Tier.CHANGE),
    Step(test, ("test",), Tier.CHANGE, _testing),
    Step(review_patch, ("push",), Tier.CHANGE),
    Step(push, ("push",), Tier.CHANGE, _pushing),
    Step(watch_ci, ("ci",)),
)
