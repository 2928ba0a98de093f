import asyncio
import os
import pty
from unittest import mock

import pytest

from approvals.credentials import Credential
from brain.context import CHAT
from brain.secrets import Secrets
from skills.repos.fixes import record_fix
from skills.repos.manifest import Manifest, Registry
from tests.delegate.rig import git, installed
from tests.harness import Bot
from tests.playbooks.shop import FLAKY, OWNER, RED, shop_in
from tests.standins.base import until
from tests.standins.claude import call, results, say
from tests.standins.forge import BUILDKITE_TOKEN, Buildkite
from tests.standins.github import TOKEN
from tests.standins.openai import OpenAI
from tests.standins.telegram import Telegram
from tests.support import context_in


async def test_a_chat_gets_a_question_or_a_plan_of_its_own_that_reads(tmp_path):
    def explore(body):
        if results(body):
            assert "int(cents" in results(body)[0]
            return answer
        return call("read_file", path=str(next(tmp_path.glob("home-coding/runs/*/*/shop/*.py"))))

    async with shop_in(tmp_path) as shop:
        assert "Ask the person" in await shop.told(name="pr-review")
        assert "Repositories: shop" in await shop.told()
        for parent, may_start in (CHAT, True), ("a job's thread", False):
            context = context_in(shop.bot.home, job="nightly", parent=parent)
            offered = [tool.name for tools in shop.bot.house.tools for tool in tools(context)]
            assert ("playbook" in offered) == may_start
        answer, shop.answers["Answer the question"] = shop.answers["Answer the question"], explore
        given = {"source": "$pinned", "question": "Where is tax added?"}
        shop.ask(
            steps=[
                {"id": "pinned", "use": "checkout"},
                {"id": "a", "use": "explore", "with": given},
            ]
        )
        assert "shop/price.py:2" in await shop.finish() and not shop.cards
        assert "In total()" in await shop.told(name="nothing") + str(shop.claude.requests[-1])


async def test_a_lacking_capability_is_a_gap_and_a_past_fix_is_recalled(tmp_path):
    async with shop_in(tmp_path) as shop:
        shop.forge.build("discount", "failure", RED.format(11), None)
        shop.forge.refusals.append((502, {}, "Bad gateway"))
        shop.configure(test="", push={"allow": False})
        before = git(shop.checkout, "for-each-ref"), sorted(shop.checkout.rglob("*"))
        report = await shop.run("pr-debug", pr=1, fix=True)
        assert ": done" in report and "no log was read: test2" in report
        assert "tests: The manifest has no test command" in report
        assert "pushed: The manifest does not allow pushes" in report and not shop.writes

        shop.configure(push={"allow": True})
        shop.forge.after_push = "failure"
        shop.ask(resume=shop.journal.stem)
        assert "CI failed" in await shop.finish(2) and len(shop.tasks) == 1

        shop.forge.build("main", "failure", RED.format(57))
        report = await shop.run("pr-debug", fix=True, agent="explore")
        assert "is no coding agent" in report and "fixed before" not in report  # CI failed on it
        record_fix(Registry(shop.bot.home).get("shop"), RED.format(11)[29:], "Round.", Secrets())
        assert "fixed before" in await shop.run("pr-debug")
        assert (git(shop.checkout, "for-each-ref"), sorted(shop.checkout.rglob("*"))) == before
        assert shop.bot.stored().count(TOKEN) == 1  # in the vault


async def test_buildkite_logs_are_read_without_soft_or_retried_failures(tmp_path):
    async with shop_in(tmp_path) as shop, Buildkite() as kite:
        token = Credential(name="bk", value=BUILDKITE_TOKEN, env="BK", hosts=(kite.url,))
        shop.bot.house.vault.add(token)
        ci = {"kind": "buildkite", "pipeline": "acme/app", "api": kite.url, "credential": "bk"}
        shop.configure(ci=ci | {"flakes": ["test_mirror"]})
        kite.builds[shop.forge.git("rev-parse", "main")] = [
            {"name": "unit", "state": "failed", "log": "FAILED test_total - assert 10 == 11"},
            {"name": "network", "state": "timed_out", "log": FLAKY},
            {"name": "advisory", "state": "failed", "soft_failed": True},
            {"name": "first try", "state": "failed", "retried": True},
        ]
        report = await shop.run("pr-debug")
        assert "unit\nFAILED test_total" in report.replace("\n\n", "\n")
        assert "known flakes: network" in report and "advisory" not in report


async def test_a_group_needs_the_repository_shared_and_the_owner_hears_of_a_block(tmp_path):
    async with shop_in(tmp_path) as shop:
        member, group, telegram = Telegram.MEMBER, Telegram.GROUP, shop.telegram
        shop.ask(member, group, name="issue-answer", repo="shop", params={"issue": 2})
        await telegram.showing(group, "Over.")
        assert "no repository 'shop'" in results(shop.claude.requests[-1])[0]

        shop.configure(shared_with=[f"telegram:{group}"])
        shop.ask(member, group, name="issue-answer", params={"issue": 2, "post": True})
        card = await telegram.card(group)
        assert "Only the owner" in await telegram.press(Telegram.APPROVER, card, 0)
        await telegram.press(OWNER, card, 3)
        await until(lambda: shop.reports(group))

        shop.ask(member, group, name="repo-rebase")
        assert "no rebase command" in (await telegram.showing(OWNER, "needs you")).text
        assert not shop.writes


async def test_stop_reaches_the_agents_and_the_run_can_be_resumed(tmp_path):
    async with shop_in(tmp_path) as shop:
        answer = shop.answers["maintainer's reply"]
        shop.answers["maintainer's reply"] = say("Never.", delay=60)
        shop.ask(name="issue-answer", params={"issue": 2})
        await until(lambda: "Draft a maintainer" in str(shop.claude.requests))
        shop.telegram.say(OWNER, "/stop")
        await until(lambda: not shop.bot.house.hub.running)
        stopped, copies = shop.journal.stem, tmp_path / "home-coding/runs"
        assert any(copies.iterdir())
        await shop.run("pr-debug")
        assert not any(copies.iterdir())  # the next run to end has cleared up
        shop.answers["maintainer's reply"] = answer
        shop.ask(resume=stopped)
        assert "It truncates." in await shop.finish(2)
        assert shop.forge.requests.count("/repos/acme/app/issues/2") == 1


async def test_the_command_exits_3_at_a_card_or_the_cap_and_goes_on_at_a_keyboard(tmp_path):
    async with shop_in(tmp_path) as shop:  # while the bot runs
        waiting = await shop.bot.cli("playbook", "run", "issue-answer", "issue=2", "post=yes")
        assert waiting.status == 3 and "It truncates." in waiting.out and not shop.writes
        with mock.patch.dict(shop.bot.env, GUANJIA_BUDGET__DAILY_USD="0.000001"):
            capped = await shop.bot.cli("playbook", "run", "issue-triage")
        assert capped.status == 3 and "spending cap is reached" in capped.out

        keyboard, terminal = pty.openpty()
        pipe, run = asyncio.subprocess.PIPE, waiting.err.split()[-1]
        process = await shop.bot._spawn("playbook", "resume", run, stdin=terminal, stdout=pipe)
        os.write(keyboard, b"what?\n1\n")
        out = (await process.communicate())[0].decode()
        os.close(keyboard)
        os.close(terminal)
        assert process.returncode == 0 and "forge.comment" in out and "Posted" in out
        assert shop.writes == ["comments"] and not shop.shown


async def test_the_command_needs_no_model_and_tells_a_mistake_from_a_block(tmp_path):
    bot = Bot(tmp_path, language="zh")
    Registry(bot.home).add("shop", Manifest(path=tmp_path))
    unclear = await bot.cli("playbook", "run", "pr-review")
    assert unclear.status == 2 and "需要参数 pr" in unclear.err
    blocked = await bot.cli("playbook", "run", "repo-rebase", "--json")
    assert (blocked.status, blocked.json["state"]) == (3, "blocked")
    note = bot.home / "playbooks/escalations" / f"{blocked.json['run']}.md"
    assert "没有变基命令" in blocked.json["report"] and "没有变基命令" in note.read_text()


@pytest.mark.skipif(not installed("grok"), reason="grok-build is not installed")
async def test_the_real_grok_mends_red_ci(tmp_path):
    async with OpenAI() as model:
        grok = {"program": installed("grok"), "base_url": f"{model.url}/v1", "api_key": model.key}
        settings = {f"delegate__grok__{k}": v for k, v in (grok | {"model": "mock"}).items()}
        edit = {"file_path": "shop/price.py", "old_string": "int(", "new_string": "round("}
        model.script(call("search_replace", **edit), say("Rounded."))
        async with shop_in(tmp_path, **settings) as shop:
            shop.forge.build("discount", "failure", RED.format(11))
            assert "CI passed" in await shop.run("pr-debug", pr=1, fix=True)
            assert "round(" in shop.price() and len(shop.cards) == 3
