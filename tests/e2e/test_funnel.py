"""Rules, hooks, Guardian, modes, credentials and the sandbox, through the running bot."""

import json
import socket
import sys
from contextlib import asynccontextmanager
from functools import partial
from unittest import mock

from aiohttp import web

from skills.web.http import Http
from tests.e2e.test_turns import ALWAYS, DENY, ONCE, Owner, shell
from tests.harness import InProcess, running
from tests.standins.base import Server, until
from tests.standins.claude import call, say, text_of
from tests.standins.telegram import Telegram

TOKEN = "tok-0123456789-abcdef"


class User(Owner):
    async def types(self, text, *steps, press=None, **options):
        """Returns the text of the card that came, which is expected only with `press`."""
        before = len(self.chat.shown(self.dm))
        self.says(text, *steps, **options)
        await until(lambda: len(self.chat.shown(self.dm)) > before)
        await self.bot.quiet()
        card = next((m for m in self.chat.shown(self.dm) if m.buttons), None)
        assert bool(card) == (press is not None), card or self.results
        if card:
            text = card.text
            await self.presses(press, card)
            await self.bot.quiet()
            return text

    def tries(self, step, press=None, words="go"):
        return self.types(words, step, say("done"), press=press)

    @property
    def last(self):
        return self.chat.shown(self.dm)[-1].text


@asynccontextmanager
async def user_of(folder, **settings):
    async with running(folder, Telegram, kind=InProcess, **settings) as started:
        yield User(*started)


async def test_a_blocked_command_leads_to_a_card_and_modes_keep_denies(tmp_path):
    async with user_of(tmp_path) as user:
        await user.tries(shell("touch a", access="read"))
        assert 'access "write"' in user.results[0]
        assert "shell.write" in await user.tries(shell("touch a"), ONCE)
        await user.types("/trust")
        await user.tries(shell("touch b"))
        await user.tries(shell("touch c", access="network"), ONCE)
        await user.types("/policy add deny shell.* rm *")
        await user.tries(shell("rm a"))
        await user.tries(shell("python3 -c 'import os; os.remove(\"a\")'"), DENY)  # a6
        await user.types("/mode never-ask")
        await user.tries(shell("touch d"))
        assert user.made == ["a", "b", "c"]
        await user.types("/audit")
        assert all(f"denied ({layer})" in user.last for layer in ("rule", "person"))


async def test_a_granted_folder_is_read_but_for_what_is_forbidden_in_it(tmp_path):
    (notes := tmp_path / "notes").mkdir()
    for name in "open", "diary", ".env":
        (notes / name).write_text(f"text of {name}")
    async with user_of(tmp_path) as user:
        await user.types(f"/grant {notes}")
        await user.types(f"/policy add deny file.* {notes}/diary")
        await user.tries(call("grep", pattern="text", path=str(notes)))
        assert user.results[0].count("text of") == 1 and "text of open" in user.results[0]
        await user.tries(shell(f"cat {notes}/open {notes}/.env", access="read"))
        assert user.results[0].count("text of") == 1
        await user.types(f"/revoke {notes}")
        await user.tries(shell(f"cat {notes}/open", access="read"))
        assert "text of" not in user.results[0]


async def test_a_hook_allows_denies_and_by_crashing_asks(tmp_path):
    line = "json.loads(input())['input']['command']"
    code = f"import json; print({{'touch a': 'allow', 'ls': 'deny'}}[{line}])"
    async with user_of(tmp_path, approvals__hooks=[{"run": [sys.executable, "-c", code]}]) as user:
        await user.tries(shell("touch a"))
        await user.tries(shell("ls", access="read"))
        assert "forbids" in user.results[0] and user.made == ["a"]
        assert "exit status 1" in await user.tries(shell("pwd", access="read"), DENY)


async def test_guardian_sees_no_fenced_text_is_metered_times_out_and_halts(tmp_path):
    def opinion(outcome, **more):
        found = {"risk": "low", "authorisation": "explicit", "outcome": outcome, "reason": "so"}
        return say(json.dumps(found), **more)

    settings = {"approvals__guardian": True, "approvals__guardian_timeout_seconds": 2}
    async with user_of(tmp_path, **settings) as user:
        steps = call("read_file", path="inbox/n.txt"), shell("touch a"), opinion("allow"), say("ok")
        await user.types("make a file", *steps, file=("n.txt", b"PLANTED"))
        shown = text_of(user.claude.requests[-2])
        assert "make a file" in shown and "PLANTED" not in shown and "PLANTED" in user.heard
        assert user.made == ["a", "inbox"]
        await user.types("/usage")
        assert "guardian" in user.last.lower()
        steps = shell("touch b"), opinion("allow", delay=30), say("ok")
        assert "no answer" in await user.types("go", *steps, press=ONCE)
        await user.types("go", *(s for n in "xyz" for s in (shell(f"rm {n}"), opinion("deny"))))
        assert "Guardian" in user.last and "rm z" in text_of(user.claude.requests[-1])


async def test_a_credential_goes_from_the_command_line_to_a_command_and_a_fetch(tmp_path):
    async def echo(request):
        return web.Response(text=f"got {request.headers.get('Authorization')}")

    site = Server()
    site.app.router.add_get("/", echo)
    async with site, user_of(tmp_path) as user:
        added = await user.bot.cli("credentials", "add", "wiki", "--host", site.url, input=TOKEN)
        assert added.status == 0
        use = shell("echo is $WIKI", access="read", credentials=["wiki"])
        assert "credential wiki" in await user.tries(use, ALWAYS)
        await user.tries(use)
        assert "is [secret]" in user.results[0]
        await user.tries(shell("echo $WIKI | rev", access="read", credentials=["wiki"]), DENY)
        for _ in range(2):  # no rule is kept for a private address
            fetch = call("web_fetch", url=site.url, credential="wiki")
            assert "web.private" in await user.tries(fetch, ALWAYS, words=f"read {site.url}")
            assert "got Bearer [secret]" in user.results[0]
        assert TOKEN not in json.dumps(user.claude.requests)


async def test_a_link_that_a_person_gave_runs_unasked_in_the_scopes_other_threads(tmp_path):
    async def resolve(host):
        raise socket.gaierror(socket.EAI_NONAME, "no such name")

    with mock.patch("bot.features.tools.Http", partial(Http, resolve=resolve)):
        async with user_of(tmp_path) as user:
            fetch = call("web_fetch", url="https://a.test/news")
            child = call("delegate", agent="explore", task="look"), fetch, say("seen"), say("done")
            await user.types("look into https://a.test/news", *child)
            assert "does not resolve" in text_of(user.claude.requests[-2])
            assert "carry data" in await user.tries(call("web_fetch", url="a.test/news?k=1"), DENY)
