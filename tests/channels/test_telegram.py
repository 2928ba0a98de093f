"""The platform against the Bot API stand-in, with a recording intake in the shared code's place."""

import asyncio
import io
import subprocess
import sys
import traceback
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import pytest
from PIL import Image

from brain.people import Place
from brain.posts import Button, Card, Code, Markdown, Plain
from brain.words import Problem, Words
from channels.platform import Envelope, Progress, RetryLater, Undeliverable, Upload
from channels.splitting import split
from channels.telegram import polling
from channels.telegram.platform import Telegram
from channels.telegram.settings import TelegramSettings
from tests.standins import telegram as standin
from tests.standins.base import until

OWNER, GROUP = standin.Telegram.OWNER, standin.Telegram.GROUP
DM = Envelope(Place(chat=f"telegram:{OWNER}"), "thread", "key", "en")
IN_GROUP = replace(DM, place=Place(chat=f"telegram:{GROUP}", group=True))
BUTTONS = tuple(Button(id=name, label=name.title()) for name in ("once", "chat", "always"))
CARD = Card(
    id="c1",
    kind="ask",
    title="Run this?",
    parts=(Code(text="ls *_a_*", syntax="sh"),),
    buttons=(*BUTTONS, Button(id="deny", label="Deny", style="danger")),
)


class Intake:
    def __init__(self):
        self.messages, self.events, self.warnings = [], [], []
        self.refusals = 0
        self.full = False

    def accept(self, messages):
        if self.full:
            self.refusals += 1
            raise OSError("No space left on device")
        self.messages += messages
        self.events += [message.text for message in messages]

    async def press(self, place, sender, token):
        self.events.append((place.chat, sender.id, token))
        return "Done"

    def is_stray(self, token, ref):
        return False

    async def stop(self, place, sender):
        self.events.append(("stop", place.key, sender.id))

    def moved(self, old, new):
        self.events.append((old, new))

    def warn(self, words):
        self.warnings.append(words)

    async def first(self, count=1):
        await until(lambda: len(self.messages) >= count)
        return self.messages[:count]


@asynccontextmanager
async def connect(url, **settings):
    bot = Telegram(TelegramSettings(**{"token": standin.TOKEN, "api_base": url} | settings))
    try:
        yield bot
    finally:
        await bot.close()


@pytest.fixture
async def server():
    async with standin.Telegram() as server:
        yield server


@pytest.fixture
async def bot(server):
    async with connect(server.url) as bot:
        yield bot


@pytest.fixture
async def intake(bot):
    intake = Intake()
    task = asyncio.create_task(bot.listen(intake))
    yield intake
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


def picture(width=8, height=8):
    Image.new("RGB", (width, height)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def frame(text="", steps=(), working=False, seconds=5):
    return Progress(text, steps, working, seconds)


# Receiving


async def test_t4_a_backlog_comes_once_in_order_with_its_send_times(server, intake):
    for n in range(250):
        server.say(OWNER, f"m{n}", date=1_700_000_000 + n)
    await until(lambda: not server.pending)
    got = [(message.text, message.sent_at.timestamp()) for message in intake.messages]
    assert got == [(f"m{n}", 1_700_000_000 + n) for n in range(250)]


async def test_what_cannot_be_stored_is_not_confirmed(server, bot, intake):
    intake.full = True
    server.say(OWNER, "keep me")
    await until(lambda: intake.refusals >= 2)
    assert server.pending
    assert "No space left" in bot.status().en
    intake.full = False
    await until(lambda: not server.pending)
    assert intake.events == ["keep me"]


async def test_unreadable_updates_hold_nothing_up(server, intake, caplog):
    server.push(message={"message_id": 1})
    server.push(message=None)
    server.push(callback_query={"id": "1", "from": {}, "message": 3, "data": "x"})
    server.push(invented_next_year={})
    server.say(OWNER, "bad", date="yesterday")
    server.say(OWNER, "bad", entities=[{"type": "pre"}])
    server.say(OWNER, "half an emoji \ud83d")
    server.say(OWNER, "good")
    await until(lambda: not server.pending)
    assert intake.events == ["half an emoji ?", "good"]
    assert caplog.text.count("skipped update") == 5


async def test_update_ids_may_start_again_lower(server, intake, monkeypatch):
    monkeypatch.setattr(polling, "POLL_SECONDS", 1)
    server.say(OWNER, "before")
    await intake.first()
    await until(lambda: len(server.called("getUpdates")) >= 3)
    server.update_ids = iter(range(7, 99))
    server.say(OWNER, "a week later")
    assert (await intake.first(2))[1].text == "a week later"


async def test_an_edit_is_no_input(server, intake):
    server.edit(server.say(OWNER, "one"), "edited")
    server.say(OWNER, "two")
    await until(lambda: not server.pending)
    assert intake.events == ["one", "two"]


@pytest.mark.parametrize("code", [0, 409, 500, 502])
async def test_t3_polling_resumes_after_a_passing_fault(server, bot, intake, code):
    server.fail("getMe", 502)
    server.fail("getUpdates", code, times=2)
    server.say(OWNER, "hello")
    await intake.first()
    assert (intake.warnings, bot.status().en) == ([], "connected as @guanjia_bot")


async def test_t3_a_second_poller_is_reported(server, bot, intake, caplog):
    async with connect(server.url) as rival:
        task = asyncio.create_task(rival.listen(other := Intake()))
        await until(lambda: intake.warnings or other.warnings)
        assert polling.RIVAL in (bot.status(), rival.status())
        task.cancel()
    assert polling.RIVAL.en in caplog.text
    server.say(OWNER, "still there?")
    await intake.first()


async def test_a_webhook_is_removed_and_its_backlog_kept(server, intake):
    server.webhook = "https://example.com/hook"
    server.say(OWNER, "waiting")
    await intake.first()
    assert intake.warnings == [polling.WEBHOOK]


async def test_a_revoked_token_is_reported_and_costs_no_reply(server, bot, intake):
    server.token = "another"
    await until(lambda: intake.warnings)
    assert intake.warnings[0] == bot.status() == polling.REVOKED
    with pytest.raises(RetryLater):
        await bot.send(DM, Plain(text="hi"))


async def test_a_press_keeps_its_place_among_messages_and_is_answered(server, bot, intake):
    await bot.send(DM, CARD)
    card = await server.card(OWNER)
    server.say(OWNER, "before")
    assert await server.press(OWNER, card, 2) == "Done"
    assert intake.events == ["before", (DM.place.chat, OWNER, "thread:c1:always")]


async def test_a_press_comes_again_after_a_full_disk_but_not_after_a_bug(server, bot, intake):
    faults = [OSError("No space left on device"), KeyError("a bug")]

    async def press(place, sender, token):
        raise faults.pop(0)

    intake.press = press
    await bot.send(DM, CARD)
    pressing = asyncio.create_task(server.press(OWNER, await server.card(OWNER), 0))
    await until(lambda: not faults and not server.pending)
    pressing.cancel()


async def test_files_are_downloaded_whole(server, bot, intake):
    server.say(OWNER, "look", file=("a.png", b"large"))
    server.say(OWNER, "", file=("报告.pdf", b"%PDF" * 50_000))
    files = [message.attachments[0] for message in await intake.first(2)]
    assert [(f.kind, f.name) for f in files] == [("image", "photo.jpg"), ("file", "报告.pdf")]
    assert [await bot.download(file) for file in files] == [b"large", b"%PDF" * 50_000]
    with pytest.raises(Problem, match=r"报告\.pdf is larger than the 20 MB"):
        await bot.download(files[1].model_copy(update={"size": 21 << 20}))


async def test_a_message_is_acknowledged_with_a_reaction(server, bot, intake):
    ref = server.say(OWNER, "also this")
    await bot.acknowledge(*await intake.first())
    assert server.reactions == {ref: "👀"}


async def test_a_group_that_becomes_a_supergroup_is_followed(server, bot, intake):
    move = (IN_GROUP.place.chat, "telegram:-1009")
    server.migrate(GROUP, "-1009")
    await until(lambda: not server.pending)
    await bot.send(IN_GROUP, Plain(text="hi"))
    assert intake.events == [move] * 3
    assert [message.text for message in server.shown("-1009")] == ["hi"]


# Sending


@pytest.mark.parametrize(
    "text",
    [
        "Intro 👨‍👩‍👧 **bold**\n\n```py\n" + "print('🎉 你好')\n" * 600 + "```\n\nThe end 🇨🇳",
        "😀" * 9000,
        "**b** `c` @someone " * 300,
        "".join(f"[{n}](https://example.com/{'x' * 300}) " for n in range(60)),
        "| 名称 | note |\n|---|---|\n" + f"| 服务 | {'long ' * 12}|\n" * 200,
    ],
    ids=["code", "emoji", "entities", "links", "table"],
)
async def test_t1_a_long_reply_goes_in_pieces_that_are_all_accepted(server, bot, text):
    for piece in split(Markdown(text=text), bot.fits):
        await bot.send(DM, piece)
    shown = server.shown(OWNER)
    assert len(shown) == len(server.calls) > 1
    assert all(len(call.params.get("entities", ())) <= 100 for call in server.calls)
    whole = "".join(message.text for message in shown)
    assert not any(mark in whole for mark in ("`", "*", "](", "|"))
    assert all(whole.count(word) == text.count(word) for word in ("🎉", "😀", "@someone", "服务"))


async def test_a_reply_quotes_only_in_a_group_and_shows_no_link_preview(server, bot):
    ref = server.say(OWNER, "question")
    for to in (DM, IN_GROUP):
        await bot.send(replace(to, reply_to=ref), Markdown(text="https://example.com"))
    await bot.send(replace(IN_GROUP, reply_to="999"), Plain(text="to a deleted message"))
    assert [message.reply_to for message in server.messages.values()] == ["", ref, ""]
    assert all(
        call.params["link_preview_options"] == {"is_disabled": True} for call in server.calls
    )


async def test_a_card_is_edited_in_place_or_sent_anew(server, bot):
    ref = await bot.send(DM, CARD)
    [card] = server.shown(OWNER)
    assert (card.buttons, card.styled("pre")) == (["Once", "Chat", "Always", "Deny"], ["ls *_a_*"])
    done = CARD.model_copy(update={"title": "Allowed", "buttons": ()})
    assert await bot.edit(DM, ref, done) == await bot.edit(DM, ref, done) == ref
    assert (card.text, card.buttons) == ("Allowed\n\nls *_a_*", [])
    server.messages.clear()
    assert await bot.edit(DM, ref, done) == server.shown(OWNER)[0].ref != ref


async def test_a_card_that_outgrows_a_message_is_shown_whole_above_its_buttons(server, bot):
    ref = await bot.send(DM, CARD)
    ref = await bot.edit(DM, ref, CARD.model_copy(update={"parts": (Code(text="😀" * 2900),)}))
    *head, last = server.shown(OWNER)
    assert sum(message.text.count("😀") for message in (*head, last)) == 2900
    assert (last.ref, len(last.buttons), any(m.buttons for m in head)) == (ref, 4, False)


async def test_refused_entities_are_dropped_but_not_a_links_target(server, bot):
    server.fail("sendMessage", 400, "Bad Request: can't parse entities")
    await bot.send(DM, Markdown(text="**See** [this](https://example.com/a), @someone"))
    [message] = server.shown(OWNER)
    assert message.text == "See this, @\u2060someone\nhttps://example.com/a"


async def test_a_text_refused_as_too_long_is_cut(server, bot):
    server.fail("sendMessage", 400, "Bad Request: message is too long")
    await bot.send(DM, Plain(text="line\n" * 800))
    assert "".join(message.text for message in server.shown(OWNER)) == "line\n" * 800


async def test_a_reply_stays_in_its_topic_unless_that_is_gone(server, bot):
    to = replace(IN_GROUP, place=IN_GROUP.place.model_copy(update={"topic": "7"}))
    await bot.send(to, Plain(text="one"))
    server.deleted_topics.add("7")
    await bot.send(to, Plain(text="two"))
    assert [(m.text, m.topic) for m in server.shown(GROUP)] == [("one", "7"), ("two", "")]


async def test_t2_a_flood_limit_is_handed_on_with_its_time(server, bot):
    server.fail("sendMessage", 429, retry_after=17)
    with pytest.raises(RetryLater) as caught:
        await bot.send(DM, Plain(text="hi"))
    assert (caught.value.seconds, len(server.calls)) == (17, 1)


async def test_a_blocked_bot_gives_up(server, bot):
    server.blocked.add(OWNER)
    with pytest.raises(Undeliverable, match="blocked by the user"):
        await bot.send(DM, Plain(text="hi"))


@pytest.mark.parametrize(
    ("name", "data", "photo"),
    [
        ("chart.PNG", picture(), True),
        ("strip.png", picture(900, 4), False),
        ("broken.jpg", b"not a picture", False),
        ("巡检 报告.txt", b"text", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_upload_is_a_photo_only_if_telegram_takes_it(server, bot, name, data, photo):
    await bot.send(DM, Upload(name, data))
    assert [(m.file, m.photo) for m in server.shown(OWNER)] == [((name, data), photo)]


async def test_a_files_name_cannot_leave_its_header(server, bot):
    await bot.send(DM, Upload('a"\r\nX: y.txt', b"text"))
    assert server.shown(OWNER)[0].file == ("a___X: y.txt", b"text")


@pytest.mark.parametrize(("size", "cause"), [(0, "non-empty"), (51 << 20, "50 MB")])
async def test_an_impossible_upload_names_the_cause(bot, size, cause):
    with pytest.raises(Undeliverable, match=cause):
        await bot.send(DM, Upload("a.bin", bytes(size)))


async def test_the_menu_is_set_in_both_languages(server, bot):
    await bot.menu({"new": Words("Start over", "重新开始"), "Not-Valid": Words("x", "x")})
    assert server.menus == {"": {"new": "Start over"}, "zh": {"new": "重新开始"}}


# Previews


async def test_a_draft_shows_the_end_of_the_text_and_can_be_stopped(server, bot, intake):
    to = replace(DM, place=DM.place.model_copy(update={"topic": "7"}))
    for text in ("**Hel", "word\n" * 2000 + "end", "word\n" * 2000 + "end"):
        await bot.preview(to, frame(text))
    first, second = (call.params for call in server.called("sendMessageDraft"))
    assert first["draft_id"] == second["draft_id"]
    assert second["text"].endswith("word\nend")
    await server.stop(OWNER)
    assert await until(lambda: intake.events) == [("stop", f"telegram:{OWNER}#7", OWNER)]


async def test_tool_progress_clears_the_draft_and_then_itself(server, bot):
    await bot.preview(DM, frame("Let me look"))
    await bot.preview(DM, frame("Let me look", ("shell: ls",), working=True, seconds=1))
    assert not server.drafts
    assert [note.text for note in server.notes(OWNER)] == ["⏳ Working…\nshell: ls"]
    await bot.end_preview(DM)
    assert not server.messages


async def test_a_group_sees_typing_and_few_calls(server, bot):
    for n in range(30):
        await bot.preview(IN_GROUP, frame(f"text {n}", ("step",) * n, seconds=n))
    assert [call.method for call in server.calls] == ["sendChatAction", "sendMessage"]


async def test_t2_a_limited_draft_leaves_no_stub(server, bot):
    with pytest.raises(RetryLater):
        for n in range(21):
            await bot.preview(DM, frame(f"text {n}"))
    assert {call.method for call in server.calls} == {"sendMessageDraft"}


async def test_a_server_without_drafts_shows_typing(server, bot):
    server.fail("sendMessageDraft", 404, "Not Found")
    await bot.preview(DM, frame("text"))
    assert server.called("sendChatAction")


async def test_frames_slow_down_as_more_chats_stream(server, bot):
    assert bot.preview_delay(1) == 1
    for n in range(60):
        await bot.preview(replace(DM, thread=str(n)), frame(seconds=1))
    assert (bot.preview_delay(1), len(server.calls)) == (4, 15)


# The connection


@pytest.mark.parametrize("code", [0, 404, 502])
async def test_no_error_holds_the_token(server, bot, intake, code):
    server.say(OWNER, "", file=("a.txt", b"text"))
    [message] = await intake.first()
    server.fail("file", code, times=2)
    server.fail("sendMessage", code, f"no route to /bot{standin.TOKEN}")
    for call in (bot.download(message.attachments[0]), bot.send(DM, Plain(text="hi"))):
        with pytest.raises((RetryLater, Problem)) as caught:
            await call
        assert standin.TOKEN.partition(":")[2] not in "".join(
            traceback.format_exception(caught.value)
        )


@pytest.mark.parametrize(
    "setting", [{"token": "oops"}, {"proxy": "host:1"}, {"proxy": "http://me:hunter2@host"}]
)
def test_a_bad_setting_is_named_but_not_shown(setting):
    [(key, value)] = setting.items()
    with pytest.raises(Problem, match=f"telegram.{key}") as caught:
        Telegram(TelegramSettings(**{"token": standin.TOKEN} | setting))
    assert value not in str(caught.value)


async def test_calls_go_through_the_proxy_and_none_waits_for_another(server):
    tunnels, crowd = [], asyncio.Barrier(120)

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append(await reader.readuntil(b"\r\n\r\n"))
        await crowd.wait()
        far_reader, far_writer = await asyncio.open_connection(*server.url[7:].split(":"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    proxy = await asyncio.start_server(tunnel, "127.0.0.1", 0, backlog=200)
    url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    async with proxy, connect(server.url, proxy=url) as bot:
        await asyncio.gather(*(bot.send(DM, Plain(text="hi")) for _ in range(120)))
    assert len(tunnels) == len(server.shown(OWNER)) == 120


async def test_a_proxy_that_hangs_up_is_worth_another_try(server):
    proxy = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
    for scheme in ("http", "socks5"):
        url = f"{scheme}://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        async with connect(server.url, proxy=url) as bot:
            with pytest.raises(RetryLater):
                await bot.send(DM, Plain(text="hi"))
    proxy.close()


@pytest.mark.parametrize(("tested", "built"), [("", False), ("0.", True)])
def test_types_are_built_late_only_on_tested_versions(tested, built):
    script = f"""
import pydantic
from channels.telegram import sdk
sdk.TESTED["aiogram"] = {tested!r} or sdk.TESTED["aiogram"]
before = vars(pydantic.BaseModel)["model_rebuild"]
import channels.telegram.platform, aiogram
assert vars(pydantic.BaseModel)["model_rebuild"] is before
assert aiogram.types.Message.__pydantic_complete__ is {built}
assert aiogram.types.Chat(id="1", type="private").id == 1
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
