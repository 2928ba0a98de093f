"""The installed bot under size and load: python -m tests.bench.scale [turns] [idle] [crowd] [long]

turns  One turn through each interface, and start-up, in an empty home and in a full one.
idle   Memory at rest after English and Chinese messages, with one channel and with both.
crowd  1,000 chats at once, with a model that takes a second.
long   Memory over 20,000 turns.
"""

import asyncio
import itertools
import json
import random
import re
import resource
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

from brain import events as e
from brain.items import Said
from brain.model import Reply
from brain.ops import Message
from brain.people import OWNER, OWNER_SCOPE, Place
from brain.secrets import Secrets
from brain.threads import Threads
from tests.harness import Bot
from tests.standins.base import Server, until
from tests.standins.claude import _events, say
from tests.standins.feishu import Feishu
from tests.standins.telegram import Telegram

CHANCE, NUMBERS = random.Random(1), itertools.count()
VOCABULARY = ["".join(CHANCE.choices("abcdefghijklmnoprstuw", k=6)) for _ in range(20_000)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))
GENEROUS = {"budget": {"daily_usd": 10**6, "member_usd": 10**6}}
GENEROUS["chats__member_messages_per_minute"] = 10**6


def prose(words):
    return " ".join(CHANCE.choices(VOCABULARY, cum_weights=ZIPF, k=words))


class Echo(Server):
    """A model that checks nothing, so that its own time does not grow with the history."""

    def __init__(self):
        super().__init__()
        self.delay = 0
        self.app.router.add_post("/v1/messages", self.answer)

    def env(self):
        return {"ANTHROPIC_API_KEY": "sk-ant-bench-key", "ANTHROPIC_BASE_URL": self.url}

    async def answer(self, request):
        body = await request.read()
        tag = re.findall(rb"\] Q(\d+)x", body) if b'"tools"' in body else ()
        step = say(f"{prose(20)} A{tag[-1].decode()}x" if tag else prose(300))
        usage = {"input_tokens": len(body) // 4, "output_tokens": 30}
        events = _events({"content": step.blocks}, usage, step)
        await asyncio.sleep(self.delay)
        stream = "".join(f"event: {x['type']}\ndata: {json.dumps(x)}\n\n" for x in events)
        return web.Response(text=stream, content_type="text/event-stream")


@asynccontextmanager
async def stage(folder, *platforms, **settings):
    waiting = {}

    @web.middleware
    async def notice(request, handler):
        if request.content_type != "multipart/form-data":
            for number in re.findall(rb"A(\d+)x", await request.read()):
                if arrived := waiting.pop(int(number), None):
                    arrived.set_result(None)
        return await handler(request)

    async def turn(chat, user, text=""):
        waiting[number := next(NUMBERS)] = arrived = asyncio.get_running_loop().create_future()
        chat.say(user, f"Q{number}x {text or prose(10)}")
        await asyncio.wait_for(arrived, 120)

    async with AsyncExitStack() as stack:
        model, chats = await stack.enter_async_context(Echo()), [kind() for kind in platforms]
        for chat in chats:
            chat.app.middlewares.append(notice)
            await stack.enter_async_context(chat)
        bot = Bot(folder, model, *chats, **GENEROUS | settings)
        try:
            yield bot, model, turn, *chats
        finally:
            if bot.process:
                await bot.stop()


def talk(thread, turns):
    for number in range(turns):
        message, text = Message(by=OWNER, words=prose(10)), prose(20)
        heard = Said(text=message.words, words=message.words, opens_turn=True)
        thread.record(e.Received(key=message.key, message=message))
        thread.record(e.TurnStarted(requester=OWNER, message=message.key))
        thread.record(e.Told(heard=(message.key,), items=(heard,), briefs={}))
        thread.record(e.ModelReplied(reply=Reply(blocks=say(text).blocks, stop="end_turn")))
        thread.record(e.TurnEnded(outcome="done", text=text))
        thread.record(e.Delivered(outgoing=thread.state.outbox[0].id, done=True))
        if number % 500 == 499:
            thread.record(e.Compacted(history=(Said(text=prose(300)),)))


async def fill(bot, telegram):
    """10,000 threads, a current one of 100,000 events, and 100,000 memories."""
    threads, place = Threads(bot.home, Secrets()), Place(chat=f"telegram:{telegram.OWNER}")
    for _ in range(10_000):
        talk(threads.current(place, OWNER_SCOPE), 1)
        threads.leave(place, OWNER_SCOPE)
    talk(threads.current(place, OWNER_SCOPE), 17_000)
    threads.close()
    start = datetime(2025, 1, 1, tzinfo=UTC)
    with (notes := bot.folder / "notes.jsonl").open("w") as file:
        for n in range(100_000):
            at = (start + timedelta(minutes=5 * n)).isoformat()
            note = {"id": str(n), "thread": str(n // 30), "speaker": "", "at": at}
            print(json.dumps(note | {"text": prose(20)}), file=file)
    assert not (await bot.cli("memory", "import", notes)).status
    await bot.start()  # the first start indexes the journals; let it finish
    process = psutil.Process(bot.process.pid)
    await asyncio.sleep(10)
    while await asyncio.to_thread(process.cpu_percent, 3) > 5:
        pass
    await bot.stop()


async def median_ms(one_turn, times=30):
    taken = []
    for _ in range(3 + times):
        began = time.perf_counter()
        await one_turn()
        taken.append(1000 * (time.perf_counter() - began))
        await asyncio.sleep(0.25)  # Feishu takes five messages a second in one chat
    return statistics.median(taken[3:])


async def through_terminal(bot):
    pipe = asyncio.subprocess.PIPE
    process = await bot._spawn("chat", stdin=pipe, stdout=pipe)

    async def one_turn():
        process.stdin.write(f"Q{(number := next(NUMBERS))}x {prose(10)}\n".encode())
        await process.stdout.readuntil(f"A{number}x".encode())

    taken = await median_ms(one_turn)
    await process.communicate(b"")
    return taken


async def through_api(bot):
    address = await until(lambda: (path := bot.home / "api.json").exists() and path.read_text())
    headers = {"Authorization": f"Bearer {(bot.home / 'api.token').read_text().strip()}"}
    async with aiohttp.ClientSession(json.loads(address)["url"], headers=headers) as api:
        thread = f"/v1/threads/{(await (await api.post('/v1/threads')).json())['id']}"
        async with api.get(f"{thread}/events") as events:

            async def one_turn():
                text = f"Q{next(NUMBERS)}x {prose(10)}"
                await (await api.post(f"{thread}/turns", json={"text": text})).read()
                while b"turn_ended" not in await events.content.readuntil(b"\n\n"):
                    pass

            return await median_ms(one_turn)


async def measure(folder, full):
    api = {"enabled": True, "port": 0}
    async with stage(folder, Telegram, Feishu, api=api) as (bot, _, turn, telegram, feishu):
        if full:
            await fill(bot, telegram)

        async def restart():
            await bot.start()
            await turn(telegram, telegram.OWNER)

        starts = []
        for _ in range(4):
            if bot.process:
                await bot.stop()
            began = time.perf_counter()
            await restart()
            starts.append(1000 * (time.perf_counter() - began))
        await asyncio.sleep(8)
        return {
            "restart to first reply": statistics.median(starts[1:]),
            "Telegram": await median_ms(lambda: turn(telegram, telegram.OWNER)),
            "Feishu": await median_ms(lambda: turn(feishu, feishu.OWNER)),
            "terminal": await through_terminal(bot),
            "API": await through_api(bot),
        }


async def turns(folder):
    empty, full = await measure(folder / "empty", False), await measure(folder / "full", True)
    for name, ms in empty.items():
        print(f"{name}: {ms:.1f} ms, full {full[name]:.1f} ms, {full[name] / ms:.2f}x")


def resident_mib(bot):
    return psutil.Process(bot.process.pid).memory_info().rss / 2**20


async def idle(folder):
    for kinds in (Telegram,), (Telegram, Feishu):
        async with stage(folder / str(len(kinds)), *kinds) as (bot, _, turn, *chats):
            await bot.start()
            for text in "hello", "下周五的评审会改到几点了？", "评审会要准备哪些材料？":
                for chat in chats:
                    await turn(chat, chat.OWNER, text)
                await asyncio.sleep(10)
                names = " and ".join(chat.name for chat in chats)
                print(f"{names}, after {text}: {resident_mib(bot):.0f} MiB", flush=True)


async def crowd(folder):
    users = [str(user) for user in range(50_000, 51_000)]
    async with stage(folder, Telegram, telegram__members=users) as (bot, model, turn, telegram):
        await bot.start()
        await turn(telegram, telegram.OWNER)
        await asyncio.sleep(8)
        model.delay, began = 1, time.perf_counter()
        await asyncio.gather(*(turn(telegram, user) for user in users))
        print(f"1,000 chats: {time.perf_counter() - began:.1f} s, then {resident_mib(bot):.0f} MiB")


async def long(folder):
    users = [str(user) for user in range(50_000, 50_010)]
    async with stage(folder, Telegram, telegram__members=users) as (bot, _, turn, telegram):
        await bot.start()

        async def chat(user):
            for _ in range(200):
                await turn(telegram, user)

        for done in range(2_000, 20_001, 2_000):
            await asyncio.gather(*map(chat, users))
            print(f"{done} turns: {resident_mib(bot):.0f} MiB", flush=True)


if __name__ == "__main__":
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    benches = {bench.__name__: bench for bench in (turns, idle, crowd, long)}
    for name in sys.argv[1:] or benches:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(benches[name](Path(folder)))
