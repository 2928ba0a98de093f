"""Harnesses other than grok, and what holds for any of them."""

import os
import socket
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from brain import endings
from brain.events import Interrupted
from brain.people import OWNER
from brain.processes import MARKER
from brain.secrets import Secrets
from brain.threads import Threads
from brain.values import id_from
from skills.budget.ledger import Ledger
from skills.delegate.progress import Pace
from tests.delegate.rig import TEST, coding, installed, script
from tests.standins.base import until
from tests.standins.claude import call, say
from tests.standins.openai import results, tool_names


def peer(folder, how):
    line = f"exec {sys.executable} {Path(__file__).with_name('peer.py')} {how}"
    return {"program": script(folder / "peer", line)}


@pytest.mark.parametrize("agent", ["claude", "codex"])
async def test_a_black_box_hears_a_denial_and_its_result_claims_no_control(tmp_path, agent):
    async with coding(tmp_path, agent, own=peer(tmp_path, "work")) as rig:
        card = await rig.start()
        await rig.press("coding.tool", 3)
        told = await rig.outcome()
        assert "was refused. Denied by" in told and "without asking: 1" in told
        for text in card, told:
            assert "decides for itself" in text and "No sandbox" in text
        assert rig.committed() == "fixed"


@pytest.mark.parametrize(
    ("how", "why"),
    [("exit", "status 1. out of memory"), ("hang", "neither acted"), ("cut", "(max_tokens)")],
)
async def test_d1_any_bad_end_is_reported_once(tmp_path, how, why):
    own, silence = peer(tmp_path, how), 0.2 if how == "hang" else 60
    async with coding(tmp_path, "codex", own=own, delegate__silence_seconds=silence) as rig:
        await rig.start()
        if how == "cut":
            await rig.press("coding.tool", 3)
        assert why in await rig.outcome()
        await until(lambda: rig.count("codex did not finish"))
        assert not rig.processes()
        await rig.bot.quiet()
        assert (rig.count("Over."), rig.count("codex did not finish")) == (1, 1)


async def test_a_stop_at_an_open_card_closes_it_and_a_message_meanwhile_is_refused(tmp_path):
    async with coding(tmp_path, "codex", own=peer(tmp_path, "work")) as rig:
        await rig.start()
        await rig.card("coding.tool")
        rig.manage("message", "Also this")
        assert "still running" in await rig.outcome()
        rig.telegram.say(rig.telegram.OWNER, "/stop")
        await until(lambda: rig.count("codex was stopped") and not rig.processes())
        assert not any(message.buttons for message in rig.shown)


async def test_what_cannot_start_is_refused_with_its_remedy_and_no_card(tmp_path):
    async with coding(tmp_path, own={"program": "no-such-grok"}) as rig:
        cases = [
            (rig.repo, "npm install -g @xai-official/grok"),
            (tmp_path / "nowhere", "is not a git repository"),
            ("", "needs repo"),
        ]
        for number, (repo, why) in enumerate(cases, 1):
            rig.ask(call("delegate", agent="grok", task="Fix", repo=str(repo)))
            assert why in await rig.outcome(number)
        rig.claude.script(call("delegate", agent="grok", task="Fix", repo=str(rig.repo)))
        rig.telegram.say(rig.telegram.MEMBER, "fix it")
        await rig.telegram.showing(rig.telegram.MEMBER, "Over.")
        assert "Only the owner" in str(rig.claude.requests[-1]["messages"][-1])
        assert not rig.count("Approval needed") and not rig.folder.exists()


def test_an_hour_of_work_updates_its_card_a_few_dozen_times():
    pace, updates = Pace(0, 0), 0
    for second in range(3600):
        if pace.due(second):
            pace, updates = Pace(0, second), updates + 1
    assert 20 < updates < 50


@pytest.mark.skipif(
    not installed("opencode") or len(socket.if_nameindex()) > 1,
    reason="needs opencode, and a network namespace with only loopback: it goes online by itself",
)
async def test_opencode_from_a_card_through_a_denial_to_a_commit(tmp_path):
    files = {"opencode.json": '{"permission": {"bash": "allow", "edit": "allow"}}'}
    async with coding(tmp_path, "opencode", files=files) as rig:
        rig.model.aside = lambda body: not tool_names(body)
        await rig.start(
            call("read", filePath="app.txt"),
            call("grep", pattern="broken"),
            call("edit", filePath="app.txt", oldString="broken", newString="fixed"),
            call("bash", command=TEST, description="Test"),
            call("read", filePath=str(tmp_path / "output.txt")),
            call("bash", command="touch denied", description="Touch"),
            say("I fixed the app."),
        )
        await rig.press(str(tmp_path), 3)
        await rig.press("touch denied", 3)
        told = await rig.outcome()
        assert "I fixed the app." in told and "1 file changed" in told and "No sandbox" in told
        assert "without asking" not in told
        assert "broken" in results(rig.model.requests[-1])[0]
        assert rig.committed() == "fixed"
        assert not rig.processes()


async def test_a_harness_gets_its_own_proxy(tmp_path):
    program = script(tmp_path / "peer", 'echo "via $HTTPS_PROXY" >&2')
    async with coding(tmp_path, "codex", own={"program": program, "proxy": "http://p:1"}) as rig:
        await rig.start()
        assert "via http://p:1" in await rig.outcome()


@pytest.mark.parametrize("how", ["work", "cut"])
async def test_what_a_harness_reports_counts_against_the_cap_however_it_ends(tmp_path, how):
    async with coding(tmp_path, "codex", own=peer(tmp_path, how), budget__daily_usd=1) as rig:
        await rig.start()
        await rig.press("coding.tool", 3)
        await until(lambda: rig.count("spending cap"), 10)
        [spent] = [t for t in Ledger(rig.bot.home).totals("model", date.min) if t.name == "codex"]
        assert spent.usd == 2


@pytest.mark.parametrize("stopped", [True, False])
async def test_a_restart_ends_the_processes_and_the_card_that_a_crash_left(tmp_path, stopped):
    async with coding(tmp_path, "codex", own=peer(tmp_path, "work")) as rig:
        await rig.start()
        await rig.card("coding.tool")
        await rig.bot.stop()
        env = os.environ | {MARKER: id_from(str(rig.tree))}
        stray = subprocess.Popen(["sleep", "60"], env=env, start_new_session=True)
        if stopped:  # as far as a stop gets before anything follows it up
            thread = (threads := Threads(rig.bot.home, Secrets([]))).get(rig.id)
            thread.record(Interrupted(by=OWNER))
            thread.record(endings.ended(thread))
            threads.close()
        await rig.bot.start()
        await until(lambda: stray.poll() and rig.count("codex was stopped") == stopped, 10)
