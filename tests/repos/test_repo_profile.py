import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brain.fence import unfenced
from brain.secrets import Secrets
from brain.values import now
from brain.words import Problem
from skills.repos import profile
from skills.repos.claims import Proposal
from skills.repos.fingerprint import Fingerprint, fingerprint, modules_of
from skills.repos.fixes import past_fixes, record_fix
from skills.repos.manifest import Manifest, Repo
from skills.repos.tree import Tree
from tests.repos.checkouts import SHOP, commit, registered

LOCKS = "Rows are locked in sorted SKU order, or two refunds deadlock."
QUOTE = "with self.lock_rows(sorted(order.skus)):"


def claim(text=LOCKS, path="stock/shelf.py", quote=QUOTE, risky=False):
    return {"text": text, "evidence": [{"path": path, "quote": quote}], "risky": risky}


async def drafted(repo, *claims):
    tree, proposal = await Tree.at(repo.manifest.path), Proposal.model_validate({"claims": claims})
    return await profile.propose(repo, tree, [proposal], Secrets(["hunter2hunter2"]))


async def learned(repo, *claims):
    return profile.accept(repo, (await drafted(repo, *claims)).id)


async def staleness(repo):
    return [fact.stale for fact in (await profile.profile_of(repo)).facts]


async def test_the_fingerprint_is_of_the_commit_and_not_of_the_working_tree(tmp_path):
    head = commit(tmp_path, SHOP | {"vendor/lib.go": "package lib"})
    (tmp_path / "go.mod").write_text("module x")
    assert await fingerprint(await Tree.at(tmp_path)) == Fingerprint(
        commit=head,
        files=8,
        languages={"Python": 4},
        modules={"orders": 2, "stock": 1, "tests": 1},
        test=("pytest",),
        format=("ruff format",),
        docs=("AGENTS.md", "README.md"),
    )


async def test_a_script_is_named_but_never_quoted(tmp_path):
    package = json.dumps({"scripts": {"test": "rm -rf x", "format": "y"}})
    commit(tmp_path, {"package.json": "\ufeff" + package, "pnpm-lock.yaml": "", "a.ts": ""})
    seen = await fingerprint(await Tree.at(tmp_path))
    assert (seen.test, seen.format) == (("pnpm run test",), ("pnpm run format",))


def test_a_folder_that_holds_most_of_the_code_is_split():
    paths = [f"src/app/{part}/{n}.py" for part in ("api", "db", "ui") for n in range(5)]
    assert modules_of([*paths, "src/app/main.py", "setup.py"]) == {
        "src/app/api": 5,
        "src/app/db": 5,
        "src/app/ui": 5,
        ".": 1,
        "src/app": 1,
    }


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.sets(st.lists(st.sampled_from("ab文"), min_size=1, max_size=5).map("/".join)))
def test_each_file_is_in_one_module_whatever_their_order(paths):
    modules = modules_of(sorted(paths))
    assert sum(modules.values()) == len(paths)
    assert list(modules.items()) == list(modules_of(sorted(paths, reverse=True)).items())


async def test_only_claims_with_real_evidence_and_news_reach_the_draft(tmp_path):
    repo = registered(tmp_path)
    (tmp_path / "outside").write_text(QUOTE)
    (repo.manifest.path / "link.py").symlink_to(tmp_path / "outside")
    commit(repo.manifest.path, {})
    cents = {"path": "orders/cart.py", "quote": "sum(line.cents for line in lines)"}
    draft = await drafted(
        repo,
        claim(path="./stock/shelf.py", quote=QUOTE.replace("(", "( ")),
        claim("Two refunds deadlock unless rows are locked in sorted SKU order."),
        claim("Carts are never shared between people.", quote="this is not in the file"),
        claim("Something lies above the checkout.", path="../outside"),
        claim("Something lies behind a link.", path="link.py"),
        claim("A price is always stored in integer cents.", **cents),
        claim("Brevity matters to maintainers.", "AGENTS.md", "Keep functions short."),
        claim("The password is hunter2hunter2."),
    )
    assert [(each.module, each.claim.text) for each in draft.claims] == [("stock", LOCKS)]
    assert draft.dropped == {
        "repeated": 1,
        "no_quote": 1,
        "no_file": 2,
        "documented": 2,
        "secret": 1,
    }
    assert profile.draft_of(repo).id == draft.id


async def test_chinese_docs_filter_chinese_claims(tmp_path):
    repo = registered(tmp_path, SHOP | {"docs/库存.md": "简介。退款时必须先释放库存，再通知用户。"})
    draft = await drafted(
        repo, claim("退款时必须先释放库存。"), claim("加锁前要按编号排序，否则会死锁。")
    )
    assert [each.claim.text for each in draft.claims] == ["加锁前要按编号排序，否则会死锁。"]


async def test_a_draft_is_unused_until_that_very_draft_is_accepted(tmp_path):
    repo = registered(tmp_path)
    seen = await drafted(repo, claim("An earlier finding about the ledger."))
    draft = await drafted(repo, claim())
    assert LOCKS not in await profile.briefing(repo)
    with pytest.raises(Problem, match="replaced"):
        profile.accept(repo, seen.id)
    assert [profile.accept(repo, draft.id), profile.accept(repo, draft.id)] == [1, 1]
    briefing = await profile.briefing(repo)
    assert f"- stock: {LOCKS}" in briefing and unfenced(briefing) == ""
    assert await profile.unstudied(repo, await Tree.at(repo.manifest.path)) == ["orders", "tests"]


async def test_a_fact_goes_stale_with_its_evidence_and_a_refresh_replaces_it(tmp_path):
    repo = registered(tmp_path)
    await learned(
        repo, claim(), claim("Refunds release stock.", "orders/refund.py", "().release(order)")
    )
    commit(repo.manifest.path, {"stock/shelf.py": "def release_without_locks(): ..."})
    assert LOCKS not in await profile.briefing(repo)
    assert await profile.unstudied(repo, await Tree.at(repo.manifest.path)) == ["stock", "tests"]
    await learned(repo, claim("Nothing takes a mutex here.", quote="release_without_locks"))
    texts = {fact.text for fact in profile.facts_of(repo).all()}
    assert texts == {"Refunds release stock.", "Nothing takes a mutex here."}


async def test_drift_and_age_make_a_fact_stale_until_it_is_found_again(tmp_path):
    repo = registered(tmp_path, SHOP | {f"stock/{n}.py": f"a = {n}" for n in range(7)})
    await learned(repo, claim())
    commit(repo.manifest.path, {"stock/0.py": "b = 0"})
    assert await staleness(repo) == [""]
    commit(repo.manifest.path, {f"stock/{n}.py": f"c = {n}" for n in range(5)})
    assert await staleness(repo) == ["drift"]
    await learned(repo, claim())
    assert await staleness(repo) == [""]
    [fact] = (facts := profile.facts_of(repo)).all()
    facts.save(fact.changed(last_seen=now() - timedelta(days=200)))
    assert await staleness(repo) == ["age"]


async def test_what_the_owner_reworded_survives_a_refresh(tmp_path):
    repo = registered(tmp_path)
    await learned(repo, claim())
    [path] = (repo.folder / "facts").iterdir()
    path.write_text(path.read_text().replace(LOCKS, "Ask me before touching the locks."))
    await learned(repo, claim())
    assert [f.text for f in profile.facts_of(repo).all()] == ["Ask me before touching the locks."]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["a b ", "库存", "x" * 9]), st.integers(1, 300))))
def test_a_briefing_stays_under_400_words(tmp_path_factory, texts):
    facts = [profile.Known(f"m{n % 3}", t * n, False, "", "", False) for t, n in texts]
    modules = {f"a b c d e f {n}" * 20: 1 for n in range(50)}
    seen = Fingerprint(
        commit="0", files=1, languages={}, modules=modules, test=(), format=(), docs=()
    )
    repo = Repo("shop", tmp_path_factory.getbasetemp(), Manifest(path="/shop"))
    text = profile.brief(repo, profile.Profile(seen, facts))
    assert len(text.split()) + text.count("库存") * 2 < 395 and text.startswith("Repository shop")


def test_past_fixes_of_the_repository_itself_come_first(tmp_path):
    shop, blog = registered(tmp_path), registered(tmp_path, name="blog")
    failure = "ConnectionRefusedError in start_redis"
    for _ in range(2):
        record_fix(
            shop, failure, "Wait for the port with hunter2hunter2.", Secrets(["hunter2hunter2"])
        )
    record_fix(blog, failure, "Pin the image.", Secrets())
    record_fix(shop, "KeyError in load_config", "Give a default.", Secrets())
    found = past_fixes(shop, f"step 7 of the nightly job\nE {failure}: port 6379", [blog, shop])
    assert found.split("\n")[2::3] == ["Wait for the port with [secret].", "Pin the image."]
    assert "Pin the image" not in past_fixes(shop, failure)
    assert past_fixes(shop, "segmentation fault", [blog]) == ""


async def test_a_module_in_which_nothing_was_found_lets_the_others_have_their_turn(tmp_path):
    repo, order = registered(tmp_path), []
    tree = await Tree.at(repo.manifest.path)
    for _ in range(4):
        order.append((await profile.unstudied(repo, tree))[0])
        await profile.propose(repo, tree, [], Secrets(), order[-1:])
    assert order == ["orders", "stock", "tests", "orders"]
