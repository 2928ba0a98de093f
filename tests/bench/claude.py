"""What the model client itself costs: python -m tests.bench.claude

The server is a process of its own that sends a fixed reply, so the CPU times are the client's.
"""

import asyncio
import json
import multiprocessing
import resource
import statistics
import time
from pathlib import Path

import psutil
from aiohttp import web

from brain.items import Replied, Returned, Said
from brain.llm.roles import models
from brain.llm.settings import ModelSettings
from brain.model import Caller, Request
from brain.storage import Blobs
from tests.standins.base import Server
from tests.standins.claude import _events, say

CROWD = 1000


async def serve(pipe):
    step = say("A reply of ordinary length. " * 8)
    events = _events({"content": step.blocks}, {"input_tokens": 9, "output_tokens": 9}, step)
    stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
    crowd = asyncio.Barrier(CROWD)

    async def answer(request):
        if b"crowd" in await request.read():
            await crowd.wait()  # nobody is answered until all are in flight
        return web.Response(text=stream, content_type="text/event-stream")

    server = Server()
    server.app.router.add_post("/v1/messages", answer)
    async with server:
        pipe.send(server.url)
        await asyncio.Future()


def history(steps):
    items = [Said(text="hi")]
    for n in range(steps):
        use = {"type": "tool_use", "id": f"t{n}", "name": "shell", "input": {"command": "ls"}}
        items += [Replied(blocks=[use]), Returned(call=f"t{n}", text="a line of output\n" * 50)]
    return Request(Caller("owner"), "Be kind.", items)


async def measure(url):
    wired = models(ModelSettings(), "key", url, Blobs(Path()))
    model, memory = wired["everyday"], psutil.Process().memory_info
    start, before = time.process_time(), memory().rss
    await model.reply(history(0))
    print(f"first call: {time.process_time() - start:.2f} s, {(memory().rss - before) >> 20} MB")
    for steps in 0, 30, 300:
        request, times = history(steps), []
        for _ in range(100):
            start = time.process_time()
            await model.reply(request)
            times.append(time.process_time() - start)
        print(f"{steps} steps of history: {statistics.median(times) * 1000:.1f} ms")
    start, request = time.process_time(), Request(Caller("owner"), "", [Said(text="crowd")])
    await asyncio.gather(*(model.reply(request) for _ in range(CROWD)))
    print(f"{CROWD} streams at once: {time.process_time() - start:.1f} s")
    await wired.close()


def run_server(pipe):
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    asyncio.run(serve(pipe))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=run_server, args=[theirs], daemon=True).start()
    asyncio.run(measure(ours.recv()))
