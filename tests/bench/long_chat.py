"""One long conversation through the wired bot, less delivery: does a turn cost the same at its end?

    python -m tests.bench.long_chat [TURNS] [BUDGET]

The bot and the stand-ins share a process, so CPU time includes the stand-ins' checks.
"""

import asyncio
import random
import sys
import tempfile
import time
from pathlib import Path

from brain.context import Agent
from brain.ops import Message
from brain.people import OWNER, OWNER_SCOPE, TERMINAL
from tests.dream.sleeper import Mind, job
from tests.harness import InProcess, running
from tests.standins.claude import call, say
from tests.standins.telegram import Telegram

ROWS = 4
WEIGHTS = {  # in input tokens, as Claude prices them
    "input_tokens": 1,
    "cache_read_input_tokens": 0.1,
    "cache_creation_input_tokens": 1.25,
    "output_tokens": 5,
}


async def main(turns=2000, budget=64_000):
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghijklmnop", k=5)) for _ in range(5000)]

    def prose(count):
        return " ".join(chance.choices(words, k=count))

    with tempfile.TemporaryDirectory() as folder:
        world = running(Path(folder), Telegram, kind=InProcess, model__context_budget=budget)
        async with world as (bot, claude, telegram):
            claude.brain = mind = Mind()
            steps = []
            thread = bot.house.threads.start(TERMINAL, OWNER_SCOPE, Agent(speaks=False))
            mind.chat = lambda _: steps.pop() if steps else say(prose(80))
            mind.summarise = lambda _: say(prose(700))
            bot.workspace.mkdir(parents=True, exist_ok=True)
            (bot.workspace / "notes.txt").write_text("\n".join(prose(10) for _ in range(60)))
            print("turns       largest prompt  billed/turn  summaries  CPU ms/turn")
            size = turns // ROWS
            for first in range(0, turns, size):
                began, summaries = time.process_time(), 0
                claude.usages.clear()
                for turn in range(first, first + size):
                    if turn % 10 == 9:
                        steps.append(call("read_file", path="notes.txt"))
                    await bot.house.hub.submit(thread, Message(by=OWNER, words=prose(20)))
                    await thread.until(lambda state: not state.next_move)
                    summaries += sum(job(body) == "summarise" for body in claude.requests)
                    claude.requests.clear()
                largest = max(sum(u[k] for k in WEIGHTS if "input" in k) for u in claude.usages)
                billed = sum(u[k] * weight for u in claude.usages for k, weight in WEIGHTS.items())
                cpu = (time.process_time() - began) * 1000
                span = f"{first + 1}-{first + size}"
                print(
                    f"{span:10}{largest:16,}{billed / size:13,.0f}{summaries:11}{cpu / size:13.1f}"
                )


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
