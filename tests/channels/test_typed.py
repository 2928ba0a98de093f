import pytest
from hypothesis import given
from hypothesis import strategies as st

from brain.posts import Card, Code, Plain
from channels import typed
from channels.pieces import shortened
from channels.platform import CARD_CHARS


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Yes.", ("once", "")),
        ("ＯＫ", ("once", "")),
        ("同意！", ("once", "")),
        ("always", ("always", "")),
        ("本次对话", ("conversation", "")),
        ("No", ("deny", "")),
        ("no, use git instead", ("deny", "use git instead")),
        ("拒绝：太危险了", ("deny", "太危险了")),
        ("deny too risky", ("deny", "too risky")),
        ("no problem", None),
        ("yes, but only the logs", None),
        ("yes?", None),
        ("yes" + " " * 200 + "but only the logs", None),
        ("不错", None),
        ("", None),
    ],
)
def test_answers(text, answer):
    assert typed.answer(text) == answer


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("/NEW", ("new", "")),
        ("／model　strong ", ("model", "strong")),
        ("/deny a\nb", ("deny", "a\nb")),
        ("/etc/hosts is wrong", None),
        ("see /help", None),
    ],
)
def test_commands(text, command):
    assert typed.command(text) == command


@given(st.text(min_size=1).filter(lambda text: any(c.isalnum() for c in text)))
def test_a_yes_with_more_words_allows_nothing(more):
    assert typed.answer(f"yes {more}") is None


@given(st.lists(st.integers(1, 5000), max_size=60))
def test_a_shortened_card_fits_and_keeps_its_short_parts(lengths):
    parts = (Plain(text="why it asks"), *(Code(text="x" * n) for n in lengths))
    short = shortened(Card(id="c", kind="k", title="t", parts=parts), "en")
    assert len(short.text) <= CARD_CHARS
    assert short.parts[0].text == "why it asks"
