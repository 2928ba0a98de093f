"""What CI says of a commit, from GitHub Actions or Buildkite."""

import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from yarl import URL

from brain.values import Json
from brain.words import Words
from skills.github.project import Project
from skills.playbooks.run import Run
from skills.playbooks.steps import Failure

State = Literal["passed", "failed", "running", "skipped"]

ACTIONS: dict[str | None, State] = {"success": "passed", None: "running"}
ACTIONS |= dict.fromkeys(("failure", "timed_out", "startup_failure"), "failed")
BUILDKITE: dict[str, State] = {"passed": "passed", "failed": "failed"}
BUILDKITE |= dict.fromkeys(("creating", "scheduled", "running", "failing", "waiting"), "running")

REFUSED = Words("Buildkite answered {status} for {path}.", "Buildkite 对 {path} 返回 {status}。")


@dataclass(frozen=True)
class Job:
    name: str
    url: str
    log: Callable[[], Awaitable[str]]


@dataclass(frozen=True)
class Build:
    name: str
    url: str
    state: State
    failed: list[Job]


@asynccontextmanager
async def builds(run: Run, commit: str) -> AsyncIterator[list[Build]]:
    """The latest of each workflow or pipeline. Logs can be read while this is open."""
    if run.repo.manifest.ci.kind == "buildkite":
        yield await _buildkite(run, commit)
    else:
        async with run.forge() as forge:
            yield await _actions(forge, commit)


async def _actions(forge: Project, commit: str) -> list[Build]:
    newest_first = await forge.all("/actions/runs", "workflow_runs", head_sha=commit)
    found = []
    for each in {(r["workflow_id"], r["event"]): r for r in reversed(newest_first)}.values():
        state, path = ACTIONS.get(each["conclusion"], "skipped"), f"/actions/runs/{each['id']}/jobs"
        failed = [
            Job(job["name"], job["html_url"], partial(forge.session.job_log, forge.slug, job["id"]))
            for job in (await forge.all(path, "jobs") if state in ("failed", "running") else ())
            if ACTIONS.get(job["conclusion"]) == "failed"
        ]
        found.append(Build(each["name"], each["html_url"], state, failed))
    return found


async def _buildkite(run: Run, commit: str) -> list[Build]:
    ci = run.repo.manifest.ci
    token = run.credential(ci.credential, ci.api)
    organization, pipeline = str(ci.pipeline).split("/")
    assert token

    async def get(path: str) -> Any:
        url = URL(f"{ci.api}/v2/organizations/{organization}/pipelines/{pipeline}/builds{path}")
        reply = await run.kit.http.get(
            url,
            private=lambda hop: hop.origin() == url.origin(),
            headers=lambda hop: {"Accept": "application/json", **token.headers(hop)},
        )
        if reply.status != 200:
            words = REFUSED.format(status=reply.status, path=url.path)
            raise Failure("transient" if reply.status >= 429 else "blocked", words)
        return json.loads(reply.body)

    async def log(build: Json, job: Json) -> str:
        content = (await get(f"/{build['number']}/jobs/{job['id']}/log"))["content"]
        return re.sub("\x1b_bk;[^\x07]{0,100}\x07", "", content)  # a time before each line

    return [
        Build(
            pipeline,
            build["web_url"],
            BUILDKITE.get(build["state"], "skipped"),
            [
                Job(job.get("name") or job["id"], job["web_url"], partial(log, build, job))
                for job in build["jobs"]
                if job.get("state") in ("failed", "timed_out")
                if not (job.get("soft_failed") or job.get("retried"))
            ],
        )
        for build in await get(f"?commit={commit}&per_page=1")
    ]
