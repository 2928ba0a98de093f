import pytest

from tests.harness import InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, results, say, text_of
from tests.standins.telegram import Telegram


class Scene:
    """A bot that is not yet started, and the steps of talking to it."""

    def __init__(self, bot, claude, chat):
        self.bot, self.claude, self.chat, self.home = bot, claude, chat, bot.home
        self.dm, self.group = chat.dm(chat.OWNER), chat.GROUP

    def write(self, name, text):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    async def says(self, text, *steps, user=None, chat=None):
        """Returns the bot's last message there, once it is quiet."""
        if not self.bot.process:
            await self.bot.start()
        where = chat or self.dm
        before = len(self.chat.shown(where))
        self.claude.script(*steps)
        self.chat.say(user or self.chat.OWNER, text, chat=chat)
        await until(lambda: len(self.chat.shown(where)) > before)
        await self.bot.quiet()
        return self.chat.shown(where)[-1]

    async def calls(self, tool, /, *, user=None, chat=None, **input):
        """The result, or the card where the call asks."""
        shown = await self.says("go", call(tool, **input), say("done"), user=user, chat=chat)
        return shown if shown.buttons else self.result

    async def presses(self, card, button=0):
        await self.chat.press(self.chat.OWNER, card, button)
        await self.bot.quiet()
        return self.result

    @property
    def result(self):
        return "\n".join(results(self.claude.requests[-1]))

    @property
    def heard(self):
        return text_of(self.claude.requests[-1])


@pytest.fixture
async def scene(tmp_path, request):
    settings = getattr(request, "param", {})
    async with running(tmp_path, Telegram, kind=InProcess, start=False, **settings) as started:
        yield Scene(*started)
