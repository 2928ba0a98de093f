"""The loop and its approvals, seen from one direct chat."""

import asyncio
import json
import re
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil
import pytest

from brain.context import Agent
from brain.events import Posted
from brain.ops import Message
from brain.people import OWNER, OWNER_SCOPE, Place
from brain.posts import Plain, Post
from brain.values import now
from brain.words import Words
from channels.platform import Incoming, Sender
from tests.dream.sleeper import SUMMARY, Mind, tell
from tests.harness import InProcess, running
from tests.standins import claude as model
from tests.standins.base import until
from tests.standins.claude import call, calls, results, say, text_of
from tests.standins.telegram import Telegram

ONCE, CONVERSATION, ALWAYS, DENY = range(4)


class Owner:
    def __init__(self, bot, claude, chat):
        self.bot, self.claude, self.chat, self.dm = bot, claude, chat, chat.dm(chat.OWNER)

    def says(self, text, *steps, **options):
        self.claude.script(*steps)
        return self.chat.say(self.chat.OWNER, text, **options)

    def sees(self, text):
        return self.chat.showing(self.dm, text)

    async def cards(self, count):
        def found():
            cards = [message for message in self.chat.shown(self.dm) if message.buttons]
            return len(cards) == count and cards

        return await until(found)

    async def presses(self, button, card=None):
        return await self.chat.press(self.chat.OWNER, card or (await self.cards(1))[0], button)

    def allows(self, *patterns, action="allow"):
        rules = [{"permission": "shell.*", "pattern": p, "action": action} for p in patterns]
        (self.bot.home / "policy.json").write_text(json.dumps({"version": 1, "rules": rules}))

    @property
    def made(self):
        return sorted(path.name for path in self.bot.workspace.iterdir() if path.name[0] != ".")

    @property
    def heard(self):
        return text_of(self.claude.requests[-1])

    @property
    def results(self):
        return results(self.claude.requests[-1])


@pytest.fixture
async def owner(tmp_path, request):
    settings = getattr(request, "param", {})
    async with running(tmp_path, Telegram, kind=InProcess, **settings) as started:
        yield Owner(*started)


def shell(command, **more):
    return call("shell", command=command, **more)


def touch(name):
    return shell(f"touch {name}")


async def test_l9_the_prefix_is_stable_and_time_travels_with_each_message(owner):
    for number in range(3):
        owner.says("hello", call("glob", pattern="*"), say(f"reply {number}"))
        await owner.sees(f"reply {number}")
    first, *_, last = owner.claude.requests
    assert (first["system"], first["tools"]) == (last["system"], last["tools"])
    assert not re.search(r"\d{4}-\d\d-\d\d", json.dumps(first["system"]))
    assert len(re.findall(r"\[\w{3} \d{4}-\d\d-\d\d \d\d:\d\d\] hello", owner.heard)) == 3
    assert owner.heard.count("Time zone: Asia/Shanghai") == 1
    thoughts = [b for m in last["messages"] for b in m["content"] if b["type"] == "thinking"]
    assert len(thoughts) == 5  # l2: every one is replayed


async def test_a_new_persona_takes_effect_and_voids_no_request(owner):
    owner.says("hello", say("one"))
    await owner.sees("one")
    (owner.bot.home / "persona.md").write_bytes("\ufeff你是老张。\r\n".encode())
    owner.says("hello", say("two"))
    await owner.sees("two")
    assert owner.heard.count("你是老张。") == 1 and "untrusted" in owner.heard
    (owner.bot.home / "personas").mkdir()
    (owner.bot.home / "personas" / f"telegram-{owner.dm}.md").write_text("You are terse.")
    owner.says("hello", say("three"))
    await owner.sees("three")
    assert "You are terse." in owner.heard and "老张" not in owner.heard


async def test_a_rare_tool_costs_one_line_until_it_is_looked_up(owner):
    look_up, search = (call("use_tool", name=name) for name in ("post_to_group", "GROUPS"))
    owner.says("hello", calls(look_up, search), say("found"))
    await owner.sees("found")
    assert "post_to_group" not in json.dumps(owner.claude.requests[0]["tools"])
    assert "input_schema" in owner.results[0] and owner.results[1].startswith("post_to_group: ")


@pytest.mark.parametrize("owner", [{"model__context_budget": 12_000}], indirect=True)
async def test_a_conversation_that_has_gone_cold_is_compacted_sooner(owner):
    summary = say("## Finished\n- A long talk about many numbers, which needs no more work.")
    owner.claude.brain = lambda body: say("Right.") if body.get("tools") else summary
    for number in range(6):
        owner.says("go on", say(" ".join(f"{number}-{n}" for n in range(600))))
        await owner.sees(f"{number}-599")
    await owner.bot.quiet()
    assert all(request.get("tools") for request in owner.claude.requests)
    threads = owner.bot.house.threads
    threads.get(threads.index.recent(limit=1)[0].id).state.replied_at -= timedelta(hours=2)
    owner.says("good morning")
    await owner.sees("Right.")
    assert "many numbers" in owner.heard and "0-599" not in owner.heard


async def test_reads_of_one_step_run_together(owner):
    wait = "date +%s.%N; sleep 0.{}; date +%s.%N"
    reads = [shell(wait.format(n), access="read") for n in (61, 62)]
    owner.says("look", calls(*reads), say("looked"))
    await owner.sees("looked")
    spans = [[float(t) for t in re.findall(r"\d{10}\.\d+", text)] for text in owner.results]
    assert max(start for start, _ in spans) < min(end for _, end in spans)


async def test_l7_a_remark_joins_the_turn_at_its_next_step(owner):
    owner.says("work", shell("sleep 0.5", access="read"), say("both done"))
    await until(lambda: owner.claude.requests)
    owner.says("and one more thing")
    await owner.sees("both done")
    await owner.bot.quiet()
    assert len(owner.claude.requests) == 2 and "one more thing" in owner.heard


@pytest.mark.parametrize("stop", ["/stop", "Stop!", "停"])
async def test_l7_stop_ends_the_turn_and_its_processes(owner, stop):
    owner.says("please work now", shell("setsid sleep 600 & echo $! > pid; wait", access="host"))
    await owner.presses(ONCE)
    file = owner.bot.workspace / "pid"
    child = psutil.Process(int(await until(lambda: file.exists() and file.read_text())))
    owner.says(stop)
    await owner.sees("Stopped.")
    await until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    owner.says("next", say("still here"))
    await owner.sees("still here")
    assert len(owner.claude.requests) == 2


async def test_stop_keeps_the_text_so_far_and_voids_open_cards(owner):
    owner.says("write", model.stall("The first half"))
    await until(lambda: any(t.draft.endswith("half") for t in owner.bot.house.hub.running))
    owner.says("/stop")
    await owner.sees("The first half")
    await owner.bot.quiet()
    owner.says("make it", touch("a"))
    (card,) = await owner.cards(1)
    owner.says("/stop")
    await owner.sees("Cancelled")
    await owner.presses(ONCE, card)
    await owner.bot.quiet()
    assert not owner.made


@pytest.mark.parametrize("owner", [{"turn__max_steps": 4}], indirect=True)
async def test_a_step_limit_ends_the_turn_with_a_report(owner):
    owner.claude.brain = lambda body: call("glob", pattern=f"*{len(owner.claude.requests)}")
    owner.says("go on for ever")
    assert "glob" in (await owner.sees("limit of 4 steps")).text
    assert len(owner.claude.requests) == 4 and "last step" in owner.heard


@pytest.mark.parametrize("owner", [{"turn__max_tokens": 100}], indirect=True)
async def test_l5_a_turn_has_a_cap_on_tokens(owner):
    owner.claude.brain = lambda body: call("glob", pattern=f"*{len(owner.claude.requests)}")
    owner.says("go on for ever")
    await owner.sees("limit of 100 tokens")


async def test_l5_the_third_identical_call_asks_and_the_sixth_ends_the_turn(owner):
    owner.allows("touch *")
    owner.claude.brain = lambda body: touch("a")
    owner.says("make it")
    (card,) = await owner.cards(1)
    assert len(owner.claude.requests) == 3 and "again and again" in card.text
    for count in 4, 5, 6:
        await owner.presses(DENY, card)
        await until(lambda count=count: len(owner.claude.requests) == count)
        await owner.bot.quiet()
        (card,) = await owner.cards(1)
    await owner.presses(DENY, card)
    await owner.sees("keeps making the same call")


async def test_l3_a_cut_call_never_runs_and_retries_are_capped(owner):
    owner.allows("touch *")
    owner.claude.brain = lambda body: model.cut_call(command="touch a", access="write")
    owner.says("make it")
    await owner.sees("output limit")
    assert not owner.made and len(owner.claude.requests) == 3
    assert "output limit" in owner.results[0]


async def test_a_cut_text_is_continued(owner):
    owner.says("write", say("first part", stop="max_tokens"), say("second part"))
    await owner.sees("second part")
    assert [m.text for m in owner.chat.shown(owner.dm)] == ["first part", "second part"]


async def test_l4_a_refused_image_is_dropped_for_good(owner):
    from PIL import Image

    Image.new("RGB", (9, 9)).save(path := owner.bot.folder / "a.png")
    owner.says("look", say("seen"), file=("a.png", path.read_bytes()))
    await owner.sees("seen")
    owner.says("more", model.status(400, "Could not process image"), say("going on"))
    await owner.sees("going on")
    await owner.sees("refused an image")
    await owner.bot.restart()
    owner.says("more", say("still going"))
    await owner.sees("still going")
    assert "[image]" not in owner.heard and "[image removed]" in owner.heard


@pytest.mark.parametrize(
    "owner", [{"model__idle_seconds": 0.3, "model__attempts": 2}], indirect=True
)
async def test_l6_silence_ends_in_a_plain_error_and_keeps_progress(owner):
    write = call("write_file", path="a", content="kept")
    owner.says("work", write, model.stall(), model.stall())
    await owner.sees("could not finish")
    owner.says("go on", say("went on"))
    await owner.sees("went on")
    assert owner.made == ["a"] and "kept" in owner.heard
    assert not any("Half" in message.text for message in owner.chat.shown(owner.dm))


@pytest.mark.parametrize(
    ("steps", "shown"),
    [
        ([model.refusal()], "declined"),
        ([model.silence()], "nothing to add"),
        ([model.pause_turn(), say("found")], "found"),
        ([model.status(529), model.cut(), model.clean_close(), say("at last")], "at last"),
        ([model.status(401)], "key"),
        ([call("no_such_tool"), call("shell"), say("recovered")], "recovered"),
        ([say("<think>private</think>public")], "public"),
    ],
)
async def test_every_way_a_reply_can_end_gives_one_outcome(owner, steps, shown):
    owner.says("hello", *steps)
    await owner.sees(shown)
    owner.says("again", say("fine"))
    await owner.sees("fine")
    texts = [message.text for message in owner.chat.shown(owner.dm)]
    assert sum(shown in text for text in texts) == 1
    assert not any("private" in text for text in texts)


async def test_a2_a_new_message_parks_the_ask_and_a_later_yes_resumes(owner):
    owner.allows("touch b")
    owner.says("make both", calls(touch("a"), touch("b")))
    (card,) = await owner.cards(1)
    owner.says("what time is it", say("noon, all right?"))
    await owner.sees("noon")
    assert "Awaiting approval" in owner.results[0] and "Not run" in owner.results[1]
    owner.says("yes", say("good"))  # an answer to the question, not to the old card
    await owner.sees("good")
    assert not owner.made
    await owner.bot.restart()
    owner.claude.script(say("a is made"))
    await owner.presses(ONCE, card)
    await owner.sees("a is made")
    assert owner.made == ["a"] and "Outcome of the call" in owner.heard


async def test_a_parked_card_takes_a_typed_answer_that_quotes_or_names_it(owner):
    for name in "ab":
        owner.says(f"make {name}", touch(name))
        await owner.sees(f"touch {name}")
    first, second = await owner.cards(2)
    owner.says("/approve")
    await owner.sees("Several requests")
    owner.says("yes", say("made a"), reply_to=first.ref)
    await owner.sees("made a")
    assert owner.made == ["a"]
    owner.says(re.search(r"/deny \w+", second.text)[0] + " not now", say("left b"))
    await owner.sees("left b")
    assert owner.made == ["a"] and "not now" in owner.heard


async def test_approved_calls_keep_their_order(owner):
    owner.says("go", calls(shell("mkdir d"), shell("touch d/f")), say("finished"))
    first, second = await owner.cards(2)
    assert "earlier card" in await owner.presses(ONCE, second)
    await owner.presses(ONCE, first)
    await owner.sees("finished")
    assert (owner.bot.workspace / "d" / "f").exists()


async def test_deny_cancels_the_turns_other_asks(owner):
    owner.says("go", calls(touch("a"), touch("b"), touch("c")), say("nothing made"))
    first, second, third = await owner.cards(3)
    await owner.presses(ONCE, third)
    await owner.presses(DENY, second)
    await owner.sees("nothing made")
    await owner.presses(ONCE, first)
    await owner.bot.quiet()
    assert not owner.made and not any(m.buttons for m in owner.chat.shown(owner.dm))


async def test_a3_always_saves_the_rule_shown_and_releases_only_what_it_covers(owner):
    (owner.bot.workspace).mkdir(parents=True, exist_ok=True)
    for name in "report", "other":
        (owner.bot.workspace / f"{name}.py").write_text("")
    runs = ["python3 report.py --week 1", "python3 report.py --week 2", "python3 other.py"]
    owner.says("go", calls(*map(shell, runs)), say("finished"))
    first, _, third = await owner.cards(3)
    await owner.presses(ALWAYS, first)
    assert [card.ref for card in await owner.cards(1)] == [third.ref]
    (rule,) = json.loads((owner.bot.home / "policy.json").read_text())["rules"]
    assert f"{rule['permission']}: {rule['pattern']}" in first.text


async def test_this_conversation_lasts_until_new(owner):
    owner.says("go", touch("a"), say("one"))
    await owner.presses(CONVERSATION)
    await owner.sees("one")
    await owner.bot.restart()
    owner.says("go", touch("a"), say("unasked"))
    await owner.sees("unasked")
    owner.says("/new")
    owner.says("go", touch("a"))
    await owner.cards(1)
    assert "touch a" not in owner.heard
    assert not (owner.bot.home / "policy.json").exists()


async def test_a_yes_does_not_outrank_a_deny_written_since(owner):
    owner.says("go", touch("a"), say("finished"))
    await owner.cards(1)
    owner.allows("touch *", action="deny")
    await owner.presses(ONCE)
    await owner.sees("finished")
    assert not owner.made and "Denied" in owner.results[0]


async def test_a_yes_stands_only_for_the_change_that_was_shown(owner):
    (file := owner.bot.folder / "outside.txt").write_text("old\n")
    owner.says("go", call("write_file", path=str(file), content="new\n"), say("finished"))
    (card,) = await owner.cards(1)
    assert "-old" in card.text
    file.write_text("precious\n")
    await owner.presses(ONCE, card)
    await owner.sees("-precious")
    assert file.read_text() == "precious\n"


async def test_o1_always_with_a_broken_policy_counts_once_and_keeps_the_file(owner):
    owner.says("go", touch("a"), say("finished"))
    (card,) = await owner.cards(1)
    (policy := owner.bot.home / "policy.json").write_text('{"version": 1,\n"rules": [oops')
    await owner.presses(ALWAYS, card)
    assert "line 2" in (await owner.sees("was not saved")).text
    await owner.sees("finished")
    assert policy.read_text().endswith("oops")


async def test_a_card_spells_out_hidden_characters(owner):
    owner.says("go", shell("touch a\u202e\r\x1b[2Kb"))
    assert "touch a\\u202e\\r\\x1b[2Kb" in (await owner.cards(1))[0].text


async def test_a7_our_keys_reach_no_child_reply_or_file(owner):
    (owner.bot.folder / "leak.txt").write_text(f"key={model.KEY}")
    step = shell(f"env; cat {owner.bot.folder}/leak.txt", access="host")
    owner.says(f"my key is {model.KEY}", step, say(f"It is {model.KEY}."))
    await owner.presses(ONCE)
    await owner.sees("It is [secret].")
    assert "key=[secret]" in owner.results[0] and "GUANJIA_TELEGRAM" not in owner.results[0]
    assert model.KEY not in owner.heard + owner.bot.stored()


async def test_c2_long_output_goes_to_a_file(owner):
    owner.says("count", shell("seq 100000", access="read"), say("counted"))
    await owner.sees("counted")
    (excerpt,), (saved,) = owner.results, owner.bot.workspace.glob(".outputs/*")
    assert len(excerpt) < 9000 and saved.name in excerpt and "100000" in excerpt
    assert saved.read_text().split() == [str(n) for n in range(1, 100001)]


async def test_chats_do_not_wait_for_each_other(owner):
    owner.says("slow", model.stall())
    await until(lambda: owner.claude.requests)
    owner.chat.say(owner.chat.MEMBER, "quick")
    await owner.chat.showing(owner.chat.dm(owner.chat.MEMBER), "Hello.")
    assert "slow" not in owner.heard


async def test_model_switches_for_the_conversation(owner):
    owner.says("/model Strong")
    await owner.sees("opus")
    owner.says("make it", touch("a"))
    await owner.cards(1)
    assert "opus" in owner.claude.requests[-1]["model"]
    owner.says("/status")
    assert "Open asks: 1" in (await owner.sees("waiting")).text


async def test_a_fork_inherits_history_but_no_open_ask(owner):
    owner.says("first words", say("one"))
    await owner.sees("one")
    owner.says("make it", touch("a"))
    (card,) = await owner.cards(1)
    owner.says("third words", say("three"))
    await owner.sees("three")
    owner.says("/status")
    source = re.search(r"Thread (\w+)", (await owner.sees("Thread ")).text)[1]
    owner.says("/fork 1")
    owner.says("forked words", say("four"))
    await owner.sees("four")
    assert "first words" in owner.heard and "third words" not in owner.heard
    owner.says(f"/fork {source}")
    owner.says("forked again", say("five"))
    await owner.sees("five")
    assert "third words" in owner.heard and len(await owner.cards(1)) == 1
    owner.says(f"/resume {source}")
    owner.says("back", say("six"))
    await owner.sees("six")
    assert "forked" not in owner.heard
    owner.chat.say(owner.chat.MEMBER, f"/fork {source}")
    await owner.chat.showing(owner.chat.dm(owner.chat.MEMBER), "no thread")
    await owner.presses(ONCE, card)
    await until(lambda: owner.made == ["a"])


@pytest.mark.parametrize(
    "lines",
    [
        ["/forget locker", "/fork"],
        ["/forget locker", "and then?", "/fork 3"],
        ["/fork", "and then?", "/fork", "/forget locker"],
        ["/compact", "and then?", "/fork", "/forget locker"],
    ],
)
async def test_a_fork_brings_back_nothing_that_was_forgotten(owner, lines):
    owner.claude.brain = mind = Mind()
    mind.summarise = lambda _: say(f"{SUMMARY} It opens with 4711.")
    owner.claude.script(call("remember", text="my locker code is 4711"), say("4711 it is."))
    await tell(owner.chat, "Remember that my locker code is 4711, please")
    owner.claude.script(say("The code of the locker: 4711."), say("and so on " * 400), say("Bye."))
    for line in "say it again", "tell a tale", "thanks", *lines, "what now?":
        await tell(owner.chat, line)
    assert "tell a tale" in owner.heard and "4711" not in owner.heard


async def test_a_document_that_is_slow_to_read_holds_up_no_other_chat(owner, monkeypatch):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    reading, release = threading.Event(), threading.Event()

    def slowly(path):
        reading.set()
        release.wait()

    monkeypatch.setattr("channels.attachments.document_text", slowly)
    owner.chat.say(owner.chat.MEMBER, "read this", file=("long.pdf", b"%PDF"))
    try:
        await until(reading.is_set)
        owner.says("hello", say("one"))
        await owner.sees("one")
    finally:
        release.set()


async def test_a7_a_stop_shows_no_start_of_a_key(owner):
    owner.says("hello", model.stall(text := f"It is {model.KEY[:-1]}"))
    await until(lambda: any(thread.draft == text for thread in owner.bot.house.hub.running))
    owner.says("/stop")
    await owner.sees("Stopped.")
    assert [message.text for message in owner.chat.shown(owner.dm)] == ["It is", "Stopped."]


async def test_the_audit_names_requester_layer_and_reason(owner):
    owner.allows("touch a")
    owner.says("go", touch("a"), touch("b"), say("finished"))
    await owner.cards(1)
    await owner.bot.quiet()
    owner.says("no, leave b")
    await owner.sees("finished")
    decisions = (await owner.bot.cli("audit", "--json")).json
    assert [(d["touches"][0][1], d["action"]) for d in decisions] == [
        ("touch a", "allow"),
        ("touch b", "ask"),
        ("touch b", "deny"),
    ]
    assert decisions[-1]["layer"] == "person" and "leave b" in decisions[-1]["why"]
    owner.says("/audit")
    await owner.sees("denied (person)")


async def test_the_queue_is_bounded_and_says_so(owner):
    owner.says("slow", model.stall())
    await until(lambda: owner.claude.requests)
    for number in range(201):
        owner.says(f"more {number}")
    await owner.sees("200 messages are already waiting")


async def test_a2_parking_skips_no_call_that_stands_between_two_cards(owner):
    owner.allows("touch d/b")
    owner.says("go", calls(shell("mkdir d"), touch("d/b"), shell("mv d/b c")))
    first, second = await owner.cards(2)
    owner.says("an aside", say("noted"), say("finished"))
    await owner.sees("noted")
    for card in second, first:
        await owner.presses(ONCE, card)
    await owner.sees("finished")
    assert owner.made == ["c", "d"]


@pytest.mark.parametrize("between", ["/new", "a reminder"])
async def test_an_ok_to_something_else_approves_nothing(owner, between):
    owner.says("make it", touch("a"))
    await owner.cards(1)
    if between == "/new":
        owner.says(between)
        await owner.sees("new conversation")
    else:
        place = Place(chat=f"telegram:{owner.dm}")
        job = owner.bot.house.threads.start(place, OWNER_SCOPE, Agent(name="job"))
        job.record(Posted(posts=(Post(content=Plain(text="Take your pills.")),)))
    await owner.bot.quiet()
    await owner.bot.restart()
    owner.says("ok", say("heard"))
    await owner.sees("heard")
    assert not owner.made


async def test_a_card_that_has_not_been_shown_here_is_approved_only_by_its_id(owner):
    owner.chat.fail("sendMessage", 429, retry_after=1)
    owner.says("make it", touch("a"))
    await until(owner.bot.house.threads.index.asks)
    owner.says("ok", say("heard"))
    await owner.sees("heard")
    await owner.presses(DENY)
    await owner.bot.quiet()
    assert not owner.made
    owner.claude.script(touch("b"), say("finished"))
    owner.chat.say(owner.chat.MEMBER, "make it", chat=owner.chat.GROUP)
    await owner.chat.card(owner.chat.GROUP)
    owner.says("/approve")
    named = re.search(r"/approve \w+", (await owner.sees("touch b")).text)[0]
    assert not list(owner.bot.home.glob("workspaces/*/b"))
    owner.says(f"{named}\u3000同意")
    await owner.chat.showing(owner.chat.GROUP, "finished")


async def test_a_member_cannot_switch_away_from_someone_elses_turn(owner):
    chat, index = owner.chat, owner.bot.house.threads.index
    owner.says("hello", say("one"), model.stall(), chat=chat.GROUP)
    await chat.showing(chat.GROUP, "one")
    owner.says("think long", chat=chat.GROUP)
    await until(lambda: len(owner.claude.requests) == 2)
    chat.say(chat.MEMBER, "/fork", chat=chat.GROUP)
    await chat.showing(chat.GROUP, "someone else")
    assert [bool(row.entered) for row in index.recent() if row.agent == "main"] == [True]


async def test_stop_ends_a_turn_that_an_old_card_resumed_after_new(owner):
    owner.says("make it", touch("a"), model.stall())
    (card,) = await owner.cards(1)
    owner.says("/new")
    await owner.sees("new conversation")
    await owner.presses(ONCE, card)
    await until(lambda: len(owner.claude.requests) == 2)
    owner.says("/stop")
    await until(lambda: re.search("Stopped|Nothing", str(owner.chat.shown(owner.dm))))
    assert "Nothing" not in str(owner.chat.shown(owner.dm))
    await owner.bot.quiet()


async def test_stop_answers_when_only_a_subagent_was_running(owner):
    owner.says("hello", say("one"), model.stall())
    await owner.sees("one")
    house, place = owner.bot.house, Place(chat=f"telegram:{owner.dm}")
    agent = Agent(name="child", speaks=False, parent=house.threads.current(place, OWNER_SCOPE).id)
    child = house.threads.start(place, OWNER_SCOPE, agent)
    await house.hub.submit(child, Message(by=OWNER, words="work"))
    owner.says("/stop")
    await owner.sees("Stopped.")


async def test_a_compactor_that_breaks_does_not_wedge_the_chat(owner):
    class Broken:
        def due(self, prompt_tokens):
            return False

        async def compact(self, context, history):
            raise KeyError

    owner.bot.house.loop.compactor = Broken()
    owner.says("/compact")
    await owner.sees("Not compacted")
    owner.says("hello", say("still here"))
    await owner.sees("still here")


async def test_a_full_disk_does_not_make_a_reply_go_again_and_again(owner):
    owner.says("hello", say("one " * 500))
    await owner.sees("one")
    await owner.bot.quiet()
    thread = owner.bot.house.threads.current(Place(chat=f"telegram:{owner.dm}"), OWNER_SCOPE)
    thread.record(Posted(posts=(Post(content=Plain(text="two")),)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (thread.journal.size, limits[1]))
    try:
        await owner.sees("two")
        await asyncio.sleep(0.8)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    await owner.bot.quiet()
    assert [message.text for message in owner.chat.shown(owner.dm)][1:] == ["two"]


async def test_a_message_that_comes_again_does_not_enable_a_group_again(owner):
    house, group = owner.bot.house, Place(chat=f"telegram:{owner.chat.OTHER_GROUP}", group=True)
    sender = Sender(id=owner.chat.OWNER, name="Owner")
    message = Incoming(key="k", place=group, sender=sender, ref="", sent_at=now(), text="/disable")
    for _ in range(2):
        house.desk.accept([message])
        await owner.bot.quiet()
        assert not house.roster.knows(group)


async def test_a7_a_warning_keeps_no_key(owner):
    owner.bot.house.warn(Words(f"refused {model.KEY}", ""))
    await owner.sees("refused [secret]")
    assert model.KEY not in owner.bot.stored()
