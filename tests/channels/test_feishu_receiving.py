"""What comes in from Feishu: events, history, quotes, forwards and linked documents."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brain.people import Place
from channels.feishu.messages import Message
from tests.standins.base import until
from tests.standins.feishu import GROUP_SCOPE, Document, Feishu
from tests.standins.feishu_rig import DM, GROUP, rigged

OWNER, MEMBER, GUEST, BOT = Feishu.OWNER, Feishu.MEMBER, Feishu.GUEST, Feishu.BOT
TEAM = Feishu.GROUP


@pytest.fixture
async def rig(tmp_path):
    async with rigged(tmp_path) as rig:
        await rig.listen()
        yield rig


def missed(server, text, chat=TEAM, **where):
    mentions = [BOT] if chat in server.groups else []
    content = {"text": "@_user_1 " * len(mentions) + text}
    return server.post(OWNER, "text", content, chat=chat, mentions=mentions, lost=True, **where)


def message(kind, content, users=()):
    mentions = [{"key": f"@_user_{n}", "id": u, "name": u} for n, u in enumerate(users, 1)]
    item = {"message_id": "om_1", "chat_id": "oc_1", "create_time": "1000", "msg_type": kind}
    sender = {"id": OWNER, "sender_type": "user"}
    body = {"content": json.dumps(content)}
    whole = item | {"sender": sender, "mentions": mentions, "body": body}
    return Message(whole).incoming(group=False, bot=BOT)


async def test_f6_only_a_persons_mention_of_this_bot_addresses_it(rig):
    server = rig.server
    cases = [
        (GUEST, "@_all lunch", [], "@all lunch", False),
        (GUEST, "@_user_1 lunch", [OWNER], "@Owner lunch", False),
        (GUEST, "@_user_1 /new", [server.OTHER_BOT], "@Otherbot /new", False),
        (GUEST, "@Bot hello", [], "@Bot hello", False),
        (server.OTHER_BOT, "@_user_1 hello", [BOT], "hello", False),
        (GUEST, "@_user_2 ask @_user_1", [OWNER, BOT], "ask @Owner", True),
    ]
    for user, text, mentions, *expected in cases:
        ref = server.post(user, "text", {"text": text}, chat=TEAM, mentions=mentions)
        heard = await rig.heard(ref)
        assert [heard.text, heard.addressed] == expected
    assert not server.calls


def test_the_tenth_mention_is_not_taken_for_the_first():
    users = [f"u{n}" for n in range(1, 11)]
    assert message("text", {"text": "@_user_10 @_user_1"}, users).text == "@u10 @u1"


@pytest.mark.parametrize("wrap", [lambda post: post, lambda post: {"zh_cn": post}])
def test_a_rich_post_keeps_its_links_code_and_pictures(wrap):
    rows = [
        [{"tag": "at", "user_id": "@_user_1"}, {"tag": "a", "text": "see", "href": "https://x"}],
        [{"tag": "code_block", "language": "GO", "text": "a := 1\n"}],
        [{"tag": "md", "text": '<at user_id="ann">x</at>![](img_2)'}],
        [{"tag": "img", "image_key": "img_1"}],
    ]
    read = message("post", wrap({"title": "Title", "content": rows}), [BOT, "ann"])
    assert read.text == "Title\n[see](https://x)\n```go\na := 1\n```\n@ann"
    assert [a.handle for a in read.attachments] == ["om_1 img_2 image", "om_1 img_1 image"]


def test_a_forwarded_card_is_not_the_senders_own_words():
    read = message("interactive", {"title": "/new", "elements": [[{"tag": "text", "text": "yes"}]]})
    assert (read.text, read.excerpts[0].text) == ("", "/new\nyes")


KEYS = st.sampled_from(["text", "title", "content", "tag", "href", "file_key", "name", "zh_cn"])
VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["a", "at", "img", "code_block", "\ud83d", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.sampled_from(["text", "post", "file", "image", "sticker", "interactive"]), VALUES)
def test_any_content_is_read_and_can_be_stored(kind, content):
    assert message(kind, content).model_dump_json()


async def test_a_large_event_comes_in_parts_that_cut_through_characters(rig):
    assert (await rig.heard(rig.server.say(OWNER, "汉" * 40_000))).text == "汉" * 40_000


async def test_f4_an_event_is_acknowledged_only_once_it_is_stored(rig):
    rig.server.sockets.retry_seconds, rig.full = 0.05, True
    ref = rig.server.say(OWNER, "keep me")
    await asyncio.sleep(0.15)
    assert rig.server.sockets.unacknowledged
    rig.full = False
    await until(lambda: not rig.server.sockets.unacknowledged)
    assert list(rig.accepted) == [ref]


async def test_an_unknown_event_is_acknowledged(rig):
    assert await rig.server.sockets.exchange(rig.server.event("im.chat.updated_v1")) == {}


async def test_a_slow_press_is_answered_in_time_and_holds_up_no_message(rig):
    done = asyncio.Event()
    rig.on_press = done.wait
    press = rig.server.event(
        "card.action.trigger",
        operator={"open_id": OWNER},
        action={"value": {"token": "t"}},
        context={"open_message_id": "om_0", "open_chat_id": TEAM},
    )
    answer = asyncio.create_task(rig.server.sockets.exchange(press))
    await rig.heard(rig.server.say(OWNER, "meanwhile"))
    assert not answer.done()
    assert await answer == {}
    done.set()


async def test_nothing_is_kept_or_fetched_for_a_stranger(rig):
    server = rig.server
    server.say(server.STRANGER, "", file=("a.png", b"1"), chat=server.OTHER_GROUP, mention=False)
    await rig.heard(server.say(server.STRANGER, "https://x.feishu.cn/docx/abc"))
    stored = b"".join(path.read_bytes() for path in rig.folder.iterdir())
    assert not server.calls and b"stranger" not in stored and b"oc_other" not in stored


async def test_f5_it_reconnects_catches_up_in_order_and_tells_the_truth(rig):
    server = rig.server
    root = server.say(OWNER, "topic", chat=TEAM, topic="old")
    await rig.heard(root)
    assert rig.platform.status().en == "connected"
    server.reachable = False
    await server.sockets.drop()
    await until(lambda: "503" in rig.platform.status().en)
    assert rig.platform.status().en.startswith("not connected")
    refs = [missed(server, str(n)) for n in range(60)]
    refs += [missed(server, "in a topic", topic=topic) for topic in ("old", "new", "new")]
    server.recall(missed(server, "recalled"))
    missed(server, "not served", server.OTHER_GROUP)
    direct = missed(server, "direct", DM.chat_id)
    refs.append(server.say(OWNER, "queued", chat=TEAM))
    server.reachable = True
    await rig.heard(direct)
    assert [m.ref for m in rig.accepted.values() if m.place.group] == [root, *refs]
    assert rig.accepted[refs[60]].place.topic == root
    assert all(m.addressed for m in rig.accepted.values())
    assert rig.platform.status().en == "connected"


async def test_f5_a_silent_line_is_given_up(rig):
    sockets = rig.server.sockets
    sockets.ping_seconds, sockets.mute = 0.05, True
    await sockets.drop()
    await until(lambda: sockets.connections >= 3)
    assert sockets.pings > 3


async def test_a_restart_in_the_middle_of_catching_up_skips_nothing(rig):
    server = rig.server
    await rig.heard(old := server.say(OWNER, "old"))
    await rig.stop()
    lost = missed(server, "lost", DM.chat_id)
    server.fail("GET im/v1/messages", 2200, status=500, times=99)
    await rig.listen()
    await rig.heard(server.say(OWNER, "newer"))
    await rig.stop()
    server.mend()
    rig.accepted.clear()
    await rig.listen()
    await rig.heard(lost)
    assert old not in rig.accepted


async def test_f12_an_idle_bot_makes_no_calls(rig):
    sockets = rig.server.sockets
    sockets.ping_seconds = 0.01
    await sockets.drop()
    await until(lambda: sockets.connections == 2 and len(rig.server.calls) == 2)
    await until(lambda: sockets.pings > 30 and rig.platform.status())
    assert rig.server.calls == ["GET im/v1/messages"] * 2


async def test_without_the_group_scope_mentions_work_and_the_owner_is_told(tmp_path):
    async with rigged(tmp_path) as rig:
        rig.server.withheld.add(GROUP_SCOPE)
        rig.served = [DM]  # the group is enabled later
        await rig.listen()
        quiet = rig.server.say(GUEST, "unheard", chat=TEAM, mention=False)
        whole = await rig.completed(rig.server.say(OWNER, "hi", chat=TEAM, reply_to=quiet))
        assert list(rig.accepted) == [whole.ref]
        assert GROUP_SCOPE in rig.warnings[0] and GROUP_SCOPE in whole.excerpts[0].text


async def test_f7_names_cost_one_call_for_a_group(rig):
    for _ in range(2):
        names = [await rig.platform.name_of(GROUP, user) for user in (GUEST, OWNER, "ou_left")]
        assert names == ["Guest", "Owner", ""]
        assert (await rig.completed(rig.server.say(GUEST, "hi", chat=TEAM))).title == "Team"
    assert await rig.platform.name_of(DM, rig.server.STRANGER) == "Stranger"
    assert len(rig.server.calls) == 4


async def test_a_name_that_is_refused_is_not_asked_for_again(rig):
    rig.server.withheld.add("im:chat.members:read")
    assert [await rig.platform.name_of(GROUP, GUEST) for _ in range(3)] == [""] * 3
    assert len(rig.server.calls) == 1 and "im:chat.members:read" in rig.warnings[0]


async def test_a_quote_brings_its_text_or_its_file(rig):
    server = rig.server
    said = server.say(GUEST, "Friday?", chat=TEAM, mention=False)
    whole = await rig.completed(server.say(OWNER, "ok?", chat=TEAM, reply_to=said))
    assert [(e.source, e.text) for e in whole.excerpts] == [
        ("quoted message from Guest", "Friday?")
    ]
    assert (whole.place, whole.quotes, whole.text) == (GROUP, said, "ok?")
    for file in [("a.json", b'{"code": 7}'), ("b.png", b"\x89PNG")]:
        sent = server.say(GUEST, "", chat=TEAM, mention=False, file=file)
        whole = await rig.completed(server.say(OWNER, "this?", chat=TEAM, reply_to=sent))
        assert [await rig.platform.download(a) for a in whole.attachments] == [file[1]]
    server.recall(said)
    whole = await rig.completed(server.say(OWNER, "?", chat=TEAM, reply_to=said))
    assert whole.excerpts[0].text == "[recalled]"


async def test_a_file_sent_just_before_a_question_belongs_to_it_only_for_its_sender(rig):
    for asker, count in ((GUEST, 1), (OWNER, 0)):
        rig.server.say(GUEST, "", chat=TEAM, mention=False, file=("a.txt", b"a"))
        whole = await rig.completed(rig.server.say(asker, "sum up", chat=TEAM))
        assert len(whole.attachments) == count


async def test_a_topics_first_message_is_fetched_once(rig):
    root = rig.server.say(GUEST, "The plan", chat=TEAM, topic="t", mention=False)
    asked = [await rig.completed(rig.server.say(OWNER, "?", chat=TEAM, topic="t")) for _ in "12"]
    assert [[e.text for e in whole.excerpts] for whole in asked] == [["The plan"], []]
    assert asked[0].place == Place(chat=GROUP.chat, topic=root, group=True)


@pytest.mark.parametrize("how", ["sent", "quoted", "preceding"])
async def test_f9_a_merged_forward_is_expanded_with_its_senders(rig, how):
    server = rig.server
    lines = [(MEMBER, "Friday"), (GUEST, [(server.STRANGER, "inner")]), (GUEST, "Fine")]
    ref = server.forward(OWNER, lines, chat=DM.chat_id if how == "sent" else TEAM)
    if how != "sent":
        ref = server.say(OWNER, "sum up", chat=TEAM, reply_to=ref if how == "quoted" else None)
    assert [e.text for e in (await rig.completed(ref)).excerpts] == [
        "Member: Friday\nGuest: [merge_forward]\n  Stranger: inner\nGuest: Fine"
    ]


@pytest.mark.parametrize(
    ("access", "outsider", "outcome"),
    [
        ({"readers": (GUEST,)}, False, "The plan"),
        ({"readers": (TEAM,)}, False, "The plan"),
        ({"link": "tenant_readable"}, False, "The plan"),
        ({"link": "anyone_readable"}, True, "The plan"),
        ({"link": "tenant_editable"}, True, "nothing shows that the sender may read it"),
        ({"readers": (OWNER, Feishu.OTHER_GROUP)}, False, "nothing shows that the sender"),
        ({"readers": (GUEST,), "shared": False}, False, "Add document app"),
    ],
)
async def test_a_document_is_read_only_for_somebody_who_may_read_it(rig, access, outsider, outcome):
    server = rig.server
    server.documents = {"D": Document("docx", "The plan", **access)}
    server.documents["W"] = Document("wiki", "D", **access)
    server.external = {GUEST} if outsider else set()
    text = "看https://a.feishu.cn/docx/D的内容 https://b.sg.larksuite.com/wiki/W?from=x"
    whole = await rig.completed(server.say(GUEST, text, chat=TEAM))
    assert [outcome in excerpt.text for excerpt in whole.excerpts] == [True, True]
    assert (outcome == "The plan") == any("raw_content" in call for call in server.calls)


async def test_a_sheet_is_read_as_csv_and_says_where_it_was_cut(rig):
    cells = [["name", 1.5], [[{"text": "a,"}, {"text": "b"}], None]]
    sheets = {"Q1": cells, ".hidden": [["secret"]], "Long": [[n] for n in range(600)]}
    rig.server.documents["S"] = Document("sheet", sheets, readers=(OWNER,))
    links = "https://a.feishu.cn/sheets/S https://feishu.cn.example.com/docx/D"
    (excerpt,) = (await rig.completed(rig.server.say(OWNER, links))).excerpts
    assert excerpt.text.startswith('# Q1\nname,1.5\n"a,b",\n# Long\n0\n')
    assert excerpt.text.endswith("499\n[cut: only the first 500 rows and 52 columns]\n")


async def test_a_message_that_must_wait_gets_a_reaction(rig):
    heard = await rig.heard(rig.server.say(OWNER, "also"))
    await rig.platform.acknowledge(heard)
    assert rig.server.reactions == [(heard.ref, "OnIt")]
