"""The installed command at a terminal."""

import asyncio
import json
import os
import pty
import re
import signal
import termios

from tests.harness import GUANJIA, Bot, InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, say, status, text_of
from tests.standins.telegram import Telegram


async def test_one_turn_at_a_time_with_the_same_approvals(tmp_path):
    async with running(tmp_path) as (bot, claude):
        claude.script(call("shell", command="touch a"), say("made \x1b]52;c;x\x07it"), status(400))
        asked = await bot.cli("chat", "please make a")
        assert asked.status == 3 and "touch a" in asked.out and not (bot.workspace / "a").exists()
        done = await bot.cli("chat", "yes")
        assert done.status == 0 and "made" in done.out and "\x1b" not in done.out
        assert (bot.workspace / "a").exists()
        failed = await bot.cli("chat", "--json", "again")
        assert (failed.status, failed.json["outcome"]) == (1, "failed")
        (listed,) = (await bot.cli("threads", "--json")).json
        assert (listed["id"], listed["title"]) == (failed.json["thread"], "please make a")
        forked = await bot.cli("fork", listed["id"], "--turn", "1", "--json")
        assert forked.status == 0 and forked.json["thread"] != listed["id"]
        assert (await bot.cli("resume", "nosuch")).status == 1


async def test_a_real_terminal_streams_asks_and_stops(tmp_path):
    async with running(tmp_path) as (bot, claude):
        claude.script(call("shell", command="touch a"), say("word " * 40 + "end", chunk_delay=0.1))
        keyboard, tty = pty.openpty()
        process = await asyncio.create_subprocess_exec(
            GUANJIA, "chat", env=bot.env | {"TERM": "xterm"}, stdin=tty, stdout=tty, stderr=tty
        )
        screen, loop = bytearray(), asyncio.get_running_loop()
        loop.add_reader(keyboard, lambda: screen.extend(os.read(keyboard, 65536)))
        try:
            for prompts, keys in enumerate([b"please make a\n", b"1\n", b""], 1):
                await until(lambda n=prompts: screen.count("›".encode()) >= n, 60)
                os.write(keyboard, keys)
            process.send_signal(signal.SIGINT)
            assert await process.wait() == 0
            assert termios.tcgetattr(tty)[3] & termios.ECHO
        finally:
            loop.remove_reader(keyboard)
        assert b"[4] Deny" in screen and (bot.workspace / "a").exists()
        assert screen.count(b"word") > 40  # frames came before the whole


async def test_missing_settings_are_named(tmp_path):
    done = await Bot(tmp_path).cli("run")
    assert done.status == 2 and "ANTHROPIC_API_KEY" in done.err


async def test_o1_the_owner_pairs_and_a_broken_config_falls_back_to_the_last_good_one(tmp_path):
    async with running(tmp_path, Telegram, start=False) as (bot, claude, telegram):
        del bot.env["GUANJIA_TELEGRAM__OWNERS"]
        (config := bot.home / "config.json").write_text(json.dumps({"turn": {"max_steps": 9}}))
        await bot.start()
        code, dm = re.search(r"/pair (\w+)", bot.output)[1], telegram.dm(telegram.OWNER)
        telegram.say(telegram.STRANGER, "/pair AAAAAAAA")
        telegram.say(telegram.OWNER, f"/pair {code.lower()}")
        telegram.say(telegram.STRANGER, f"/pair {code}")
        await telegram.showing(dm, "I am guanjia")
        config.write_text('{"turn": {"max_steps": 9},}')
        await bot.restart()
        await telegram.showing(dm, "config.json is broken")
        telegram.say(telegram.OWNER, "hello")
        await telegram.showing(dm, "Hello.")
        assert "(owner)" in text_of(claude.requests[0])
        assert not telegram.shown(telegram.dm(telegram.STRANGER))
        assert config.read_text().endswith(",}")


async def test_new_settings_take_effect_once_the_turn_is_over_and_broken_ones_never(tmp_path):
    async with running(tmp_path, Telegram, start=False) as (bot, claude, telegram):
        del bot.env["GUANJIA_TELEGRAM__MEMBERS"]
        await bot.start()
        dm, env = telegram.dm(telegram.OWNER), bot.home / ".env"
        env.write_text("GUANJIA_TELEGRAM__MEMBRS=[]\n")
        await telegram.showing(dm, "Did you mean GUANJIA_TELEGRAM__MEMBERS")
        claude.script(say("Slowly.", delay=2.5))
        telegram.say(telegram.OWNER, "take your time")
        await until(lambda: claude.requests)
        env.write_text(f"GUANJIA_TELEGRAM__MEMBERS=[{telegram.MEMBER}]\n")
        await until(lambda: bot.output.count("guanjia is running") == 2)
        assert (telegram.shown(dm)[-1].text, len(claude.requests)) == ("Slowly.", 1)
        telegram.say(telegram.MEMBER, "hello")
        await telegram.showing(telegram.dm(telegram.MEMBER), "Hello.")
        assert await bot.stop() == 0


async def test_a_number_answers_only_the_card_just_shown(tmp_path):
    async with running(tmp_path) as (bot, claude):
        a, b = (call("shell", command=f"touch {name}") for name in "ab")
        claude.script(a, say("Option 1 or 2?"), b, say("made b"))
        done = await bot.cli("chat", input="make a\nwait, what else is there\n1\n/status\n1\n")
        assert "made b" in done.out
        assert [path.name for path in bot.workspace.glob("[ab]")] == ["b"]


async def test_the_terminal_and_the_channels_leave_each_others_threads_alone(tmp_path):
    async with running(tmp_path, Telegram, kind=InProcess) as (bot, claude, telegram):
        claude.script(call("shell", command="touch a"), say("made a"))
        assert (await bot.cli("chat", "please make a")).status == 3
        telegram.say(telegram.OWNER, "/pending")
        await until(lambda: telegram.shown(telegram.dm(telegram.OWNER)))
        done = await asyncio.wait_for(bot.cli("chat", input="1\n"), 90)
        assert "touch a" in done.out and "made a" in done.out
