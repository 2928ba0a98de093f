import pytest
from hypothesis import given
from hypothesis import strategies as st

from channels.platform import Excerpt
from channels.telegram.reading import Me, read

ME = Me(7, "my_bot")
ANN = {"id": 1, "first_name": "Ann", "last_name": "Li", "language_code": "zh-hans"}
BOT = {"id": 7, "is_bot": True, "first_name": "Bot"}
GROUP = {"id": -5, "type": "supergroup", "title": "Team"}
FILE = {"file_id": "f", "file_size": 3}


def raw(**fields):
    return {"message_id": 9, "date": 1, "from": ANN, "chat": {"id": 1, "type": "private"}} | fields


def incoming(**fields):
    return read(raw(**fields), ME)


def test_the_sender_and_a_key_that_is_the_bots_own():
    message = incoming(text="hi")
    assert (message.sender.name, message.sender.language, message.linger) == ("Ann Li", "zh", 0)
    assert message.key != read(raw(text="hi"), Me(8, "new_bot")).key


@pytest.mark.parametrize(
    ("text", "words", "addressed"),
    [
        ("@my_bot hello", "hello", True),
        ("请@My_Bot看一下", "请看一下", True),
        ("/model@my_bot strong", "/model strong", True),
        ("@my_bot /new", "/new", True),
        ("/stop", "/stop", True),
        ("@my_bot", "", True),
        *(
            (text, text, False)
            for text in ("/stop@other_bot", "@my_bot2 hi", "a@my_bot", "t.me/@my_bot", "/etc/hosts")
        ),
    ],
)
def test_who_is_addressed_in_a_group(text, words, addressed):
    message = incoming(chat=GROUP, text=text)
    assert (message.text, message.addressed) == (words, addressed)


@pytest.mark.parametrize(
    "fields",
    [{"from": BOT, "text": "hi"}, {"sender_chat": GROUP, "text": "hi"}, {"new_chat_title": "x"}],
)
def test_bots_channels_and_service_messages_are_ignored(fields):
    assert incoming(**fields) is None


@pytest.mark.parametrize(
    "origin",
    [
        {"forward_origin": {"sender_user": {"first_name": "Eve"}}},
        {"forward_origin": {"sender_user_name": "Eve"}},
        {"forward_origin": {"chat": {"title": "Eve"}}},
        {"via_bot": {"first_name": "Eve"}},
    ],
)
def test_forwarded_text_is_never_the_senders_own(origin):
    message = incoming(chat=GROUP, text="/new @my_bot", **origin)
    assert (message.text, message.addressed) == ("", False)
    assert message.excerpts == (Excerpt(source="forwarded from Eve", text="/new @my_bot"),)


def test_a_reply_brings_the_quoted_words_and_file():
    quoted = raw(message_id=3, caption="the whole caption", document=FILE)
    message = incoming(chat=GROUP, text="this?", reply_to_message=quoted, quote={"text": "whole"})
    assert (message.text, message.quotes, message.addressed) == ("this?", "3", False)
    assert message.excerpts == (Excerpt(source="quoted from Ann Li", text="whole"),)
    assert [file.handle for file in message.attachments] == ["f"]


def test_a_reply_to_the_bot_addresses_it():
    quoted = raw(text="Run this?", **{"from": BOT})
    assert incoming(chat=GROUP, text="yes", reply_to_message=quoted).addressed


def test_a_topic_is_a_place_but_a_chain_of_replies_is_not():
    fields = {"chat": GROUP, "text": "hi", "message_thread_id": 4}
    opening = raw(forum_topic_created={}, **{"from": BOT})
    message = incoming(**fields, is_topic_message=True, reply_to_message=opening)
    assert (message.place.topic, message.quotes, message.addressed) == ("4", "", False)
    assert incoming(**fields).place.topic == ""


def test_link_targets_and_code_fences_are_put_back():
    entities = [
        {"type": "text_link", "offset": 3, "length": 4, "url": "https://e.com"},
        {"type": "pre", "offset": 8, "length": 3, "language": "py"},
    ]
    message = incoming(text="😀 this\nx=1", entities=entities)
    assert message.text == "😀 this (https://e.com)\n```py\nx=1\n```"


def test_what_may_have_more_to_come_lingers():
    assert incoming(photo=[FILE | {"width": 1}], media_group_id="a").linger > 1
    assert incoming(text="x" * 4000).linger > 0
    assert incoming(text="x", forward_origin={"sender_user_name": "Eve"}).linger > 0


@pytest.mark.parametrize(
    ("fields", "kind", "name"),
    [
        ({"voice": FILE}, "voice", "voice.ogg"),
        ({"video": FILE}, "file", "video.mp4"),
        ({"document": FILE | {"file_name": "a.png", "mime_type": "image/png"}}, "image", "a.png"),
    ],
)
def test_kinds_of_files(fields, kind, name):
    assert [(file.kind, file.name) for file in incoming(**fields).attachments] == [(kind, name)]


def test_stickers_places_and_polls_become_text():
    assert incoming(sticker={"emoji": "👍"}).text == "👍"
    [place] = incoming(location={"latitude": 1.5, "longitude": 2}).excerpts
    assert place.text == "latitude: 1.5\nlongitude: 2"
    [poll] = incoming(
        poll={"question": "When?", "options": [{"text": "a"}, {"text": "b"}]}
    ).excerpts
    assert poll.text == "question: When?\noptions: a\nb"


def test_a_rich_message_is_flattened_whatever_its_types_and_depth():
    deep = "deep"
    for _ in range(16):
        deep = {"type": "bold", "text": [deep]}
    blocks = [
        {"type": "heading", "text": ["A ", deep, {"text": " link", "url": "https://e.com"}]},
        {"type": "list", "items": [{"label": "1.", "blocks": [{"text": "item"}]}]},
        {"type": "table", "cells": [[{"text": "a"}, {"text": "b"}], [{}, {"text": "d"}]]},
        {"type": "invented_next_year", "text": "new"},
    ]
    text = incoming(rich_message={"blocks": blocks}).text
    assert text == "A deep link (https://e.com)\n1. item\na | b\n | d\nnew"


@given(st.text(min_size=1).filter(lambda text: "@" not in text))
def test_words_arrive_as_written(text):
    assert incoming(text=text).text == text.strip()
