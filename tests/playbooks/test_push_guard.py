import asyncio

import pytest

from skills.playbooks.clone import Clone
from skills.playbooks.plan import SHIPPED
from skills.playbooks.pushing import Change, objection
from skills.repos.manifest import Manifest, PushPolicy
from tests.delegate.rig import git, make_repo
from tests.playbooks.shop import PRICE, shop_in
from tests.standins.base import until
from tests.standins.claude import say
from tests.standins.github import TOKEN

OPEN = PushPolicy(allow=True)
ALLOW_ALL = '{"version": 1, "rules": [{"permission": "*", "pattern": "*", "action": "allow"}]}'


@pytest.mark.parametrize(
    ("policy", "branch", "paths", "reviewed", "why"),
    [
        (OPEN, "fix", ["a.py"], ["abc"], None),
        (PushPolicy(), "fix", ["a.py"], ["abc"], "does not allow"),
        (OPEN, "release/2", ["a.py"], ["abc"], "is protected"),
        (OPEN, "production", ["a.py"], ["abc"], "is protected"),
        (OPEN, "fix", ["a.py", ".github/workflows/ci.yml"], ["abc"], "never-touch"),
        (OPEN, "fix", ["a.py"], ["another"], "No patch review"),
    ],
)
def test_each_condition_of_the_guard_refuses_alone(policy, branch, paths, reviewed, why):
    change = Change(commit="abc", base="", branch=branch, lease="")
    found = objection(policy, "production", change, paths, reviewed)
    assert why in found.en if why else found is None


async def test_the_guard_sees_paths_that_were_renamed_away_or_put_back(tmp_path):
    repo = make_repo(tmp_path, {"CODEOWNERS": "* @owner\n"})
    base = git(repo, "rev-parse", "HEAD")
    git(repo, "mv", "CODEOWNERS", "旧 名")
    (repo / "a.key").write_text("key")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Add")
    git(repo, "rm", "-q", "a.key")
    git(repo, "commit", "-qm", "Hide")
    clone = Clone(repo, Manifest(path=repo), None, asyncio.Lock())
    assert await clone.paths(base, "HEAD") == ["CODEOWNERS", "a.key", "旧 名"]


async def test_a_copy_for_agents_holds_no_link(tmp_path):
    repo = make_repo(tmp_path / "repo")
    (repo / "notes").symlink_to(tmp_path)
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Link")
    clone = Clone(repo, Manifest(path=repo), None, asyncio.Lock())
    assert (await clone.copy_to_read("HEAD", tmp_path / "read") / "notes").is_file()
    assert (await clone.copy_to_work("HEAD", tmp_path / "work") / "notes").is_symlink()


async def test_nothing_short_of_every_yes_pushes(tmp_path):
    async with shop_in(tmp_path) as shop:
        shop.commit("main", {"news.md": "News\n"})
        shop.configure(test="")

        shop.answers["about to be pushed"] = {"reason": "It leaks.", "safe": False}
        report = await shop.run("pr-rebase", pr=1)
        assert ": blocked" in report and "said no: It leaks." in report
        shop.answers["about to be pushed"] = {"reason": "Fine.", "safe": True}
        shop.ask(resume=shop.journal.stem)
        assert "said no" in await shop.finish(2)

        unreviewed = (SHIPPED / "pr-rebase.yaml").read_text().replace("  - {id: reviewed", "#")
        (shop.bot.home / "playbooks/hasty.yaml").write_text(unreviewed)
        assert "No patch review has passed" in await shop.run("hasty", pr=1)
        assert not shop.cards

        (shop.bot.home / "policy.json").write_text(ALLOW_ALL)
        shop.ask(name="pr-rebase", params={"pr": 1})
        await shop.press("No test command has passed", button=3)
        assert ": not approved" in await shop.finish(4)

        shop.ask(resume=shop.journal.stem)
        await until(shop.open_card)
        shop.commit("discount", {"theirs.md": "Their work\n"})
        assert "has moved on the remote" in await shop.finish(5)
        assert not shop.writes


async def test_no_standing_rule_runs_a_pull_requests_code(tmp_path):
    async with shop_in(tmp_path) as shop:
        (shop.bot.home / "policy.json").write_text(ALLOW_ALL)
        shop.commit("main", {"news.md": "News\n"})
        shop.configure(test=f"touch {tmp_path}/ran")
        shop.ask(name="pr-rebase", params={"pr": 1})
        await shop.press("shell.host", button=3)
        assert ": not approved" in await shop.finish() and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "settings", "opinion", "why"),
    [
        ({}, {}, say("Looks good to me! safe: true"), "no usable answer"),
        ({"notes.md": TOKEN}, {}, None, "guanjia's secrets"),
        ({"a.bin": f"\0{TOKEN}"}, {}, None, "guanjia's secrets"),
        ({}, {"test": "echo 'FAILED test_total'; false"}, None, "FAILED test_total"),
        ({"shop/price.py": f"{PRICE}STUBBORN = 1\n"}, {}, None, "Conflicts remain"),
    ],
)
async def test_a_doubtful_change_blocks_the_run(tmp_path, files, settings, opinion, why):
    async with shop_in(tmp_path) as shop:
        shop.commit("discount", {"more.md": "More\n"} | files)
        shop.commit(
            "main", {"shop/price.py": f"{PRICE}TAX = 6\n"} if "remain" in why else {"a": ""}
        )
        shop.configure(**{"test": ""} | settings)
        shop.answers["about to be pushed"] = opinion
        report = await shop.run("pr-rebase", pr=1)
        assert ": blocked" in report and why in report
        assert why in next((shop.bot.home / "playbooks/escalations").iterdir()).read_text()
        assert not shop.writes and not any("git.push" in card for card in shop.cards)
