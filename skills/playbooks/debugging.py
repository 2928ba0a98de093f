"""Steps for red CI: what failed, what mended it before, and a fix."""

import asyncio
import io
import re
from collections.abc import Sequence

from brain.digest import FAILURE, digest, severity
from brain.fence import fence
from brain.gate import Touch
from brain.values import Frozen
from brain.words import Problem, Words
from skills.inspections.findings import gist
from skills.playbooks.ci import builds
from skills.playbooks.pushing import Change, Watched, own_branch
from skills.playbooks.run import Run, prompt
from skills.playbooks.sources import Source
from skills.playbooks.steps import Failure, Step, Tier, Value, block, inline, kind_of
from skills.repos.fixes import past_fixes, record_fix
from skills.repos.profile import briefing

MAX_LOGS, MAX_GROUPS = 40, 8
DIGEST_CHARS, HEADLINES = 6_000, 8

NO_RESULT = Words(
    "CI has no failure for this commit ({states}).", "CI 在这个提交上没有失败（{states}）。"
)
NO_BUILD = Words("no build", "没有构建")
FLAKES = Words("Set aside as known flakes: {jobs}", "已知的偶发失败，暂不处理：{jobs}")
UNREAD = Words("Failed, but no log was read: {jobs}", "已失败但未读到日志：{jobs}")
KNOWN = Words("A like failure was fixed before.", "以前修复过类似的失败。")
UNFIXED = Words("The coding job changed nothing. {summary}", "编码任务没有做任何改动。{summary}")

# How pytest, unittest, Go, Rust, TAP and Jest name a failed test.
_VERDICT = re.compile(
    r"^(?:FAILED|ERROR|FAIL:|ERROR:(?= test)|--- FAIL:|not ok|●) | \.\.\. FAILED$"
)
_EPILOGUE = re.compile(r"(?i)exit(?:ed)?(?: with)? (?:code|status)|\*\*\* .*error \d|\d+ failed")
_PREFIX = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|(?m:^\d{4}-\d\d-\d\dT[\d:.]+Z )")


class Group(Frozen):
    jobs: list[str]
    headlines: str
    digest: str


class Failures(Value):
    groups: list[Group]
    flakes: list[str]
    unread: list[str]
    states: list[str]

    def report(self) -> list[Words | str]:
        parts: list[Words | str] = [
            f"**{inline(', '.join(group.jobs))}**\n{block(group.headlines)}"
            for group in self.groups
        ]
        for words, jobs in (FLAKES, self.flakes), (UNREAD, self.unread):
            parts += [words.format(jobs=inline(", ".join(jobs)))] * bool(jobs)
        return parts or [NO_RESULT.format(states=inline(", ".join(self.states)) or NO_BUILD)]


class Recalled(Value):
    fixes: str = ""  # fenced

    def report(self) -> list[Words]:
        return [KNOWN] * bool(self.fixes)


async def read_failures(run: Run, source: Source) -> Failures:
    """Digest the failed jobs' logs, group them by signature, and set known flakes aside."""
    groups: dict[str, Group] = {}
    flakes = []
    async with builds(run, source.commit) as found:
        jobs = [job for build in found for job in build.failed]
        unread = [build.name for build in found if build.state == "failed" and not build.failed]
        unread += [job.name for job in jobs[MAX_LOGS:]]
        for job in jobs[:MAX_LOGS]:
            try:
                log = await job.log()
            except Problem as problem:
                if kind_of(problem) == "transient":
                    raise
                unread.append(job.name)
                continue
            log = await asyncio.to_thread(run.kit.secrets.scrub, log)
            short, lines = await asyncio.to_thread(summarise, log)
            signature = await asyncio.to_thread(gist, "\n".join(lines))
            if is_flake(lines, run.repo.manifest.ci.flakes):
                flakes.append(job.name)
            elif signature in groups:
                groups[signature].jobs.append(job.name)
            elif len(groups) < MAX_GROUPS:
                headlines = "\n".join(line[:300] for line in lines[:HEADLINES])
                groups[signature] = Group(jobs=[job.name], headlines=headlines, digest=short)
            else:
                unread.append(job.name)
    states = [f"{build.name}: {build.state}" for build in found]
    return Failures(groups=list(groups.values()), flakes=flakes, unread=unread, states=states)


def summarise(log: str) -> tuple[str, list[str]]:
    """A digest, and the lines that name the failure: failed tests, else errors, else the end."""
    plain = _PREFIX.sub("", log)
    short = digest(io.BytesIO(plain.encode(errors="replace")), DIGEST_CHARS)
    tests = [line for line in map(str.strip, plain.splitlines()) if _VERDICT.search(line)]
    lines = [
        line for line in map(str.strip, short.splitlines()) if line and not _EPILOGUE.search(line)
    ]
    errors = [line for line in lines if severity(line) >= FAILURE]
    return short, list(dict.fromkeys(tests or errors or lines[-3:]))


def is_flake(lines: Sequence[str], known: Sequence[str]) -> bool:
    """Only if every failure in it is known: a flake must not hide a real one."""
    marks = [mark.casefold() for mark in known]
    return bool(lines) and all(any(mark in line.casefold() for mark in marks) for line in lines)


async def recall_fixes(run: Run, failures: Failures) -> Recalled:
    """What mended like failures before, in this repository first."""

    def look() -> set[str]:
        others = run.kit.registry.all(run.context.scope)
        return {past_fixes(run.repo, group.headlines, others) for group in failures.groups}

    return Recalled(fixes="\n".join(sorted(await asyncio.to_thread(look))).strip())


async def fix(
    run: Run, source: Source, failures: Failures, earlier: Recalled, agent: str
) -> Change:
    """A coding job mends the failures. For a branch, the fix becomes a draft pull request."""
    task = f"{_task(failures, earlier)}\n{await briefing(run.repo)}"
    coded = await run.code(agent, task, source.commit)
    if not coded.commit:
        raise Failure("blocked", UNFIXED.format(summary=inline(coded.summary[:1000])))
    change = Change(
        commit=coded.commit,
        base=source.commit,
        branch=source.branch,
        lease=source.commit,
        title=f"Fix CI on {source.branch}",
        summary=coded.summary,
    )
    apart = {"branch": f"guanjia/{run.context.thread}", "lease": "", "target": source.branch}
    return change if source.number else change.model_copy(update=apart)


async def _fixing(
    run: Run, source: Source, failures: Failures, earlier: Recalled, agent: str
) -> list[Touch]:
    own_branch(source)
    return await run.coding_touches(agent, _task(failures, earlier), source.commit)


def _task(failures: Failures, earlier: Recalled) -> str:
    logs = (fence(f"CI log of {', '.join(g.jobs)}", g.digest) for g in failures.groups)
    return "\n".join([prompt("fix"), *logs, earlier.fixes])


async def keep_fix(run: Run, failures: Failures, change: Change, ci: Watched) -> Value:
    """Remember a fix that was pushed, unless CI failed on it too."""
    for group in failures.groups if ci.state != "failed" else ():
        kept = run.repo, group.headlines, change.summary, run.kit.secrets, change.commit
        await asyncio.to_thread(record_fix, *kept)
    return Value()


STEPS = (
    Step(read_failures, ("ci",)),
    Step(recall_fixes),
    Step(fix, ("coder",), Tier.CHANGE, _fixing),
    Step(keep_fix, (), Tier.CHANGE),
)
