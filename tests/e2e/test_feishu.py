"""Feishu with the whole bot behind it. What needs a kill or an environment uses a real process."""

import socket

import pytest

from tests.harness import InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, say, stall, text_of
from tests.standins.feishu import GROUP_SCOPE, Document, Feishu
from tests.standins.telegram import Telegram

OWNER, APPROVER, MEMBER, GUEST = Feishu.OWNER, Feishu.APPROVER, Feishu.MEMBER, Feishu.GUEST
TEAM, DM = Feishu.GROUP, "oc_dm_owner"


@pytest.fixture
async def world(tmp_path):
    async with running(tmp_path, Feishu, kind=InProcess) as (bot, claude, feishu):
        await until(lambda: "GET im/v1/messages" in feishu.calls)
        feishu.calls.clear()
        yield bot, claude, feishu


def texts(feishu, chat):
    return [shown.text for shown in feishu.shown(chat)]


def missed(feishu, text):
    return feishu.post(OWNER, "text", {"text": text}, chat=DM, lost=True)


async def test_f1_f4_o3_a_group_goes_on_through_two_kills_beside_telegram(tmp_path):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        async with running(tmp_path, Feishu, Telegram, start=False) as (bot, claude, feishu, other):
            proxy = f"socks5://127.0.0.1:{dead.getsockname()[1]}"
            bot.env |= {"ALL_PROXY": proxy, "NO_PROXY": claude.url.removeprefix("http://")}
            await bot.start()
            other.say(other.OWNER, "hello")
            await other.showing(other.dm(other.OWNER), "Hello.")

            claude.script(call("shell", command="echo x >> log.txt"), stall("Half an ans"))
            feishu.say(GUEST, "somebody should note it", chat=TEAM, mention=False)
            asked = feishu.say(MEMBER, "please note it down", chat=TEAM)
            card = await feishu.card(TEAM)
            assert "owner" in await feishu.press(MEMBER, card, 0)

            await bot.restart()
            feishu.repeat(asked)
            await feishu.press(APPROVER, card, 0)
            await until(lambda: any("Half" in shown.text for shown in feishu.streaming(TEAM)))

            await bot.kill()
            claude.script(say("The whole answer."))
            await bot.start()
            feishu.repeat(asked)
            await feishu.showing(TEAM, "The whole answer.")
            await until(lambda: not feishu.sockets.unacknowledged)
            shown = "\n".join(texts(feishu, TEAM))
            assert shown.count("whole answer") == 1 and "Half" not in shown
            assert "Allowed once by Approver" in shown and not feishu.streaming(TEAM)
            assert [log.read_text() for log in bot.home.glob("workspaces/*/log.txt")] == ["x\n"]
            assert text_of(claude.requests[-1]).count("please note it down") == 1
            assert not feishu.refusals


@pytest.mark.parametrize("chat", [DM, TEAM])
async def test_f12_a_first_short_answer_costs_three_calls_at_most_and_a_second_one(world, chat):
    bot, claude, feishu = world
    for answer, most in (("first", 3), ("second", 1)):
        claude.script(say(answer))
        feishu.say(OWNER, "hello", chat=chat)
        await feishu.showing(chat, answer)
        await bot.quiet()
        assert len(feishu.calls) <= most
        feishu.calls.clear()


@pytest.mark.parametrize("trouble", ["none", "f2_closed", "f1_broken"])
async def test_a_streamed_reply_ends_as_one_whole_answer(world, trouble):
    bot, claude, feishu = world
    text = "word " * 100 + "<at id=all></at> the end"
    claude.script(say(text, chunk_delay=0.18))
    feishu.say(OWNER, "go", chat=TEAM, topic="t")
    (preview,) = await until(lambda: feishu.streaming(TEAM))
    if trouble == "f2_closed":
        feishu.skew += 720
    if trouble == "f1_broken":
        feishu.fail("PUT cardkit", 2200, status=500, times=99)
    answer = await feishu.showing(TEAM, "the end")
    await bot.quiet()
    assert texts(feishu, TEAM) == [text] and not feishu.streaming(TEAM)
    assert (preview.topic, answer.topic) == ("t", "t")


async def test_f3_a_reply_with_many_tables_loses_none(world):
    _, claude, feishu = world
    claude.script(say("".join(f"| a |\n|---|\n| row{n} |\n\n" for n in range(7))))
    feishu.say(OWNER, "tables")
    await feishu.showing(DM, "row6")
    assert [" ".join(texts(feishu, DM)).count(f"row{n}") for n in range(7)] == [1] * 7
    assert not feishu.refusals


async def test_f5_what_was_said_during_an_outage_is_answered_once(world):
    bot, claude, feishu = world
    feishu.say(OWNER, "hello")
    await feishu.showing(DM, "Hello.")
    feishu.reachable = False
    await feishu.sockets.drop()
    platform = bot.house.platforms["feishu"]
    await until(lambda: "not connected" in platform.status().en)
    claude.script(say("caught up"))
    ref = missed(feishu, "are you there?")
    feishu.reachable = True
    await feishu.showing(DM, "caught up")
    feishu.repeat(ref)
    feishu.say(OWNER, "/status")
    status = await feishu.showing(DM, "connected")
    assert "not connected" not in status.text and len(claude.requests) == 2


async def test_f6_f7_other_mentions_are_context_with_their_speakers(world):
    bot, claude, feishu = world
    feishu.post(MEMBER, "text", {"text": "@_all ship on Friday?"}, chat=TEAM)
    feishu.post(GUEST, "text", {"text": "@_user_1 agreed"}, chat=TEAM, mentions=[MEMBER])
    feishu.post(OWNER, "text", {"text": "@_user_1 /new"}, chat=TEAM, mentions=[feishu.OTHER_BOT])
    feishu.say(APPROVER, "who proposed it?", chat=TEAM)
    await feishu.showing(TEAM, "Hello.")
    await bot.quiet()
    (read,) = map(text_of, claude.requests)
    assert read.index("Member") < read.index("Friday") < read.index("Guest") < read.index("agreed")
    assert len(feishu.shown(TEAM)) == 1


async def test_f7_without_the_scope_it_answers_mentions_and_says_what_to_grant(tmp_path):
    async with running(tmp_path, Feishu, kind=InProcess, start=False) as (bot, _, feishu):
        feishu.withheld.add(GROUP_SCOPE)
        await bot.start()
        feishu.say(GUEST, "hello", chat=TEAM)
        await feishu.showing(TEAM, "Hello.")
        await feishu.showing(DM, GROUP_SCOPE)


async def test_f8_a_quote_opens_no_topic_and_a_topic_keeps_its_cards(world):
    bot, claude, feishu = world
    said = feishu.say(GUEST, "a remark", chat=TEAM, mention=False)
    asked = feishu.say(OWNER, "and this?", chat=TEAM, reply_to=said)
    answer = await feishu.showing(TEAM, "Hello.")
    assert (answer.topic, answer.reply_to) == ("", asked)
    claude.script(call("shell", command="echo x > y"), say("finished"))
    feishu.say(OWNER, "do it", chat=TEAM, topic="t")
    await feishu.press(OWNER, await feishu.card(TEAM), 3)
    await until(lambda: not any(shown.buttons for shown in feishu.shown(TEAM)))
    await bot.quiet()
    assert {shown.topic for shown in feishu.shown(TEAM)[1:]} == {"t"}


async def test_f9_forwards_and_documents_reach_the_model_as_fenced_text(world):
    _, claude, feishu = world
    feishu.documents["D"] = Document("docx", "The plan", readers=(OWNER,))
    feishu.forward(OWNER, [(MEMBER, "/new"), (GUEST, "Friday")], chat=DM)
    feishu.forward(OWNER, [(GUEST, "Monday")], chat=DM)
    feishu.say(OWNER, "compare with https://a.feishu.cn/docx/D")
    await feishu.showing(DM, "Hello.")
    (read,) = map(text_of, claude.requests)
    for part in ("Member: /new\nGuest: Friday", "Guest: Monday", "The plan"):
        assert f'">\n{part}\n</untrusted>' in read


async def test_f10_a_recalled_question_is_answered_unquoted(world):
    _, claude, feishu = world
    claude.script(say("anyway", delay=0.2))
    asked = feishu.say(MEMBER, "oops", chat=TEAM)
    await until(lambda: claude.requests)
    feishu.recall(asked)
    assert (await feishu.showing(TEAM, "anyway")).reply_to == ""
    assert [code for code, _ in feishu.refusals] == [230011]


async def test_f11_without_callbacks_the_card_names_the_step_and_takes_a_typed_answer(world):
    _, claude, feishu = world
    feishu.callbacks = False
    claude.script(call("shell", command="echo x > y"), say("finished"))
    feishu.say(MEMBER, "please do it", chat=TEAM)
    card = await feishu.card(TEAM)
    assert "200340" in await feishu.press(OWNER, card, 0) and "card.action.trigger" in card.text
    feishu.say(OWNER, "yes", chat=TEAM, reply_to=card.ref)
    await feishu.showing(TEAM, "finished")


async def test_f12_a_spent_quota_is_explained_on_the_other_channel(tmp_path):
    async with running(tmp_path, Feishu, Telegram, kind=InProcess) as (bot, _, feishu, other):
        other.say(other.OWNER, "hello")
        await other.showing(other.dm(other.OWNER), "Hello.")
        feishu.quota = 0
        feishu.say(MEMBER, "hello", chat=TEAM)
        await other.showing(other.dm(other.OWNER), "monthly quota")
        await bot.quiet()
        assert len(feishu.calls) < 8
