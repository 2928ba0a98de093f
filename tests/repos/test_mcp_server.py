import asyncio
import json
from functools import partial

from mcp import Client, StdioServerParameters

from bot.mcp_server import Offer
from brain.people import OWNER_SCOPE
from brain.secrets import Secrets
from memory.store import Store
from tests.harness import GUANJIA, Bot
from tests.playbooks.shop import shop_in
from tests.repos.checkouts import commit, registered


def connected(bot):
    return Client(StdioServerParameters(command=str(GUANJIA), args=["mcp"], env=bot.env))


async def answer(client, name, fails=False, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error == fails, result
    return result.content[0].text


async def test_an_editor_uses_the_installed_command_with_no_key(tmp_path):
    bot, repo = Bot(tmp_path), registered(tmp_path)
    commit(repo.manifest.path, {"stock/shelf.py": "x = 1\n"})
    store = Store(bot.home, Secrets())
    store.remember(OWNER_SCOPE, "The staging database is called heron.")
    store.remember("group-telegram--1", "The staging database is called egret.")

    async with connected(bot) as client:
        call = partial(answer, client)
        assert all(tool.description for tool in (await client.list_tools()).tools)
        found = await call("memory_search", query="staging database")
        assert "heron" in found and "egret" not in found
        assert await call("repo_list") == f"shop  {repo.manifest.path}"
        assert "Test: pytest" in await call("repo_briefing", repo="shop")
        assert "def refund_order" in await call("repo_map", repo="shop", query="退款")
        assert "Known: shop" in await call("repo_map", True, repo="../shop")
        assert "budget" in await call("repo_map", True, repo="shop", budget=-1)

        terms = json.loads(await call("review_contract", repo="shop", base="HEAD~1"))
        report = {key: terms[key] for key in ("base", "commit")}
        report |= {"routes": {"stock": "reviewed"}, "findings": [], "summary": "Fine."}
        verdict = json.loads(await call("review_validate", repo="shop", report=report))
        assert verdict["well_formed"] and verdict["checked"].startswith("Only the shape")


async def test_the_server_imports_no_chat_or_model_sdk_and_ends_with_its_input(tmp_path):
    bot = Bot(tmp_path, telegram__token="1:a", feishu__app_id="cli_a", feishu__app_secret="b")
    bot.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = await bot.cli("mcp")
    imported = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert (done.status, done.out) == (0, "") and "mcp.server" in imported
    assert not imported & {"aiogram", "lark_oapi", "anthropic"}


async def test_a_playbook_outlives_the_editor_and_posts_nothing_though_asked_to(tmp_path):
    async with shop_in(tmp_path, start=False) as shop:
        async with connected(shop.bot) as client:
            start = partial(answer, client, "playbook_start", repo="shop")
            listed = await answer(client, "playbook_list")
            assert "pr-review pr=" in listed and "rebase" not in listed
            assert "without writing" in await start(True, playbook="pr-rebase", params={"pr": 1})
            assert "no playbook run" in await answer(client, "playbook_poll", True, run="../config")
            run = json.loads(await start(playbook="pr-review", params={"pr": 1, "post": True}))
            assert json.loads(await answer(client, "playbook_poll", **run))["repo"] == "shop"
        offer = Offer(shop.bot.home, None, Secrets(), None)  # polling needs neither
        async with asyncio.timeout(120):
            while (found := await offer.playbook_poll(**run))["state"] == "running":
                await asyncio.sleep(0.2)
        assert found["state"] == "done" and not shop.forge.writes
        assert found["report"].startswith("<untrusted") and "Truncates" in found["report"]
        assert "this run only reads" in found["report"]
