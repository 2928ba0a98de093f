"""What goes out to Feishu: messages, cards, files and streamed replies."""

import asyncio
import html
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brain.people import Place
from brain.posts import Button, Card, Chart, Code, Markdown, Plain
from channels.feishu import cards
from channels.platform import CARD_CHARS, Progress, RetryLater, Undeliverable, Upload
from channels.splitting import split
from tests.standins.feishu import DAY
from tests.standins.feishu_cards import Refusal, check, tagged
from tests.standins.feishu_rig import DM, GROUP, rigged

BUTTONS = (Button(id="once", label="Once", style="primary"), Button(id="deny", label="Deny"))
ASK = Card(id="c1", kind="ask", title="Run?", parts=(Code(text="rm -r x"),), buttons=BUTTONS)
SETTLED = Card(id="c1", kind="ask", title="Allowed", tone="success")
TABLE = "| a | b |\n|---|---|\n| row{} | 2 |\n\n"
BITS = ["<at id=all></at>", "<", "at ", "AT", "person", "`", "```", "\n", "\n\n", "    ", "\\", "!"]
BITS += ["![x](http://y)", "[x]", "[x]: http://y", "<div>", "|a|\n|-|\n", "> ", "中", "<br>", "~~~"]
HOSTILE = st.lists(st.sampled_from(BITS), max_size=12).map("".join)


@pytest.fixture
async def rig(tmp_path):
    async with rigged(tmp_path) as rig:
        yield rig


def frame(text="", steps=(), seconds=100):
    return Progress(text, tuple(steps), bool(steps), seconds)


@settings(max_examples=300)
@given(HOSTILE)
def test_no_text_can_mention_anyone_or_break_a_card(text):
    if cards.fits(Markdown(text=text)):
        check(cards.answer(text, [text], "en"))
        parts = (Markdown(text=text), Plain(text=text), Code(text=text, syntax=text))
        card = cards.render(Card(id="c", kind="k", title=text, parts=parts), dict, "")
        check(card)
        assert "<at " not in json.dumps([card, cards.post(text)]).lower()


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("a < b", "a &#60; b"),
        ("    code\r<b>", "    code\n&#60;b>"),
        ("中 `List<int>` <b>", "中 `List<int>` &#60;b>"),
        ("```c\n#include <x.h>\nv![0]\n```", "```c\n#include <x.h>\nv![0]\n```"),
        ("| a<br>b |", "| a<br>b |"),
        (r"\<font>", "&#60;font>"),
        ("![chart](https://x/y.png)", "!\u200b[chart](https://x/y.png)"),
    ],
)
def test_prose_is_escaped_and_code_keeps_its_characters(text, sent):
    assert cards.escaped(text) == sent


@pytest.mark.parametrize(
    "change",
    [{"colour": "red"}, {"tag": "note"}, {"content": "<at id=all></at>"}, {"content": "![](u)"}],
)
def test_the_stand_in_refuses_what_feishu_would(change):
    card = cards.answer("hi", (), "en")
    card["body"]["elements"][0] |= change
    with pytest.raises(Refusal):
        check(card)


@pytest.mark.parametrize("unit", ["汉", '"', "\\", "<", "😀", "\x01", "a\n"])
async def test_the_largest_pieces_that_fit_are_accepted(rig, unit):
    to, steps = rig.to(), [unit * 500] * 40
    await rig.platform.preview(to, frame(unit * 40_000, steps))
    largest = split(Markdown(text=unit * 30_000), cards.fits)[0]
    await rig.send(largest, to)
    await rig.send(split(Plain(text=unit * 30_000), cards.fits)[0])
    await rig.send(ASK.model_copy(update={"parts": (Code(text=(unit * CARD_CHARS)[:CARD_CHARS]),)}))
    assert not rig.server.refusals
    assert largest.text in rig.texts()[0]


async def test_f3_many_tables_are_split_and_none_is_lost(rig):
    text = "".join(map(TABLE.format, range(10)))
    await rig.platform.preview(rig.to(), frame(text))
    for piece in split(Markdown(text=text), rig.platform.fits):
        await rig.send(piece)
    assert not rig.server.refusals
    assert [" ".join(rig.texts()).count(f"row{n}") for n in range(10)] == [1] * 10


async def test_f3_a_refused_card_falls_back_and_keeps_its_buttons(rig):
    tables = Markdown(text="".join(map(TABLE.format, range(6))))
    await rig.send(ASK.model_copy(update={"parts": (tables,)}))
    rig.server.fail("POST im/v1/messages", 230099, times=1)
    await rig.send(Markdown(text="**whole**"))
    rig.server.fail("POST im/v1/messages", 230099, times=2)
    await rig.send(ASK)
    simple, text, last = rig.server.shown(GROUP.chat_id)
    assert "row5" in simple.text and simple.buttons == ["Once", "Deny"]
    assert text.text == "**whole**"
    assert "rm -r x" in last.text


async def test_a_chart_is_a_chart_and_a_command_is_shown_as_it_is(rig):
    chart = Chart(title="Latency", points=(("09:00", 1.5), ("09:10", float("nan"))))
    command = Code(text="echo '```' &amp; <font color=red>[a](b)")
    ref = await rig.send(Card(id="r", kind="report", title="Report", parts=(chart, command)))
    card = rig.server.messages[ref].card
    assert tagged(card, "chart")[0]["chart_spec"]["data"]["values"][0] == {"x": "09:00", "y": 1.5}
    assert tagged(card, "div")[0]["text"] == {"tag": "plain_text", "content": command.text}


async def test_a_send_whose_answer_was_lost_is_not_doubled(rig):
    rig.server.fail("POST im/v1/messages", 1500, status=502, after=True)
    ref = await rig.send(Markdown(text="once"))
    assert [(m.ref, m.text) for m in rig.server.shown(GROUP.chat_id)] == [(ref, "once")]


@pytest.mark.parametrize(
    ("code", "status", "reset", "seconds"),
    [(99991400, 429, 7, 7), (99991400, 400, 2, 2), (230020, 400, None, 1), (2200, 500, None, None)],
)
async def test_a_passing_error_is_for_delivery_to_retry(rig, code, status, reset, seconds):
    rig.server.fail("POST", code, status=status, reset=reset)
    with pytest.raises(RetryLater) as caught:
        await rig.platform.send(rig.to(), Markdown(text="x"))
    assert (caught.value.seconds, len(rig.server.calls)) == (seconds, 1)


@pytest.mark.parametrize(
    ("code", "status", "cause"),
    [(230002, 400, "may not write"), (230006, 200, "no bot")],
)
async def test_a_lasting_error_names_its_cause_and_is_not_retried(rig, code, status, cause):
    rig.server.fail("POST", code, status=status, times=9)
    with pytest.raises(Undeliverable, match=cause):
        await rig.platform.send(rig.to(), Markdown(text="x"))
    assert len(rig.server.calls) == 1


async def test_whoever_asked_hears_that_the_filter_blocked_the_answer(rig):
    rig.server.fail("POST", 230028)
    with pytest.raises(Undeliverable):
        await rig.send(Markdown(text="13800138000"))
    assert ["content filter" in text for text in rig.texts()] == [True]


async def test_a_revoked_token_is_replaced(rig):
    await rig.send(Plain(text="one"))
    rig.server.tokens.clear()
    await rig.platform.send(rig.to(), Upload("two.txt", b"2"))
    assert rig.server.shown(GROUP.chat_id)[1].file == ("two.txt", b"2")


async def test_f12_a_spent_quota_is_explained(rig):
    await rig.listen()
    rig.server.quota = 0
    with pytest.raises(Undeliverable, match="monthly quota"):
        await rig.platform.send(rig.to(), Markdown(text="x"))
    assert "monthly quota" in rig.warnings[0] and "monthly quota" in rig.platform.status().en
    rig.server.quota = 100
    await rig.send(Markdown(text="x"))
    assert rig.platform.status().en == "connected"


async def test_f8_f10_output_stays_where_it_was_asked_even_after_a_recall(rig):
    server, where = rig.server, {"chat": GROUP.chat_id}
    root = server.say(server.GUEST, "root", topic="t", **where)
    inner = server.say(server.GUEST, "inner", topic="t", **where)
    plain = server.say(server.GUEST, "plain", **where)
    topic = GROUP.model_copy(update={"topic": root})
    await rig.send(Plain(text="a"), rig.to(GROUP, plain))
    await rig.send(Plain(text="b"), rig.to(topic))
    server.recall(inner)
    server.recall(plain)
    await rig.send(Plain(text="c"), rig.to(topic, inner))
    await rig.send(Plain(text="d"), rig.to(GROUP, plain))
    assert [(m.text, m.topic, m.reply_to) for m in server.shown(GROUP.chat_id)] == [
        ("a", "", plain),
        ("b", "t", root),
        ("c", "t", root),
        ("d", "", ""),
    ]


async def test_pictures_go_as_pictures_and_other_files_as_files(rig):
    files = [("图.png", b"\x89PNG.."), ("fake.png", b"text"), ("报告 1.pdf", b"%PDF")]
    refs = [await rig.send(Upload(*file)) for file in files]
    assert [rig.server.messages[ref].kind for ref in refs] == ["image", "file", "file"]
    assert [shown.file for shown in rig.server.shown(GROUP.chat_id)][1:] == files[1:]
    for data in (b"", bytes((30 << 20) + 1)):
        with pytest.raises(Undeliverable, match="30 MB"):
            await rig.send(Upload("x.bin", data))


async def test_somebody_who_has_never_written_can_be_written_to(rig):
    await rig.send(Plain(text="hello"), rig.to(await rig.platform.direct_chat(rig.server.OWNER)))
    assert rig.texts(DM) == ["hello"]
    assert await rig.platform.direct_chat(rig.server.OWNER) == DM


@pytest.mark.parametrize("kind", ["event", "card"])
async def test_a_pressed_card_is_updated_in_place_once_its_lock_is_gone(rig, kind):
    await rig.listen()
    to, edits = rig.to(), []
    ref = await rig.send(ASK, to)

    async def settle():
        edits.append(asyncio.create_task(rig.platform.edit(to, ref, SETTLED)))
        await asyncio.sleep(0.1)
        return "Allowed"

    rig.on_press = settle
    card = await rig.server.card(GROUP.chat_id)
    assert await rig.server.press(rig.server.OWNER, card, 1, kind) == "Allowed"
    assert await edits[0] == ref
    assert rig.pressed == [(GROUP, rig.server.OWNER, "thread:c1:deny")]
    assert rig.texts() == ["Allowed"] and not rig.server.refusals


@pytest.mark.parametrize(("code", "why"), [(200810, ""), (230099, "11310 card action is lock")])
async def test_a_locked_card_is_edited_later(rig, code, why):
    ref = await rig.send(ASK)
    rig.server.fail("PATCH", code, why)
    with pytest.raises(RetryLater):
        await rig.platform.edit(rig.to(), ref, SETTLED)


@pytest.mark.parametrize("how", ["expired", "recalled"])
async def test_a_card_that_cannot_be_edited_is_sent_anew_once(rig, how):
    to = rig.to()
    ref = await rig.send(ASK, to)
    if how == "expired":
        rig.server.skew += 15 * DAY
    else:
        rig.server.recall(ref)
    refs = {await rig.platform.edit(to, ref, SETTLED) for _ in range(2)}
    assert len(refs - {ref}) == 1 and rig.texts().count("Allowed") == 1


async def test_f11_cards_name_the_missing_step_until_a_press_has_come(rig):
    await rig.listen()
    await rig.send(ASK)
    await rig.server.press(rig.server.OWNER, await rig.server.card(GROUP.chat_id), 0)
    await rig.stop()
    await rig.send(ASK)
    assert ["card.action.trigger" in text for text in rig.texts()] == [True, False]


async def stream(rig, to, seconds, make):
    """Frames at the platform's own pace, on the stand-in's clock."""
    at = 0
    while (at := at + (wait := rig.platform.preview_delay(at))) < seconds:
        rig.server.skew += wait
        await rig.platform.preview(to, Progress(*make(at), False, at))


async def test_f1_frames_hold_the_whole_text_and_end_as_one_answer(rig):
    to, text = rig.to(), "".join(f"word{n} <b> " for n in range(600))
    await stream(rig, to, 30, lambda at: (text[: int(at * 150)], ("shell: ls",)))
    (entity,) = rig.server.entities.values()
    assert rig.server.streaming(GROUP.chat_id) and len(entity.frames) > 4
    assert all(b.startswith(a) for a, b in zip(entity.frames, entity.frames[1:], strict=False))
    ref = await rig.send(Markdown(text=text), to)
    await rig.platform.end_preview(to)
    assert rig.texts() == [f"Steps: 1\nshell: ls\n{text}"]
    assert ref == entity.message.id and not rig.server.streaming(GROUP.chat_id)
    assert tagged(entity.card, "collapsible_panel")[0]["expanded"] is False
    assert html.unescape(entity.card["config"]["summary"]["content"]).startswith("word0")
    assert len(rig.server.calls) <= 12  # which leaves three for names and the like


@pytest.mark.parametrize(("seconds", "calls"), [(2, 1), (4, 3), (12, 3)])
async def test_a_short_answer_costs_at_most_three_calls(rig, seconds, calls):
    to = rig.to()
    await stream(rig, to, seconds, lambda at: ("word " * int(at), ()))
    await rig.send(Markdown(text="word " * 12), to)
    await rig.platform.end_preview(to)
    assert len(rig.server.calls) == calls


async def test_remarks_between_tool_calls_do_not_each_cost_a_card(rig):
    for step in range(1, 7):
        rig.server.skew += 5
        await rig.platform.preview(rig.to(), frame("Looking", ["ls"] * step, seconds=step * 5))
        await rig.send(Markdown(text=f"Remark {step}"))
    await rig.platform.end_preview(rig.to())
    assert [text[-8:] for text in rig.texts()] == [f"Remark {n}" for n in range(1, 7)]
    assert len(rig.server.calls) <= 12


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(("code", "status"), [(300317, 200), (200860, 400), (2200, 500)])
@pytest.mark.parametrize("call", ["POST cardkit", "POST im", "PUT .*content", r"PUT .*/\d+$"])
async def test_f1_one_whole_answer_whichever_call_fails(rig, call, code, status, after):
    times = 1 if call == "POST im" else 99
    rig.server.fail(call, code, status=status, times=times, after=after)
    to = rig.to()
    for size in (100, 200):
        await asyncio.gather(rig.platform.preview(to, frame("a" * size)), return_exceptions=True)
    await rig.send(Markdown(text="whole"), to)
    await rig.platform.end_preview(to)
    assert rig.texts() == ["whole"] and not rig.server.streaming(GROUP.chat_id)


async def test_f2_a_twelve_minute_task_ends_whole_and_no_dead_stream_is_written_to(rig):
    to = rig.to()
    await stream(rig, to, 720, lambda at: ("a" * int(at * 5), ()))
    await rig.send(Markdown(text="whole"), to)
    assert rig.texts() == ["whole"] and not rig.server.streaming(GROUP.chat_id)
    assert not rig.server.refusals and len(rig.server.calls) < 45


async def test_f2_a_stream_that_closes_early_is_not_retried(rig):
    rig.server.fail("PUT .*content", 300309, status=200, times=99)
    to = rig.to()
    await stream(rig, to, 60, lambda at: ("a" * int(at * 50), ()))
    await rig.send(Markdown(text="whole"), to)
    assert rig.texts() == ["whole"]
    assert sum(call.endswith("content") for call in rig.server.calls) == 1


async def test_a_card_left_open_by_a_crash_ends_as_one_answer(rig):
    await rig.platform.preview(rig.to(), frame("Half"))
    await rig.stop()
    to = rig.to()
    await rig.platform.preview(to, frame("Again"))
    first = await rig.send(Markdown(text="whole"), to)
    await rig.stop()  # before the send was recorded
    assert await rig.send(Markdown(text="whole"), to) == first
    assert rig.texts() == ["whole"] and not rig.server.streaming(GROUP.chat_id)


@pytest.mark.parametrize(("steps", "left"), [((), []), (("ls",), ["Steps: 1\nls"])])
async def test_a_preview_without_an_answer_leaves_only_its_steps(rig, steps, left):
    await rig.platform.preview(rig.to(), frame("Half", steps))
    await rig.platform.end_preview(rig.to())
    assert rig.texts() == left and not rig.server.streaming(GROUP.chat_id)


async def test_a_reply_to_something_else_does_not_take_the_card(rig):
    one, two = (rig.server.say(rig.server.OWNER, "?", chat=GROUP.chat_id) for _ in range(2))
    await rig.platform.preview(rig.to(GROUP, one), frame("Half"))
    await rig.send(Markdown(text="status"), rig.to(GROUP, two))
    await rig.send(Markdown(text="elsewhere"), rig.to(Place(chat=DM.chat)))
    await rig.send(Markdown(text="whole"), rig.to(GROUP, one))
    assert rig.texts() == ["whole", "status"]


async def test_without_the_cardkit_scope_answers_still_come_and_the_owner_is_told(rig):
    await rig.listen()
    rig.server.withheld.add("cardkit:card:write")
    for _ in range(2):
        await rig.platform.preview(rig.to(), frame("Half"))
        await rig.send(Markdown(text="whole"))
        await rig.platform.end_preview(rig.to())
    assert rig.texts() == ["whole"] * 2
    assert ["cardkit:card:write" in warning for warning in rig.warnings] == [True]
