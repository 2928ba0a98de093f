"""A home with something in every view, and the system's Chromium to look at it with."""

import json
import math
import random
import shutil
from contextlib import asynccontextmanager
from datetime import timedelta

from playwright.async_api import async_playwright

from brain.model import Caller, Usage
from brain.people import OWNER, OWNER_SCOPE
from brain.values import now
from brain.words import Words
from skills.budget.ledger import Ledger
from skills.inspections.file import load_inspection
from skills.inspections.findings import State, Symptom, reading
from skills.inspections.life import advance
from skills.inspections.record import Record, Records
from tests.standins.claude import call, say

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

INSPECTION = """---
schedule: "0 0 1 1 *"
checks:
  - {kind: disk, name: Disk, max_percent: 90}
  - {kind: memory, name: Memory}
  - {kind: load, name: Load per CPU}
  - {kind: command, name: Queue length, run: echo 3, max: 500}
---
"""
REPLY = """The disk is at **91%**, and most of that is old build output:

| Folder | Size | Last used |
|---|---|---|
| `builds/2026` | 38 GB | 5 weeks ago |
| `cache/npm` | 11 GB | today |

Removing the old builds would bring it down to about 72%."""
FACTS = ["Deploys go out on Tuesday mornings.", "Reports should be short, with the numbers first."]


@asynccontextmanager
async def browsing(api, **options):
    """A signed-in page. On leaving, it must have logged no error and asked no other site."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page, faults = await browser.new_page(**{"locale": "en-GB"} | options), []
        page.on("pageerror", faults.append)
        page.on("console", lambda said: said.type == "verbose" or faults.append(said.text))
        page.on("request", lambda r: api.url in r.url or faults.append(r.url))
        await page.goto(api.link())
        await page.wait_for_selector(".composer")
        yield page
        await browser.close()
        assert all("Failed to load" in str(fault) for fault in faults), faults  # a 401 or so


async def say_in_chat(api, bot, text):
    thread = (await api.post("chat", text=text))["thread"]
    await bot.quiet()
    return thread


async def seed_chat(api, bot, claude):
    """Ends at an open card. Returns the thread."""
    bot.workspace.mkdir(parents=True, exist_ok=True)
    (bot.workspace / "disk-usage.txt").write_text("38G builds/2026\n11G cache/npm\n")
    claude.script(
        call("read_file", path="disk-usage.txt"),
        say(REPLY),
        call("shell", command="rm -r builds/2026"),
    )
    await say_in_chat(api, bot, "Why did the server inspection warn about the disk?")
    return await say_in_chat(api, bot, "Go ahead and remove them.")


async def seed_memory(api, bot, claude):
    """One fact said outright, and one that a dream finds."""
    claude.script(say("Noted."))
    thread = await say_in_chat(api, bot, FACTS[0])
    await say_in_chat(api, bot, f"/remember {FACTS[1]}")
    found = {"findings": [{"kind": "fact", "text": FACTS[0], "lines": [1]}]}
    added = {"operations": [{"op": "add", "topic": "work", "text": FACTS[0], "notes": [1]}]}
    claude.script(say(json.dumps(found)), say(json.dumps(added)))
    await say_in_chat(api, bot, "/dream")
    await say_in_chat(api, bot, "/new")
    return thread


async def seed_household(house):
    chance = random.Random(1)
    for action, pattern in ("allow", "git status *"), ("ask", "git push *"), ("deny", "sudo *"):
        house.policy.add({"permission": "shell.*", "pattern": pattern, "action": action}, OWNER)
    house.policy.set_mode("group-feishu-ops", "workspace")

    ledger, today = Ledger(house.home), now().astimezone(house.clock.zone).date()
    for back in range(30):
        for purpose, job, most in ("chat", "", 0.6), ("job", "server", 0.1), ("dream", "", 0.05):
            caller = Caller(OWNER_SCOPE, purpose, chat="api:owner", job=job)
            usage = Usage(input=900, cache_read=9000, output=300, usd=chance.uniform(0, most))
            ledger.record(today - timedelta(back), caller, usage)

    (house.home / "inspections").mkdir(exist_ok=True)
    (house.home / "inspections" / "server.md").write_text(INSPECTION)
    checks, state = load_inspection(house.home, "server").checks, State()
    full = Symptom(summary=Words("91% full", "已用 91%"), evidence="182 GB of 200 GB")
    for run in range(96):
        readings = [
            reading(full if run > 90 else None, value=round(62 + run * 0.305, 1), unit="%"),
            reading(value=round(48 + 9 * math.sin(run / 9) + chance.random() * 4, 1), unit="%"),
            reading(value=round(0.3 + chance.random() ** 5, 2)),
            reading(value=round(40 * chance.random() * abs(math.sin(run / 20)))),
        ]
        at = now() - timedelta(minutes=10 * (96 - run))
        state, _ = advance(state, list(zip(checks, readings, strict=True)), at)
    await Records(house.home).update("server", lambda _: Record(state=state, ran={"run": at}))
