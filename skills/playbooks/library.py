"""All vetted steps, with the two that open and close every run."""

import asyncio
import shutil
from contextlib import suppress

from brain.people import OWNER_DM, OWNER_SCOPE
from brain.posts import Markdown, Post
from brain.storage import write_atomically
from brain.values import now
from brain.words import Problem, Words
from skills.playbooks import debugging, issues, profiling, pushing, rebasing, reviewing, sources
from skills.playbooks.run import NO_FORGE, Run
from skills.playbooks.steps import Capability, Failure, Step, Value

LACKS: dict[Capability, Words] = {
    "forge": NO_FORGE,
    "ci": Words(
        "The manifest names no CI, or no forge for GitHub Actions.",
        "清单里没有配置 CI，或缺少 GitHub Actions 所需的 forge。",
    ),
    "model": Words("No model is set up.", "还没有配置模型。"),
    "coder": Words("Only the owner can start a coding job.", "只有主人可以启动编码任务。"),
    "test": Words("The manifest has no test command.", "清单里没有测试命令（test）。"),
    "push": pushing.NOT_ALLOWED,
    "rebase": Words("The manifest has no rebase command.", "清单里没有变基命令（rebase）。"),
}
NOTE = Words(
    "**{name} · {repo} needs you**\n\n{trouble}\n\nRun `{run}`, started by {who} in {chat}.",
    "**{name} · {repo} 需要你处理**\n\n{trouble}\n\n运行 `{run}`，由 {who} 在 {chat} 发起。",
)


class Started(Value):
    lacking: dict[Capability, str]


async def start(run: Run) -> Started:
    manifest = run.repo.manifest
    has: dict[Capability, object] = {
        "forge": manifest.forge,
        "ci": manifest.forge if manifest.ci.kind == "github" else manifest.ci.kind != "none",
        "model": run.kit.has_model,
        "coder": run.context.requester.role == "owner",
        "test": manifest.test.strip(),
        "push": manifest.push.allow,
        "rebase": manifest.rebase.strip(),
    }
    for need in run.plan.playbook.requires:
        if not has[need]:
            raise Failure("blocked", LACKS[need])
    return Started(lacking={need: run.say(LACKS[need]) for need in has if not has[need]})


async def finish(run: Run, trouble: str) -> Value:
    context, plan = run.context, run.plan
    path = run.kit.home / "playbooks" / "escalations" / f"{context.thread}.md"
    if trouble:
        who = {"run": context.thread, "who": context.requester.name, "chat": context.place.chat}
        note = run.say(NOTE.format(name=plan.name, repo=plan.repo, trouble=trouble, **who))
        head = f"---\nversion: 1\nat: {now():%Y-%m-%dT%H:%M:%SZ}\n---\n"
        await asyncio.to_thread(write_atomically, path, f"{head}{note}\n")
        if context.scope != OWNER_SCOPE:  # there the report itself tells the owner
            run.posts.append(Post(content=Markdown(text=note), to=OWNER_DM))
    else:
        path.unlink(missing_ok=True)
    with suppress(Problem):
        index = run.kit.delegation.children.hub.threads.index
        for copies in run.scratch.parent.glob("*"):  # a run that was stopped never comes here
            if copies == run.scratch or ((row := index.find(copies.name)) and not row.busy):
                await asyncio.to_thread(shutil.rmtree, copies, ignore_errors=True)
        async with run.clone.lock:
            await run.clone.git("worktree", "prune")
    return Value()


MODULES = sources, reviewing, issues, debugging, rebasing, pushing, profiling
LIBRARY: dict[str, Step] = {step.name: step for module in MODULES for step in module.STEPS}
ALL = LIBRARY | {"start": Step(start), "finish": Step(finish)}
