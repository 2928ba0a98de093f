"""What must hold on every channel, as its people see it."""

import asyncio
import io
import json

import pytest
from PIL import Image

from tests.harness import InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, calls, results, say, text_of
from tests.standins.feishu import Feishu
from tests.standins.telegram import Telegram

ONCE, CONVERSATION, ALWAYS, DENY = range(4)


@pytest.fixture(params=[Telegram, Feishu])
async def world(request, tmp_path):
    async with running(tmp_path, request.param, kind=InProcess) as started:
        yield started


def append(word):
    return call("shell", command=f"echo {word} >> log.txt")


def logged(bot):
    return [
        word for log in bot.home.glob("workspaces/*/log.txt") for word in log.read_text().split()
    ]


async def test_a_message_gets_one_reply(world):
    bot, claude, chat = world
    claude.script(say("**你好**, `a < b`"))
    chat.say(chat.OWNER, "在吗")
    await chat.showing(chat.dm(chat.OWNER), "你好")
    await bot.quiet()
    assert len(chat.shown(chat.dm(chat.OWNER))) == 1
    assert "在吗" in text_of(claude.requests[0])


async def test_a_long_reply_arrives_whole_and_in_order(world):
    bot, claude, chat = world
    lines = [f"第{n}行，内容若干 line-{n}-end" for n in range(1200)]
    claude.script(say("\n\n".join(lines)))
    chat.say(chat.OWNER, "go")
    await chat.showing(chat.dm(chat.OWNER), "line-1199-end")
    await bot.quiet()
    shown = "\n".join(message.text for message in chat.shown(chat.dm(chat.OWNER)))
    assert [line for line in shown.splitlines() if line.strip()] == lines


async def test_a_stranger_reaches_nothing(world):
    bot, claude, chat = world
    chat.say(chat.STRANGER, "stranger-words")
    chat.say(chat.STRANGER, "", file=("stranger.txt", b"stranger-words"))
    chat.say(chat.GUEST, "stranger-words")  # a member of the group, but not listed for DMs
    chat.say(chat.MEMBER, "stranger-words", chat=chat.OTHER_GROUP)
    chat.say(chat.OWNER, "hello")
    await chat.showing(chat.dm(chat.OWNER), "Hello.")
    assert len(claude.requests) == 1
    assert "stranger-words" not in bot.stored() and chat.STRANGER not in bot.stored()
    assert not chat.shown(chat.dm(chat.STRANGER)) and not chat.shown(chat.OTHER_GROUP)


async def test_the_owner_enables_a_group_by_addressing_the_bot(world):
    bot, claude, chat = world
    claude.script(say("first"), say("second"))
    chat.say(chat.OWNER, "hello", chat=chat.OTHER_GROUP)
    await chat.showing(chat.OTHER_GROUP, "first")
    chat.say(chat.STRANGER, "me too", chat=chat.OTHER_GROUP)
    await chat.showing(chat.OTHER_GROUP, "second")
    chat.say(chat.OWNER, "/disable", chat=chat.OTHER_GROUP)
    await chat.showing(chat.OTHER_GROUP, "no longer")
    chat.say(chat.STRANGER, "again", chat=chat.OTHER_GROUP)
    await asyncio.sleep(0.2)
    await bot.quiet()
    assert len(claude.requests) == 2


async def test_f7_a_group_is_overheard_but_only_a_mention_is_answered(world):
    bot, claude, chat = world
    chat.say(chat.MEMBER, "let us ship on Friday", chat=chat.GROUP, mention=False)
    chat.say(chat.GUEST, "who proposed the date?", chat=chat.GROUP)
    await chat.showing(chat.GROUP, "Hello.")
    await bot.quiet()
    (request,) = claude.requests
    assert '(member)]\n<untrusted from="overheard">\nlet us ship on Friday' in text_of(request)
    assert len(chat.shown(chat.GROUP)) == 1


async def test_files_come_in_and_go_out(world):
    bot, claude, chat = world
    picture = io.BytesIO()
    Image.new("RGB", (40, 30), "red").save(picture, "PNG")
    dm = chat.dm(chat.OWNER)
    for number, file in enumerate(
        [("notes.txt", b"one"), ("notes.txt", b"two"), ("red.png", picture.getvalue())]
    ):
        claude.script(say(f"got {number}"))
        chat.say(chat.OWNER, "", file=file)
        await chat.showing(dm, f"got {number}")
    assert "[image]" in text_of(claude.requests[-1])
    saved = sorted(path.read_bytes() for path in bot.workspace.glob("inbox/notes*"))
    assert saved == [b"one", b"two"]
    claude.script(call("send_file", path="inbox/notes-2.txt"), say("sent"))
    chat.say(chat.OWNER, "send the second back")
    await chat.showing(dm, "sent")
    assert [m.file for m in chat.shown(dm) if m.file] == [("notes-2.txt", b"two")]


async def test_a_card_acts_once_and_shows_who_decided(world):
    bot, claude, chat = world
    claude.script(append("x"), say("finished"))
    chat.say(chat.OWNER, "please do it")
    card = await chat.card(dm := chat.dm(chat.OWNER))
    assert card.buttons == ["Allow once", "This conversation", "Always", "Deny"]
    assert "echo x >> log.txt" in card.text
    assert not logged(bot)
    await chat.press(chat.OWNER, card, ONCE)
    assert "already" in await chat.press(chat.OWNER, card, ONCE)
    await chat.showing(dm, "finished")
    answered = await chat.showing(dm, "Allowed once by")
    assert (answered.ref, answered.buttons, logged(bot)) == (card.ref, [], ["x"])


async def test_a_card_is_in_the_language_of_the_chat_and_takes_a_typed_answer(world):
    bot, claude, chat = world
    claude.script(append("x"), say("好了"))
    chat.say(chat.OWNER, "帮我记一笔")
    assert (await chat.card(chat.dm(chat.OWNER))).buttons[ONCE] == "允许一次"
    await bot.quiet()  # a card takes a typed answer once its delivery is on record
    chat.say(chat.OWNER, "拒绝：换个文件")
    await chat.showing(chat.dm(chat.OWNER), "好了")
    assert "换个文件" in results(claude.requests[-1])[0]
    assert not logged(bot)


async def test_a_long_command_is_shown_whole_as_a_file(world):
    _, claude, chat = world
    command = "echo " + "很长 " * 3000 + "; echo the-end > x"
    claude.script(call("shell", command=command))
    chat.say(chat.OWNER, "please do it")
    await chat.card(dm := chat.dm(chat.OWNER))
    assert command in next(m.file[1] for m in chat.shown(dm) if m.file).decode()


async def test_a5_only_the_owner_or_an_approver_answers_in_a_group(world):
    bot, claude, chat = world
    claude.script(append("x"), say("finished"))
    chat.say(chat.MEMBER, "please do it", chat=chat.GROUP)
    card = await chat.card(chat.GROUP)
    for user in chat.MEMBER, chat.GUEST:
        for button in ONCE, DENY:
            assert "Only the owner" in await chat.press(user, card, button)
    assert "Only the owner" in await chat.press(chat.APPROVER, card, ALWAYS)
    chat.say(chat.MEMBER, "/approve", chat=chat.GROUP)
    await chat.showing(chat.GROUP, "Only the owner")
    assert not logged(bot) and (await chat.card(chat.GROUP)).ref == card.ref
    await chat.press(chat.APPROVER, card, ONCE)
    await chat.showing(chat.GROUP, "finished")
    assert logged(bot) == ["x"]
    assert not (bot.workspace / "log.txt").exists()


async def test_a5_an_approver_allows_neither_their_own_request_nor_the_host(world):
    bot, claude, chat = world
    claude.script(append("x"), call("shell", command="echo y >> log.txt", access="host"))
    chat.say(chat.APPROVER, "please do it", chat=chat.GROUP)
    own = await chat.card(chat.GROUP)
    assert "Someone else" in await chat.press(chat.APPROVER, own, ONCE)
    chat.say(chat.MEMBER, "and do mine too", chat=chat.GROUP)
    host = await chat.showing(chat.GROUP, "echo y")
    assert "Only the owner" in await chat.press(chat.APPROVER, host, ONCE)
    assert not logged(bot)


async def test_a_member_in_a_dm_is_asked_for_in_the_owners_dm(world):
    bot, claude, chat = world
    claude.script(append("x"), say("finished"))
    chat.say(chat.MEMBER, "please do it")
    card = await chat.card(chat.dm(chat.OWNER))
    await chat.showing(chat.dm(chat.MEMBER), "asked the owner")
    chat.say(chat.MEMBER, "/pending")
    await chat.showing(chat.dm(chat.MEMBER), "0 min")
    await chat.press(chat.OWNER, card, ONCE)
    await chat.showing(chat.dm(chat.MEMBER), "finished")
    assert logged(bot) == ["x"]
    assert not any(m.buttons for m in chat.shown(chat.dm(chat.MEMBER)))


async def test_the_owner_may_type_the_answer_as_their_first_message(world):
    bot, claude, chat = world
    claude.script(append("x"), say("finished"))
    chat.say(chat.MEMBER, "please do it")
    await chat.card(chat.dm(chat.OWNER))
    await bot.quiet()
    chat.say(chat.OWNER, "yes")
    await chat.showing(chat.dm(chat.MEMBER), "finished")
    assert logged(bot) == ["x"]


async def test_the_owners_rules_do_not_serve_members(world):
    bot, claude, chat = world
    rules = [{"permission": "shell.*", "pattern": "touch *", "action": "allow"}]
    (bot.home / "policy.json").write_text(json.dumps({"version": 1, "rules": rules}))
    claude.script(call("shell", command="touch a"), say("made a"), call("shell", command="touch b"))
    chat.say(chat.OWNER, "please make a", chat=chat.GROUP)
    await chat.showing(chat.GROUP, "made a")
    chat.say(chat.MEMBER, "please make b", chat=chat.GROUP)
    assert "touch b" in (await chat.card(chat.GROUP)).text


async def test_other_people_wait_for_their_own_turn(world):
    bot, claude, chat = world
    claude.script(calls(call("shell", command="sleep 0.5", access="read")), say("one"), say("two"))
    chat.say(chat.OWNER, "owner-words", chat=chat.GROUP)
    await until(lambda: claude.requests)
    chat.say(chat.MEMBER, "member-words", chat=chat.GROUP)
    await chat.showing(chat.GROUP, "two")
    assert ["member-words" in text_of(r) for r in claude.requests] == [False, False, True]


async def test_members_cannot_change_policy_or_model(world):
    bot, claude, chat = world
    for name in "policy", "model", "trust", "audit":
        chat.say(chat.MEMBER, f"/{name} strong", chat=chat.GROUP)
        await chat.showing(chat.GROUP, f"Only the owner can use /{name}")
    assert not claude.requests


@pytest.mark.parametrize("platform", [Telegram, Feishu])
async def test_members_have_a_rate_limit_and_the_owner_has_none(tmp_path, platform):
    limit = {"chats__member_messages_per_minute": 2}
    async with running(tmp_path, platform, kind=InProcess, **limit) as (bot, claude, chat):
        for number in range(4):
            chat.say(chat.MEMBER, f"member-{number}")
            chat.say(chat.OWNER, f"owner-{number}")
        await chat.showing(chat.dm(chat.MEMBER), "more than 2 messages")
        await until(lambda: any("owner-3" in text_of(r) for r in claude.requests))
        await bot.quiet()
        heard = "".join(map(text_of, claude.requests))
        assert "member-1" in heard and "member-2" not in heard


async def test_an_ask_left_open_is_copied_and_either_copy_settles_both(tmp_path):
    settings = {"chats__copy_asks_after_seconds": 0.3, "chats__owner_dm": "telegram"}
    async with running(tmp_path, Telegram, Feishu, kind=InProcess, **settings) as started:
        bot, claude, telegram, feishu = started
        claude.script(append("x"), say("finished"))
        feishu.say(feishu.MEMBER, "please do it", chat=feishu.GROUP)
        original = await feishu.card(feishu.GROUP)
        await bot.restart()
        copy = await telegram.card(dm := telegram.dm(telegram.OWNER))
        await telegram.press(telegram.OWNER, copy, ONCE)
        await feishu.showing(feishu.GROUP, "finished")
        assert (await feishu.showing(feishu.GROUP, "Allowed once")).ref == original.ref
        assert (await telegram.showing(dm, "Allowed once")).ref == copy.ref
        assert "already" in await feishu.press(feishu.APPROVER, original, ONCE)
        assert logged(bot) == ["x"]


async def test_the_owner_posts_to_a_group_after_a_preview(world):
    bot, claude, chat = world
    post = call("post_to_group", group=f"{chat.name}:{chat.GROUP}", text="Release at five")
    claude.script(post, say("posted"), post, say("cannot"))
    chat.say(chat.OWNER, "tell the group please")
    card = await chat.card(chat.dm(chat.OWNER))
    assert "Release at five" in card.text and not chat.shown(chat.GROUP)
    await chat.press(chat.OWNER, card, ONCE)
    await chat.showing(chat.GROUP, "Release at five")
    await chat.showing(chat.dm(chat.OWNER), "posted")
    chat.say(chat.MEMBER, "tell the group please")
    await chat.showing(chat.dm(chat.MEMBER), "cannot")
    assert len(chat.shown(chat.GROUP)) == 1
