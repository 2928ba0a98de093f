import pytest

from brain.words import Problem
from skills.repos import adding
from skills.repos.manifest import Registry
from tests.harness import Bot
from tests.repos.checkouts import SHOP, commit, git
from tests.repos.test_repo_profile import LOCKS, claim, drafted


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


async def test_the_command_needs_no_key_and_writes_nothing_to_the_checkout(tmp_path):
    bot, folder = Bot(tmp_path), tmp_path / "my shop"
    commit(folder, SHOP)
    git(folder, "remote", "add", "origin", "git@github.com:acme/shop.js.git")
    before = snapshot(folder)
    added = (await bot.cli("repo", "add", "my shop/", "--name", "商店", "--json")).json
    assert (added["forge"]["repo"], added["push"]["allow"]) == ("acme/shop.js", False)
    assert added["fingerprint"]["test"] == ["pytest"]
    assert "def refund_order" in (await bot.cli("repo", "map", "商店", "退款", "--budget", 50)).out
    await drafted(Registry(bot.home).get("商店"), claim(f"{LOCKS}\x1b[2J"))
    accepted = await bot.cli("repo", "accept", "商店")
    assert LOCKS in accepted.out and "Accepted 1" in accepted.out and "\x1b" not in accepted.out
    missing = await bot.cli("repo", "show", "blog")
    assert missing.status == 1 and "Known: 商店" in missing.err
    assert snapshot(folder) == before


async def test_a_url_is_cloned_and_only_that_clone_is_ever_updated(tmp_path):
    registry, origin = Registry(tmp_path / "home"), tmp_path / "origin"
    commit(origin, SHOP)
    clone = await adding.add(registry, adding.locate(origin.as_uri(), tmp_path), "clone")
    own = await adding.add(registry, origin, "own")
    head = commit(origin, {"new.py": ""})
    assert [await adding.update(clone), await adding.update(own)] == [True, False]
    assert git(clone.manifest.path, "rev-parse", "HEAD") == head


async def test_what_cannot_be_added_names_its_cause_and_leaves_nothing(tmp_path):
    registry = Registry(tmp_path / "home")
    commit(tmp_path / "shop", SHOP)
    await adding.add(registry, tmp_path / "shop", "shop")
    git(tmp_path, "init", "-q", "empty")
    for source, name, cause in [
        ("nowhere", "a", "not a folder"),
        ("", "a", "Give a folder"),
        ("home", "a", "not a git checkout"),
        ("shop/orders", "a", "lies inside"),
        ("empty", "a", "no commit"),
        ("shop", "SHOP", "exists"),
        ("shop", "../a", "cannot name"),
        ((tmp_path / "nowhere").as_uri(), "a", "clone failed"),
    ]:
        with pytest.raises(Problem, match=cause):
            await adding.add(registry, adding.locate(source, tmp_path), name)
    assert [path.name for path in (tmp_path / "home/repos").iterdir()] == ["shop"]


@pytest.mark.parametrize("url", ["https://t0ken@x.test/a", "ssh://me:t0ken@x.test/a"])
def test_a_url_with_a_secret_is_refused_unquoted(tmp_path, url):
    with pytest.raises(Problem, match="password or token") as refusal:
        adding.locate(url, tmp_path)
    assert "t0ken" not in str(refusal.value)
