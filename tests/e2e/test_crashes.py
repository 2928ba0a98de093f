"""Nothing is lost and nothing happens twice, wherever the process dies."""

import json
import random
import re
import shutil
import signal

import psutil
import pytest

from brain.ops import Message, Press
from brain.people import OWNER_SCOPE, Place, Requester
from tests.harness import InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, calls, results, say, stall, text_of
from tests.standins.feishu import Feishu
from tests.standins.telegram import Telegram

ONCE, CONVERSATION, ALWAYS, DENY = range(4)


async def test_a1_a4_a_card_and_its_always_survive_kill_9(tmp_path):
    async with running(tmp_path, Telegram) as (bot, claude, telegram):
        dm, command = telegram.dm(telegram.OWNER), call("shell", command="mktemp made.XXXX")
        claude.script(command, say("first made"), command, say("second made"))
        telegram.say(telegram.OWNER, "please make one")
        card = await telegram.card(dm)
        await bot.restart()
        await telegram.press(telegram.OWNER, card, ALWAYS)
        await telegram.showing(dm, "first made")
        await bot.kill()
        telegram.say(telegram.OWNER, "please make another")
        await bot.start()
        await telegram.showing(dm, "second made")
        assert len(list(bot.workspace.glob("made.*"))) == 2
        assert not card.buttons
        (rule,) = json.loads((bot.home / "policy.json").read_text())["rules"]
        assert rule["pattern"].startswith("mktemp") and rule["action"] == "allow"
        second = await bot.cli("run")
        assert second.status == 1 and "already running" in second.err
        claude.script(stall())
        telegram.say(telegram.OWNER, "think long")
        await until(lambda: "think long" in text_of(claude.requests[-1]))
        assert await bot.stop(signal.SIGTERM) == 0


async def test_a_card_that_a_crash_sent_twice_acts_once_and_neither_keeps_its_buttons(tmp_path):
    async with running(tmp_path, Telegram, kind=InProcess) as (bot, claude, telegram):
        claude.script(call("shell", command="mktemp made.XXXX"), say("made"))
        telegram.say(telegram.OWNER, "please make one", chat=telegram.GROUP)
        first = await telegram.card(telegram.GROUP)
        await bot.quiet()
        await bot.stop()
        journal = next(bot.home.glob("threads/[0-9a-f]*.jsonl"))  # not the notices
        journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
        await bot.start()
        await until(lambda: len(telegram.shown(telegram.GROUP)) == 2)
        await telegram.press(telegram.MEMBER, first, ONCE)
        genuine, thread = first.first_keyboard, journal.stem
        first.first_keyboard = [{"callback_data": f"{thread}:forged:once"}]
        await telegram.press(telegram.MEMBER, first, 0)
        await bot.quiet()
        assert first.buttons
        first.first_keyboard = genuine
        await telegram.press(telegram.OWNER, first, ONCE)
        await telegram.showing(telegram.GROUP, "made")
        await until(lambda: not any(m.buttons for m in telegram.shown(telegram.GROUP)))
        await bot.quiet()
        assert len(list(bot.home.glob("workspaces/*/made.*"))) == 1


async def test_a_command_that_a_kill_orphaned_is_ended_and_repeating_it_asks(tmp_path):
    async with running(tmp_path, Telegram) as (bot, claude, telegram):
        dm = telegram.dm(telegram.OWNER)
        (script := tmp_path / "slow.sh").write_text("echo $$ >> pids; exec sleep 600")
        rules = [{"permission": "shell.host", "pattern": "sh *", "action": "allow"}]
        (bot.home / "policy.json").write_text(json.dumps({"version": 1, "rules": rules}))
        command = call("shell", command=f"sh {script}", access="host")
        claude.script(command, command)
        telegram.say(telegram.OWNER, "please run it")
        pids = bot.workspace / "pids"
        orphan = psutil.Process(int(await until(lambda: pids.exists() and pids.read_text())))
        await bot.restart()
        assert "may already have taken effect" in (await telegram.card(dm)).text
        assert "unknown" in results(claude.requests[-1])[0]
        assert not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE
        assert len(pids.read_text().split()) == 1


async def test_a_group_of_three_on_feishu_goes_on_through_kill_9(tmp_path):
    async with running(tmp_path, Telegram, Feishu) as (bot, claude, telegram, feishu):
        group = feishu.GROUP
        claude.script(call("shell", command="echo 周五 >> plan.txt"))
        feishu.say(feishu.GUEST, "周五发布吧", chat=group, mention=False)
        feishu.say(feishu.MEMBER, "把发布日期记下来", chat=group)
        card = await feishu.card(group)
        assert "周五发布吧" in text_of(claude.requests[0])
        await bot.restart()
        claude.script(say("我在"), say("记好了"))
        telegram.say(telegram.OWNER, "在吗")
        await telegram.showing(telegram.dm(telegram.OWNER), "我在")
        assert "周五" not in text_of(claude.requests[-1])
        assert "只有主人" in await feishu.press(feishu.MEMBER, card, ONCE)
        await feishu.press(feishu.APPROVER, card, ONCE)
        await feishu.showing(group, "记好了")
        assert (await feishu.showing(group, "已允许一次")).ref == card.ref
        (plan,) = bot.home.glob("workspaces/*/plan.txt")
        assert plan.read_text(encoding="utf-8") == "周五\n"


def agent(body):
    """Each step follows from the history alone, as a model's would."""
    heard = text_of(body)
    if "echo one" not in heard:
        reads = call("glob", pattern="*"), call("shell", command="true", access="read")
        return calls(*reads, call("shell", command="echo one | tee -a log"), text="STARTING")
    if "echo two" not in heard:
        return call("shell", command="echo two | tee -a log", access="host")
    if "Outcome of the call" in heard or "Awaiting approval" not in heard:
        return say("FINISHED" + " and ASIDE" * ("ASIDE" not in heard))
    return say("ASIDE")


async def converse(bot, telegram):
    """The owner's side: a task, an aside that parks its card, and a yes. Safe to repeat."""
    house, who = bot.house, Requester(id=f"telegram:{telegram.OWNER}", name="Owner", role="owner")
    thread = house.threads.current(Place(chat=f"telegram:{telegram.OWNER}"), OWNER_SCOPE)
    for key in "task", "aside":
        await bot.quiet()
        await house.hub.submit(thread, Message(key=key, by=who, words=key))
    await bot.quiet()
    for work in thread.state.asks:
        await house.hub.submit(thread, Press(card=work.card.id, button="once", by=who))
    await bot.quiet()
    assert thread.state.settled and not thread.state.work and not thread.state.turn
    return thread.journal.path


@pytest.mark.parametrize("half", [0, 1])
async def test_a_conversation_cut_at_every_journal_position(tmp_path, half):
    chance = random.Random(half)
    async with running(tmp_path, Telegram, kind=InProcess, start=False) as (bot, claude, telegram):
        claude.brain, dm = agent, telegram.dm(telegram.OWNER)
        rules = [{"permission": "shell.write", "pattern": "*", "action": "allow"}]
        policy = json.dumps({"version": 1, "rules": rules})
        (bot.home / "policy.json").write_text(policy)
        await bot.start()
        journal = await converse(bot, telegram)
        await bot.stop()
        lines = journal.read_bytes().splitlines(keepends=True)
        events = [json.loads(line) for line in lines]
        words = {
            e["call"]: re.findall(r"echo (\w+)", str(e["touches"]))
            for e in events
            if "touches" in e
        }
        assert len(lines) > 30

        for cut in range(half, len(lines), 2):
            kept = events[:cut]
            started, finished = (
                [word for e in kept if e["type"] == type for word in words[e["call"]]]
                for type in ("call_started", "call_finished")
            )
            # A command that had started may or may not have had its effect.
            done = [word for word in started if word in finished or chance.random() < 0.5]
            shutil.rmtree(bot.home)
            bot.workspace.mkdir(parents=True)
            journal.parent.mkdir()
            journal.write_bytes(b"".join(lines[:cut]) + lines[cut][: chance.randrange(40)])
            (bot.home / "policy.json").write_text(policy)
            (bot.workspace / "log").write_text("".join(f"{word}\n" for word in done))
            before = len(telegram.shown(dm))

            await bot.start()
            await converse(bot, telegram)
            await bot.stop()

            log = (bot.workspace / "log").read_text().split()
            assert log == [w for w in ("one", "two") if w in done or w not in started], cut
            texts = [message.text for message in telegram.shown(dm)]
            delivered = {e.get("ref") for e in kept if e["type"] == "delivered"}
            seen = [m.text for m in telegram.shown(dm) if m.ref in delivered] + texts[before:]
            for word in "STARTING", "ASIDE", "FINISHED":
                assert sum(word in text for text in seen) == 1, (cut, word, seen)
