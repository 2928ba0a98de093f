import json
import os
import socket
import sys
from datetime import UTC
from pathlib import Path
from unittest import mock

from bot.setup.doctor import examine
from brain.clock import Clock
from brain.schedule import read_schedule
from brain.values import now
from tests.harness import Bot, running
from tests.standins.feishu import Feishu
from tests.standins.openai import OpenAI
from tests.standins.site import Site, socks_proxy
from tests.standins.telegram import Telegram

MCP = {
    "command": sys.executable,
    "args": [str(Path(__file__).parents[1] / "standins/mcp_server.py")],
}


async def findings(bot):
    with mock.patch.dict(os.environ, bot.env | {"PATH": os.defpath}, clear=True):
        _, found = await examine(bot.home)
    said = {"ok": {}, "failed": {}, "skipped": {}}
    for finding in found:
        texts = said[finding.state]
        texts[finding.check] = f"{texts.get(finding.check, '')}{finding.words.en}\n"
    said["failed"].pop("sandbox", None)  # that depends on the machine
    return said


async def test_a_healthy_home_passes_and_what_is_not_set_up_is_skipped(tmp_path):
    async with running(tmp_path, Telegram, Feishu, start=False) as (bot, *_), Site() as site:
        proxy = await socks_proxy(site, asked := [])
        bot.env |= {
            "GUANJIA_WEB__PROXY": f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}",
            "GUANJIA_WEB__SEARCH": "searxng",
            "GUANJIA_WEB__SEARCH_URL": site.at("localhost"),
        }
        (bot.home / "mcp.json").write_text(json.dumps({"mcpServers": {"tiny": MCP}}))
        said = await findings(bot)
        proxy.close()
    assert not said["failed"] and asked == ["localhost"]
    assert {"settings", "model", "telegram", "feishu", "proxies", "mcp", "data"} <= set(said["ok"])
    assert {"fallback", "inspections", "schedule"} <= set(said["skipped"])


async def test_each_fault_is_named_with_no_secret(tmp_path):
    async with running(tmp_path, Telegram, Feishu, start=False) as (bot, claude, _, feishu):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            proxy = f"http://me:proxy-password@127.0.0.1:{closed.getsockname()[1]}"
            feishu.withheld.add("cardkit:card:write")
            bot.env |= {
                "GUANJIA_MODEL__PROXY": proxy,
                "GUANJIA_TELEGRAM__TOKEN": "123456:a-revoked-token",
                "GUANJIA_FEISHU__OWNERS": "[]",
                "GUANJIA_DELEGATE__GROK__PROGRAM": str(tmp_path / "grok"),
            }
            for name, text in {
                "mcp.json": json.dumps({"mcpServers": {"gone": {"command": str(tmp_path / "no")}}}),
                "policy.json": "{",
                "usage.db": "not a database, though long enough to be taken for one" * 20,
                "inspections/web.md": "---\nscheduel: every 5m\n---\n",
                "skills/empty/SKILL.md": "",
                "agents/poet.md": "No frontmatter.",
                "playbooks/mine.yaml": "stepz: []",
                "repos/shop/manifest.json": '{"version": 1,\n}',
                "memory/owner/fact.md": "---\n[\n---\ntext",
            }.items():
                (bot.home / name).parent.mkdir(parents=True, exist_ok=True)
                (bot.home / name).write_text(text)
            clock = Clock(bot.home / "clock.db", UTC, print)
            clock.set("job", "j1", read_schedule("every 1h", UTC, now()))
            clock.note("job", "j1", f"refused {claude.key}")
            failed = (said := await findings(bot))["failed"]
    for check, causes in {
        "model": ["proxy"],
        "proxies": ["model.proxy does not reach"],
        "telegram": ["@BotFather"],
        "feishu": ["cardkit:card:write", "no owner"],
        "grok": ["npm install"],
        "mcp": ["gone"],
        "skills": ["empty"],
        "inspections": ["Did you mean schedule"],
        "coding": ["poet.md", "stepz", "no comma may follow"],
        "schedule": ["job j1 failed"],
        "data": ["policy.json", "usage.db is damaged", "fact.md"],
    }.items():
        assert [cause for cause in causes if cause not in failed[check]] == [], failed[check]
    for secret in "proxy-password", "a-revoked-token", claude.key, feishu.SECRET:
        assert secret not in str(said)


async def test_a_mistyped_setting_is_a_finding(tmp_path):
    done = await Bot(tmp_path, telegram__tokn="hunter2").cli("doctor", "--json")
    [row] = done.json
    assert (done.status, row["check"], row["state"]) == (1, "settings", "failed")
    assert "GUANJIA_TELEGRAM__TOKEN" in row["text"] and "hunter2" not in done.out


async def test_a_telegram_user_name_is_not_taken_for_an_id(tmp_path):
    [row] = (await Bot(tmp_path, telegram__owners=["someone"]).cli("doctor", "--json")).json
    assert "telegram.owners: a Telegram id is a number" in row["text"]


async def test_the_fallback_is_tried_by_itself_and_its_own_setting_is_named(tmp_path):
    async with running(tmp_path, start=False) as (bot, claude), OpenAI() as openai:
        fallback = {"api": "openai", "base_url": f"{openai.url}/v1", "everyday": "spare"}
        bot.env["GUANJIA_MODEL__FALLBACK"] = json.dumps(fallback | {"api_key": openai.key})
        assert {"model", "fallback"} <= set((await findings(bot))["ok"])
        assert len(claude.requests) == len(openai.requests) == 1
        bot.env["GUANJIA_MODEL__FALLBACK"] = json.dumps(fallback | {"api_key": "a-revoked-key"})
        said = await findings(bot)
    assert "model" in said["ok"] and "model.fallback.api_key" in said["failed"]["fallback"]
