from datetime import date, timedelta

from brain.model import Caller, Usage
from brain.people import OWNER_SCOPE
from brain.values import now
from skills.budget.ledger import Account, Ledger
from skills.budget.report import render, tables
from tests.harness import InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, say
from tests.standins.telegram import Telegram

OWNER, MEMBER, GUEST, GROUP = Telegram.OWNER, Telegram.MEMBER, Telegram.GUEST, Telegram.GROUP
TINY = 0.000001


async def ask(claude, telegram, user, answer, chat=None):
    claude.script(say(answer))
    telegram.say(user, "a question for you", chat=chat)
    await telegram.showing(chat or user, answer)


async def test_the_cap_pauses_work_through_a_restart_until_one_card_raises_it(tmp_path):
    async with running(tmp_path, Telegram, kind=InProcess, budget__daily_usd=TINY) as world:
        bot, claude, telegram = world
        await ask(claude, telegram, OWNER, "One.")
        telegram.say(MEMBER, "and one from me")
        await telegram.showing(MEMBER, "spending cap is reached")
        await bot.quiet()
        await bot.restart()
        await bot.quiet()
        [card] = [message for message in telegram.shown(OWNER) if message.buttons]
        assert len(claude.requests) == len(telegram.shown(MEMBER)) == 1
        assert "Raised" not in await telegram.press(MEMBER, card, 0)
        assert "Raised" in await telegram.press(OWNER, card, 0)
        await telegram.showing(MEMBER, "Hello.")
        await telegram.press(OWNER, card, 0)
        telegram.say(OWNER, "another one now")
        await telegram.showing(OWNER, "This goes on when")
        bot.house.clock.now = lambda: now() + timedelta(days=1)
        await telegram.showing(OWNER, "Hello.")


async def test_a_members_cap_leaves_the_group_to_the_others(tmp_path):
    async with running(tmp_path, Telegram, kind=InProcess, budget__member_usd=TINY) as world:
        _, claude, telegram = world
        await ask(claude, telegram, OWNER, "Private.")
        await ask(claude, telegram, MEMBER, "One.", GROUP)
        telegram.say(MEMBER, "one more please", chat=GROUP)
        await telegram.showing(GROUP, "Your spending cap")
        await ask(claude, telegram, GUEST, "Two.", GROUP)
        assert f"telegram:{MEMBER}" in (await telegram.card(OWNER)).text
        telegram.say(GUEST, "/usage", chat=GROUP)
        telegram.say(OWNER, "/usage")
        assert "calls 1 " in (await telegram.showing(GROUP, "By day")).text.split("\n")[1]
        assert "calls 3 " in (await telegram.showing(OWNER, "By day")).text.split("\n")[1]


async def test_a_jobs_cap_pauses_that_job_alone(tmp_path):
    async with running(tmp_path, Telegram, kind=InProcess, budget__job_usd=TINY) as world:
        bot, claude, telegram = world
        claude.script(call("use_tool", name="schedule", input={"when": "in 1h", "task": "look"}))
        await ask(claude, telegram, OWNER, "Planned.")
        claude.script(call("delegate", agent="explore", task="look"))  # it is the job's too
        bot.house.clock.now = lambda: now() + timedelta(hours=1)
        bot.house.clock.tick()
        card = await telegram.card(OWNER)
        await ask(claude, telegram, OWNER, "Still here.")
        await telegram.press(OWNER, card, 0)
        await until(lambda: any(m.buttons and m.ref != card.ref for m in telegram.shown(OWNER)))
        await telegram.press(OWNER, await telegram.card(OWNER), 0)
        await until(lambda: not bot.house.clock.entries("job"))
        [job] = (await bot.cli("usage", "--json")).json["by_job"]
        assert job["calls"] == 3 and job["usd"] > 0 and 0 < job["cache_share"] < 1


async def test_a_model_with_no_price_is_capped_in_tokens_and_shows_no_dollars(tmp_path):
    settings = {"model__everyday": "claude-sonnet-9-9", "budget__daily_tokens": 10}
    async with running(tmp_path, Telegram, kind=InProcess, **settings) as (_, claude, telegram):
        await ask(claude, telegram, OWNER, "One.")
        telegram.say(OWNER, "one more please")
        assert "10 tokens" in (await telegram.card(OWNER)).text
        telegram.say(OWNER, "/usage")
        await telegram.showing(OWNER, "no known price")
        assert all("$" not in message.text for message in telegram.shown(OWNER))


def test_two_processes_share_one_ledger(tmp_path):
    day, ledgers = date(2030, 1, 2), [Ledger(tmp_path), Ledger(tmp_path)]
    for ledger, usd in zip(ledgers * 2, [0.5, None, 0.25, None], strict=True):
        usage = Usage(input=10, cache_read=30, output=5, usd=usd)
        ledger.record(day, Caller(OWNER_SCOPE, "dream"), usage)
    assert ledgers[0].balance(day, Account("daily")) == (0.75, 30, 0)
    line = "dream: $0.75 + 30 tokens with no known price · calls 4 · cache 75%"
    assert line in render(tables(ledgers[1], day, 1), 1, "en")
