"""The storm: python -m tests.bench.storm [--kills 200] [--seed 1]

The installed bot serves both channels, cards, an inspection, reminders and dreams, while it is
killed at random and every service around it misbehaves. The seed fixes the script; where exactly
each kill lands is up to the machine.
"""

import argparse
import asyncio
import contextlib
import json
import random
import re
import sqlite3
import tempfile
from collections import Counter
from pathlib import Path

from brain.fence import unfenced
from brain.secrets import Secrets
from brain.threads import Threads
from tests.harness import running
from tests.standins import claude as model
from tests.standins.base import until
from tests.standins.claude import call, say, text_of
from tests.standins.feishu import Feishu
from tests.standins.telegram import Telegram

SETTINGS = {
    "model__attempts": 12,
    "model__context_budget": 10**6,
    "turn__max_steps": 1000,
    "chats__member_messages_per_minute": 1000,
    "jobs__per_member": 500,
    "chats__copy_asks_after_seconds": 3,
    "budget": {"daily_usd": 10**4, "member_usd": 10**4, "job_usd": 10**4},
}
TAG = re.compile(r"\b([QRCA])(\d+)x([a-z]+)\b")  # kind, number, scope


class Storm:
    def __init__(self, seed, bot, claude, telegram, feishu):
        self.chance, self.bot, self.claude = random.Random(seed), bot, claude
        self.telegram, self.feishu = telegram, feishu
        self.seats = [
            (chat, user, place, scope)
            for chat in (telegram, feishu)
            for user, place, scope in [
                (chat.OWNER, chat.dm(chat.OWNER), "owner"),
                (chat.MEMBER, chat.dm(chat.MEMBER), f"{chat.name}dm"),
                (chat.GUEST, chat.GROUP, f"{chat.name}group"),
                (chat.OWNER, chat.GROUP, f"{chat.name}group"),
            ]
        ]
        self.sent, self.refs, self.presses = {}, [], set()
        self.faults, self.calm, self.model_chance = Counter(), False, random.Random(seed + 1)
        self.crossings, self.steps, self.dreams = [], 0, 0
        claude.brain = self.brain

    def brain(self, body):
        """Q wants an answer, C a command first, R a reminder first. A is the answer."""
        self.claude.requests.clear()
        self.steps += 1
        if len({scope for *_, scope in TAG.findall(text_of(body))}) > 1:
            self.crossings.append(text_of(body))
        if not self.calm and self.model_chance.random() < 0.1:
            faults = [model.status(429, retry_after=0), model.status(500), model.status(529)]
            faults += [model.cut(), model.error_event()]
            self.faults["model"] += 1
            return self.model_chance.choice(faults)
        if not body.get("tools"):
            self.dreams += 1
            return say(json.dumps(_least(body)))
        blocks = [(m["role"], b) for m in body["messages"] for b in m["content"]]
        mine = json.dumps([block for role, block in blocks if role == "assistant"])
        theirs = unfenced("\n".join(b.get("text", "") for role, b in blocks if role == "user"))
        asked = {(k, f"{n}x{scope}") for k, n, scope in TAG.findall(theirs) if k != "A"}
        asked = sorted(pair for pair in asked if f"A{pair[1]}" not in mine)
        for kind, id in asked:
            if kind == "C" and f"E{id}" not in mine:
                return call("shell", command=f"echo E{id} >> effects; sleep 0.05")
            if kind == "R" and f"T{id}" not in mine:
                return call("schedule", when="in 2s", reminder=f"T{id}")
        answers = " ".join(f"A{id}" for _, id in asked)
        return say(answers or "Noted.", delay=self.model_chance.random() * 0.2)

    def act(self):
        chance, telegram, feishu = self.chance, self.telegram, self.feishu
        roll = chance.random()
        if roll < 0.5:
            chat, user, place, scope = chance.choice(self.seats)
            tag = f"{chance.choices('QCR', [6, 3, 1])[0]}{len(self.sent)}x{scope}"
            self.sent[tag] = chat, place
            ref = chat.say(user, f"please see to {tag}", chat=place)
            self.refs += [ref] * (chat is feishu)
        elif roll < 0.8:
            self.press_cards()
        elif roll < 0.82:
            telegram.say(telegram.OWNER, "/dream")
        elif roll < 0.84:
            (self.bot.folder / "health").write_text(chance.choice(["up", "down"]))
        else:
            self.misbehave()

    def misbehave(self):
        chance, telegram, feishu = self.chance, self.telegram, self.feishu
        method = chance.choice(["sendMessage", "editMessageText", "getUpdates"])
        faults = {
            "telegram 429": lambda: telegram.fail(method, 429, "Too Many Requests", retry_after=1),
            "telegram 502": lambda: telegram.fail(method, 502),
            "telegram dropped": lambda: telegram.fail(method, 0),
            "feishu 429": lambda: feishu.fail("im/v1/messages", 99991400, status=429, reset=1),
            "feishu 500": lambda: feishu.fail("POST im/v1/messages", 1, status=500, after=True),
            "feishu dropped": lambda: self.aside(feishu.sockets.drop()),
            "feishu repeat": lambda: self.refs and feishu.repeat(chance.choice(self.refs)),
        }
        name = chance.choice(list(faults))
        self.faults[name] += 1
        faults[name]()

    def cards(self):
        places = {(chat, place) for chat, _, place, _ in self.seats}
        shown = ((chat, message) for chat, place in places for message in chat.shown(place))
        return [(chat, message) for chat, message in shown if "Allow once" in message.buttons]

    def repeated_cards(self):
        cards = (m for m in self.telegram.messages.values() if m.first_keyboard)
        copies = Counter((m.chat, m.first_keyboard[0]["callback_data"]) for m in cards)
        return f"{copies.total() - len(copies)} of {len(copies)}"

    def press_cards(self):
        """Cards are pressed again and again, as by someone who sees no reaction."""
        for chat, card in self.cards():
            if len(self.presses) < 20:
                self.aside(chat.press(chat.OWNER, card, 0))

    def aside(self, work):
        async def quietly():
            with contextlib.suppress(AssertionError, TimeoutError):
                await asyncio.wait_for(work, 4)

        self.presses.add(task := asyncio.create_task(quietly()))
        task.add_done_callback(self.presses.discard)

    def counts(self, letter, kinds):
        """For each message of those kinds, how often its answer or reminder is in its chat."""
        shown = {}
        for where in set(self.sent.values()):
            texts = (m.text for m in where[0].shown(where[1]) if "Scheduled." not in m.text)
            shown[where] = Counter(re.findall(rf"\b{letter}(\d+x[a-z]+)\b", "\n".join(texts)))
        return {tag: shown[where][tag[1:]] for tag, where in self.sent.items() if tag[0] in kinds}

    async def rage(self, kills):
        for _ in range(kills):
            if self.chance.random() < 0.1:  # in the middle of starting up
                starting = asyncio.create_task(self.bot.start())
                await asyncio.sleep(0.3 + self.chance.random() * 1.5)
                starting.cancel()
                await asyncio.wait([starting])
            else:
                await self.bot.start()
                self.act()
                with contextlib.suppress(TimeoutError):  # most kills should meet work in flight
                    await asyncio.wait_for(until(lambda n=self.steps: self.steps > n), 2)
                for _ in range(self.chance.randrange(5, 30)):
                    self.act()
                    await asyncio.sleep(self.chance.random() * 0.15)
            await self.bot.kill()
            self.act()

    async def clear_up(self):
        self.calm, self.early = True, sum(map(bool, self.counts("A", "QCR").values()))
        self.telegram.heal()
        self.feishu.mend()
        await self.bot.start()
        threads = Threads(self.bot.home, Secrets())
        for _ in range(240):
            self.press_cards()
            await asyncio.sleep(0.5)
            idle = not (threads.catch_up() or threads.index.asks() or self.cards())
            if idle and all((self.counts("A", "QCR") | self.counts("T", "R")).values()):
                break
        await self.bot.stop()
        await until(lambda: not self.presses)

    def report(self):
        answers, home = self.counts("A", "QCR"), self.bot.home
        effects = Counter()
        for file in home.glob("workspaces/*/effects"):
            effects.update(words := file.read_text().split())
            self.crossings += [file] * (len({word.split("x")[1] for word in words}) > 1)
        for chat, _, place, scope in self.seats:
            found = TAG.findall("\n".join(message.text for message in chat.shown(place)))
            self.crossings += [(place, tag) for tag in found if tag[2] != scope]
        journals = "".join(path.read_text() for path in home.glob("threads/*.jsonl"))
        repeated = Counter(self.sent[tag][0].name for tag, count in answers.items() if count > 1)
        commands = [tag for tag in self.sent if tag[0] == "C"]
        return {
            "messages": len(self.sent),
            "answered before the storm ended": self.early,
            "telegram messages": sum(chat is self.telegram for chat, _ in self.sent.values()),
            "commands": len(commands),
            "commands that a kill left with an unknown outcome": journals.count('"unknown":true'),
            "commands with no effect": sum(not effects[f"E{tag[1:]}"] for tag in commands),
            "reminders": len(self.counts("T", "R")),
            "background model calls": self.dreams,
            "faults": dict(self.faults),
            "telegram replies repeated": repeated["telegram"],
            "telegram cards repeated": self.repeated_cards(),
            "wrong": {
                "unanswered": [tag for tag, count in answers.items() if not count],
                "reminders lost": [tag for tag, n in self.counts("T", "R").items() if not n],
                "feishu replies repeated": repeated["feishu"],
                "effects twice": [word for word, count in effects.items() if count > 1],
                "cards still open": [repr(card) for _, card in self.cards()],
                "crossed scopes": self.crossings[:3],
                "files that do not open": unreadable(home),
            },
        }


def _least(body):
    """The smallest value that fits the schema asked for, if any."""
    schema = body.get("output_config", {}).get("format", {}).get("schema", {})
    empty = {"array": [], "string": "", "boolean": False}
    return {k: empty.get(v.get("type")) for k, v in schema.get("properties", {}).items()}


def unreadable(home):
    broken = []
    for path in home.rglob("*.db"):
        with contextlib.closing(sqlite3.connect(path)) as db:
            broken += [str(path)] * (db.execute("pragma integrity_check").fetchone() != ("ok",))
    for path in home.rglob("*.json"):
        json.loads(path.read_bytes())
    threads = Threads(home, Secrets())
    threads.warn = lambda words: broken.append(words.en)
    for path in home.glob("threads/*.jsonl"):
        threads.get(path.stem)
    threads.close()
    return broken + [str(path) for path in home.glob("threads/damaged/*")]


async def storm(folder, kills, seed):
    async with running(folder, Telegram, Feishu, start=False, **SETTINGS) as started:
        weather, (bot, _, _, feishu) = Storm(seed, *started), started
        feishu.sockets.retry_seconds = 0.5
        (bot.home / "inspections").mkdir()
        (bot.home / "inspections" / "probe.md").write_text(
            f"---\nschedule: every 1m\nto: feishu:{feishu.GROUP}\n"
            f"checks:\n  - {{kind: command, run: grep up {folder}/health}}\n---\nExplain.\n"
        )
        await weather.rage(kills)
        await weather.clear_up()
        return {"kills": kills} | weather.report()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="storm-"))
    with (folder / "printed.txt").open("w") as printed, contextlib.redirect_stdout(printed):
        result = asyncio.run(storm(folder, options.kills, options.seed))
    print(json.dumps(result | {"folder": str(folder)}, indent=2))
    raise SystemExit(any(result["wrong"].values()))
