import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brain.values import now
from brain.words import Problem
from memory.facts import Fact, Facts

TEXTS = st.lists(st.sampled_from(["---", "\n", "\r\n", "a: b", "猫", " ", "#", "'"]), max_size=8)


@settings(max_examples=40)
@given(TEXTS.map(lambda parts: f"{''.join(parts)}x".strip()), TEXTS.map("".join))
def test_any_text_comes_back_and_is_not_taken_for_an_edit(tmp_path_factory, text, topic):
    fact = Fact(text="old", topic=topic, origin="dream").superseded(text, ("t:1",), now())
    folder = tmp_path_factory.mktemp("facts")
    Facts(folder).save(fact)
    assert Facts(folder).all() == [fact.changed(text=text.replace("\r\n", "\n"))]


def test_hand_edits_new_files_and_deletions_are_picked_up(store, find):
    fact = store.save("owner", Fact(text="Likes green tea", origin="dream", sources=("t:1",)))
    path = store.files("owner").path(fact.id)
    assert find("tea") == ["Likes green tea"]
    path.write_text(path.read_text().replace("green", "black"))
    assert find("tea") == ["Likes black tea"]
    assert [(f.origin, f.sources) for f in store.facts("owner")] == [("owner", ("t:1",))]
    path.unlink()
    path.with_name("茶.MD").write_bytes("\ufeffNo tea\r\nafter six\r\n".encode())
    assert find("tea") == ["No tea\nafter six"]
    store.forget("owner", "茶")
    assert list(path.parent.iterdir()) == []


def test_a_persons_own_frontmatter_survives_a_rewrite(tmp_path):
    (tmp_path / "a.md").write_text("---\nTags: [x]\nShared: All\nfirst_seen: 2026-01-02\n---\nText")
    facts = Facts(tmp_path)
    facts.save(facts.get("a").confirmed(("t:1",), now()))
    fact = Facts(tmp_path).get("a")
    assert (fact.tags, fact.shared, fact.origin, fact.first_seen.day) == (
        ["x"],
        ("all",),
        "owner",
        2,
    )


@pytest.mark.parametrize(
    "data",
    [
        b"---\nstatus: [\n---\ntea",
        b"---\nstatus: asleep\n---\ntea",
        b"---\nshared: feishu:oc_123\n---\ntea",
        b"---\nversion: 2\n---\ntea",
        b"---\n- a list\n---\ntea",
        b"---\nnever closed\ntea",
        "茶 tea".encode("gbk"),
    ],
)
def test_a_broken_file_is_named_skipped_and_never_overwritten(store, find, data):
    store.remember("owner", "good tea")
    files = store.files("owner")
    files.path("bad").write_bytes(data)
    assert find("tea") == ["good tea"]
    assert ["bad.md" in why.en for why in files.broken()] == [True]
    with pytest.raises(Problem):
        files.save(Fact(id="bad", text="new"))
    assert files.path("bad").read_bytes() == data


def test_dormant_and_superseded_text_is_kept_but_not_found(store, find):
    store.save("owner", Fact(text="Drinks mate", status="dormant"))
    store.save("owner", Fact(text="Drinks tea").superseded("Drinks coffee", (), now()))
    assert (find("drinks"), find("tea")) == (["Drinks coffee"], [])
    assert [f.wordings for f in store.facts("owner")] == [
        ["Drinks mate"],
        ["Drinks coffee", "Drinks tea"],
    ]


@pytest.mark.parametrize("readers", ["group-a, group-b", "[group-a，group-b]"])
def test_a_fact_reaches_each_scope_however_they_are_separated(store, find, readers):
    (folder := store.folder / "owner").mkdir(parents=True)
    (folder / "a.md").write_text(f"---\nshared: {readers}\n---\ntea", encoding="utf-8")
    assert [find("tea", f"group-{name}") for name in "abc"] == [["tea"], ["tea"], []]


def test_a_link_does_not_lead_into_another_scope(store, find):
    target = store.files("owner").path(store.remember("owner", "private tea").id)
    (store.folder / "group-a").mkdir()
    (store.folder / "group-a" / "link.md").symlink_to(target)
    assert find("tea", "group-a") == []
