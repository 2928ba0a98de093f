import asyncio
import socket

from tests.api.serving import ON, address, client_of
from tests.harness import GUANJIA, InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, say
from tests.standins.telegram import Telegram


async def signs_in(api, printed):
    url, _, ticket = printed.split()[-1].partition("/#ticket=")
    assert url == api.url and api.token not in printed
    return await api.status("POST", "/v1/login", headers={"Authorization": f"Bearer {ticket}"})


async def test_a_running_bot_starts_listening_only_when_asked_and_on_a_port_that_is_free(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        async with running(tmp_path, Telegram, api__port=port) as (bot, claude, _):
            assert not address(bot.home) and not (bot.home / "api.token").exists()
            done = await bot.cli("console")
            async with client_of(bot.home) as api:
                assert await signs_in(api, done.out) == 200
                claude.script(say("At your service."))
                thread = (await api.post("chat", text="Hello"))["thread"]
                assert "At your service." in str(await api.events(thread, "turn_ended"))
                async with api.request("GET", f"/v1/threads/{thread}/events") as stream:
                    assert await bot.stop() == 0
                    await stream.read()  # it ends properly
            assert not (bot.home / "api.json").exists()
            assert bot.stored().count(api.token) == 1 and api.token not in bot.output


async def test_with_no_bot_it_starts_one_whose_work_survives_a_kill(tmp_path):
    async with running(tmp_path, api__port=0) as (bot, claude):
        opened, browser = tmp_path / "opened", tmp_path / "browser"
        browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
        browser.chmod(0o700)
        with (tmp_path / "output.txt").open("wb") as output:
            env = bot.env | {"BROWSER": str(browser)}
            bot.process = await asyncio.create_subprocess_exec(
                GUANJIA, "console", env=env, stdout=output, stderr=output
            )
        claude.script(call("shell", command="echo x >> made", access="host"), say("Made."))
        async with client_of(bot.home) as api:
            link = await until(lambda: opened.exists() and opened.read_text())
            assert await signs_in(api, link) == 200
            thread = (await api.post("chat", text="Make it", key="k"))["thread"]
            await api.events(thread, "judged")
        await bot.kill()
        (bot.home / "api.json").unlink()
        again = InProcess(tmp_path, claude, **ON)
        await again.start()
        async with client_of(bot.home) as api:
            assert (await api.post(f"threads/{thread}/turns", text="Make it", key="k"))["repeated"]
            [ask] = await api.get("approvals")
            await api.post(f"approvals/{ask['card']}", choice="once")
            assert "Made." in str(await api.events(thread, "turn_ended"))
        await again.stop()
        assert (bot.workspace / "made").read_text() == "x\n"


async def test_a_port_that_is_taken_is_told_to_the_owner_and_the_chats_go_on(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = ON | {"api__port": taken.getsockname()[1]}
        async with running(tmp_path, Telegram, kind=InProcess, **settings) as (_, _, telegram):
            await telegram.showing(telegram.dm(telegram.OWNER), "The API cannot listen")
