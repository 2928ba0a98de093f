"""`python -m tests.bench.api`: what the API costs a real bot, in memory and CPU time."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from brain.events import Posted
from brain.people import OWNER_SCOPE, TERMINAL
from brain.posts import Plain, Post
from brain.secrets import Secrets
from brain.threads import Threads
from tests.api.serving import client_of
from tests.harness import running
from tests.standins.telegram import Telegram

EVENTS = 100_000


async def measure(name, process, work):
    cpu, memory = sum(process.cpu_times()[:2]), process.memory_info().rss
    await work
    cpu, memory = sum(process.cpu_times()[:2]) - cpu, process.memory_info().rss - memory
    print(f"{name}: {cpu:.2f} s of CPU, {memory / 1e6:+.0f} MB", flush=True)


async def stall(api, id, stack, process):
    for _ in range(20):
        await stack.enter_async_context(api.request("GET", f"/v1/threads/{id}/events"))
    process.cpu_percent()
    while await asyncio.sleep(5, True) and process.cpu_percent() > 2:  # buffers are still filling
        pass


async def main(folder):
    async with running(folder, Telegram, api__port=0) as (bot, *_):
        process = psutil.Process(bot.process.pid)
        await asyncio.sleep(25)
        await measure("turning it on", process, bot.cli("console"))
        thread = Threads(bot.home, Secrets()).current(TERMINAL, OWNER_SCOPE)
        post = Post(content=Plain(text="x" * 500))
        for seq in range(2, EVENTS + 1):
            thread.journal.append(Posted(seq=seq, posts=(post,)))
        print(f"a journal of {EVENTS} events, {thread.journal.size / 1e6:.0f} MB")
        async with client_of(bot.home) as api, AsyncExitStack() as stack:
            last = api.events(thread.id, view="timeline", after=-600)
            await measure("its last 600", process, last)
            await measure("all of it", process, api.events(thread.id))
            await measure("20 stalled clients", process, stall(api, thread.id, stack, process))
            await measure("10 s later", process, asyncio.sleep(10))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
