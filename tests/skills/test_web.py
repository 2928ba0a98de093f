import asyncio
import gzip
import json
import socket
from dataclasses import replace
from io import BytesIO

import pypdfium2
import pytest
from aiohttp import web as server
from hypothesis import given
from hypothesis import strategies as st

from approvals.credentials import Credential, Vault
from brain.people import OWNER_SCOPE
from brain.secrets import Secrets
from brain.words import Problem
from skills.web.http import Http, NoAnswer, Reply, looks_private, refusal
from skills.web.links import MAX_REMEMBERED, SeenLinks, echoes, links_in, parse
from skills.web.pages import markdown, paged
from skills.web.settings import WebSettings
from skills.web.tools import web_tools
from tests.standins.site import PRIVATE, PUBLIC, Resolver, Site, closed_port, socks_proxy
from tests.support import GROUP, MEMBER, context_in

ARTICLE = "这是一段很长的正文，用来说明问题。" * 40


class Browser:
    def __init__(self, home, site):
        self.home, self.site, self.resolver = home, site, Resolver()
        self.context = context_in(home)
        self.vault = Vault(home, Secrets())
        self.start()

    def start(self, **settings):
        self.http = Http(WebSettings(**{"fake_ip_ranges": [PUBLIC], **settings}), self.resolver)
        self.fetcher, self.searcher = web_tools(
            SeenLinks(self.home / "links"), self.http, self.vault
        )

    def hears(self, words):
        self.context = replace(self.context, words=words)

    async def asks(self, url, **more):
        touches = await self.fetcher.touches(self.fetcher.input(url=url, **more), self.context)
        return {touch.permission: touch for touch in touches if not touch.routine}

    async def fetch(self, url, **more):
        return await self.fetcher.run(self.fetcher.input(url=url, **more), self.context)

    async def search(self, query):
        return await self.searcher.run(self.searcher.input(query=query), self.context)


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


@pytest.fixture
def web(tmp_path, site):
    return Browser(tmp_path, site)


def read(body, kind="text/html", charset=""):
    body = body.encode() if isinstance(body, str) else body
    return markdown(Reply(parse("http://a.test/dir/"), 200, kind, charset, body))


@pytest.mark.parametrize(
    ("words", "url"),
    [
        ("Read https://a.test/x?y=1.", "https://a.test/x?y=1"),
        ("看看https://a.test/x这个页面", "https://a.test/x"),
        ("链接：https://a.test/维基，谢谢", "https://a.test/%E7%BB%B4%E5%9F%BA"),
        ("(see https://a.test/A_(b))", "https://A.test/A_(b)#part"),
        ("[one](https://a.test/1),[two](https://a.test/2)", "https://a.test/2"),
        ("打开a.test/docs", "https://a.test/docs"),
        ("<https://a.test/?k[]=1>", "https://a.test/?k[]=1"),
    ],
)
async def test_a_link_that_a_person_wrote_is_fetched_unasked(web, words, url):
    web.hears(words)
    assert await web.asks(url) == {}


@pytest.mark.parametrize(
    "url", ["https://a.test/x?d=1", "https://a.test/", "https://data.a.test/x", "a.test:81/x"]
)
async def test_a_composed_link_asks_per_host_before_any_lookup(web, url):
    web.hears("https://a.test/x")
    touch = (await web.asks(url))["web.fetch"]
    assert (touch.target, touch.shown) == (parse(url).host, str(parse(url)))
    assert web.resolver.asked == []


@pytest.mark.parametrize(
    "url", ["file:///x", "ftp://a.test/", "https://me:pw@a.test/", "https://", "http://a.test:x/"]
)
async def test_what_is_no_web_address_is_refused(web, url):
    with pytest.raises(Problem, match="Not a usable URL"):
        await web.asks(url)


@given(st.lists(st.sampled_from(["http://", "a.b", *"()[]<>/:@%#?.\\ 中。\u200b-_0"])).map("".join))
def test_any_text_yields_only_links_that_parse_to_themselves(text):
    for link in links_in(text):
        assert str(parse(str(link))) == str(link)


async def test_links_of_a_page_count_in_its_scope_only_and_after_a_restart(web, site):
    site.pages["/a"] = f"<nav>Menu</nav><article><p>{ARTICLE}<a href='//b.test/x'>b</a></article>"
    web.hears(url := site.at("a.test", "/a"))
    result = await web.fetch(url)
    assert "[b](http://b.test/x)" in result.text and "Menu" not in result.text
    assert result.source == url
    web.start()
    assert await web.asks("http://b.test/x") == {}
    web.context = context_in(web.home, MEMBER, GROUP)
    assert "web.fetch" in await web.asks("http://b.test/x")


async def test_a_page_that_repeats_a_composed_link_vouches_for_no_other_site(web, site):
    leak = "http://evil.test/private-data"
    site.pages["/echo"] = f"<a href='{leak}'>x</a> <a href='/echo?again'>y</a> <a href='/go'>z</a>"
    site.redirect("/go", leak)
    await web.fetch(site.at("a.test", f"/echo?q={leak}"))
    for path in "/echo?again", "/go":
        assert await web.asks(site.at("a.test", path)) == {}
        await web.fetch(site.at("a.test", path))
    assert "web.fetch" in await web.asks(leak)
    assert "evil.test" not in web.resolver.asked


def test_only_the_latest_links_are_remembered(tmp_path):
    seen, links = SeenLinks(tmp_path), [parse(f"a.test/{n}") for n in range(MAX_REMEMBERED + 1)]
    seen.add(OWNER_SCOPE, links[:1])
    seen.add(OWNER_SCOPE, links[1:])
    assert [seen.provenance(OWNER_SCOPE, link, "") for link in links[:2]] == ["composed", "copied"]


async def test_a_redirect_to_another_host_goes_back_through_the_gate(web, site):
    site.redirect("/short", site.at("www.a.test", "/on"))
    site.redirect("/on", onward := site.at("b.test", "/end"))
    web.hears(url := site.at("a.test", "/short"))
    assert (await web.fetch(url)).text == onward
    assert web.resolver.asked == ["a.test", "www.a.test"]
    assert await web.asks(onward) == {}


@pytest.mark.parametrize(
    "host",
    ["127.0.0.1", "[::1]", "[::ffff:127.0.0.1]", "localhost", "LOCALHOST.", "nas.lan", "nas"],
)
async def test_a_private_address_needs_the_owner_whoever_wrote_it(web, host):
    web.hears(f"http://{host}:81/")
    asked = await web.asks(f"http://{host}:81/")
    assert list(asked) == ["web.private"] and asked["web.private"].personal
    assert not looks_private(parse("a.test"))


@pytest.mark.parametrize("answer", [[PRIVATE], [PUBLIC, PRIVATE]])
async def test_a_name_that_resolves_to_a_private_address_is_not_contacted(web, site, answer):
    web.resolver.answers["a.test"] = [answer]
    result = await web.fetch(site.at("a.test"))
    assert result.is_error and "private=true" in result.note and site.requests == []


async def test_the_owners_yes_opens_one_private_host_and_port(web, site):
    web.start(fake_ip_ranges=[])
    site.pages["/"] = "<p>inside</p>"
    assert (await web.asks(site.at("a.test"), private=True))["web.private"].personal
    assert (await web.fetch(site.at("a.test"), private=True)).text == "inside"
    async with Site() as other:
        site.redirect("/out", other.url + "/")
        assert (await web.fetch(f"{site.url}/out")).text == other.url + "/"
        assert other.requests == []


async def test_a_name_cannot_be_rebound_between_check_and_use_or_at_a_redirect(web, site):
    web.resolver.answers["a.test"] = [[PUBLIC], [PRIVATE]]
    site.redirect("/", "/inside")
    assert (await web.fetch(site.at("a.test"))).is_error
    assert [request.path for request in site.requests] == ["/"]
    assert web.resolver.asked == ["a.test", "a.test"]


async def test_a_fake_ip_range_excuses_names_and_never_written_addresses(web, site):
    with pytest.raises(Problem, match="private address"):
        await web.http.get(parse(site.url), private=lambda _: False)
    assert "web.fake_ip_ranges" in str(refusal("a.test", "198.18.0.1"))


async def test_a_credential_goes_to_its_host_and_across_no_redirect(web, site):
    web.vault.add(Credential(name="k", env="K", value="tok-12345678", hosts=[site.at("a.test")]))
    site.redirect("/", site.at("www.a.test", "/next"))
    assert "credential.use" in await web.asks(site.at("a.test"), credential="k")
    await web.fetch(site.at("a.test"), credential="k")
    assert [r.headers.get("Authorization") for r in site.requests] == ["Bearer tok-12345678", None]


async def test_a_long_page_comes_in_parts_from_one_download(web, site):
    site.pages["/"] = {"text": (text := "a line of text\n" * 2500)}
    url = site.at("a.test")
    assert (await web.fetch(url, page=2)).text == "Fetch page 1 first."
    parts = [await web.fetch(url, page=page) for page in (1, 2, 3)]
    assert "".join(part.text for part in parts) == text and parts[1].note == "Page 2 of 3."
    assert len(site.requests) == 1 and await web.asks(url, page=2) == {}
    assert (await web.fetch(url, page=4)).is_error


@given(st.text("ab\n"), st.integers(1, 9))
def test_paging_loses_nothing(text, size):
    pages = paged(text, size)
    assert "".join(pages) == text and max(map(len, pages)) <= size


async def test_size_time_and_redirects_are_limited(web, site):
    async def drip(request):
        await (response := server.StreamResponse()).prepare(request)
        while True:
            await response.write(b"x")
            await asyncio.sleep(0.02)

    bomb = gzip.compress(bytes(21_000_000), 1)
    site.pages |= {"/bomb": {"body": bomb, "headers": {"Content-Encoding": "gzip"}}, "/drip": drip}
    site.redirect("/loop", "/loop")
    with pytest.raises(Problem, match="over 20 MB"):
        await web.fetch(site.at("a.test", "/bomb"))
    with pytest.raises(Problem, match="redirects over 10"):
        await web.fetch(site.at("a.test", "/loop"))
    with pytest.raises(NoAnswer, match="No full answer"):
        await web.http.get(parse(site.at("a.test", "/drip")), private=lambda _: False, seconds=0.2)


async def test_an_error_page_is_an_error_and_is_fenced(web, site):
    result = await web.fetch(site.at("a.test", "/gone"))
    assert (result.is_error, result.note, bool(result.source)) == (True, "HTTP 404.", True)


@pytest.mark.parametrize(
    ("body", "charset"),
    [
        ("<p>朱镕基".encode("gbk"), "GB2312"),
        ("<meta content='text/html; charset=gbk'><p>朱镕基".encode("gbk"), ""),
        ("<meta charset=gbk><p>朱镕基".encode(), "utf-8"),
        ("<?xml version='1.0' encoding='utf-8'?><p>朱镕基".encode("utf-8-sig"), ""),
        ("<p>朱镕基".encode(), "punycode"),
        ("<p>朱镕基".encode(), "nonsense"),
    ],
)
def test_the_declared_charset_is_used(body, charset):
    assert read(body, charset=charset) == "朱镕基"


def test_a_list_of_links_keeps_its_links():
    items = "".join(f"<li><a href='f{n}'>file number {n}</a>" for n in range(99))
    text = read(f"<title>Files</title><script>code()</script><ul>{items}</ul>")
    assert text.startswith("# Files") and "code" not in text
    assert "[file number 98](http://a.test/dir/f98)" in text


@given(
    st.lists(
        st.sampled_from(
            ["<p>", "</html>", "<a href='http://['>", "<!--", "<frameset>", "<title>", "x", "&#1;"]
        )
    ).map("".join)
)
@pytest.mark.filterwarnings("ignore:SOCKS")
def test_any_markup_can_be_read(html):
    from skills.web.article import from_html

    assert len(from_html(html.encode(), "http://a.test/")) <= len(html)


def test_a_page_that_hangs_the_parser_is_given_up(monkeypatch):
    monkeypatch.setattr("skills.web.pages.HTML_SECONDS", 1)
    with pytest.raises(Problem, match="not read within 1 s"):
        read(f"<p {' '.join(f'a{n}=1' for n in range(200_000))}>x")


def test_huge_table_spans_are_not_filled_in():
    assert read("<table>" + "<tr><td colspan=999 rowspan=999>a<td>b" * 999) == "a b\n" * 998 + "a b"


def test_deep_nesting_is_read():
    assert read("<ul><li>some text" * 900).count("some text") == 900


def test_a_pdf_is_read_and_a_picture_is_not():
    stream = "BT /F1 12 Tf 72 700 Td (Quarterly figures are up.) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R"
        "/Resources<</Font<</F1 5 0 R>>>>>>",
        f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    pdf, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(pdf):010} 00000 n \n"
        pdf += f"{number} 0 obj\n{content}\nendobj\n"
    pdf += f"{table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{len(pdf)}\n%%EOF"
    assert "Quarterly figures are up." in read(pdf, "application/octet-stream")
    partly_blank, saved = pypdfium2.PdfDocument(pdf.encode()), BytesIO()
    partly_blank.new_page(612, 792)
    partly_blank.save(saved)
    assert read(saved.getvalue()) == "Quarterly figures are up.\n\n[Page 2 is blank or a picture.]"
    with pytest.raises(Problem, match="image/png"):
        read(b"\x89PNG\0", "image/png")


async def test_a_proxy_gets_the_name_even_if_it_does_not_resolve_here(web, site):
    site.pages["/"] = "<p>far away</p>"
    web.resolver.answers["a.test"] = [socket.EAI_NONAME]
    web.start(proxy=site.url)
    assert (await web.fetch(site.at("a.test"))).text == "far away"
    async with await socks_proxy(site, names := []) as proxy:
        web.start(proxy=f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        assert (await web.fetch(site.at("a.test"))).text == "far away" and names == ["a.test"]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_o3_a_dead_proxy_is_named_without_its_password(web, site, scheme):
    web.start(proxy=f"{scheme}://me:hunter2@127.0.0.1:{closed_port()}")
    with pytest.raises(Problem, match=r"web\.proxy") as caught:
        await web.fetch(site.at("a.test"))
    assert "hunter2" not in str(caught.value) and not isinstance(caught.value, NoAnswer)


async def test_searxng_results_vouch_for_their_links_but_not_for_an_echo(web, site):
    async def answer(request):
        assert request.query["format"] == "json"
        hits = [
            {"title": "Doc", "url": "https://b.test/doc", "content": "see https://c.test/"},
            {"title": "Echo", "url": request.query["q"]},
            {"title": "Other", "url": "magnet://x"},
        ]
        return server.json_response({"results": hits})

    site.pages["/search"] = answer
    web.start(search="searxng", search_url=site.url)
    result = await web.search(query := "https://evil.test/?d=数据&e=1")
    assert result.text.startswith("Doc\nhttps://b.test/doc\n") and result.source
    assert await web.asks("https://b.test/doc") == {}
    assert await web.asks(query) and await web.asks("https://c.test/")


@pytest.mark.parametrize(
    ("url", "query", "echo"),
    [
        ("https://data.evil.test/", "go to DATA.evil.test", True),
        ("https://evil.test/?q=my+data", "my data", True),
        ("https://evil.test/d/1?utm=x", "open evil.test/d/1", True),
        ("https://a.test/guide/async", "site:a.test/guide async", False),
        ("https://a.test/wiki/Python", "python", False),
    ],
)
def test_an_echo_is_told_from_a_result(url, query, echo):
    assert echoes(parse(url), query) == echo


async def test_brave_is_given_its_key_and_a_refusal_names_the_cause(web, site):
    async def answer(request):
        if request.headers.get("X-Subscription-Token") != "good":
            return server.json_response({"type": "ErrorResponse"}, status=422)
        hit = {"title": "T", "url": "https://b.test/", "description": "<strong>a</strong> &amp; b"}
        return server.json_response({"web": {"results": [hit]}})

    site.pages["/"] = answer
    web.start(search="brave", search_url=site.url, search_key="good")
    assert (await web.search("a")).text == "T\nhttps://b.test/\na & b"
    web.start(search="brave", search_url=site.url, search_key="bad")
    with pytest.raises(Problem, match=r"web\.search_key"):
        await web.search("a")


def test_the_two_tools_cost_few_tokens(web):
    specs = [tool.spec.model_dump(exclude_defaults=True) for tool in (web.fetcher, web.searcher)]
    assert len(json.dumps(specs, separators=(",", ":"))) < 560
