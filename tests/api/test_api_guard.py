import asyncio
import re
import time
from contextlib import AsyncExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.api import access
from bot.api.guard import AT_ONCE
from bot.api.timeline import MAX_DEPTH, TAGS, tree
from brain.words import Problem
from tests.api.serving import serving


async def test_no_route_but_health_answers_without_the_token(tmp_path):
    async with serving(tmp_path) as (api, bot, _):
        routes = (await api.get("openapi.json"))["paths"]
        assert len(routes) > 15
        for path, methods in (routes | {"/v1/openapi.json": ["get"]}).items():
            for method in methods:
                for sent in "", "Bearer ", f"Bearer {api.token[:-1]}", f"Basic {api.token}":
                    headers = {"Authorization": sent, "Cookie": f"token={api.token}"}
                    url = re.sub(r"\{\w+\}", "x", path)
                    status = await api.status(method, url, headers=headers)
                    assert status == (200 if path == "/health" else 401), path
        assert (bot.home / "api.token").stat().st_mode & 0o777 == 0o600
        assert api.url.startswith("http://127.0.0.1:")


async def test_other_hosts_and_origins_are_refused_even_with_the_token(tmp_path):
    async with serving(tmp_path, api__names=["Butler.example"]) as (api, *_):
        for header, value, status in [
            ("Host", "localhost:9", 200),
            ("Host", "[::1]:9", 200),
            ("Host", "butler.example", 200),
            ("Host", "other.example", 421),
            ("Host", "127.0.0.1.other.example", 421),
            ("Host", "localhost:9@other.example", 421),
            ("Origin", api.url, 200),
            ("Origin", "https://butler.example", 200),
            ("Origin", "http://127.0.0.1:9", 403),
            ("Origin", "https://other.example", 403),
            ("Origin", "null", 403),
        ]:
            async with api.request("GET", "/v1/threads", headers={header: value}) as response:
                assert response.status == status, value
                assert "default-src 'none'" in response.headers["Content-Security-Policy"]
                assert "Access-Control-Allow-Origin" not in response.headers


async def test_a_ticket_is_good_once_and_only_for_signing_in(tmp_path):
    async with serving(tmp_path) as (api, *_):
        ticket = {"Authorization": f"Bearer {api.link().partition('=')[2]}"}
        assert await api.status("GET", "/v1/threads", headers=ticket) == 401
        async with api.request("POST", "/v1/login", headers=ticket) as response:
            assert await response.json() == {"token": api.token}
        assert await api.status("POST", "/v1/login", headers=ticket) == 401


def test_a_ticket_from_before_the_start_or_of_another_token_is_void():
    before = access.ticket("token", time.time_ns() - 1000)
    tickets = access.Tickets("token")
    for void in before, access.ticket("other", time.time_ns()), "", "é.é", "9" * 9000:
        assert not tickets.redeem(void)


def test_a_token_written_by_hand_may_have_a_bom_but_may_not_be_short(tmp_path):
    (tmp_path / "api.token").write_bytes(b"\xef\xbb\xbf" + b"x" * 30 + b"\r\n")
    assert access.read_token(tmp_path) == "x" * 30
    for weak in "", "short", "密" * 30:
        (tmp_path / "api.token").write_text(weak)
        with pytest.raises(Problem, match="at least 24"):
            access.read_token(tmp_path)


async def test_bad_input_is_named_and_nothing_is_stored(tmp_path):
    async def chunks():
        yield b"{}"

    async with serving(tmp_path) as (api, *_):
        id, json = (await api.post("threads"))["id"], {"Content-Type": "application/json"}
        for data, status, cause in [
            (b'{"text": " "}', 422, "text"),
            (b'{"text": "\\ud800"}', 422, "text"),
            (b'{"text": "x", "kee": "k"}', 422, "kee"),
            (b"{", 422, "JSON"),
            (b"[" * 200_000, 400, "body"),
            (b'{"text": "%s"}' % (b"x" * 200_001), 422, "200000"),
            (chunks(), 411, "Content-Length"),
        ]:
            path = f"/v1/threads/{id}/turns"
            async with api.request("POST", path, headers=json, data=data) as response:
                assert response.status == status
                assert cause in (await response.json())["error"]
        assert len(await api.events(id)) == 1
        for missing in (
            "threads/none",
            "threads/a.b/events",
            "files/index.db",
            "files/..%2Findex.db",
        ):
            assert await api.status("GET", f"/v1/{missing}") == 404
        async with api.request("GET", "/v1/threads/x", headers={"Accept-Language": "zh"}) as said:
            assert await said.json() == {"error": "没有会话 x。", "retryable": False}
        assert await api.status("POST", "/v1/chat", headers={"Content-Length": "2000000"}) == 413


async def test_too_many_streams_is_retryable_and_a_closed_one_frees_its_place(tmp_path):
    async with serving(tmp_path) as (api, *_), AsyncExitStack() as stack:
        path = f"/v1/threads/{(await api.post('threads'))['id']}/events"
        for _ in range(AT_ONCE["streams"]):
            last = await stack.enter_async_context(api.request("GET", path))
        async with api.request("GET", path) as response:
            assert (response.status, response.headers["Retry-After"]) == (503, "5")
        assert await api.get("threads")
        last.close()
        async with asyncio.timeout(20):
            while await api.status("GET", path) != 200:
                await asyncio.sleep(0.05)


PIECES = ["<script>", "<img src=x onerror=y>", "[a](javascript:x)", "![a](http://b/c)", "<a:b>"]
PIECES += ["[a](data:,)", "\n", "\n\n", "> " * 30, "- [x] ", "1. ", "|a|\n|-|\n", "```", "**", "中"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text("a_~[]()<>&#\t`", max_size=4)).map("".join))
def test_markdown_gives_only_harmless_tags_and_links(text):
    def check(node, depth):
        tag, attributes, *children = node
        assert tag in {*TAGS.values(), "div", "span", "ul", "ol", "a"}
        assert set(attributes) <= {"href", "start"} and depth <= MAX_DEPTH + 1
        assert attributes.get("href", "http").lower().startswith(("http", "mailto:"))
        for child in children:
            assert isinstance(child, str) or check(child, depth + 1)
        return True

    check(tree(text), 0)


def test_markdown_is_read_as_a_model_means_it():
    assert tree("**注意：**List<int>") == [
        *("div", {}),
        ["p", {}, ["strong", {}, "注意："], "List", "<int>"],
    ]
