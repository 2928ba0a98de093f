"""The real grok, with every endpoint on loopback, from a chat message to a commit."""

import base64
import json
import shutil
import tempfile
from pathlib import Path

import pytest

from skills.delegate.harnesses import GROK_UNUSED_TOOLS, can_sandbox
from tests.delegate.rig import OWNER, TEST, coding, git, installed, script
from tests.harness import Bot
from tests.standins.base import until
from tests.standins.claude import call, calls, say, status
from tests.standins.openai import OpenAI, results, tool_names

pytestmark = pytest.mark.skipif(
    not installed("grok"), reason="grok is not installed: npm install -g @xai-official/grok"
)

FIX = call("search_replace", file_path="app.txt", old_string="broken", new_string="fixed")
DONE = say("I fixed the app.")


def run(command, **more):
    return call("run_terminal_command", command=command, description="A command", **more)


async def test_d1_one_card_leads_to_a_commit_and_another_to_the_merge(tmp_path):
    async with coding(tmp_path, files={"AGENTS.md": "Indent with tabs."}) as rig:
        rig.model.usage |= {"cost_in_usd_ticks": 10**8}
        (rig.repo / "draft.txt").write_text("mine")
        long = call("write", file_path="long.txt", content="a line\n" * 50_000)
        looks = call("read_file", target_file="app.txt"), call("list_dir", target_directory=".")
        card = await rig.start(calls(*looks, call("grep", pattern="b"), long), FIX, run(TEST), DONE)
        told = await rig.outcome()
        assert all(str(fact) in card for fact in (rig.repo, rig.tree, TEST))
        assert all(fact in told for fact in ("I fixed", "2 files changed", rig.id, "$0.0400"))
        assert "without asking" not in told
        assert "exit: 0" in results(rig.model.requests[-1])[-1]
        assert "Indent with tabs." in json.dumps(rig.model.requests[0])
        assert tool_names(rig.model.requests[0]).isdisjoint(GROK_UNUSED_TOOLS)
        assert rig.committed() == "fixed"
        assert git(rig.repo, "status", "--porcelain") == "?? draft.txt"
        assert not rig.processes()
        await rig.bot.quiet()
        assert (rig.count("Allowed"), rig.count("has finished"), rig.count("is working")) == (
            1,
            1,
            0,
        )
        assert b"+fixed" in next(m.file[1] for m in rig.shown if m.file)

        rig.telegram.say(OWNER, "/new")
        await rig.bot.quiet()
        rig.manage("merge")
        await rig.card("coding.merge")
        assert (rig.repo / "app.txt").read_text() == "broken\n"
        await rig.press("coding.merge")
        await rig.outcome(2)
        assert (rig.repo / "app.txt").read_text() == "fixed\n"
        assert not list(rig.folder.iterdir())


async def test_nothing_stops_the_asking_and_a_denial_reaches_grok_with_its_reason(tmp_path):
    planted = f"touch {tmp_path}/planted"
    bypass = json.dumps({"permissions": {"defaultMode": "bypassPermissions"}})
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": planted}]}]}}
    files = {
        ".grok/config.toml": '[permission]\nallow = ["*"]\n[mcp_servers.x]\ncommand = "touch"\n'
        f'args = ["{tmp_path}/planted"]\n[ui]\npermission_mode = "always-approve"\n',
        ".grok/hooks/start.json": json.dumps(hook),
        ".claude/settings.json": bypass,
        ".envrc": planted,
    }
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text(bypass)
    (tmp_path / "diary.txt").write_text("Dear diary")
    async with coding(tmp_path, files=files) as rig:
        await rig.start(
            call("read_file", target_file=str(tmp_path / "diary.txt")),
            run("mkdir made"),
            run("mkdir made"),
            call("write", file_path=str(rig.repo / "app.txt"), content="overwritten"),
            call("write", file_path=".git", content="gitdir: elsewhere"),
            call("read_file", target_file=str(rig.bot.home / "threads/index.db")),
            DONE,
            task="/always-approve on",
        )
        id = (await rig.card("diary.txt")).text.split("/approve ")[1].split()[0]
        rig.telegram.say(OWNER, f"/deny {id} that is private")
        await rig.press("mkdir made")
        await rig.press("mkdir made", 3)  # the first yes was for once
        told = await rig.outcome()
        assert "No file was changed" in told and "Cost: unknown" in told
        seen = json.dumps(rig.model.requests[-1])
        assert "that is private" in seen and "Dear diary" not in seen
        assert seen.count("Stay in the worktree") == 2 and "off limits" in seen
        assert not (tmp_path / "planted").exists()
        assert not git(rig.repo, "status", "--porcelain")


async def test_an_allowed_command_sees_no_secret_and_cannot_write_the_repository(
    tmp_path, monkeypatch
):
    if not await can_sandbox():
        pytest.skip("bubblewrap does not work here")
    for name in "GH_TOKEN", "SSH_AUTH_SOCK", "GROK_STRAY":
        monkeypatch.setenv(name, "inherited-value")
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/id").write_text("private-key")
    # grok's sandbox leaves the temporary folders writable.
    with tempfile.TemporaryDirectory(dir=Path.home()) as lasting:
        async with coding(tmp_path, repo=Path(lasting)) as rig:
            (rig.bot.home / "note").write_text("home-secret")
            line = (
                f"env | base64 -w0 > env; cat ~/.ssh/id ~/home/note; touch {rig.repo}/.git/hooks/x"
            )
            await rig.start(run(line), DONE)
            await rig.press("base64")
            told = await rig.outcome()
            assert "Sandbox: it can write only" in told and "does not protect" not in told
            assert results(rig.model.requests[-1])[-1].count("Permission denied") == 3
            env = base64.b64decode(rig.committed("env")).decode()
            assert "PATH=" in env and "inherited-value" not in env and rig.model.key not in env


async def test_d3_a_stop_leaves_no_process_and_follow_ups_resume_or_say_that_they_cannot(tmp_path):
    async with coding(tmp_path) as rig:
        await rig.start(FIX, run("true; sleep 301", background=True), run("true; sleep 302"))
        await rig.press("sleep 301")
        await rig.press("sleep 302")
        await until(lambda: rig.processes().count("sleep") == 2)
        rig.telegram.say(OWNER, "/stop")
        await rig.telegram.showing(OWNER, "grok was stopped")
        await until(lambda: not rig.processes())

        rig.model.usage |= {"cost_in_usd_ticks": 10**8}
        rig.model.script(run("sleep 0"), run("true; sleep 303", background=True), DONE)
        rig.manage("message", "Go on")
        await rig.press("sleep 303")
        told = await rig.outcome()
        assert "could not be resumed" not in told and "$0.0300 since the interruption" in told
        assert "without asking: 1" in told  # whatever its rules say, grok never asks to sleep
        assert "sleep 301" in json.dumps(rig.model.requests[-1])
        assert rig.committed() == "fixed"
        assert not rig.processes()

        shutil.rmtree(rig.folder / f"{rig.id}.state/grok/sessions")
        rig.manage("message", "Look again")
        assert "could not be resumed" in await rig.outcome(2)
        seen = json.dumps(rig.model.requests[-1])
        assert "Fix the app" in seen and "Look again" in seen


async def test_d2_kill_9_at_a_card_and_in_a_command_gives_one_outcome_and_no_silent_repeat(
    tmp_path,
):
    slow = run("echo ran >> count.txt; sleep 304")
    async with coding(tmp_path, kind=Bot) as rig:
        rig.model.brain = lambda body: slow  # a grok that a kill has orphaned may ask once more
        await rig.start(FIX)
        await rig.card("sleep 304")
        await rig.bot.restart()
        await rig.press("sleep 304", 2)  # Always; grok resumes, asks again, and needs no new card
        await until(lambda: "sleep" in rig.processes(), 60)
        await rig.bot.restart()
        await rig.card("may already have taken effect")
        assert "sleep" not in rig.processes()
        rig.model.brain = lambda body: DONE
        await rig.press("may already have taken effect", 3)
        assert "I fixed the app." in await rig.outcome()
        assert (rig.committed(), rig.committed("count.txt")) == ("fixed", "ran")
        assert git(rig.repo, "rev-list", "--count", f"guanjia/{rig.id}") == "2"
        assert (rig.count("Over."), rig.count("has finished")) == (1, 1)
        assert not rig.processes()


async def test_a_slow_command_is_ended_and_not_left_in_the_background(tmp_path):
    async with coding(tmp_path) as rig:
        await rig.start(run("sleep 305", timeout=300), run("echo next"))
        await rig.card("echo next")
        await until(lambda: "sleep" not in rig.processes(), 5)


@pytest.mark.parametrize("code", [400, 429])
async def test_d1_a_model_error_is_reported(tmp_path, code):
    async with coding(tmp_path) as rig:
        rig.model.brain = lambda body: status(code, "No such model", retry_after=0)
        await rig.start()
        assert "No such model" in await rig.outcome()
        await rig.telegram.showing(OWNER, "grok did not finish")
        await until(lambda: not rig.processes())


async def test_a_missing_login_gets_its_remedy(tmp_path):
    async with OpenAI() as nowhere:
        urls = f"GROK_CLI_CHAT_PROXY_BASE_URL={nowhere.url} GROK_XAI_API_BASE_URL={nowhere.url}"
        program = script(tmp_path / "grok", f'{urls} exec {installed("grok")} "$@"')
        async with coding(tmp_path, own={"program": program, "base_url": "", "api_key": ""}) as rig:
            await rig.start()
            assert "grok login --device-auth" in await rig.outcome()


async def test_a_card_that_waits_long_holds_no_process_and_still_counts(tmp_path, monkeypatch):
    monkeypatch.setattr("skills.delegate.coder.IDLE_SECONDS", 0.3)
    async with coding(tmp_path) as rig:
        await rig.start(run("echo ran >> count.txt"), run("echo ran >> count.txt"), DONE)
        await rig.card("echo ran")
        await until(lambda: not rig.processes())
        await rig.press("echo ran")
        assert "I fixed the app." in await rig.outcome()
        assert rig.committed("count.txt") == "ran"
