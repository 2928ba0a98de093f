"""Steps of a review: several lenses, one check of their findings, and the post."""

import json
import re
from typing import Literal

from pydantic import Field

from brain.fence import fence
from brain.gate import Touch
from brain.values import Frozen, Json
from brain.words import Words
from skills.playbooks.run import Run, prompt
from skills.playbooks.sources import Place, Source, anchored
from skills.playbooks.steps import Failure, Posted, Step, Tier, Value, inline
from skills.repos.review import guidance

MAX_DIFF_CHARS = 120_000

NOT_A_PULL = Words("Only a pull request can be reviewed.", "只能评审拉取请求。")
NOTHING = Words("No fault was found.", "没有发现问题。")
SUMMARY = Words(
    "Automated review of {commit}. Findings: {count}.", "对 {commit} 的自动评审，共 {count} 条。"
)
DROPPED = Words(
    "Left out: {loose} with no real line, {rejected} repeated or not confirmed.",
    "已略去：{loose} 条对不上真实代码行，{rejected} 条重复或未获确认。",
)
UNSEEN = Words("Too large, so not reviewed: {paths}", "因过大而未评审：{paths}")

Priority = Literal[0, 1, 2, 3]


class Finding(Place):
    priority: Priority
    title: str = Field(max_length=200)
    body: str = Field(max_length=2_000)

    @property
    def text(self) -> str:
        return f"**P{self.priority} {inline(self.title)}**\n\n{self.body}"

    @property
    def placed(self) -> str:
        return f"{inline(self.path)}:{self.line} {self.text}"


class Found(Frozen):
    findings: list[Finding] = Field(max_length=15)


class Lens(Value):
    findings: list[Finding]
    loose: int  # findings whose quote is nowhere in the file
    unseen: list[str]


class Confirmed(Frozen):
    number: int
    priority: Priority


class Checked(Frozen):
    confirmed: list[Confirmed]


class Review(Lens):
    rejected: int

    def report(self) -> list[Words | str]:
        dropped = DROPPED.format(loose=self.loose, rejected=self.rejected)
        found: list[Words | str] = [finding.placed for finding in self.findings]
        return [*(found or [NOTHING]), *[dropped] * bool(self.loose + self.rejected), *self.gaps]

    @property
    def gaps(self) -> list[Words]:
        return [UNSEEN.format(paths=inline(", ".join(self.unseen[:50])))] * bool(self.unseen)


async def review(run: Run, source: Source, lens: str, focus: str = "") -> Lens:
    """An agent reviews a pull request through one lens. Findings are tied to real lines."""
    change, unseen = await _change(run, source)
    task = f"{change}\nYour lens: {lens}. {focus and fence('focus', focus)}"
    found = (await run.ask(prompt("review"), task, Found, source.commit)).findings
    real = await anchored(found, await run.tree(source.commit))
    return Lens(findings=real, loose=len(found) - len(real), unseen=unseen)


async def verify(run: Run, source: Source, reviews: list[Lens]) -> Review:
    """Another agent checks each finding and merges those that say the same."""
    found = dict(enumerate((finding for lens in reviews for finding in lens.findings), 1))
    kept: dict[int, Finding] = {}
    if found:
        listed = [{"number": number, **finding.model_dump()} for number, finding in found.items()]
        change, _ = await _change(run, source)
        task = f"{change}\n{fence('findings', json.dumps(listed, ensure_ascii=False))}"
        for each in (await run.ask(prompt("verify"), task, Checked, source.commit)).confirmed:
            if finding := found.get(each.number):
                kept[each.number] = finding.model_copy(update={"priority": each.priority})
    return Review(
        findings=sorted(kept.values(), key=lambda f: (f.priority, f.path, f.line)),
        loose=sum(lens.loose for lens in reviews),
        rejected=len(found) - len(kept),
        unseen=reviews[0].unseen,
    )


async def post_review(run: Run, source: Source, review: Review) -> Posted:
    """Post the findings as one review of the pinned commit."""
    body, comments = await _drafted(run, source, review)
    async with run.forge() as forge:
        url = await forge.review(source.number, source.commit, body, comments, run.marker)
    return Posted(url=url)


async def _posting(run: Run, source: Source, review: Review) -> list[Touch]:
    body, comments = await _drafted(run, source, review)
    shown = "\n\n".join([body, *(f"{c['path']}:{c['line']}\n{c['body']}" for c in comments)])
    return [run.writing("forge.review", f"#{source.number}", shown, "markdown")]


async def _drafted(run: Run, source: Source, review: Review) -> tuple[str, list[Json]]:
    """GitHub refuses the whole review for one comment outside the diff, so those go in its body."""
    files = files_of(await run.clone.diff(source.base, source.commit))
    summary = SUMMARY.format(commit=source.commit[:10], count=len(review.findings))
    body, comments = [run.say(words) for words in (summary, *review.gaps)], []
    for found in review.findings:
        if any(found.line in hunk for hunk in hunks_of(files.get(found.path, ""))):
            place = {"path": found.path, "line": found.line, "side": "RIGHT"}
            comments.append(place | {"body": run.public(found.text)})
        else:
            body.append(found.placed)
    return run.public("\n\n".join(body)), comments


async def _change(run: Run, source: Source) -> tuple[str, list[str]]:
    """What a reviewer reads, and the files that did not fit. Large ones are mostly generated."""
    if not source.number:
        raise Failure("failed", NOT_A_PULL)
    files = files_of(await run.clone.diff(source.base, source.commit))
    room, unseen = MAX_DIFF_CHARS, []
    for path in sorted(files, key=lambda path: len(files[path])):
        room -= len(files[path])
        unseen += [path] * (room < 0)
    diff = "".join(files[path] for path in sorted(files.keys() - set(unseen)))
    rules = (await guidance(run.repo, files, await run.tree(source.tip))).text
    return f"{rules}\n{source.about}\n{fence('diff', diff)}", unseen


def files_of(diff: str) -> dict[str, str]:
    """A diff's parts by their new path, or by their heading where they have none."""
    files = {}
    for part in filter(None, re.split(r"(?m)^(?=diff --git )", diff)):
        named = re.search(r"(?m)^\+\+\+ b/(.*?)\t?$", part.partition("\n@@")[0])
        files[named[1] if named else part.partition("\n")[0].rpartition(" b/")[2]] = part
    return files


def hunks_of(part: str) -> list[range]:
    """The lines of the new file that the diff shows."""
    found = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))? @@", part)
    return [range(int(start), int(start) + int(count or 1)) for start, count in found]


STEPS = (
    Step(review, ("model",)),
    Step(verify, ("model",)),
    Step(post_review, ("forge",), Tier.POST, _posting),
)
