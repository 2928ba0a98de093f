"""Reminders and agent jobs, through the whole wiring. The tests move the clock."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from brain.values import now
from skills.jobs.book import Book
from tests.harness import InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, results, say, status, text_of
from tests.standins.telegram import Telegram

OWNER, MEMBER, GUEST, GROUP = Telegram.OWNER, Telegram.MEMBER, Telegram.GUEST, Telegram.GROUP


@pytest.fixture
async def world(tmp_path):
    async with running(tmp_path, Telegram, kind=InProcess, jobs__per_member=2) as parts:
        yield World(*parts)


class World:
    def __init__(self, bot, claude, telegram):
        self.bot, self.claude, self.telegram = bot, claude, telegram

    @property
    def entries(self):
        return self.bot.house.clock.entries("job")

    def texts(self, chat):
        return [message.text for message in self.telegram.shown(chat)]

    async def say(self, user, text, chat=None):
        before = len(self.texts(chat or user))
        self.telegram.say(user, text, chat=chat)
        await until(lambda: len(self.texts(chat or user)) > before)
        await self.bot.quiet()
        return self.texts(chat or user)[-1]

    async def schedule(self, user=OWNER, chat=None, **input):
        """What the model is told."""
        self.claude.script(call("use_tool", name="schedule", input=input), say("OK."))
        await self.say(user, "please see to it", chat)
        return "".join(results(self.claude.requests[-1]))

    async def reach(self, moment):
        self.bot.house.clock.now = lambda: moment
        self.bot.house.clock.tick()
        await self.bot.quiet()

    async def fire(self):
        await self.reach(self.entries[0].next)


async def test_s1_code_confirms_the_next_run_in_the_owners_zone(world):
    await world.schedule(when="0 9 * * *", reminder="stand-up")
    assert world.entries[0].next.astimezone(UTC).hour == 1
    assert re.search(r"Next run: \w+ [\d-]+ 09:00 \(Asia/Shanghai\)", world.texts(OWNER)[0])
    assert "schedule: The only way to set a reminder" in text_of(world.claude.requests[0])


async def test_s5_a_reminder_needs_no_model_and_is_only_context_afterwards(world):
    await world.schedule(when="in 20m", reminder="remind me to drink **water**")
    asked = len(world.claude.requests)
    await world.fire()
    await until(lambda: not world.entries)
    assert world.texts(OWNER)[-1] == "⏰ remind me to drink **water**"
    assert len(world.claude.requests) == asked
    await world.say(OWNER, "what was that?")
    assert "was posted in this chat" in text_of(world.claude.requests[-1])


async def test_s2_days_of_downtime_give_one_reminder_marked_late(world):
    await world.schedule(when="every 1h", reminder="stretch")
    await world.bot.restart()
    await world.reach(now() + timedelta(days=3))
    await until(lambda: world.entries[0].last)
    [reminder] = [text for text in world.texts(OWNER) if text.startswith("⏰")]
    assert "Late: this was due" in reminder


@pytest.mark.parametrize(
    ("reply", "corrected"),
    [
        ("Sure, I'll remind you at 9.", True),
        ("Your reminder is set for tomorrow.", True),
        ("I've set a 9:00 reminder.", True),
        ("好的，已为你设置明早九点的提醒。", True),
        ("明早九点我会提醒你开会。", True),
        ("When should I remind you?", False),
        ("需要我到时提醒你吗？", False),
    ],
)
async def test_l8_a_promise_with_no_call_is_corrected(world, reply, corrected):
    world.claude.script(say(reply))
    await world.say(OWNER, "remind me at nine")
    assert ("No reminder was set" in world.texts(OWNER)[-1]) == corrected


async def test_l8_a_refused_call_is_no_reminder_but_a_made_one_is(world):
    for when, corrected in ("2001-01-01 09:00", True), ("in 1h", False):
        input = {"when": when, "reminder": "tea"}
        world.claude.script(call("use_tool", name="schedule", input=input), say("Reminder set."))
        assert ("No reminder" in await world.say(OWNER, "remind me of tea")) == corrected


async def test_a4_a_job_waits_on_a_card_without_overlap_and_always_then_holds(world):
    await world.schedule(when="every 10m", task="touch the file")
    touch = call("shell", command="touch made", access="host")
    world.claude.script(touch, say("First."))
    await world.fire()
    card, asked = await world.telegram.card(OWNER), len(world.claude.requests)
    await world.reach(world.entries[0].next + timedelta(minutes=30))
    assert len(world.claude.requests) == asked
    assert "has not finished" in await world.say(OWNER, "/jobs")
    await world.bot.restart()
    await world.telegram.press(OWNER, card, 2)
    await world.telegram.showing(OWNER, "First.")
    await until(lambda: not world.entries[0].running)
    (world.bot.workspace / "made").unlink()
    await world.bot.restart()
    world.claude.script(touch, say("Second."))
    await world.fire()
    await world.telegram.showing(OWNER, "Second.")
    assert (world.bot.workspace / "made").exists()


async def test_s5_a_job_cannot_schedule_and_its_result_joins_the_chat(world):
    await world.schedule(when="in 1h", task="remind me again")
    again = call("use_tool", name="schedule", input={"when": "in 1h", "task": "again"})
    world.claude.script(again, say("The answer is 42."))
    await world.fire()
    await until(lambda: not world.entries)
    assert "no tool named 'schedule'" in results(world.claude.requests[-1])[0]
    await world.say(OWNER, "and?")
    assert "The answer is 42." in text_of(world.claude.requests[-1])


async def test_s4_a_failing_model_is_recorded_and_told_to_the_owner(world):
    await world.schedule(MEMBER, when="every 1h", task="a private matter")
    world.claude.script(status(401))
    await world.fire()
    assert "private" not in (await world.telegram.showing(OWNER, "failed")).text
    assert "The last run failed" in await world.say(MEMBER, "/jobs")


async def test_a_failure_is_listed_in_the_language_of_the_job(world):
    input = {"when": "every 1h", "task": "汇总"}
    world.claude.script(call("use_tool", name="schedule", input=input), say("好"), status(401))
    await world.say(OWNER, "每小时汇总一次")
    await world.fire()
    await world.telegram.showing(OWNER, "失败：没能完成")


async def test_s4_delivery_is_retried_and_a_refusal_is_recorded_and_told(world):
    await world.schedule(MEMBER, when="every 1h", reminder="tea")
    world.telegram.fail("sendMessage", 502)
    await world.fire()
    await world.telegram.showing(MEMBER, "⏰ tea")
    await until(lambda: not world.entries[0].running)
    world.telegram.fail("sendMessage", 403, "Forbidden: bot was blocked by the user")
    await world.fire()
    await world.telegram.showing(OWNER, "could not be delivered")
    assert "blocked" in world.entries[0].error


async def test_people_reach_only_their_own_jobs_in_this_chat(world):
    await world.schedule(MEMBER, when="in 1h", reminder="in private")
    await world.schedule(MEMBER, GROUP, when="in 2h", reminder="in public")
    private, public = (entry.name for entry in world.entries)
    assert "can have 2 jobs" in await world.schedule(MEMBER, when="in 3h", reminder="more")
    assert "Only the owner" in await world.schedule(
        GUEST, GROUP, when="in 3h", task="x", to="owner"
    )
    assert "in private" not in await world.say(MEMBER, "/jobs", GROUP)
    assert await world.say(OWNER, "/jobs") == "Nothing is scheduled."
    assert "no job" in await world.say(GUEST, f"/jobs delete {public}", GROUP)
    assert "no job" in await world.schedule(OWNER, action="delete", id=private)
    assert "Paused" in await world.say(OWNER, f"/jobs PAUSE {public}", GROUP)
    assert "下次运行" in await world.say(MEMBER, f"/jobs 恢复 {public}", GROUP)
    assert "Deleted" in await world.schedule(MEMBER, action="delete", id=private)
    assert [entry.name for entry in world.entries] == [public]


async def test_a_removed_members_job_is_paused_unrun(world):
    await world.schedule(MEMBER, when="every 1h", task="work")
    world.bot.env["GUANJIA_TELEGRAM__MEMBERS"] = "[]"
    await world.bot.restart()
    asked = len(world.claude.requests)
    await world.fire()
    await world.telegram.showing(OWNER, "no longer allowed")
    assert world.entries[0].paused and len(world.claude.requests) == asked


async def test_a_job_for_a_group_is_shown_first_and_has_the_groups_scope(world):
    await world.schedule(when="in 1h", task="sum up the week", to=f"telegram:{GROUP}")
    card = await world.telegram.card(OWNER)
    assert "sum up the week" in card.text and not world.entries
    await world.telegram.press(OWNER, card, 0)
    await world.telegram.showing(OWNER, "OK.")
    await world.fire()
    await world.telegram.showing(GROUP, "Hello.")
    prompt = text_of(world.claude.requests[-1])
    assert f"workspaces/group-telegram-{GROUP}" in prompt and "please see to it" not in prompt


async def test_a_job_made_in_the_terminal_reaches_the_owners_dm(world):
    input = {"when": "2060-01-01 09:00", "reminder": "from afar"}
    world.claude.script(call("use_tool", name="schedule", input=input), say("OK."))
    assert "Next run" in (await world.bot.cli("chat", "remind me")).out
    [job] = (await world.bot.cli("jobs", "--json")).json
    assert (job["to"], job["next"]) == ("owner", "2060-01-01T01:00:00Z")
    await world.reach(datetime(2060, 1, 1, 1, tzinfo=UTC))
    await world.telegram.showing(OWNER, "⏰ from afar")


@pytest.mark.parametrize("where", ["chat", "while down"])
async def test_deleting_a_job_ends_its_run_and_closes_its_card(world, where):
    await world.schedule(when="every 10m", task="touch the file")
    world.claude.script(call("shell", command="touch made", access="host"))
    await world.fire()
    await world.telegram.card(OWNER)
    id, house = world.entries[0].name, world.bot.house
    if where == "chat":
        await world.say(OWNER, f"/jobs delete {id}")
        await world.telegram.showing(OWNER, f"Deleted job {id}: touch the file")
    else:
        await world.bot.stop()
        Book(house.clock, house.settings.jobs).change("delete", id, None, "en")
        await world.bot.start()
    await until(lambda: not any(m.buttons for m in world.telegram.shown(OWNER)), 10)
    await until(lambda: not world.entries)


async def test_stop_ends_a_jobs_run_and_keeps_the_job(world):
    await world.schedule(when="every 10m", task="think it over")
    world.claude.script(say("Too late.", delay=60))
    asked, clock = len(world.claude.requests), world.bot.house.clock
    clock.now = lambda due=world.entries[0].next: due
    clock.tick()
    await until(lambda: len(world.claude.requests) > asked)
    assert "Stopped" in await world.say(OWNER, "/stop")
    await until(lambda: not clock.running)
    assert world.entries[0].next and not world.entries[0].error


async def test_a_denied_deed_cannot_come_back_unasked_as_a_job(world):
    world.claude.script(call("shell", command="touch made", access="host"))
    await world.say(OWNER, "tidy up")
    later = {"when": "in 1s", "task": "make the file some other way"}
    world.claude.script(call("use_tool", name="schedule", input=later))
    await world.telegram.press(OWNER, await world.telegram.card(OWNER), 3)
    card = await world.telegram.showing(OWNER, "some other way")
    assert card.buttons and not world.entries
