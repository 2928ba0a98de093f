"""A stand-in mind that chats, summarises and dreams by simple rules, and helpers to talk to it."""

import json
import re

from tests.standins.base import until
from tests.standins.claude import say, text_of

SUMMARY = "## Finished\n- A long talk about nothing much, which needs no more work."
JOBS = {
    "You write the notes": "summarise",
    "You read part of a conversation": "extract",
    "You keep a small memory": "consolidate",
    "You are given the facts": "judge",
}


def job(body):
    return next((name for start, name in JOBS.items() if text_of(body).startswith(start)), "chat")


def asked(claude, name):
    return [text_of(body) for body in claude.requests if job(body) == name]


def answer(**fields):
    return say(json.dumps(fields))


class Mind:
    """Whatever follows "FACT" or "DONE" is a finding. Replace a method to make it misbehave."""

    def __call__(self, body):
        return getattr(self, job(body))(text_of(body))

    def chat(self, text):
        return say("Right.")

    def summarise(self, text):
        return say(SUMMARY)

    def extract(self, text):
        kinds = {"FACT": "fact", "DONE": "task"}
        found = re.findall(r"^(\d+)\. .*?(FACT|DONE) (.*)", text, re.M)
        return answer(findings=[{"kind": kinds[k], "text": t, "lines": [n]} for n, k, t in found])

    def consolidate(self, text):
        """A note supersedes the fact that starts with the same word."""
        facts = {word: id for id, word in re.findall(r"^\[(.+?)\] \(.*?\) (\S+)", text, re.M)}
        operations = [
            {"op": "supersede", "fact": facts[word], "text": note, "notes": [n]}
            if word in facts
            else {"op": "add", "topic": "life", "text": note, "notes": [n]}
            for n, note, word in re.findall(r"^(\d+)\. \(.*?\) ((\S+).*)", text, re.M)
        ]
        return answer(operations=operations)

    def judge(self, text):
        one, other, *_ = re.findall(r"^\[(.+?)\]", text, re.M)
        return answer(contradictions=[{"one": one, "other": other}])


async def tell(platform, text, user=None, chat=None):
    """Say something, and return the next message that the bot shows."""
    user = user or platform.OWNER
    where = chat or platform.dm(user)
    count = len(platform.shown(where))
    platform.say(user, text, chat=chat)
    return (await until(lambda: platform.shown(where)[count:]))[0]


async def dream(bot, platform, chat=None):
    """Its card shows a moment before the dream lets go of the store."""
    shown = await tell(platform, "/dream", chat=chat)
    await bot.quiet()
    return shown
