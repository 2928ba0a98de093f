import asyncio

import pytest

from tests.harness import Bot
from tests.playbooks.crashes import crashing, in_process
from tests.playbooks.scenes import SCENES
from tests.playbooks.shop import RED, shop_in
from tests.standins.base import until


@pytest.mark.parametrize("scene", SCENES)
async def test_a_playbook_goes_end_to_end_through_a_crash_after_every_step(tmp_path, scene):
    async with shop_in(tmp_path) as shop, crashing(shop, in_process) as crashed:
        await scene(shop)
        assert len(crashed) >= 3 and set(crashed.values()) == {2}
        assert not any((tmp_path / "home-coding/runs").glob("*"))


async def test_a_kill_between_a_write_and_its_answer_repeats_nothing(tmp_path):
    async with shop_in(tmp_path, kind=Bot) as shop:
        shop.forge.build("main", "failure", RED.format(11))
        shop.forge.after_write = shop.bot.restart
        report = await shop.run("pr-debug", fix=True)
        assert shop.writes == ["push", "pull"] and len(shop.cards) == 3
        assert "CI passed" in report and "int(" in shop.price("main")

        shop.configure(
            rebase="echo once >> ../ran; until [ -e ../go ]; do sleep .05; done; echo fine"
        )
        running = asyncio.create_task(shop.run("repo-rebase"))
        await until((tmp_path / "ran").exists)
        await shop.bot.restart()
        (tmp_path / "go").touch()
        assert "succeeded" in await running and (tmp_path / "ran").read_text() == "once\n"
