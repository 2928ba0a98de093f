import pytest

from tests.harness import Bot, InProcess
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
    async def kill():
        """The first, a SIGKILL, also meets the rebase command. The second needs no process."""
        if "pull" in shop.writes:
            (tmp_path / "go").touch()
            await until(shop.reports)
        await shop.bot.kill()
        shop.bot.__class__ = InProcess
        await shop.bot.start()

    async with shop_in(tmp_path, kind=Bot) as shop:
        wait = "until [ -e ../go ]; do sleep .2; done"
        shop.configure(rebase=f"echo once >> ../ran; {wait}; echo fine")
        shop.ask(name="repo-rebase")
        await shop.press()
        await until((tmp_path / "ran").exists)

        shop.forge.build("main", "failure", RED.format(11))
        shop.forge.after_write = kill
        shop.ask(name="pr-debug", params={"fix": True})
        report = await shop.finish(2)
        assert shop.writes == ["push", "pull"] and len(shop.cards) == 1 + 3
        assert "CI passed" in report and "int(" in shop.price("main")
        assert "succeeded" in shop.reports()[0] and (tmp_path / "ran").read_text() == "once\n"
        assert "Traceback" not in (tmp_path / "output.txt").read_text()
