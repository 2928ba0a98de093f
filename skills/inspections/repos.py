"""Checks of a GitHub repository: failing CI, pull requests that wait, and new issues."""

from datetime import datetime, timedelta

from brain.values import Json, now
from brain.words import Problem, Words
from skills.github.client import Session
from skills.inspections.checks import CiCheck, IssuesCheck, ReviewsCheck
from skills.inspections.findings import Reading, Symptom

FAILURES = ("failure", "timed_out", "startup_failure")
MAX_LOGS = 2  # of one run: the jobs of a matrix fail alike
MAX_ISSUES = 200

FAILING = Words("{workflow} fails on {branch}: {jobs}", "{workflow} 在 {branch} 上失败：{jobs}")
WAITING = Words("#{number} waits for review: {title}", "#{number} 等待评审：{title}")
OPENED = Words("New issue #{number}: {title}", "新 issue #{number}：{title}")
MORE = Words("More issues were opened than are listed.", "还有更多新 issue 未列出。")


async def failing_ci(check: CiCheck, github: Session, cursor: Json) -> Reading:
    """Asks for each workflow, or a busy one would push a failing one out of the list."""
    base = f"/repos/{check.repo}"
    branch = check.branch or (await github.get(base))["default_branch"]
    symptoms, read = [], []
    async for workflow in github.items(f"{base}/actions/workflows", "workflows"):
        path = f"{base}/actions/workflows/{workflow['id']}/runs"
        run = workflow["state"] == "active" and await _last_verdict(github, path, branch)
        if not run or run["conclusion"] not in FAILURES:
            continue
        listed = github.items(f"{base}/actions/runs/{run['id']}/jobs", "jobs")
        jobs = [job async for job in listed if job["conclusion"] in FAILURES]
        names = ", ".join(sorted(job["name"] for job in jobs)) or run["conclusion"]
        read.append(attempt := f"{run['id']}.{run.get('run_attempt', 1)}")
        unread = [] if attempt in cursor.get("read", ()) else jobs[:MAX_LOGS]
        symptoms.append(
            Symptom(
                summary=FAILING.format(workflow=workflow["name"], branch=branch, jobs=names),
                subject=str(workflow["id"]),
                cause=names,
                evidence="\n".join([await _log(github, check.repo, job) for job in unread]),
                url=run["html_url"],
            )
        )
    return Reading(symptoms=tuple(symptoms), cursor={"read": read})


async def _last_verdict(github: Session, path: str, branch: str) -> Json | None:
    """A cancelled run says nothing, and a fork's pull request may have a branch of this name."""
    runs = (await github.get(path, branch=branch, status="completed", per_page=30))["workflow_runs"]
    decided = (run for run in runs if run["conclusion"] in ("success", *FAILURES))
    return next((run for run in decided if not run["event"].startswith("pull_request")), None)


async def _log(github: Session, repo: str, job: Json) -> str:
    try:
        return f"== {job['name']}\n{await github.job_log(repo, job['id'])}"
    except Problem as problem:
        return f"== {job['name']}\nNo log. {problem}"


async def waiting_reviews(check: ReviewsCheck, github: Session) -> Reading:
    """Those with a review request outstanding, and those that nobody has reviewed."""
    query = f"repo:{check.repo} is:pr is:open draft:false review:none"
    pulls = [pull async for pull in github.items(f"/repos/{check.repo}/pulls", state="open")]
    unreviewed = {item["number"] async for item in github.items("/search/issues", "items", q=query)}
    old = now() - timedelta(hours=check.hours)
    symptoms = tuple(
        Symptom(
            summary=WAITING.format(number=pull["number"], title=pull["title"]),
            subject=str(pull["number"]),
            url=pull["html_url"],
        )
        for pull in pulls
        if not pull["draft"] and datetime.fromisoformat(pull["created_at"]) <= old
        if pull["requested_reviewers"] or pull["requested_teams"] or pull["number"] in unreviewed
    )
    return Reading(symptoms=symptoms, value=len(symptoms))


async def new_issues(check: IssuesCheck, github: Session, cursor: Json) -> Reading:
    """The first run only notes the latest number."""
    latest = cursor.get("latest", 0)
    symptoms: list[Symptom] = []
    path = f"/repos/{check.repo}/issues"
    async for issue in github.items(path, state="all", sort="created", direction="desc"):
        latest = max(latest, issue["number"])
        if not cursor or issue["number"] <= cursor["latest"]:
            break
        if len(symptoms) == MAX_ISSUES:
            symptoms.append(Symptom(summary=MORE, nature="news"))
            break
        if issue["state"] == "open" and "pull_request" not in issue:
            symptoms.append(
                Symptom(
                    summary=OPENED.format(number=issue["number"], title=issue["title"]),
                    subject=str(issue["number"]),
                    evidence=issue.get("body") or "",
                    url=issue["html_url"],
                    nature="news",
                )
            )
    return Reading(symptoms=tuple(symptoms), cursor={"latest": latest})
