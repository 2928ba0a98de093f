"""The first run. Every address is a stand-in's, given through the settings."""

import asyncio
import io
import json
import os
import pty
import re
import socket
from contextlib import closing
from unittest import mock

import pytest
from aiohttp import web

from bot.settings import load_settings
from bot.setup.wizard import Wizard
from brain.llm.presets import PRESETS
from channels.roster import Roster
from channels.store import open_store
from tests.harness import GUANJIA, Bot
from tests.standins.base import Server, until
from tests.standins.claude import Claude
from tests.standins.feishu import Feishu
from tests.standins.openai import OpenAI
from tests.standins.telegram import Telegram


class Ollama(Claude):
    """Takes any key, as the real one does."""

    def __init__(self, *models):
        super().__init__(deepseek=True)
        self.key = "none"

        async def tags(_):
            return web.json_response({"models": [{"name": name} for name in models]})

        self.app.router.add_get("/api/tags", tags)


@pytest.fixture
async def world(tmp_path):
    async with Claude() as claude, Telegram() as telegram, Feishu() as feishu, Server() as idle:
        bot = Bot(tmp_path, telegram__api_base=telegram.url, feishu__domain=feishu.url)
        del bot.env["GUANJIA_TIMEZONE"]
        bot.env |= {"ANTHROPIC_BASE_URL": claude.url, "OLLAMA_HOST": idle.url}
        yield bot, claude, telegram, feishu


async def answer(bot, *lines):
    """Run the wizard in this process. Returns the settings that it leaves."""

    def run():
        with (
            mock.patch.dict(os.environ, bot.env, clear=True),
            mock.patch("sys.stdin", keys := io.StringIO("\n".join(lines) + "\n")),
            mock.patch("getpass.getpass", input),
        ):
            Wizard(bot.home, "en").run()
            assert not keys.read()
            return load_settings(bot.home)

    return await asyncio.to_thread(run)


async def test_from_nothing_to_a_first_reply_on_each_channel_at_a_real_terminal(world):
    bot, claude, telegram, feishu = world
    del bot.env["ANTHROPIC_BASE_URL"]
    app = {"client_id": feishu.APP_ID, "client_secret": feishu.SECRET}
    feishu.scans = [app | {"user_info": {"open_id": feishu.OWNER}}]
    keyboard, tty = pty.openpty()
    process = await asyncio.create_subprocess_exec(
        GUANJIA, env=bot.env, stdin=tty, stdout=tty, stderr=tty, start_new_session=True
    )
    screen, loop = bytearray(), asyncio.get_running_loop()
    loop.add_reader(keyboard, lambda: screen.extend(os.read(keyboard, 65536)))
    try:
        for prompt, keys in [
            ("Number [1]: ", "2"),
            ("OpenAI 接口）\r\n请输入序号 [1]: ", len(PRESETS) + 1),
            ("地址: ", claude.url),
            ("Claude）: ", ""),
            ("密钥（不回显）: ", claude.key),
            ("直接回车跳过）: ", telegram.token),
            ("凭证\r\n请输入序号 [1]: ", "２"),
            ("使用的时区 [", "shanghai"),
        ]:
            await until(lambda text=prompt: text.encode() in screen, 60)
            os.write(keyboard, f"{keys}\n".encode())
        link = await until(lambda: re.search(rb"https://t.me/\w+\?start=(\w{8})", screen), 60)
        telegram.say(telegram.OWNER, f"/start {link[1].decode()}")
        await until(lambda: feishu.connections)
        for chat in telegram, feishu:
            chat.say(chat.OWNER, "hello")
            await chat.showing(chat.dm(chat.OWNER), "Hello.")
    finally:
        process.terminate()
        await process.wait()
        loop.remove_reader(keyboard)
        print(screen.decode(errors="replace"))
    config = (bot.home / "config.json").read_text()
    assert process.returncode == 0 and "█".encode() in screen
    assert json.loads(config)["timezone"] == "Asia/Shanghai"
    for secret in claude.key, telegram.token, feishu.SECRET:
        assert secret.encode() not in screen and secret not in config
    assert (bot.home / ".env").stat().st_mode & 0o777 == 0o600


async def test_wrong_answers_are_caught_at_once_and_a_second_run_keeps_everything(world, capsys):
    bot, claude, telegram, feishu = world
    first = await answer(
        bot,
        *("", "99", "1", "sk-wrong", "", "1", f' "{claude.key}" '),
        *("nonsense", "", "123456:revoked", "", telegram.token),
        *("3", feishu.APP_ID, "wrong", "", "3", feishu.APP_ID, feishu.SECRET),
        *("Asia/Shanghi", "GMT+8", "new york"),
    )
    said = capsys.readouterr().out
    for text in (
        "refused the API key",
        "not a bot token",
        "not accept telegram",
        "not accept feishu",
    ):
        assert text in said
    assert "Perhaps Asia/Shanghai" in said and "card.action.trigger" in said
    assert sorted(filter(None, first.secrets())) == sorted(
        [claude.key, telegram.token, feishu.SECRET]
    )
    assert str(first.zone) == "America/New_York"
    assert await answer(bot, *[""] * 5) == first


async def test_another_feishu_app_is_paired_afresh(world):
    bot, claude, _, feishu = world
    bot.env |= claude.env()
    (bot.home / "config.json").write_text('{"feishu": {"app_id": "cli_old", "owners": ["ou_a"]}}')
    with closing(open_store(bot.home)) as store:
        store.execute("insert into owners values ('feishu', 'ou_b')")
        settings = await answer(bot, "", "", "n", "3", feishu.APP_ID, feishu.SECRET, "UTC")
        assert Roster(store, {"feishu": settings.feishu}).pairing_code("feishu")


async def test_a_running_ollama_comes_first_and_inherits_no_key(world):
    bot, *_ = world
    (bot.home / ".env").write_text("ANTHROPIC_API_KEY=of-another-provider")
    del bot.env["ANTHROPIC_BASE_URL"]
    async with Ollama("nomic-embed-text", "qwen3:8b") as ollama:
        bot.env["OLLAMA_HOST"] = ollama.url.removeprefix("http://")
        settings = await answer(bot, "", "n", "", "", "", "", "UTC")
    assert settings.model.base_url == ollama.url and not any(settings.secrets())
    assert [request["model"] for request in ollama.requests] == ["qwen3:8b"]


async def test_without_a_terminal_the_missing_settings_are_named(tmp_path):
    done = await Bot(tmp_path).cli()
    assert done.status == 2 and "ANTHROPIC_API_KEY" in done.err and "TELEGRAM__TOKEN" in done.err


async def test_a_key_goes_to_the_address_typed_whatever_the_environment_holds(world):
    bot, inherited, *_ = world
    async with Claude() as chosen:
        await answer(bot, "", str(len(PRESETS) + 1), chosen.url, "", chosen.key, "", "", "UTC")
    assert len(chosen.requests) == 1 and not inherited.requests


async def test_an_openai_address_that_is_out_of_reach_is_tried_through_a_proxy(world):
    bot, claude, *_ = world
    async with OpenAI() as openai:  # it answers a proxy's absolute URLs too
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
            typed = (str(len(PRESETS) + 2), url, "my-model", openai.key)
            proxy = openai.url.removeprefix("http://")
            model = (await answer(bot, "", *typed, "2", proxy, "", "", "UTC")).model
    assert (model.api, model.base_url, model.proxy) == ("openai", url, openai.url)
    assert [request["model"] for request in openai.requests] == ["my-model"]
    assert openai.key not in (bot.home / "config.json").read_text() and not claude.requests


async def test_a_server_of_ones_own_needs_no_key(world):
    bot, *_ = world
    async with OpenAI() as server:
        server.key = "none"
        typed = (str(len(PRESETS) + 2), f"{server.url}/v1", "qwen3", "")
        assert (await answer(bot, "", *typed, "", "", "UTC")).has_model and server.requests
