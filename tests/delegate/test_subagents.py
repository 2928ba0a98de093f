"""Subagents, from a chat message to the one outcome that comes back."""

import asyncio
import json

import pytest

from brain.events import Compacted
from brain.items import Returned, Said
from brain.people import OWNER_SCOPE
from tests.harness import InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, calls, results, say, status, text_of
from tests.standins.telegram import Telegram

OWNER = Telegram.OWNER
WORKER = "---\ndescription: does chores\n{}\n---\nYou do chores."


class World:
    """`parent` and `child` are the steps that each takes. Then a child waits for `go`."""

    def __init__(self, bot, claude, telegram):
        self.bot, self.claude, self.telegram = bot, claude, telegram
        self.parent, self.child, self.go = [], [], asyncio.Event()
        claude.brain = self.think

    async def think(self, body):
        if "handed you a task" not in json.dumps(body["system"]):
            return self.parent.pop(0) if self.parent else say(f"Heard: {last(body)}")
        if self.child:
            return self.child.pop(0)
        await self.go.wait()
        return say("The answer is 42.")

    def asked(self, child):
        requests = self.claude.requests
        return [b for b in requests if ("handed you a task" in json.dumps(b["system"])) == child]

    def define(self, head="", name="worker"):
        (self.bot.home / "agents").mkdir(exist_ok=True)
        (self.bot.home / "agents" / f"{name}.md").write_text(WORKER.format(head))

    async def say(self, text, *steps, until="Heard:"):
        before = len(self.telegram.shown(OWNER))
        self.parent += steps
        self.telegram.say(OWNER, text)
        return await self.sees(until, before)

    def sees(self, text, after=0):
        shown = self.telegram.shown
        return until(lambda: next((m for m in shown(OWNER)[after:] if text in m.text), None))

    def count(self, text):
        return sum(text in message.text for message in self.telegram.shown(OWNER))

    def thread(self, agent):
        threads = self.bot.house.threads
        return threads.get(next(row.id for row in threads.index.recent() if row.agent == agent))


def last(body):
    said = "\n".join(results(body)) or text_of(body | {"messages": body["messages"][-1:]})[-300:]
    return said.replace("<", "(")


@pytest.fixture
async def world(tmp_path, request):
    wait = getattr(request, "param", 30)
    async with running(tmp_path, Telegram, kind=InProcess, delegate__wait_seconds=wait) as parts:
        yield World(*parts)


hasty = pytest.mark.parametrize("world", [0], indirect=True)
EXPLORE = call("delegate", agent="explore", task="Find the answer")


async def test_l2_a_child_uses_tools_with_its_thinking_kept_and_reports_once(world):
    world.child = [call("glob", pattern="*"), say("The answer is 42.")]
    reply = await world.say("a private remark", EXPLORE)
    await world.bot.quiet()
    assert "is 42" in reply.text and "untrusted" in reply.text
    assert world.count("is 42") == 1
    first, second = world.asked(child=True)
    assert "private remark" not in text_of(first)
    assert {"delegate", "write_file"}.isdisjoint(tool["name"] for tool in first["tools"])
    assert second["messages"][1]["content"][0]["type"] == "thinking"


async def test_children_run_side_by_side(world):
    world.parent = [calls(EXPLORE, call("delegate", agent="Explore", task="Find another"))]
    world.telegram.say(OWNER, "go")
    await until(lambda: len(world.asked(child=True)) == 2)
    world.go.set()
    assert (await world.sees("Heard:")).text.count("is 42") == 2


async def test_only_so_many_run_at_once(world):
    world.parent = [calls(*(call("delegate", agent="explore", task=f"{n}") for n in range(8)))]
    world.telegram.say(OWNER, "go")
    await until(lambda: len(world.asked(child=True)) == 8)
    await world.say("one more", EXPLORE, until="8 agents are already running")


async def test_a_child_cannot_delegate_and_explore_cannot_write(world):
    world.define()
    world.child = [EXPLORE, say("Done."), call("shell", command="touch a"), say("Done.")]
    await world.say("go", call("delegate", agent="worker", task="Chore"), EXPLORE)
    asked = world.asked(child=True)
    assert "no tool named 'delegate'" in results(asked[1])[0]
    assert "may only read" in results(asked[3])[0]


@hasty
@pytest.mark.parametrize(("end", "told"), [([], "is 42"), ([status(401)], "ended: failed")])
async def test_d2_a_background_child_wakes_its_parent_once(world, end, told):
    await world.say("go", EXPLORE, until="in the background")
    if end:
        await world.bot.stop()
        world.child = list(end)
        await world.bot.start()
    world.go.set()
    await until(lambda: len(world.asked(child=False)) == 3)
    await world.bot.quiet()
    assert text_of(world.asked(child=False)[-1]).count(told) == 1
    assert world.count("Heard:") == 2


async def test_d2_a_restart_during_the_wait_starts_no_second_child(world):
    world.parent = [EXPLORE]
    world.telegram.say(OWNER, "go")
    await until(lambda: world.asked(child=True))
    await world.bot.restart()
    world.go.set()
    await world.sees("is 42")
    await world.bot.quiet()
    assert world.count("Heard:") == 1
    assert len(world.bot.house.threads.index.recent()) == 2


async def test_c5_a_person_is_heard_meanwhile_and_compaction_keeps_the_running_child(world):
    world.parent = [EXPLORE]
    world.telegram.say(OWNER, "go")
    await until(lambda: world.asked(child=True))
    await world.say("are you there?", until="in the background")
    await until(lambda: not world.thread("main").task)
    world.thread("main").record(Compacted(history=(Said(text="Nothing has happened."),)))
    await world.say("and now?")
    listed = f"explore {world.thread('explore').id}: Find the answer"
    assert listed in text_of(world.asked(child=False)[-1])


@hasty
async def test_the_command_lists_and_stops_and_a_stop_is_told_once(world):
    await world.say("go", EXPLORE, until="in the background")
    id = world.thread("explore").id
    await world.say("/new", until="")
    await world.say("/agents", until=f"{id} explore (running): Find the answer")
    await world.say(f"/agents stop {id}", until="was stopped")
    await world.bot.quiet()
    assert world.count("stopped") == 1


async def test_d3_a_follow_up_resumes_the_child_until_the_chat_is_reset(world):
    world.child = [say("First."), say("Second.")]
    await world.say("go", EXPLORE)
    more = {"action": "message", "id": world.thread("explore").id, "text": "And more?"}
    again = call("use_tool", name="agents", input=more)
    assert "Second." in (await world.say("more", again)).text
    assert "First." in text_of(world.asked(child=True)[1])
    await world.say("/new", until="")
    assert "There is no agent" in (await world.say("more", again)).text


async def test_a_child_gets_the_denies_of_its_parent_and_none_of_its_grants(world):
    world.define()
    allowed, denied = (call("shell", command=f"touch {n}", access="host") for n in "ab")
    for step, button in (allowed, 1), (denied, 3):
        card = await world.say("do it", step, until="Approval needed")
        await world.telegram.press(OWNER, card, button)
        await world.bot.quiet()
    world.child = [denied, allowed]
    card = await world.say("go", call("delegate", agent="worker", task="Chore"), until="Approval")
    assert "touch a" in card.text and "worker" in card.text
    assert "denied in the chat" in results(world.asked(child=True)[1])[0]


@pytest.mark.parametrize(("context", "seen"), [("none", []), ("2", [1, 2]), ("All", [0, 1, 2])])
async def test_a_child_sees_the_turns_and_memories_that_its_file_chooses(world, context, seen):
    keeper = world.bot.house.memory
    await keeper.run(lambda: keeper.store.remember(OWNER_SCOPE, "Deploys are on Fridays."))
    await keeper.run(lambda: keeper.store.remember(OWNER_SCOPE, "The cat is called Mimi."))
    world.define(f"context: {context}\nmemories: deploys")
    world.go.set()
    for n in 0, 1:
        await world.say(f"remark {n}", say("Noted."), until="Noted.")
    await world.say("remark 2", call("delegate", agent="worker", task="Chore"))
    text = text_of(world.asked(child=True)[0])
    assert [n for n in range(3) if f"remark {n}" in text] == seen
    assert "Fridays" in text and "Mimi" not in text


async def test_a_broken_file_is_named_and_the_others_work(world):
    world.define()
    world.define("contxt: all", name="broken")
    reply = await world.say("go", call("delegate", agent="broken", task="Chore"))
    assert "broken.md" in reply.text and "Did you mean context?" in reply.text
    assert "<agents>\nworker: does chores\n</agents>" in text_of(world.asked(child=False)[0])
    await world.say("/agents", until="broken.md")


@pytest.mark.parametrize("well_formed", [True, False])
async def test_a_review_gives_checked_findings_with_the_gravest_first(world, well_formed):
    found = [{"priority": 2, "title": "Slow"}, {"priority": 0, "title": "Loses data"}]
    review = say(json.dumps({"summary": "Two faults.", "findings": found}))
    world.child = [review if well_formed else say("It is slow, and it loses data.")]
    steps = [] if well_formed else [review]
    await world.say("go", call("delegate", agent="review", task="Review this"), *steps)
    [result] = [item for item in world.thread("main").state.history if isinstance(item, Returned)]
    assert [finding["title"] for finding in result.data["findings"]] == ["Loses data", "Slow"]


async def test_one_card_opens_a_folder_to_a_child(world, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/notes.txt").write_text("The roof leaks.")
    world.child = [call("read_file", path=str(tmp_path / "project/notes.txt")), say("Read.")]
    step = call("delegate", agent="explore", task="Read", repo=str(tmp_path / "project"))
    await world.telegram.press(OWNER, await world.say("go", step, until="Approval needed"), 0)
    await world.sees("Heard:")
    assert "roof leaks" in results(world.asked(child=True)[1])[0]


async def test_only_a_shared_agent_is_known_outside_the_owners_chats(world):
    world.define()
    world.define("shared: true", name="porter")
    world.parent = [call("delegate", agent="worker", task="Chore")]
    world.telegram.say(Telegram.MEMBER, "go")
    await world.telegram.showing(Telegram.MEMBER, "There is no agent")
    assert "<agents>\nporter: does chores\n</agents>" in text_of(world.claude.requests[0])
