"""Telegram through the installed command. The cases share a process, each in a chat of its own."""

import asyncio
import io
import itertools
import json
import re

import pytest
import pytest_asyncio
from PIL import Image

from tests.harness import running
from tests.standins.base import until
from tests.standins.claude import call, pings, say, text_of
from tests.standins.telegram import RIVAL, TOKEN, Telegram

pytestmark = pytest.mark.asyncio(loop_scope="module")

MEMBERS = [str(id) for id in range(2000, 2030)]
OWNER, GROUP = Telegram.OWNER, Telegram.GROUP
unused = iter(MEMBERS)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    async with running(tmp_path_factory.mktemp("tg"), Telegram, telegram__members=MEMBERS) as world:
        yield world
        assert TOKEN not in world[0].output + world[0].stored()


@pytest.fixture
def bot(world):
    return world[0]


@pytest.fixture
def claude(world):
    world[1].requests.clear()
    return world[1]


@pytest.fixture
def telegram(world):
    world[2].heal()
    world[2].calls.clear()
    return world[2]


@pytest.fixture
def user():
    return next(unused)


def photo(color):
    Image.new("RGB", (16, 16), color).save(data := io.BytesIO(), "JPEG")
    return "photo.jpg", data.getvalue()


def texts(telegram, chat):
    return [message.text for message in telegram.shown(chat)]


async def test_t1_a_long_reply_arrives_whole(claude, telegram, user):
    prose = "**注意：**家人👨‍👩‍👧‍👦都在。" * 200
    code = [f"print({n}, '🎉 <b> **x**')" for n in range(220)]
    claude.script(say("\n".join([prose, "", "```python", *code, "```", "", "The end."])))
    telegram.say(user, "write a lot")
    await telegram.showing(user, "The end.")
    shown = telegram.shown(user)
    assert not any(call.error for call in telegram.calls)
    assert [line for m in shown for pre in m.styled("pre") for line in pre.splitlines()] == code
    assert [bold for m in shown for bold in m.styled("bold")] == ["注意："] * 200
    assert sum(m.text.count("👨‍👩‍👧‍👦") for m in shown) == 200


@pytest.mark.parametrize("method", ["sendMessageDraft", "sendMessage"])
async def test_t2_a_flood_limit_leaves_no_stub_and_no_repeat(claude, telegram, user, method):
    reply = "".join(f"line {n} {'.' * 80}\n" for n in range(100)) + "The end."
    claude.script(say(reply, chunk_delay=0.002))
    telegram.fail(method, 429, retry_after=1, after=int(method == "sendMessage"))
    telegram.say(user, "write a lot")
    await telegram.showing(user, "The end.")
    assert "\n".join(texts(telegram, user)) == reply
    tries = telegram.called(method)
    assert any(call.error for call in tries)
    assert all(then.at - call.at >= 1 for call, then in itertools.pairwise(tries) if call.error)


async def test_t5_an_album_with_a_late_photo_is_one_turn(claude, telegram, user):
    claude.script(say("Four."))
    photos = [photo(color) for color in ("red", "green", "blue", "white")]
    await telegram.album(user, "count these", photos, last_after=1)
    await telegram.showing(user, "Four.")
    [request] = claude.requests
    assert json.dumps(request["messages"]).count('"type": "image"') == 4


async def test_t5_an_album_in_a_group_needs_one_mention(claude, telegram):
    claude.script(say("Two photos."))
    await telegram.album(Telegram.GUEST, "count", [photo("red"), photo("blue")], chat=GROUP)
    await telegram.showing(GROUP, "Two photos.")
    assert json.dumps(claude.requests[0]["messages"]).count('"type": "image"') == 2


async def test_a_split_paste_is_one_turn(claude, telegram, user):
    telegram.say(user, "a" * 4096)
    await asyncio.sleep(0.1)
    telegram.say(user, "the rest")
    await telegram.showing(user, "Hello.")
    assert "a" * 4096 + "\nthe rest" in text_of(claude.requests[0])


async def test_documents_of_one_name_are_all_kept(bot, claude, telegram, user):
    for count, content in enumerate([b"first draft", b"second draft"], 1):
        telegram.say(user, "read", file=("notes.txt", content))
        await until(lambda count=count: len(telegram.shown(user)) == count)
    saved = bot.home.glob(f"workspaces/*{user}/inbox/*")
    assert sorted(path.read_bytes() for path in saved) == [b"first draft", b"second draft"]
    assert len(set(re.findall(r"inbox/notes.*?txt", text_of(claude.requests[-1])))) == 2


async def test_a_forwarded_command_is_only_data(claude, telegram, user):
    telegram.forward(user, "/new", author="Eve")
    await telegram.showing(user, "Hello.")
    assert re.search(r"forwarded from Eve.*\n/new\n", text_of(claude.requests[0]))


async def test_a_group_is_answered_when_it_asks_in_the_topic_that_asked(claude, telegram):
    claude.script(say("Noon."))
    where = {"chat": GROUP, "topic": "7"}
    said = telegram.say(Telegram.GUEST, "lunch is at noon", mention=False, **where)
    asked = telegram.say(Telegram.GUEST, "when?", reply_to=said, **where)
    answer = await telegram.showing(GROUP, "Noon.")
    assert (answer.topic, answer.reply_to) == ("7", asked)
    [request] = claude.requests
    assert re.search(r"quoted from .*\nlunch is at noon", text_of(request))


async def test_a_stranger_reaches_nothing(bot, claude, telegram, user):
    telegram.say(Telegram.STRANGER, "let-me-in", file=("a.txt", b"x"))
    telegram.say(Telegram.STRANGER, "let-me-in", chat=Telegram.OTHER_GROUP)
    telegram.say(user, "hi")
    await telegram.showing(user, "Hello.")
    assert {call.params.get("chat_id", user) for call in telegram.calls} == {user}
    assert (len(claude.requests), telegram.called("getFile")) == (1, [])
    assert "let-me-in" not in bot.stored()


async def test_the_stop_button_ends_the_turn(claude, telegram, user):
    claude.script(pings("Once upon a time"))
    telegram.say(user, "tell a story")
    await telegram.stop(user)
    await until(lambda: telegram.shown(user) and not claude.active)
    assert len(claude.requests) == 1


async def test_a_card_runs_a_command_whose_progress_shows_and_then_goes(bot, claude, telegram):
    wait = "until [ -e go ]; do sleep 0.1; done"
    claude.script(call("shell", command=wait, access="host"), say("Waited."))
    telegram.say(OWNER, "wait for it")
    card = await telegram.card(OWNER)
    assert any(wait in pre for pre in card.styled("pre"))
    await telegram.press(OWNER, card, 0)
    [note] = await until(lambda: telegram.notes(OWNER))
    assert ("until" in note.text, card.buttons, OWNER in telegram.drafts) == (True, [], False)
    (bot.workspace / "go").touch()
    await telegram.showing(OWNER, "Waited.")
    await until(lambda: not telegram.notes(OWNER))


async def test_a_supergroup_keeps_the_conversation(claude, telegram):
    claude.script(say("Noted."), say("Still here."))
    telegram.say(OWNER, "the word is walnut", chat="-55")
    await telegram.showing("-55", "Noted.")
    telegram.migrate("-55", "-10055")
    telegram.say(Telegram.GUEST, "which word?", chat="-10055")
    await telegram.showing("-10055", "Still here.")
    assert "walnut" in text_of(claude.requests[-1])


async def test_the_menu_lists_the_commands(telegram):
    await until(lambda: len(telegram.menus) == 2)
    assert {"new", "stop", "status", "help"} <= telegram.menus["zh"].keys()


async def test_t3_t4_a_restart_into_a_lasting_conflict_loses_nothing(bot, claude, telegram, user):
    await bot.kill()
    for n in range(3):
        telegram.say(user, f"offline-{n}", date=1_798_761_600 + n * 3600)  # 2027-01-01 00:00 UTC
    backlog = list(telegram.pending)
    telegram.fail("getUpdates", 409, RIVAL, times=5)
    await bot.start()
    await telegram.showing(OWNER, "Another program is taking")
    await until(lambda: not telegram.pending)
    for update in backlog:  # as if the confirmation had been lost
        telegram.push(message=update["message"])
    claude.brain = lambda body: say("Caught up." if "marker" in text_of(body) else "Hello.")
    telegram.say(user, "marker")
    await telegram.showing(user, "Caught up.")
    seen = re.findall(r"01-01.*?(\d\d:00).*\n?(offline-\d)", text := text_of(claude.requests[-1]))
    assert seen == [("08:00", "offline-0"), ("09:00", "offline-1"), ("10:00", "offline-2")], text
