"""Getting connected to Feishu: settings, proxies, registration and the SDK's import."""

import asyncio
import base64
import gzip
import json
import socket
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from pydantic import ValidationError

from brain.posts import Plain
from brain.words import Problem
from channels.feishu.register import SCOPES, register
from channels.feishu.settings import FEISHU, LARK, FeishuSettings
from channels.platform import RetryLater
from tests.standins.base import until
from tests.standins.feishu import Feishu
from tests.standins.feishu_rig import rigged

ROOT = Path(__file__).parents[2]


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # bound, so nobody else's, and not listening
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@asynccontextmanager
async def socks_proxy(port, seen):
    """A SOCKS5 server that leads only to one loopback port."""

    async def pipe(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        await reader.read(257)
        writer.write(b"\5\0")
        seen.append(int.from_bytes((await reader.read(262))[-2:]))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    yield f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    server.close()


@pytest.mark.parametrize("domain", ["https://open.larksuite.com/", " HTTPS://Open.LarkSuite.com"])
def test_a_domain_is_taken_as_people_paste_it(domain):
    assert FeishuSettings(domain=domain).domain == LARK


@pytest.mark.parametrize(
    "wrong",
    [
        {"domain": "http://open.feishu.cn"},
        {"domain": "lark"},
        {"domain": "https://open.feishu.cn/open-apis"},
        {"domain": "http://127.0.0.1.example.com"},
        {"proxy": "127.0.0.1:7890"},
    ],
)
def test_a_wrong_address_is_refused_with_the_right_form(wrong):
    with pytest.raises(ValidationError, match="give a"):
        FeishuSettings(**wrong)


async def test_o3_proxies_in_the_environment_are_ignored(tmp_path, monkeypatch, closed_port):
    for name in ("all_proxy", "http_proxy", "https_proxy", "socks_proxy", "ws_proxy"):
        for spelling in (name, name.upper()):
            monkeypatch.setenv(spelling, f"socks5://127.0.0.1:{closed_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    async with rigged(tmp_path) as rig:
        await rig.listen()
        await rig.send(Plain(text="hello"))
        assert rig.texts() == ["hello"]


async def test_o3_its_own_proxy_carries_the_calls_and_the_connection(tmp_path):
    async with rigged(tmp_path) as rig:
        port, seen = urlsplit(rig.server.url).port, []
        async with socks_proxy(port, seen) as proxy:
            rig.settings = {"proxy": proxy}
            await rig.stop()
            await rig.listen()
            await rig.heard(rig.server.say(rig.server.OWNER, "hello"))
            await rig.stop()
        assert seen == [port, port]


@pytest.mark.parametrize("scheme", ["socks5", "http"])
async def test_o3_a_dead_proxy_is_named_without_its_password(tmp_path, closed_port, scheme):
    async with rigged(tmp_path, proxy=f"{scheme}://me:hunter2@127.0.0.1:{closed_port}") as rig:
        rig.begin()
        await until(lambda: f"{scheme}://127.0.0.1:{closed_port}" in rig.platform.status().en)
        with pytest.raises(RetryLater, match=r"feishu\.proxy") as caught:
            await rig.platform.send(rig.to(), Plain(text="x"))
        assert "hunter2" not in f"{caught.value} {rig.platform.status()}"


async def test_a_wrong_secret_is_named(tmp_path):
    async with rigged(tmp_path, app_secret="wrong") as rig:
        rig.begin()
        await until(lambda: "feishu.app_secret" in rig.platform.status().en)
        assert not rig.server.connections


async def test_an_app_that_is_not_yet_published_connects_and_later_works(tmp_path):
    async with rigged(tmp_path) as rig:
        rig.server.fail("GET bot", 11205, "app do not have bot")
        await rig.listen()
        asked = rig.server.say(rig.server.OWNER, "hi", chat=rig.server.GROUP)
        assert (await rig.heard(asked)).addressed


@pytest.mark.parametrize(("brand", "domain"), [("feishu", FEISHU), ("lark", LARK)])
async def test_scanning_a_code_creates_the_app_and_names_its_owner(brand, domain):
    async with Feishu() as server:
        scanner, links = {"user_info": {"open_id": "ou_me", "tenant_brand": brand}}, []
        pending = {"error": "authorization_pending"}
        server.scans = [
            pending,
            pending | scanner,
            {"client_id": "a", "client_secret": "s"} | scanner,
        ]
        made = await register(links.append, accounts=(server.url, server.url))
    assert made == FeishuSettings(app_id="a", app_secret="s", domain=domain, owners=("ou_me",))
    packed = parse_qs(urlsplit(links[0]).query)["addons"][0]
    asked = json.loads(gzip.decompress(base64.urlsafe_b64decode(packed + "==")))
    assert asked["callbacks"] == {"items": ["card.action.trigger"]}
    assert server.scopes - {""} <= set(asked["scopes"]["tenant"])


@pytest.mark.parametrize(
    ("error", "said"), [("access_denied", "declined"), ("expired_token", "expired"), ("odd", "odd")]
)
async def test_a_registration_that_fails_says_why(error, said):
    async with Feishu() as server:
        server.scans = [{"error": error}]
        with pytest.raises(Problem, match=said):
            await register(print, accounts=(server.url, server.url))


@pytest.mark.parametrize("page", ["feishu.md", "feishu.zh.md"])
def test_the_manual_lists_every_scope(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert [scope for scope in SCOPES if f"`{scope}`" not in text] == []


SEND = """
import asyncio, json, sys
from pathlib import Path
from channels.feishu import platform, sdk, settings
from channels.platform import Envelope, Place, Plain

async def main():
    feishu = platform.Feishu(settings.FeishuSettings(**json.loads(sys.argv[1])), Path(sys.argv[2]))
    await feishu.send(Envelope(Place(chat="feishu:oc_group"), "t", "k", "en"), Plain(text="hi"))
    await feishu.close()

sdk.TESTED = sys.argv[3] or sdk.TESTED
asyncio.run(main())
sdk.lark("ws.pb.pbbp2_pb2"), sdk.lark("scene.registration")
print(sum(name.startswith("lark_oapi.api") for name in sys.modules) > 0)
"""


@pytest.mark.parametrize(("tested", "whole"), [("", b"False"), ("another", b"True")])
async def test_the_sdk_loads_lightly_if_its_version_is_known_and_else_whole(
    tmp_path, tested, whole
):
    async with Feishu() as server:
        arguments = ["-c", SEND, json.dumps(server.settings()), tmp_path, tested]
        child = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, stdout=-1, cwd=ROOT
        )
        assert (await child.communicate())[0].strip() == whole
        assert [shown.text for shown in server.shown(server.GROUP)] == ["hi"]
