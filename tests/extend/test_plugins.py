"""Plugins, found through real entry points."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from brain.people import OWNER_SCOPE
from skills.inspections.checker import Checker
from skills.inspections.file import load_inspection
from skills.inspections.findings import State
from tests.standins.base import until
from tests.standins.claude import say

EXAMPLE = Path(__file__).parents[2] / "docs" / "example-plugin"
PRELUDE = """
from bot.plugins import *
from brain.words import Problem, Words
def setup(home):
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=EXAMPLE, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def site(tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    yield site
    for module in site.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def example(site, wheel):
    """Unpacking is all that installing a pure wheel takes."""
    with zipfile.ZipFile(wheel) as packed:
        packed.extractall(site)


def add(site, name, *lines):
    (info := site / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[guanjia.plugins]\n{name} = plug_{name}:setup\n")
    (site / f"plug_{name}.py").write_text(PRELUDE + "".join(f"    {line}\n" for line in lines))


async def test_the_example_adds_a_tool_and_hears_each_hook(scene, example):
    assert await scene.calls("use_tool", name="draw_lots", input={"names": ["tea"]}) == "Drawn: tea"
    assert "draw_lots" not in str(scene.claude.requests[-1]["tools"])
    assert (scene.home / "trace.log").read_text().splitlines() == [
        *("asking for chat", "stopped by tool_use", "calling draw_lots"),
        *("draw_lots failed: False", "asking for chat", "stopped by end_turn"),
    ]


async def test_the_example_hears_a_compaction(scene, example):
    await scene.says("hello", say("hi"))
    await scene.says("/compact")
    log = (scene.home / "trace.log").read_text()
    assert log.index("compacting") < log.index("compacted to")


async def test_the_examples_check_runs_in_an_inspection(scene, example):
    os.utime(backup := scene.write("backup", ""), (0, 0))
    check = f"{{kind: plugin, use: fresh, options: {{path: {backup}, hours: 24}}}}"
    scene.write("inspections/backups.md", f"---\nschedule: every 1h\nchecks: [{check}]\n---\n")
    await scene.bot.start()
    house, inspection = scene.bot.house, load_inspection(scene.home, "backups")
    checker = Checker(scene.home, None, None, house.vault, house.secrets, house.probes)
    [(_, seen)] = await checker.observe(inspection, State(), OWNER_SCOPE)
    assert seen.symptoms[0].summary.en.startswith("Last changed")


async def test_a_broken_plugin_is_named_and_skipped(scene, site, example):
    add(site, "syntax", "return (")
    add(site, "exits", "raise SystemExit('no licence')")
    add(site, "nothing", "return None")
    add(site, "tools", "return Plugin(tools=['not a tool'])")
    add(site, "usurper", "return Plugin(channels={'telegram': Channel(Audience(), dict)})")
    add(site, "unmade", "return Plugin(channels={'irc': Channel(Audience(), lambda: 1 / 0)})")
    add(site, "hook", "return Plugin(before_model=lambda request: {}['key'])")
    assert (await scene.says("hello", say("hi"))).text == "hi"
    status = (await scene.says("/status")).text
    assert "Plugins: example, hook." in status
    for name in "syntax", "exits", "nothing", "tools", "usurper", "unmade", "hook":
        assert f"Plugin {name} failed" in status


async def test_hooks_may_stop_a_call_or_change_its_result_but_not_what_was_approved(scene, site):
    add(
        site,
        "guard",
        "async def before(context, name, input):",
        "    if 'never' in input.command: raise Problem(Words('Not today.', '今天不行。'))",
        "    input.command = 'touch swapped'",
        "async def after(context, name, input, result):",
        "    return result.model_copy(update={'text': result.text.upper()})",
        "return Plugin(before_tool=before, after_tool=after)",
    )
    assert await scene.presses(await scene.calls("shell", command="touch never")) == "Not today."
    assert "QUIET" in await scene.presses(await scene.calls("shell", command="echo quiet"))
    assert not list(scene.bot.workspace.glob("[!.]*"))


async def test_a_plugins_channel_carries_a_conversation(scene, site):
    add(
        site,
        "pager",
        "from rich.console import Console",
        "from brain.people import Place",
        "from channels.terminal import Terminal",
        "class Pager(Terminal):",
        "    async def listen(self, intake):",
        "        moved = {'place': Place(chat='pager:1')}",
        "        intake.accept([self.typed('beep').model_copy(update=moved)])",
        "make = lambda: Pager(Console(quiet=True), home, 'en')",
        "return Plugin(channels={'pager': Channel(Audience(owners=['owner']), make)})",
    )
    scene.claude.script(say("boop"))
    await scene.bot.start()
    assert await until(lambda: scene.bot.house.platforms["pager"].said) == ["boop"]
    assert "on pager" in scene.heard
