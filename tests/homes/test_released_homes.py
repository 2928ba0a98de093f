"""What a release stored opens, whole, in this one. `make.py` says what the homes hold."""

import itertools
import tarfile
from pathlib import Path

import pytest

from brain.people import OWNER_SCOPE
from tests.bench.storm import unreadable
from tests.dream.sleeper import tell
from tests.harness import InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, say, text_of
from tests.standins.feishu import Feishu
from tests.standins.telegram import Telegram

HOMES = sorted(Path(__file__).parent.glob("*.tar.gz"))


@pytest.mark.parametrize("archive", HOMES, ids=lambda path: path.name)
async def test_a_released_home_opens_whole(tmp_path, archive):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    assert not unreadable(tmp_path / "home")
    async with running(tmp_path, Telegram, Feishu, kind=InProcess) as (bot, claude, chat, _):
        house, dm = bot.house, chat.dm(chat.OWNER)
        chat.refs = itertools.count(1000)  # the home remembers the lower ones as handled
        assert house.settings.turn.max_steps == 40
        assert house.vault.get("example", OWNER_SCOPE).value == "not-a-real-token-1"
        await until(lambda: not house.clock.overdue())  # all that has fallen due since the release
        await bot.quiet()
        for command, expected in {
            "/jobs": "Renew the domain",
            "/policy": "mkdir",
            "/memory": "周五开评审会",
            "/memory coffee": "Coffee is taken black",
            "/memory porter": "spare key",
            "/threads": "please make a folder",
            "/audit": "mkdir -p notes",
            "/usage": "$",
        }.items():
            chat.say(chat.OWNER, command)
            await bot.quiet()
            assert expected in chat.shown(dm)[-1].text, command
        assert "The code is" not in (await tell(chat, "/memory walrus")).text

        claude.script(call("shell", command="mkdir -p notes"), say("Unasked."))
        chat.say(chat.OWNER, "once more please")
        await chat.showing(dm, "Unasked.")
        heard = text_of(claude.requests[-1])
        assert all(part in heard for part in ("你是老管家", "never mind for now", "Brew tea"))

        parked, in_group = house.threads.index.asks()
        for ask in parked, in_group:
            chat.say(chat.OWNER, f"/approve {ask.card}")
        await until(lambda: len(list(bot.home.glob("workspaces/*/*.txt"))) == 2)
        await bot.quiet()
        files = sorted(bot.home.glob("workspaces/*/*.txt"))
        assert [(f.name, f.read_text()) for f in files] == [
            ("open.txt", "kept\n"),
            ("parked.txt", "kept\n"),
        ]
        assert "shop" in (await bot.cli("repo", "list", "--json")).out
        assert (await bot.cli("inspect", "site")).status == 1
