import pytest
from aiohttp import web

from approvals.credentials import Credential
from tests.skills.watching import Watch
from tests.standins.github import REPO, TOKEN, GitHubApi


@pytest.fixture
async def api():
    async with GitHubApi() as api:
        yield api


def watching(home, api, kind, token=TOKEN, host=None):
    watch = Watch(home, {"kind": kind, "repo": REPO, "api": api.url, "credential": "hub"})
    watch.vault.add(Credential(name="hub", env="GH", value=token, hosts=[host or api.url]))
    return watch


async def test_failing_ci_comes_with_its_log_once_and_resolves_on_a_pass(tmp_path, api):
    watch = watching(tmp_path, api, "github_ci")
    api.run("failure", log=f"AssertionError: 1 != 2 {TOKEN}")
    api.run("cancelled")
    api.run("success", event="pull_request")
    api.run("success", head_branch="other")
    for _ in range(120):
        api.run("success", workflow=2)
    assert await watch.run() == ["new: flow1 fails on main: test"]
    assert await watch.run() == []
    assert watch.evidence == "== test\nAssertionError: 1 != 2 [secret]"
    assert [request.headers.get("Authorization") for request in api.storage.requests] == [None]
    api.run("success")
    assert await watch.run() == ["resolved: flow1 fails on main: test"]


async def test_an_expired_log_does_not_hide_the_failure(tmp_path, api):
    api.run("timed_out")
    watch = watching(tmp_path, api, "github_ci")
    assert await watch.run() == ["new: flow1 fails on main: test"] and "410" in watch.evidence


async def test_a_log_that_breaks_off_does_not_hide_the_failure(tmp_path, api):
    async def broken(request):
        response = web.StreamResponse(headers={"Content-Length": "1000"})
        await response.prepare(request)
        request.transport.close()
        return response

    api.run("failure")
    api.storage.pages["/1"] = broken
    watch = watching(tmp_path, api, "github_ci")
    assert await watch.run() == ["new: flow1 fails on main: test"]
    assert "could not be reached" in watch.evidence


async def test_waiting_pull_requests_are_found_on_every_page(tmp_path, api):
    api.pull("unseen")
    api.pull("asked again", reviewed=True, requested_reviewers=[{"login": "a"}])
    api.pull("draft", draft=True)
    api.pull("young", created_at="2999-01-01T00:00:00Z")
    for _ in range(150):
        api.pull("reviewed", reviewed=True)
    assert await watching(tmp_path, api, "github_prs").run() == [
        "new: #2 waits for review: asked again",
        "new: #1 waits for review: unseen",
    ]


async def test_each_new_issue_is_told_once(tmp_path, api):
    watch = watching(tmp_path, api, "github_issues")
    api.issue("before")
    assert await watch.run() == []
    api.pull("no issue")
    api.issue("spam", state="closed")
    for _ in range(130):
        api.issue("bug")
    told = await watch.run()
    assert len(told) == 130 and told[-1] == "new: New issue #4: bug"
    assert await watch.run() == []


@pytest.mark.parametrize("refusal", [None, (403, {}, "secondary rate limit"), (429, {}, "")])
async def test_nothing_is_asked_while_a_rate_limit_lasts(tmp_path, api, refusal):
    api.remaining, api.refusals = (5000, [refusal]) if refusal else (0, [])
    watch = watching(tmp_path, api, "github_ci")
    assert (await watch.run())[0].startswith("new: Cannot check: GitHub's rate limit")
    assert await watch.run() == [] and len(api.requests) == 1


async def test_a_short_limit_and_one_server_error_are_waited_out(tmp_path, api):
    api.refusals = [(429, {"retry-after": "0"}, ""), (502, {}, "")]
    assert await watching(tmp_path, api, "github_issues").run() == []
    assert len(api.requests) == 3


async def test_a_bad_token_is_named_as_the_cause(tmp_path, api):
    [told] = await watching(tmp_path, api, "github_prs", token="expired-token").run()
    assert "Cannot check" in told and "token is wrong" in told


async def test_a_token_bound_to_another_host_is_not_sent(tmp_path, api):
    [told] = await watching(tmp_path, api, "github_prs", host=api.storage.url).run()
    assert "is not sent to" in told and api.requests == []
