"""The Feishu platform between its stand-in and an intake that only records."""

import asyncio
import itertools
from contextlib import asynccontextmanager, suppress

from brain.people import Place
from channels.feishu.platform import Feishu as Platform
from channels.feishu.settings import FeishuSettings
from channels.platform import Envelope, RetryLater
from tests.standins.base import until
from tests.standins.feishu import Feishu

GROUP = Place(chat=f"feishu:{Feishu.GROUP}", group=True)
DM = Place(chat="feishu:oc_dm_owner")


class Rig:
    def __init__(self, server, folder, settings):
        self.server, self.folder, self.settings = server, folder, settings
        self.accepted, self.pressed, self.warnings = {}, [], []
        self.served, self.full, self.on_press = [GROUP, DM], False, None
        self._keys, self._listening = itertools.count(), None
        self._make()

    def _make(self):
        settings = FeishuSettings(**self.server.settings() | self.settings)
        self.platform = Platform(settings, self.folder, self.server.now)

    def begin(self):
        self._listening = asyncio.create_task(self.platform.listen(self))

    async def listen(self):
        """Returns once it has caught up, with the count of calls at nothing."""
        before = len(self.server.calls)
        self.begin()
        lists = lambda: self.server.calls[before:].count("GET im/v1/messages")  # noqa: E731
        await until(lambda: self.server.sockets.open and lists() >= len(self.served))
        await asyncio.sleep(0.05)
        self.server.calls.clear()

    async def stop(self):
        if self._listening:
            self._listening.cancel()
            with suppress(asyncio.CancelledError):
                await self._listening
        await self.platform.close()
        await until(lambda: not self.server.sockets.open)
        self._make()

    async def heard(self, ref):
        return await until(lambda: self.accepted.get(ref))

    async def completed(self, ref):
        return await self.platform.complete(await self.heard(ref))

    def to(self, place=GROUP, reply_to=""):
        return Envelope(place, "thread", f"key-{next(self._keys)}", "en", reply_to)

    async def send(self, piece, to=None):
        """As delivery does, but the stand-in's clock jumps over each wait."""
        to = to or self.to()
        for _ in range(4):
            with suppress(RetryLater):
                return await self.platform.send(to, piece)
            self.server.skew += 1
        return await self.platform.send(to, piece)

    def texts(self, place=GROUP):
        return [shown.text for shown in self.server.shown(place.chat_id)]

    # Intake

    def accept(self, messages):
        if self.full:
            raise OSError("No space left on device")
        for message in messages:
            self.accepted.setdefault(message.key, message)

    async def press(self, place, sender, token):
        self.pressed.append((place, sender.id, token))
        return await self.on_press() if self.on_press else "Done"

    def knows(self, place):
        return any(place.chat == served.chat for served in self.served)

    def places(self, channel):
        return self.served

    def warn(self, words):
        self.warnings.append(words.en)


@asynccontextmanager
async def rigged(folder, **settings):
    async with Feishu() as server:
        rig = Rig(server, folder, settings)
        try:
            yield rig
        finally:
            await rig.stop()
            await rig.platform.close()
