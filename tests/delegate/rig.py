"""A chat, a repository and a loopback model, for coding jobs."""

import os
import shutil
import subprocess
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil

from tests.harness import InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, say
from tests.standins.openai import OpenAI
from tests.standins.telegram import Telegram

OWNER = Telegram.OWNER
TEST = "grep -q fixed app.txt"


def installed(name):
    """On the PATH, or where .ci/run puts it."""
    local = Path(__file__).parents[2] / ".venv/harnesses/node_modules/.bin"
    return shutil.which(name, path=f"{os.environ['PATH']}:{local}")


def git(folder, *arguments):
    who = "-c", "user.name=Test", "-c", "user.email=test@localhost"
    return subprocess.check_output(["git", *who, *arguments], cwd=folder, text=True).strip()


def make_repo(path, files=()):
    for name, text in {"app.txt": "broken\n", **dict(files)}.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    git(path, "init", "-qb", "main")
    git(path, "add", "-A")
    git(path, "commit", "-qm", "First")
    return path


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@dataclass
class Rig:
    bot: object
    claude: object
    telegram: Telegram
    model: OpenAI
    repo: Path
    agent: str

    async def start(self, *steps, task="Fix the app"):
        """Ask for a job in which the harness's model takes these steps, and allow it."""
        self.model.script(*steps)
        self.ask(call("delegate", agent=self.agent, task=task, repo=str(self.repo), test=TEST))
        return await self.press("coding.start")

    def ask(self, step):
        self.claude.script(step)
        self.telegram.say(OWNER, "please see to this")

    def manage(self, action, text=""):
        self.ask(
            call("use_tool", name="agents", input={"action": action, "id": self.id, "text": text})
        )

    async def card(self, text):
        def found():
            return next((m for m in self.shown if m.buttons and text in m.text), None)

        return await until(found, 60)

    async def press(self, text, button=0):
        card = await self.card(text)
        said = card.text
        await self.telegram.press(OWNER, card, button)
        await until(lambda: not any(m.ref == card.ref and m.buttons for m in self.shown))
        return said

    async def outcome(self, number=1):
        """What the chat's own model was last told, once it has answered this many times."""
        await until(lambda: self.count("Over.") >= number, 60)
        return str(self.claude.requests[-1]["messages"][-1])

    def count(self, text):
        return sum(text in message.text for message in self.shown)

    @property
    def shown(self):
        return self.telegram.shown(OWNER)

    @property
    def folder(self):
        return self.bot.folder / "home-coding"

    @property
    def id(self):
        return next(self.folder.glob("*.state")).stem

    @property
    def tree(self):
        return self.folder / self.id

    def committed(self, name="app.txt"):
        return git(self.repo, "show", f"guanjia/{self.id}:{name}")

    def processes(self):
        """The names of those that work in a worktree."""
        found = psutil.process_iter(["cwd", "name"])
        return [p.info["name"] for p in found if str(self.folder) in (p.info["cwd"] or "")]


@asynccontextmanager
async def coding(folder, agent="grok", kind=InProcess, files=(), repo=None, own=(), **settings):
    repo = make_repo(repo or folder / "repo", files)
    async with OpenAI() as model:
        chosen = {"program": installed(agent) or "", "base_url": f"{model.url}/v1"}
        chosen |= {"model": "mock", "api_key": model.key, **dict(own)}
        settings |= {f"delegate__{agent}__{key}": value for key, value in chosen.items()}
        with mock.patch.dict(os.environ, HOME=str(folder)):
            async with running(folder, Telegram, kind=kind, **settings) as (bot, claude, telegram):
                claude.brain = lambda body: say("Over.")
                yield Rig(bot, claude, telegram, model, repo, agent)
        assert not model.rejected
