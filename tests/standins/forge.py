"""GitHub with a real git repository behind it and the writes that playbooks make; and Buildkite."""

import asyncio
import base64
import os
import re
import subprocess

from aiohttp import web

from tests.standins.base import Server
from tests.standins.github import REPO, TOKEN, GitHubApi

BUILDKITE_TOKEN = "buildkite-token-for-the-stand-in"


class Forge(GitHubApi):
    """`folder` is a bare repository, served by git's own HTTP backend at `git_url`."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.writes = []  # (kind, content) of every write that took effect
        self.after_write = None  # awaited before the answer is sent
        self.after_push = "success"  # CI's conclusion for a pushed commit
        self.posts = {}  # comments and reviews, by path
        base = f"/repos/{REPO}"
        self.app.router.add_route("*", "/git/{path:.*}", self._git)
        self.app.router.add_get(f"{base}/actions/runs", self._runs_of_commit)
        self.app.router.add_get(f"{base}/pulls/{{n}}", self._pull)
        self.app.router.add_get(f"{base}/issues/{{n}}", self._issue)
        self.app.router.add_post(f"{base}/pulls", self._open_pull)
        self.app.router.add_post(f"{base}/issues/{{n}}/labels", self._label)
        for path in "issues/{n}/comments", "pulls/{n}/reviews":
            self.app.router.add_route("*", f"{base}/{path}", self._posts)

    @property
    def git_url(self):
        return f"{self.url}/git/{self.folder.name}"

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.folder, text=True).strip()

    def issue(self, title, **fields):
        link = f"{self.url}/{REPO}/issues/{len(self.issues) + 1}"
        super().issue(title, **{"labels": [], "html_url": link} | fields)

    def pull_from(self, branch, title="Add discounts", fork=False, **fields):
        head = {"ref": branch, "repo": {"id": 1 + fork}}
        base = {"ref": "main", "sha": self.git("rev-parse", "main"), "repo": {"id": 1}}
        self.pull(title, head=head, base=base, **fields)
        self.git("update-ref", f"refs/pull/{len(self.issues)}/head", branch)

    def build(self, branch, conclusion, *logs):
        """A workflow run for each log."""
        for workflow, log in enumerate(logs or [None], 1):
            sha = self.git("rev-parse", branch)
            self.run(conclusion, workflow, log, head_sha=sha, name=f"flow{workflow}")

    async def _wrote(self, kind, content):
        self.writes.append((kind, content))
        if self.after_write:
            await asyncio.shield(self.after_write())

    @web.middleware
    async def _guard(self, request, handler):
        if not request.path.startswith("/git/"):
            return await GitHubApi._guard(self, request, handler)
        login = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        if request.headers.get("Authorization") != f"Basic {login}":
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Basic"})
        return await handler(request)

    async def _git(self, request):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.folder.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "owner",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": f"/{request.match_info['path']}",
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        given = await request.read()
        ran = subprocess.run(
            ["git", "http-backend"], env=env, input=given, capture_output=True, check=True
        )
        head, _, body = ran.stdout.partition(b"\r\n\r\n")
        if pushed := re.search(rb"ok refs/heads/(\S+)", body):
            self.build(pushed[1].decode(), self.after_push)
            await self._wrote("push", pushed[1].decode())
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return web.Response(
            body=body, status=int(headers.get("Status", "200")[:3]), headers=headers
        )

    def _find(self, items, request):
        for item in items:
            if item["number"] == int(request.match_info["n"]):
                return item
        raise web.HTTPNotFound

    async def _pull(self, request):
        return web.json_response(self._find(self.pulls, request))

    async def _issue(self, request):
        return web.json_response(self._find(self.issues, request))

    async def _pulls(self, request):
        branch = request.query["head"].removeprefix("acme:")
        return self._page(request, [pull for pull in self.pulls if pull["head"]["ref"] == branch])

    async def _runs_of_commit(self, request):
        runs = [run for run in self.runs if run["head_sha"] == request.query["head_sha"]]
        return self._page(request, runs, "workflow_runs")

    async def _jobs(self, request):
        id = int(request.match_info["id"])
        job = {"id": id, "name": f"test{id}", "conclusion": "failure", "html_url": self.url}
        return self._page(request, [job | {"name": "lint", "conclusion": "success"}, job], "jobs")

    async def _open_pull(self, request):
        given = await request.json()
        if any(pull["head"]["ref"] == given["head"] for pull in self.pulls):
            raise web.HTTPUnprocessableEntity(text="A pull request already exists")
        self.pull_from(given["head"], given["title"], draft=given["draft"])
        await self._wrote("pull", given)
        return web.json_response(self.pulls[0], status=201)

    async def _label(self, request):
        issue, labels = self._find(self.issues, request), (await request.json())["labels"]
        issue["labels"] += [{"name": name} for name in labels]
        await self._wrote("labels", {issue["number"]: labels})
        return web.json_response(issue["labels"])

    async def _posts(self, request):
        posts = self.posts.setdefault(request.path, [])
        if request.method == "GET":
            return self._page(request, posts)
        given = await request.json()
        if len(given["body"]) > 65_536:
            raise web.HTTPUnprocessableEntity(text="Body is too long")
        for comment in given.get("comments", ()):
            diff = self.git("diff", f"main...{given['commit_id']}", "--", comment["path"])
            hunks = re.findall(r"(?m)^@@ \S+ \+(\d+),?(\d*)", diff)
            if not any(0 <= comment["line"] - int(at) < int(size or 1) for at, size in hunks):
                raise web.HTTPUnprocessableEntity(text="Line could not be resolved")
        posts.append(given | {"html_url": f"{self.url}/posted/{len(posts) + 1}"})
        await self._wrote(request.path.rpartition("/")[2], given)
        return web.json_response(posts[-1], status=201)


class Buildkite(Server):
    """One pipeline, acme/app. `builds` maps a commit to its jobs, each with its `log`."""

    def __init__(self):
        super().__init__()
        self.builds = {}
        base = "/v2/organizations/acme/pipelines/app/builds"
        self.app.router.add_get(base, self._builds)
        self.app.router.add_get(f"{base}/{{commit}}/jobs/{{id}}/log", self._log)

    def _admit(self, request):
        if request.headers.get("Authorization") != f"Bearer {BUILDKITE_TOKEN}":
            raise web.HTTPUnauthorized

    async def _builds(self, request):
        self._admit(request)
        commit = request.query["commit"]
        jobs = [{"id": str(n), "web_url": self.url} | j for n, j in enumerate(self.builds[commit])]
        jobs.append({"id": "wait", "type": "waiter"})
        build = {"number": commit, "state": "failed", "web_url": self.url, "jobs": jobs}
        return web.json_response([build])

    async def _log(self, request):
        self._admit(request)
        job = self.builds[request.match_info["commit"]][int(request.match_info["id"])]
        lines = (f"\x1b_bk;t=1700000000000\x07{line}\r\n" for line in job["log"].splitlines())
        return web.json_response({"content": "".join(lines)})
