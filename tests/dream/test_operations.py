"""The rules that hold whatever a model asks for."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory.dream.operations import Note, Operations, consolidated, faded
from memory.facts import Fact

DAY = datetime(2026, 3, 2, tzinfo=UTC)


def fact(id, text, **fields):
    known = {"origin": "dream", "sources": (f"{id}:1",), "first_seen": DAY, "last_seen": DAY}
    return Fact(id=id, text=text, **known | fields)


def note(count=1, days=1, by=""):
    at = DAY + timedelta(days=days)
    return Note(text="news", evidence={f"t{days}:{n}": at for n in range(count)}, by=by)


def after(facts, notes, *operations):
    return consolidated(facts, notes, Operations(operations=operations).operations)


def supersede(text="Lives in Berlin."):
    return {"op": "supersede", "fact": "a", "text": text, "notes": [1]}


def test_a_newer_fact_supersedes_an_older_whose_text_goes_to_history():
    [new] = after([fact("a", "Lives in Paris.")], [note()], supersede())
    assert new.wordings == ["Lives in Berlin.", "Lives in Paris."]
    assert (new.sources, new.first_seen, new.confirmations) == (("a:1", "t1:0"), DAY, 1)


def test_old_news_supersedes_nothing():
    facts = [fact("a", "Lives in Paris.")]
    assert after(facts, [note(days=-5)], supersede()) == facts


@pytest.mark.parametrize(
    "fields",
    [
        {"confirmations": 3},
        {"origin": "said"},
        {"origin": "owner"},
        {"shared": ("all",)},
        {"by": "x"},
    ],
)
def test_what_may_not_be_rewritten_gets_the_news_beside_it(fields):
    old = fact("a", "Lives in Paris.", **fields)
    dormant = {"op": "dormant", "fact": "a", "notes": [1]}
    kept, beside = after([old], [note(2)], supersede(), dormant)
    assert (kept, beside.text, beside.confirmations) == (old, "Lives in Berlin.", 2)


def test_a_settled_fact_yields_once_its_rival_has_as_much_evidence():
    merge = {"op": "merge", "facts": ["a", "b"], "text": "Berlin"}
    weak = [fact("a", "Paris", confirmations=3), fact("b", "Berlin", confirmations=2)]
    assert after(weak, [], merge) == weak
    old, new = after(weak, [note()], {"op": "confirm", "fact": "b", "notes": [1]}, merge)
    assert (old.status, new.wordings, new.confirmations) == ("dormant", ["Berlin", "Paris"], 3)


def test_only_an_unconfirmed_dreamed_fact_fades():
    facts = [fact("a", "x"), fact("b", "x", confirmations=2), fact("c", "x", origin="said")]
    later = DAY + timedelta(days=91)
    assert [faded(f, later).status for f in facts] == ["dormant", "active", "active"]
    assert faded(facts[0], DAY + timedelta(days=89)) == facts[0]


FACTS = [
    fact("hand", "one", origin="owner"),
    fact("said", "two", origin="said"),
    fact("sure", "three", confirmations=3),
    fact("a", "four"),
    fact("b", "five"),
]
ids = st.sampled_from([*(f.id for f in FACTS), "missing"])
operations = st.fixed_dictionaries(
    {
        "op": st.sampled_from(["add", "confirm", "supersede", "merge", "dormant"]),
        "fact": ids,
        "facts": st.lists(ids, min_size=2, max_size=3),
        "topic": st.just(""),
        "text": st.sampled_from(["one", "two", "four", "new"]),
        "notes": st.lists(st.integers(-1, 3), max_size=3),
    }
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(operations, max_size=6))
def test_no_operations_delete_a_fact_invent_a_source_or_reword_a_person(asked):
    notes = [note(days=1), note(days=2)]
    facts = {f.id: f for f in after(FACTS, notes, *asked)}
    real = {source for f in FACTS for source in f.sources} | {"t1:0", "t2:0"}
    assert all(f.sources and set(f.sources) <= real for f in facts.values())
    assert all(old.text in facts[old.id].wordings for old in FACTS)
    assert facts["hand"] == FACTS[0]
    assert (facts["said"].text, facts["said"].status) == ("two", "active")
