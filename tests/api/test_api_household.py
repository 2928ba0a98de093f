from brain.people import OWNER
from tests.api.serving import serving
from tests.dream.sleeper import Mind


async def test_dream_diffs_show_each_change_but_nothing_that_was_forgotten(tmp_path):
    async with serving(tmp_path) as (api, bot, claude):
        claude.brain = Mind()
        for said in "FACT Home is in Hangzhou", "FACT Pet is a cat", "/dream":
            await api.post("chat", text=said)
            await bot.quiet()
        for said in "FACT Home is in Suzhou", "/dream":
            await api.post("chat", text=said)
            await bot.quiet()
        later, earlier = await api.get("memory/owner/dreams")
        assert later["lines"] == ["- Home is in Hangzhou", "+ Home is in Suzhou"]
        assert sorted(earlier["lines"]) == ["+ Home is in Hangzhou", "+ Pet is a cat"]
        [home] = [f for f in (await api.get("memory/owner"))["facts"] if "Home" in f["text"]]
        path = f"memory/owner/facts/{home['id']}"
        assert "FACT Home is in Suzhou" in [s["text"] for s in await api.get(f"{path}/sources")]
        assert (await api.send("DELETE", path))["facts"] == 1
        assert [d["lines"] for d in await api.get("memory/owner/dreams")] == [
            [],
            ["+ Pet is a cat"],
        ]
        assert await api.status("GET", "/v1/memory/--all/dreams") == 409


async def test_a_new_home_has_empty_views(tmp_path):
    async with serving(tmp_path) as (api, *_):
        assert await api.get("memory/owner") == {"facts": [], "broken": []}
        assert await api.get("memory/owner/dreams") == await api.get("inspections") == []
        assert (await api.get("spending"))["day"] == (await api.get("policy"))["rules"] == []
        assert "Memory: 0 facts" in str(await api.get("status"))


async def test_revoking_twice_removes_one_rule_and_a_broken_file_is_reported(tmp_path):
    async with serving(tmp_path) as (api, bot, _):
        for pattern in "a", "b":
            bot.house.policy.add({"permission": "*", "pattern": pattern, "action": "deny"}, OWNER)
        first, second = (await api.get("policy"))["rules"]
        paths = [f"/v1/policy/rules/{id}" for id in (first["id"], first["id"], 1)]
        assert [await api.status("DELETE", path) for path in paths] == [200, 409, 404]
        (bot.home / "policy.json").write_text("{")
        policy = await api.get("policy")
        assert policy["rules"] == [second] and "not valid JSON" in policy["problem"]
