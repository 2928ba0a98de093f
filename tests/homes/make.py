"""Stores a home as this release writes it: python -m tests.homes.make EMPTY_FOLDER

Run it once for each release that changes a format, and never replace an archive made earlier.
The folder's path ends up in the archive.
"""

import asyncio
import json
import subprocess
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

from tests.dream.sleeper import Mind, tell
from tests.harness import running
from tests.standins.claude import call, say
from tests.standins.feishu import Feishu
from tests.standins.telegram import Telegram

ALWAYS = 2
NOT_KEPT = ("logs", "scratch", "hooks")
FILES = {
    "config.json": json.dumps({"version": 1, "turn": {"max_steps": 40}}),
    "persona.md": "你是老管家。\n",
    "inspections/site.md": '---\nschedule: "0 9 * * 1-5"\n'
    'checks:\n  - {kind: command, run: "echo broken; false"}\n---\nSay what to do.\n',
    "skills/tea/SKILL.md": "---\nname: tea\ndescription: Brew tea.\n---\nBoil water.\n",
    "agents/poet.md": "---\ndescription: Writes verse.\n---\nAnswer in verse.\n",
}


async def make(folder):
    async with running(folder, Telegram, Feishu, start=False) as (bot, claude, telegram, feishu):
        for name, text in FILES.items():
            (bot.home / name).parent.mkdir(parents=True, exist_ok=True)
            (bot.home / name).write_text(text, encoding="utf-8")
        (notes := folder / "notes.md").write_text("The spare key is with the porter.\n")
        git = ["git", "-C", folder / "shop", "-c", "user.name=x", "-c", "user.email=x@localhost"]
        (folder / "shop").mkdir()
        subprocess.run([*git, "init", "-q"], check=True)
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
        for command in (
            ["memory", "import", notes],
            ["credentials", "add", "example", "--host", "api.example.com"],
            ["repo", "add", folder / "shop", "--name", "shop"],
        ):
            done = await bot.cli(*command, input="not-a-real-token-1")
            assert not done.status, done.err

        claude.brain, dm = Mind(), telegram.dm(telegram.OWNER)
        await bot.start()
        claude.script(call("shell", command="mkdir -p notes"), say("Made."))
        telegram.say(telegram.OWNER, "please make a folder")
        await telegram.press(telegram.OWNER, await telegram.card(dm), ALWAYS)
        await telegram.showing(dm, "Made.")
        claude.script(call("schedule", when="0 9 1 1 *", reminder="Renew the domain"), say("Set."))
        telegram.say(telegram.OWNER, "remind me every year")
        await telegram.showing(dm, "Set.")
        for text in "/remember 周五开评审会", "/remember The code is walrus", "/forget walrus":
            await tell(telegram, text)
        await tell(telegram, "FACT Coffee is taken black")
        assert not (await bot.cli("dream")).status
        await tell(telegram, "/compact")
        claude.script(call("shell", command="echo kept >> parked.txt"))
        telegram.say(telegram.OWNER, "please note it down")
        await telegram.showing(dm, "parked.txt")
        await tell(telegram, "never mind for now")
        claude.script(call("shell", command="echo kept >> open.txt"))
        feishu.say(feishu.OWNER, "记一下", chat=feishu.OTHER_GROUP)
        await feishu.card(feishu.OTHER_GROUP)
        await asyncio.sleep(3)
        await bot.stop()

    def kept(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return None if Path(entry.name).name.startswith(NOT_KEPT) else entry

    with tarfile.open(Path(__file__).with_name(f"{version('guanjia')}.tar.gz"), "x:gz") as archive:
        archive.add(bot.home, "home", filter=kept)


if __name__ == "__main__":
    asyncio.run(make(Path(sys.argv[1])))
