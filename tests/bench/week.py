"""What a week of chat costs under each cache lifetime and budget: python -m tests.bench.week

The real bot talks to the stand-in, whose cache runs on a simulated clock. A day has several
sittings. Within one, most messages follow in a minute or two, and some after a longer pause.
"""

import asyncio
import contextlib
import io
import random
import tempfile
from datetime import timedelta
from pathlib import Path

from brain.llm.presets import usage_of
from brain.llm.settings import ModelSettings
from brain.people import OWNER_SCOPE, Place
from tests.harness import InProcess, running
from tests.standins.claude import call, results, say
from tests.standins.telegram import Telegram

# Sittings a day, messages in one, and the share of pauses that last 5 to 50 minutes.
HABITS = {"light": (3, 4, 0.3), "busy": (6, 8, 0.3), "bursts": (6, 8, 0.05)}
CHOICES = [("5m", 64_000), ("1h", 64_000), ("1h", 32_000)]
WORDS = ["deploy", "rollback", "queue", "latency", "review", "budget", "meeting", "release"]


def week(sittings, messages, pauses, chance):
    for day in range(7):
        for start in sorted(chance.uniform(8, 22) for _ in range(sittings)):
            at = (day * 24 + start) * 3600
            for _ in range(chance.randint(1, 2 * messages - 1)):
                long = chance.random() < pauses
                yield (at := at + (chance.uniform(300, 3000) if long else chance.uniform(15, 150)))


async def cost(habit, lifetime, budget):
    chance, clock = random.Random(7), [0.0]
    settings = {"model": {"cache_lifetime": lifetime, "context_budget": budget}}
    settings["budget__daily_usd"] = 10**4

    def prose(words):
        return " ".join(f"{chance.choice(WORDS)}{chance.randrange(99)}" for _ in range(words))

    def brain(body):
        if not body.get("tools"):
            return say(prose(400))  # a summary
        if not results(body) and chance.random() < 0.3:
            return call("read_file", path=f"{chance.randrange(5)}.txt")
        return say(prose(70))

    with tempfile.TemporaryDirectory() as folder:
        async with running(Path(folder), Telegram, kind=InProcess, **settings) as (
            bot,
            claude,
            chat,
        ):
            claude.clock, claude.brain = lambda: clock[0], brain
            dm = chat.dm(chat.OWNER)
            bot.workspace.mkdir(parents=True, exist_ok=True)
            for number in range(5):
                (bot.workspace / f"{number}.txt").write_text(prose(100 * 2**number // 2))
            for at in sorted(week(*HABITS[habit], random.Random(7))):
                if id := bot.house.threads.index.current(Place(chat=f"telegram:{dm}"), OWNER_SCOPE):
                    bot.house.threads.get(id).state.replied_at -= timedelta(seconds=at - clock[0])
                clock[0], before = at, len(chat.shown(dm))
                chat.say(chat.OWNER, prose(12))
                while len(chat.shown(dm)) == before:
                    await asyncio.sleep(0.002)
            prices = ModelSettings(cache_lifetime=lifetime)
            paid = zip(claude.requests, claude.usages, strict=True)
            usd = sum(usage_of(body["model"], counts, prices, True).usd for body, counts in paid)
            return usd, sum(not body.get("tools") for body in claude.requests), before + 1


async def main():
    print(
        "| Week | Messages |", " | ".join(f"{life}, {size // 1000}k" for life, size in CHOICES), "|"
    )
    for habit in HABITS:
        with contextlib.redirect_stdout(io.StringIO()):
            found = [await cost(habit, *choice) for choice in CHOICES]
        cells = " | ".join(f"${usd:.2f} ({summaries})" for usd, summaries, _ in found)
        print(f"| {habit} | {found[0][2]} | {cells} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
