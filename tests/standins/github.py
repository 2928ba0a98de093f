"""GitHub's REST API for one private repository, with paging, rate limits and redirected logs."""

import time

from aiohttp import web

from tests.standins.base import Server
from tests.standins.site import Site

REPO = "acme/app"
TOKEN = "token-for-the-stand-in"
OLD = "2020-01-01T00:00:00Z"


class GitHubApi(Server):
    def __init__(self):
        super().__init__()
        self.runs, self.pulls, self.issues = [], [], []  # newest first
        self.remaining = 5000
        self.refusals = []  # (status, headers, message) for the next requests
        self.requests = []
        self.storage = Site()  # logs are on another origin
        self.app.middlewares.append(self._guard)
        base = f"/repos/{REPO}"
        for path, handler in {
            base: self._repo,
            f"{base}/actions/workflows": self._workflows,
            f"{base}/actions/workflows/{{id}}/runs": self._runs,
            f"{base}/actions/runs/{{id}}/jobs": self._jobs,
            f"{base}/actions/jobs/{{id}}/logs": self._log,
            f"{base}/pulls": self._pulls,
            f"{base}/issues": self._issues,
            "/search/issues": self._search,
        }.items():
            self.app.router.add_get(path, handler)

    async def __aenter__(self):
        await self.storage.__aenter__()
        return await super().__aenter__()

    async def __aexit__(self, *_):
        await self.storage.__aexit__()
        await super().__aexit__()

    def run(self, conclusion, workflow=1, log=None, **fields):
        number = len(self.runs) + 1
        if log:
            self.storage.pages[f"/{number}"] = {"text": log}
        run = {"id": number, "workflow_id": workflow, "conclusion": conclusion, "event": "push"}
        run |= {"head_branch": "main", "html_url": f"{self.url}/runs/{number}", "run_attempt": 1}
        self.runs.insert(0, run | fields)

    def issue(self, title, **fields):
        number = len(self.issues) + 1
        issue = {"number": number, "title": title, "state": "open", "body": None}
        self.issues.insert(0, issue | {"html_url": f"{self.url}/{number}"} | fields)

    def pull(self, title, **fields):
        self.issue(title, pull_request={})
        pull = {"draft": False, "created_at": OLD, "requested_reviewers": [], "requested_teams": []}
        self.pulls.insert(0, self.issues[0] | pull | fields)

    @web.middleware
    async def _guard(self, request, handler):
        self.requests.append(request.path)
        given = request.headers.get("Authorization", "")
        if self.refusals:
            status, headers, message = self.refusals.pop(0)
        elif not self.remaining:
            reset = str(int(time.time()) + 1800)
            status, message = 403, "API rate limit exceeded"
            headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset}
        elif given not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            status, headers, message = (401, {}, "Bad credentials") if given else (404, {}, "")
        else:
            self.remaining -= 1
            return await handler(request)
        return web.json_response({"message": message}, status=status, headers=headers)

    def _page(self, request, items, key=None):
        size = min(int(request.query.get("per_page", 30)), 100)
        page = int(request.query.get("page", 1))
        part, headers = items[(page - 1) * size : page * size], {}
        if page * size < len(items):
            headers["Link"] = f'<{request.url.update_query(page=page + 1)}>; rel="next"'
        body = {"total_count": len(items), key: part} if key else part
        return web.json_response(body, headers=headers)

    async def _repo(self, request):
        return web.json_response({"default_branch": "main"})

    async def _workflows(self, request):
        ids = sorted({run["workflow_id"] for run in self.runs})
        listed = [{"id": n, "name": f"flow{n}", "state": "active"} for n in ids]
        return self._page(request, listed, "workflows")

    async def _runs(self, request):
        wanted = int(request.match_info["id"]), request.query["branch"]
        runs = [run for run in self.runs if (run["workflow_id"], run["head_branch"]) == wanted]
        return self._page(request, runs, "workflow_runs")

    async def _jobs(self, request):
        failed = {"id": int(request.match_info["id"]), "name": "test", "conclusion": "failure"}
        passed = {"id": 0, "name": "lint", "conclusion": "success"}
        return self._page(request, [passed, failed], "jobs")

    async def _log(self, request):
        if (path := f"/{request.match_info['id']}") not in self.storage.pages:
            raise web.HTTPGone
        raise web.HTTPFound(self.storage.url + path)

    async def _pulls(self, request):
        return self._page(request, [pull for pull in self.pulls if pull["state"] == "open"])

    async def _issues(self, request):
        state = request.query.get("state", "open")
        return self._page(request, [i for i in self.issues if state in ("all", i["state"])])

    async def _search(self, request):
        assert {f"repo:{REPO}", "is:pr", "review:none"} <= set(request.query["q"].split())
        return self._page(request, [p for p in self.pulls if not p.get("reviewed")], "items")
