"""Steps for issues: a sourced answer, and a table of type, module and priority."""

import json
from typing import Literal
from urllib.parse import quote

from pydantic import Field

from brain.fence import fence
from brain.gate import Touch
from brain.values import Frozen
from brain.words import Words
from skills.playbooks.run import Run, prompt
from skills.playbooks.sources import MAX_BODY_CHARS, SOURCES, Answer, Source, sourced
from skills.playbooks.steps import Posted, Step, Tier, Value, inline
from skills.repos.fingerprint import fingerprint

MAX_COMMENTS = 10  # the latest
MAX_ISSUES, MAX_ISSUE_CHARS = 30, 2_000

TABLE = Words(
    "| Issue | Type | Module | Priority |{rows}", "| Issue | 类型 | 模块 | 优先级 |{rows}"
)
NONE = Words("No issue waits for triage.", "没有待分类的 issue。")
MORE = Words(
    "More issues wait. Run this again once these are labelled.",
    "还有更多 issue，打完标签后请再运行一次。",
)
SKIPPED = Words("Not sorted: {numbers}", "未分类：{numbers}")
LABELLED = Words("Issues labelled: {count}.", "已为 {count} 个 issue 打上标签。")


class Issue(Frozen):
    number: int
    title: str
    text: str
    url: str


class Discussion(Value):
    issue: Issue

    def report(self) -> list[str]:
        return [f"[#{self.issue.number}]({self.issue.url}) {inline(self.issue.title)}"]


class Backlog(Value):
    issues: list[Issue]
    more: bool

    def report(self) -> list[Words]:
        return [NONE] * (not self.issues) + [MORE] * self.more


class Row(Frozen):
    number: int
    type: Literal["bug", "enhancement", "question", "documentation"]
    module: str = Field(description="One of the given modules, or empty")
    priority: Literal[0, 1, 2, 3]

    @property
    def labels(self) -> list[str]:
        """GitHub takes 50 characters in one."""
        return [self.type, *[f"module:{self.module}"[:50]] * bool(self.module), f"P{self.priority}"]


class Sorted(Frozen):
    rows: list[Row]


class Table(Value):
    rows: list[Row]
    titles: dict[int, str]

    def report(self) -> list[Words]:
        lines = "".join(
            f"\n| #{r.number} {inline(self.titles[r.number][:60])} | {r.type} "
            f"| {inline(r.module) or '-'} | P{r.priority} |"
            for r in self.rows
        )
        left = sorted(self.titles.keys() - {row.number for row in self.rows})
        skipped = SKIPPED.format(numbers=", ".join(f"#{number}" for number in left))
        return [TABLE.format(rows=f"\n|---|---|---|---|{lines}"), *[skipped] * bool(left)]


class Labelled(Value):
    count: int

    def report(self) -> list[Words]:
        return [LABELLED.format(count=self.count)]


async def read_issue(run: Run, number: int) -> Discussion:
    """An issue with its latest comments."""
    async with run.forge() as forge:
        issue = await forge.get(f"/issues/{number}")
        comments = (await forge.all(f"/issues/{number}/comments"))[-MAX_COMMENTS:]
    text = "\n\n---\n".join((each["body"] or "")[:MAX_BODY_CHARS] for each in (issue, *comments))
    return Discussion(
        issue=Issue(number=number, title=issue["title"], text=text, url=issue["html_url"])
    )


async def draft_answer(run: Run, source: Source, discussion: Discussion) -> Answer:
    """An agent drafts a reply from the code. One with no real source is refused."""
    issue = discussion.issue
    task = fence(f"issue {issue.number}", f"{issue.title}\n\n{issue.text}")
    return await sourced(run, prompt("answer"), task, source.commit)


async def post_answer(run: Run, source: Source, discussion: Discussion, answer: Answer) -> Posted:
    """Post the draft as a comment."""
    body = _comment(run, source, discussion, answer)
    async with run.forge() as forge:
        return Posted(url=await forge.comment(discussion.issue.number, body, run.marker))


async def _answering(
    run: Run, source: Source, discussion: Discussion, answer: Answer
) -> list[Touch]:
    body = _comment(run, source, discussion, answer)
    return [run.writing("forge.comment", f"#{discussion.issue.number}", body, "markdown")]


def _comment(run: Run, source: Source, discussion: Discussion, answer: Answer) -> str:
    files = f"{discussion.issue.url.rsplit('/', 2)[0]}/blob/{source.commit}"
    links = (
        f"- [{inline(p.path)}:{p.line}]({files}/{quote(p.path)}#L{p.line})" for p in answer.sources
    )
    return run.public("\n".join([answer.text, "", run.say(SOURCES), *links]))


async def list_issues(run: Run) -> Backlog:
    """The newest open issues that have no label."""
    issues: list[Issue] = []
    async with run.forge() as forge:
        async for i in forge.session.items(f"/repos/{forge.slug}/issues", state="open"):
            if i["labels"] or "pull_request" in i:
                continue
            if len(issues) == MAX_ISSUES:
                return Backlog(issues=issues, more=True)
            text = (i["body"] or "")[:MAX_ISSUE_CHARS]
            issues.append(Issue(number=i["number"], title=i["title"], text=text, url=i["html_url"]))
    return Backlog(issues=issues, more=False)


async def triage(run: Run, source: Source, backlog: Backlog) -> Table:
    """An agent gives each issue a type, a module and a priority."""
    modules = list((await fingerprint(await run.tree(source.commit))).modules)
    issues = [issue.model_dump(exclude={"url"}) for issue in backlog.issues]
    task = fence("issues", json.dumps({"modules": modules, "issues": issues}, ensure_ascii=False))
    titles = {issue.number: issue.title for issue in backlog.issues}
    rows = {
        row.number: row if row.module in modules else row.model_copy(update={"module": ""})
        for row in (await run.ask(prompt("triage"), task, Sorted, source.commit)).rows
        if row.number in titles
    }
    return Table(rows=sorted(rows.values(), key=lambda r: (r.priority, r.number)), titles=titles)


async def post_labels(run: Run, table: Table) -> Labelled:
    """Add the table's labels to the issues."""
    async with run.forge() as forge:
        for row in table.rows:
            await forge.label(row.number, row.labels)
    return Labelled(count=len(table.rows))


async def _labelling(run: Run, table: Table) -> list[Touch]:
    lines = (
        f"#{r.number} {table.titles[r.number][:60]}: {', '.join(r.labels)}" for r in table.rows
    )
    return [run.writing("forge.label", "issues", "\n".join(lines))]


STEPS = (
    Step(read_issue, ("forge",)),
    Step(draft_answer, ("model",)),
    Step(post_answer, ("forge",), Tier.POST, _answering),
    Step(list_issues, ("forge",)),
    Step(triage, ("model",)),
    Step(post_labels, ("forge",), Tier.POST, _labelling),
)
