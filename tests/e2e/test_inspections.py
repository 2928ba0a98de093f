"""Inspections, from a file to the cards that people see."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import psutil
import pytest

from brain.events import Delivered
from brain.journal import scan
from brain.words import Words
from skills.inspections.findings import Symptom, reading
from tests.harness import Bot, InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, results, say, status, text_of
from tests.standins.feishu import Feishu
from tests.standins.site import Site
from tests.standins.telegram import Telegram

OWNER, MEMBER, GROUP = Telegram.OWNER, Telegram.MEMBER, Telegram.GROUP
ZONE = ZoneInfo("Asia/Shanghai")


def write(bot, name, *checks, **plan):
    distant = datetime.now(ZONE) + timedelta(days=180)
    fields = {"schedule": f"0 3 1 {distant.month} *", "checks": checks, **plan}
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in fields.items())
    (bot.home / "inspections").mkdir(exist_ok=True)
    (bot.home / "inspections" / f"{name}.md").write_text(f"---\n{lines}---\nMind the visitors.")


def flag(name, **more):
    """A check that fails while a file of this name exists, and prints it."""
    return {"kind": "command", "name": name, "run": f"! cat {name} 2>/dev/null", **more}


class Watch:
    """One inspection, which runs when the test says so."""

    def __init__(self, bot, claude, telegram):
        self.bot, self.claude, self.telegram = bot, claude, telegram
        self.time = datetime.now(ZONE).replace(hour=12, minute=0)

    def fail(self, name, text="it broke"):
        (self.bot.home / "inspections" / name).write_text(text)

    def mend(self, name):
        (self.bot.home / "inspections" / name).unlink()

    async def wait(self, **span):
        clock = self.bot.house.clock
        self.time += timedelta(**span)
        clock.now = lambda: self.time
        clock.tick()
        await until(lambda: not clock.running)
        await self.bot.quiet()

    async def run(self):
        clock = self.bot.house.clock
        entry = await until(lambda: clock.get("inspection", "web"))
        self.time += timedelta(minutes=1)
        clock.now = lambda: self.time
        clock.remove("inspection", "web")
        clock.set("inspection", "web", entry.schedule, at_once=True)
        await self.wait()

    def shown(self, chat=OWNER):
        return self.telegram.shown(chat)


@asynccontextmanager
async def watching(folder, *checks, settings=(), **plan):
    async with running(folder, Telegram, kind=InProcess, start=False, **dict(settings)) as world:
        write(world[0], "web", *checks, **plan)
        await world[0].start()
        yield Watch(*world)


async def test_healthy_broken_healthy_through_kills_gives_two_reports_on_each_channel(tmp_path):
    async with Site() as site, running(tmp_path, Telegram, Feishu, start=False) as world:
        bot, claude, *chats = world
        for chat in chats:
            check = {"kind": "http", "url": f"{site.url}/{chat.name}"}
            write(bot, chat.name, check, schedule="every 1s", to=f"{chat.name}:{chat.GROUP}")

        async def serve(code, runs=0):
            site.pages = {f"/{chat.name}": {"status": code, "text": "page"} for chat in chats}
            site.requests.clear()
            await until(
                lambda: all([r.path for r in site.requests].count(p) >= runs for p in site.pages)
            )

        def delivered():
            journals = (bot.home / "threads").glob("*.jsonl")
            return sum(isinstance(e, Delivered) for path in journals for _, e in scan(path))

        await serve(200)
        await bot.start()
        await serve(200, runs=3)
        assert not claude.requests
        claude.brain = lambda _: say("Never finished.", delay=100)
        await serve(503)
        await until(lambda: len(claude.requests) == 2)  # the change is found, and not yet told
        await bot.kill()
        claude.brain = lambda _: say("The cause.")
        await bot.start()
        await serve(503, runs=3)
        await until(lambda: delivered() == 2)  # Telegram repeats a send that a kill left unrecorded
        await bot.kill()
        await serve(200)
        await bot.start()
        await serve(200, runs=3)
        for chat in chats:
            await chat.showing(chat.GROUP, "1 resolved")
            broken, mended = chat.shown(chat.GROUP)
            assert all(part in broken.text for part in ("1 new", "503", "The cause."))
            assert "1 resolved" in mended.text and not chat.shown(chat.dm(chat.OWNER))
        assert len(claude.requests) == 6
        assert '"type": "line"' in chats[1].shown(Feishu.GROUP)[0].text  # the chart of latency


async def test_s7_no_change_costs_nothing_and_a_check_that_cannot_run_alerts(tmp_path):
    async with watching(tmp_path, flag("db"), {"kind": "log", "path": "app.log"}) as watch:
        watch.fail("app.log", "all well\n")
        await watch.run()
        assert not watch.shown() and not watch.claude.requests
        for number in 17, 22:
            watch.fail("db", f"job {number} died at 10:{number}")
            await watch.run()
        assert len(watch.shown()) == len(watch.claude.requests) == 1
        watch.mend("app.log")
        await watch.run()
        assert "Cannot check" in watch.shown()[1].text and "still open" in watch.shown()[1].text


async def test_s7_a_broken_file_is_told_and_a_mended_one_runs_without_a_restart(tmp_path):
    async with watching(tmp_path, flag("db"), schedule="0 9 * *") as watch:
        warning = await watch.telegram.showing(OWNER, "web is not running")
        assert "five fields" in warning.text
        watch.fail("db")
        write(watch.bot, "web", flag("db"), schedule="every 1h")
        await watch.telegram.showing(OWNER, "1 new")


async def test_s3_a_report_joins_the_chat_and_memory_with_its_evidence_fenced(tmp_path):
    checks = flag("cache"), flag("db", severity="critical")
    async with watching(tmp_path, *checks, to=f"telegram:{GROUP}") as watch:
        watch.fail("cache", "eviction storm")
        watch.fail("db")
        await watch.run()
        [card] = watch.shown(GROUP)
        assert card.text.index("1. 🔴 db") < card.text.index("2. 🟠 cache")
        watch.telegram.say(MEMBER, "expand item two", chat=GROUP)
        await until(lambda: len(watch.shown(GROUP)) == 2)
        fenced = text_of(watch.claude.requests[-1]).split('from="inspection report">')[1]
        assert "eviction storm" in fenced.split("</untrusted>")[0]
        await watch.telegram.press(MEMBER, card, 2)
        await until(lambda: "Investigate this report" in text_of(watch.claude.requests[-1]))
        scope = f"group-telegram-{GROUP}"
        found = await watch.bot.cli("memory", "search", "--scope", scope, "eviction")
        assert "eviction storm" in found.out


async def test_the_model_may_run_the_listed_diagnostics_and_nothing_else(tmp_path):
    async with watching(tmp_path, flag("db"), diagnostics=["echo listed"]) as watch:
        lines = "echo listed", "echo listed; touch made"
        watch.claude.script(*(call("shell", command=line, access="host") for line in lines))
        watch.fail("db")
        await watch.run()
        first, listed, other = watch.claude.requests
        assert "Mind the visitors." in text_of(first)
        assert "listed" in results(listed)[0] and "may only read" in results(other)[0]
        assert len(watch.shown()) == 1 and not (watch.bot.workspace / "made").exists()
        watch.mend("db")
        await watch.run()
        assert "earlier reports" in text_of(watch.claude.requests[-1])


@pytest.mark.parametrize("trouble", ["failing", "absent", "paused"])
async def test_the_plain_report_goes_out_without_the_model(tmp_path, trouble):
    async with watching(tmp_path, flag("db"), settings={"budget__daily_usd": 1e-6}) as watch:
        if trouble == "failing":
            watch.claude.brain = lambda _: status(401)
        elif trouble == "absent":
            watch.bot.env = {k: v for k, v in watch.bot.env.items() if "ANTHROPIC" not in k}
            await watch.bot.restart()
        else:
            watch.telegram.say(OWNER, "spend it all")
            await watch.telegram.showing(OWNER, "Hello.")
        watch.fail("db")
        await watch.run()
        assert "it broke" in watch.shown()[-1].text and "Hello." not in watch.shown()[-1].text


async def test_a_slow_explanation_is_added_to_the_card_that_went_without_it(tmp_path):
    async with watching(tmp_path, flag("db"), settings={"jobs__explanation_seconds": 0.1}) as watch:

        async def slow(_):
            await watch.telegram.showing(OWNER, "1 new")
            return say("At last.")

        watch.claude.brain = slow
        watch.fail("db")
        await watch.run()
        card = await watch.telegram.showing(OWNER, "At last.")
        assert watch.shown() == [card] and len(card.buttons) == 3


async def test_quiet_hours_hold_all_but_critical_findings_until_they_end(tmp_path):
    checks = flag("cache"), flag("db", severity="critical")
    async with watching(tmp_path, *checks, quiet_hours="11:00-13:00") as watch:
        watch.time += timedelta(days=1)  # a restart reads the real clock, which may be past 13:00
        watch.fail("cache")
        await watch.run()
        assert not watch.shown()
        watch.fail("db")
        await watch.run()
        assert "cache" not in watch.shown()[0].text
        await watch.bot.restart()
        await watch.wait(hours=1)
        assert "cache · new, 61 min" in watch.shown()[1].text and len(watch.shown()) == 2


async def test_a_snoozed_finding_is_silent_and_then_comes_back(tmp_path):
    async with watching(tmp_path, flag("db")) as watch:
        watch.fail("db")
        await watch.run()
        assert "Snoozed" in await watch.telegram.press(OWNER, watch.shown()[0], 1)
        await watch.run()
        await watch.wait(hours=4)
        assert "still open, 4 h" in watch.shown()[1].text
        await watch.telegram.press(OWNER, watch.shown()[1], 1)
        watch.fail("db", "another cause")
        await watch.run()
        assert len(watch.shown()) == 2
        await watch.wait(hours=4)
        assert "another cause" in watch.shown()[2].text


@pytest.mark.parametrize("then", ["nothing", "acknowledged", "resolved"])
async def test_a_critical_finding_that_nobody_takes_up_goes_to_the_owner(tmp_path, then):
    async with watching(tmp_path, flag("db", severity="critical"), to=f"telegram:{GROUP}") as watch:
        watch.fail("db")
        await watch.run()
        [card] = watch.shown(GROUP)
        assert "Only the owner" in await watch.telegram.press(MEMBER, card, 0)
        if then == "acknowledged":
            await watch.telegram.press(Telegram.APPROVER, card, 0)
        elif then == "resolved":
            watch.mend("db")
            await watch.run()
        await watch.wait(minutes=20)
        assert ["Nobody in" in m.text for m in watch.shown()] == [True] * (then == "nothing")


async def test_s4_a_report_that_cannot_be_delivered_goes_to_the_owner(tmp_path):
    async with watching(tmp_path, flag("db"), to="feishu:oc_gone") as watch:
        watch.fail("db")
        await watch.run()
        assert "it broke" in (await watch.telegram.showing(OWNER, "has not reached")).text


async def test_a_digest_shows_trends_without_the_model_and_each_run_beats(tmp_path):
    async with Site() as site:
        site.pages["/beat"] = "ok"
        check = {"kind": "command", "name": "queue", "run": "echo 7", "max": 10}
        async with watching(
            tmp_path, check, digest="every 1w", heartbeat=f"{site.url}/beat"
        ) as watch:
            for _ in range(3):
                await watch.run()
            await watch.wait(days=8)
            [digest] = watch.shown()
            assert "all is well" in digest.text and "▁▁▁▁ 7" in digest.text
            assert len(site.requests) == 4 and not watch.claude.requests


async def test_a_flood_of_findings_is_still_one_message(tmp_path):
    checks = [flag(f"check-{n}-" + "x" * 150) for n in range(30)]
    async with watching(tmp_path, *checks) as watch:
        for check in checks:
            watch.fail(check["name"], "".join(f"错误 {chr(0x4E00 + n) * 90}\n" for n in range(50)))
        watch.claude.script(say("word " * 2000))
        await watch.run()
        [card] = watch.shown()
        assert "30 new" in card.text and "more; ask me" in card.text and not card.file
        watch.mend(checks[-1]["name"])
        await watch.run()
        assert "30. ✅ check-29" in watch.shown()[1].text  # no open finding crowds a change out


async def test_an_error_page_and_a_missing_file_read_as_plain_words(tmp_path):
    async with Site() as site:
        page = "<style>p {}</style><title>Bad &amp; gone</title>\n<h1>Bad &amp; gone</h1>"
        site.pages["/"] = {"status": 502, "text": page, "content_type": "text/html"}
        checks = {"kind": "http", "url": f"{site.url}/"}, {"kind": "log", "path": "app.log"}
        async with watching(tmp_path, *checks, settings={"language": "zh"}) as watch:
            await watch.run()
            text = watch.shown()[0].text
            assert f"🔴 {site.url}/ · 新增\n返回 HTTP 502。\n\nBad & gone\n\n2." in text
            assert "app.log 不存在。" in text


async def test_the_agent_writes_a_file_only_through_a_card_that_shows_its_commands(tmp_path):
    async with running(tmp_path, Telegram, kind=InProcess) as (bot, claude, telegram):
        content = "---\nschedule: every 1h\nchecks: [{kind: command, run: 'exit 3'}]\n---\n"
        input = {"action": "write", "name": "new", "content": content}
        for user, chat in (MEMBER, MEMBER), (OWNER, GROUP):
            claude.script(call("use_tool", name="inspection", input=input))
            telegram.say(user, "watch it", chat=chat if chat == GROUP else None)
            await telegram.showing(chat, "Hello.")
            assert "no tool named" in results(claude.requests[-1])[0]
        claude.script(call("use_tool", name="inspection", input=input))
        telegram.say(OWNER, "watch it")
        card = await telegram.card(OWNER)
        assert "exit 3" in card.text and not (bot.home / "inspections").exists()
        await telegram.press(OWNER, card, 0)
        await telegram.showing(OWNER, "Next run")
        await telegram.showing(OWNER, "new: 1 new")


async def test_inspect_needs_no_key_and_changes_nothing(tmp_path):
    bot = Bot(tmp_path)
    write(bot, "fine", flag("db"))
    write(bot, "failing", {"kind": "command", "run": "echo no; exit 1", "after": 3})
    write(bot, "blocked", {"kind": "command", "run": "true", "credential": "absent"})
    fine, failing, blocked, missing = await asyncio.gather(
        *(bot.cli("inspect", name, "--json") for name in ("fine", "failing", "blocked", "missing"))
    )
    assert [done.status for done in (fine, failing, blocked, missing)] == [0, 1, 3, 2]
    assert failing.json["findings"][0]["evidence"].strip() == "no"
    assert not (bot.home / "inspections" / ".state").exists()


async def test_a_plugins_check_is_run_and_a_missing_one_cannot_check(tmp_path):
    async def probe(options, cursor):
        return reading(Symptom(summary=Words(f"{options['queue']} is stuck", "卡住了")))

    checks = ({"kind": "plugin", "use": use, "options": {"queue": "mail"}} for use in "ab")
    async with watching(tmp_path, *checks) as watch:
        watch.bot.house.probes["a"] = probe
        await watch.run()
        [card] = watch.shown()
        assert "mail is stuck" in card.text and "Cannot check: No plugin" in card.text


@pytest.mark.parametrize("change", ["another chat", "written anew"])
async def test_what_is_open_is_told_again_to_whoever_has_not_heard_it(tmp_path, change):
    async with watching(tmp_path, flag("db")) as watch:
        watch.fail("db")
        await watch.run()
        if change == "written anew":
            watch.mend("web.md")
            await until(lambda: not watch.bot.house.clock.entries("inspection"))
        chat = GROUP if change == "another chat" else OWNER
        before = len(watch.shown(chat))
        write(watch.bot, "web", flag("db"), to=f"Telegram：{chat}" if chat == GROUP else "owner")
        await watch.run()
        await watch.run()
        [card] = watch.shown(chat)[before:]
        assert "still open" in card.text and "it broke" in card.text


async def test_quiet_hours_lose_no_change_of_a_page(tmp_path):
    async with Site() as site:
        check = {"kind": "page", "url": f"{site.url}/news"}
        async with watching(tmp_path, check, quiet_hours="11:00-13:00") as watch:
            for text in "tea", "tea\ncake", "tea\ncake\nmore\nsoup":
                site.pages["/news"] = text
                await watch.run()
            await watch.wait(hours=1)
            assert "+cake" in watch.shown()[0].text and "+soup" in watch.shown()[0].text


async def test_a_command_that_a_kill_left_running_is_ended(tmp_path):
    hangs = {"kind": "command", "run": "test -e pid || { echo $$ > p; mv p pid; sleep 60; }"}
    async with running(tmp_path, Telegram, start=False) as (bot, _, _):
        write(bot, "web", hangs, schedule="every 1h")
        await bot.start()
        await until((pid := bot.home / "inspections/pid").exists)
        left = psutil.Process(int(pid.read_text()))
        await bot.restart()
        await until(lambda: not left.is_running() or left.status() == psutil.STATUS_ZOMBIE, 15)
