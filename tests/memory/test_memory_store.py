import subprocess
import sys
from datetime import date

import pytest

from brain.people import OWNER_SCOPE as OWNER
from brain.secrets import Secrets
from brain.words import Problem
from memory.facts import EVERYONE, Fact
from memory.records import Record
from memory.store import Store

GROUP, OTHER_GROUP, DM = "group-test--1", "group-test--2", "dm-test-3"
SCOPES = OWNER, GROUP, OTHER_GROUP, DM


@pytest.mark.parametrize("reader", SCOPES)
def test_m1_every_way_of_reading_keeps_to_its_scope(store, recall, say, reader):
    for scope in SCOPES:
        store.remember(scope, f"The locker code is in {scope}")
        for kind in "message", "summary", "note", "finding":
            say(f"locker code {kind}", scope=scope, thread="same", kind=kind)
    for found in (
        [hit.record for hit in recall.search(reader, "locker code yesterday", 50)],
        [hit.record for hit in recall.unasked(reader, "what is the locker code?")],
        recall.between(reader, date(2000, 1, 1), date(2100, 1, 1)),
        recall.latest(reader, 50),
    ):
        assert {record.scope for record in found} == {reader}
    widened = {hit.record.scope for hit in recall.search(reader, "locker", 50, groups=True)}
    assert widened == ({OWNER, GROUP, OTHER_GROUP} if reader == OWNER else {reader})


def test_m1_only_the_owner_shares_and_can_take_it_back(store, find):
    fact = store.remember(OWNER, "The office wifi is Maple", ("t:1",))
    store.save(DM, Fact(text="The secret wifi is Oak", shared=(EVERYONE,)))
    store.share(fact.id, [GROUP])
    assert (find("wifi", GROUP), find("wifi", OTHER_GROUP)) == ([fact.text], [])
    assert [(f.text, f.sources) for f in store.facts(GROUP, shared=True)] == [(fact.text, ())]
    assert find("wifi", groups=True) == [fact.text]
    store.share(fact.id, [EVERYONE])
    assert find("wifi", OTHER_GROUP) == find("wifi") == [fact.text]
    with pytest.raises(Problem):
        store.forget(GROUP, f"owner/{fact.id}")
    store.share(fact.id, [])
    assert find("wifi", GROUP) == find("wifi", OTHER_GROUP) == []


@pytest.mark.parametrize("scope", ["../owner", "all", "", "group-a/b", "Owner"])
def test_a_scope_cannot_name_another_folder(store, recall, scope):
    with pytest.raises(Problem, match="not a scope"):
        store.remember(scope, "anything")
    with pytest.raises(Problem, match="not a scope"):
        recall.search(scope, "anything")


def test_a_big_scope_changes_nothing_in_a_small_one(recall, say):
    say("the deploy failed on friday", "lunch was fine", scope=DM)
    before = recall.search(DM, "deploy failed")
    say(*(f"deploy failed again {n}" for n in range(1500)), scope=GROUP)
    assert recall.search(DM, "deploy failed") == before != []


def test_m3_a_write_that_fails_is_reported(store):
    with pytest.raises(Problem, match="at most 100,000"):
        store.remember(OWNER, "x" * 100_001)
    store.folder.write_text("a file where the folder should be")
    with pytest.raises(Problem, match="could not be read or written"):
        store.remember(OWNER, "I like tea")


def test_m3_a_full_disk_is_reported_and_the_rest_is_kept(store, say, tmp_path, find):
    say("I like tea")
    store.close()
    script = """
import resource, sys, pathlib
from brain.secrets import Secrets
from memory.records import Record
from memory.store import Store
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
store = Store(pathlib.Path(sys.argv[1]), Secrets())
store.add(Record(str(n), "owner", "a b " * 99) for n in range(999))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, check=False
    )
    assert b"Problem: Memory could not be read or written" in done.stderr
    assert find("tea") == ["I like tea"]


def test_secrets_reach_no_file(store, say, tmp_path, find):
    text = "token hunter2-hunter2 and sk-" + "a1" * 15
    store.remember(OWNER, text, topic="hunter2-hunter2")
    say(text), say(text, kind="note")
    assert "token [secret] and [secret]" in find("token")
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"hunter2" in data or b"a1a1a1" in data for data in files)


def test_adding_again_adds_nothing_and_watermarks_only_rise(store, say):
    records = say("one", "two", thread="t")
    assert store.add(records * 2, {"t": 7}) == 0
    store.add([], {"t": 3})
    assert (store.watermark("t"), store.watermark("other")) == (7, 0)


def test_two_imports_may_use_the_same_ids(store, find):
    assert store.add(Record("m1", OWNER, text, "note") for text in ("red tea", "green tea")) == 2
    assert sorted(find("tea")) == ["green tea", "red tea"]


def test_saying_it_again_confirms_once_for_each_source(store):
    for source in "t:1", "t:2", "t:2":
        store.remember(OWNER, "I like tea", (source,))
    assert [(f.sources, f.confirmations) for f in store.facts(OWNER)] == [(("t:1", "t:2"), 2)]


@pytest.mark.parametrize("damage", [b"", b"not a database" * 99, None])
def test_the_index_is_rebuilt_from_files_and_journals(store, say, find, damage):
    store.remember(OWNER, "tea fact")
    say("tea note", kind="note"), say("tea summary", kind="summary")
    say("tea finding", kind="finding")
    messages = say("tea message")
    store.add([], {"t": 3})
    store.close()
    if damage is not None:
        (store.private / "index.db").write_bytes(damage)
    assert store.reindex(messages) == 5
    kinds = "fact", "finding", "message", "note", "summary"
    assert sorted(find("tea")) == [f"tea {kind}" for kind in kinds]
    assert store.watermark("t") == 0


def test_a_forgotten_fact_stays_forgotten(store, say, find):
    told = say("remember: my old address is Elm Street 4", "Noted, my old address is Elm Street 4.")
    told += say("Summary: my old address is Elm Street 4", kind="summary")
    kept = say("the address of the office")
    fact = store.remember(OWNER, "My old address is Elm Street 4", (told[0].id, "late:9"))
    derived = store.save(OWNER, Fact(text="Lived on Elm", origin="dream", sources=(told[0].id,)))
    files = {path: path.read_bytes() for path in store.folder.rglob("*.md")}

    erased = store.forget(OWNER, fact.id)

    assert (erased.facts, set(erased.records)) == ([fact, derived], set(told))
    assert not any(b"Elm" in path.read_bytes() for path in store.private.rglob("*.json"))
    assert {told[0].id, "late:9"} <= store.forgotten(OWNER).items
    for path, data in files.items():  # an Undo
        path.write_bytes(data)
    late = Record("late:9", OWNER, "Elm it was")
    assert store.add([*told, late, Record("n", OWNER, fact.text, "note")]) == 0
    store.reindex(told + kept)
    assert (find("address Elm"), store.facts(OWNER)) == ([kept[0].text], [])
    with pytest.raises(Problem, match="forgotten"):
        store.save(OWNER, Fact(text=fact.text, origin="dream", sources=("t:77",)))
    assert store.remember(OWNER, fact.text).text in find("Elm")


def test_forgetting_a_word_spares_the_chats_that_use_it(store, say, find):
    say("the coffee machine broke")
    store.forget(OWNER, store.remember(OWNER, "coffee").id)
    assert find("coffee") == ["the coffee machine broke"]


def test_a_hand_written_fact_that_was_forgotten_is_not_restored_by_an_undo(store, find):
    path = store.folder / "owner" / "pet.md"
    path.parent.mkdir(parents=True)
    path.write_text("The cat is Tom")
    store.forget(OWNER, "pet")
    path.write_text("The cat is Tom")
    assert find("cat") == []
    path.write_text("The cat is Kit")
    assert find("cat") == ["The cat is Kit"]


def test_another_process_sees_changes_at_once(store, tmp_path, find):
    assert find("tea") == []
    other = Store(tmp_path, Secrets())
    fact = other.remember(OWNER, "I like tea")
    other.add([Record("n", OWNER, "green tea", "note")])
    assert find("tea") == ["I like tea", "green tea"]
    other.forget(OWNER, fact.id), other.forget(OWNER, "n")
    assert find("tea") == []


def test_recall_does_not_wait_for_another_writer(store, recall, tmp_path):
    store.remember(OWNER, "I am allergic to peanuts")
    recall.search(OWNER, "peanuts")
    with Store(tmp_path, Secrets()).index.writing():
        assert len(recall.unasked(OWNER, "am I allergic?")) == 1


def test_remembering_what_was_written_by_hand_leaves_the_file_alone(store):
    (store.folder / "owner").mkdir(parents=True)
    (path := store.folder / "owner" / "tea.md").write_text(text := "---\n# mine\n---\nI like tea")
    assert store.remember("owner", "I like tea").id == "tea" and path.read_text() == text


@pytest.mark.parametrize(
    ("fact", "reply"),
    [
        ("My locker code is 4711", "4711 is the code of your locker."),
        ("我的门禁密码是 4711", "你的门禁密码：4711。"),
    ],
)
def test_forgetting_takes_replies_that_reword_the_fact(store, say, find, fact, reply):
    say(reply, "4711 is a cologne", speaker="guanjia")
    store.forget("owner", store.remember("owner", fact).id)
    assert find("4711") == ["4711 is a cologne"]


def test_a_busy_week_of_chat_does_not_crowd_out_its_facts(store, say, recall):
    first = say("one", "two", "three")[0].at.date()
    store.remember("owner", "Shipped the release")
    assert "fact" in [r.kind for r in recall.between("owner", first, first.replace(year=2099), 3)]
