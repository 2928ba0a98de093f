import re
from itertools import count, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it.token import Token

from brain.posts import Markdown, Plain
from channels.splitting import split
from tests.standins.feishu_cards import MARKDOWN


def cut(text, limit, kind=Markdown):
    pieces = [piece.text for piece in split(kind(text=text), lambda p: len(p.text) <= limit)]
    assert all(len(piece) <= limit for piece in pieces)
    return pieces


def test_a_short_text_is_measured_once():
    asked = []
    text = Markdown(text="hello")
    assert split(text, lambda piece: not asked.append(piece)) == [text]
    assert asked == [text]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("one two three\n\nfour\nfive six seven", "one two three\n\n"),
        ("one two three\nfour. five six seven", "one two three\n"),
        ("one two three. four five six seven", "one two three. "),
        ("one two three four fiveeeeeeeeeeee", "one two three four "),
        (
            "一二三四五六七八九十一二三四。五六七八九十一二三四五六七",
            "一二三四五六七八九十一二三四。",
        ),
    ],
)
def test_larger_boundaries_are_preferred(text, first):
    assert cut(text, 24)[0] == first


@pytest.mark.parametrize("mark", ["```", "~~~", "````"])
def test_a_code_block_is_closed_and_reopened(mark):
    lines = [f"    print({n})" for n in range(60)]
    pieces = cut("\n".join([f"{mark}py", *lines, mark]), 200)
    assert {(p.splitlines()[0], p.splitlines()[-1]) for p in pieces} == {(f"{mark}py", mark)}
    assert [line for piece in pieces for line in piece.splitlines()[1:-1]] == lines


def test_a_code_block_in_a_list_is_reopened_at_the_margin():
    body = "".join(f"    echo {n}\n" for n in range(30))
    pieces = cut(f"1.  Run:\n    ```sh\n{body}    ```\nDone.", 200)
    assert pieces[0].endswith("\n    ```")
    assert pieces[-1].startswith("```sh\necho ")
    assert pieces[-1].endswith("echo 29\n```\nDone.")


def test_a_table_repeats_its_header():
    header, rows = "| a | b |\n|---|--:|\n", [f"| {n} | 值 |\n" for n in range(50)]
    pieces = cut(header + "".join(rows), 120)
    assert all(piece.startswith(header) for piece in pieces)
    assert "".join(piece.removeprefix(header) for piece in pieces) == "".join(rows)


@pytest.mark.parametrize(
    "unit", ["👨‍👩‍👧‍👦", "🇨🇳", "👍🏽", "1️⃣", "e\u0301", "**a b** ", "`a b` ", "[a b](http://c.d) "]
)
@pytest.mark.parametrize("limit", [37, 50])
def test_emoji_and_inline_markup_stay_whole(unit, limit):
    assert not any(piece.replace(unit, "") for piece in cut(unit * 80, limit))


def test_limits_other_than_length_are_kept():
    text = Markdown(text="| a |\n|---|\n| 1 |\n\n" * 9)
    pieces = split(text, lambda piece: piece.text.count("|---|") <= 2)
    assert [piece.text.count("| a |\n|---|\n| 1 |") for piece in pieces] == [2, 2, 2, 2, 1]


BITS = [
    "word",
    "字",
    " ",
    "\n",
    "\n\n",
    "```",
    "```py\n",
    "|a|\n|-|\n",
    "|",
    "**",
    "`",
    "👍🏽",
    "- ",
]
texts = st.lists(st.sampled_from(BITS), max_size=120).map("".join)


@given(texts, st.integers(5, 80))
def test_plain_text_is_only_cut(text, limit):
    assert "".join("".join(cut(text, limit, Plain)).split()) == "".join(text.split())


@given(texts, st.integers(30, 80))
def test_markdown_loses_nothing(text, limit):
    kept = iter("".join(cut(text, limit)))
    assert all(char in kept for char in re.sub(r"\s", "", text))


BLOCKS = {
    "{}\n\n": "{} ",
    "```py\n{}```\n\n": "{}\n",
    "- item\n  ~~~\n{}  ~~~\n\n": "  {}\n",
    "|a|\n|-|\n{}\n": "|{}|\n",
}


@given(st.lists(st.tuples(st.sampled_from(list(BLOCKS)), st.integers(1, 30))), st.integers(40, 200))
def test_each_word_is_shown_once_and_stays_prose_code_or_a_cell(blocks, limit):
    def words(markdown):
        return [
            (word, token.type, before.type == "td_open")
            for before, token in pairwise([Token("", "", 0), *MARKDOWN.parse(markdown)])
            for word in re.findall(r"w\d+", token.content)
        ]

    numbers = count()
    text = "".join(
        block.format("".join(BLOCKS[block].format(f"w{next(numbers)}") for _ in range(size)))
        for block, size in blocks
    )
    assert [word for piece in cut(text, limit) for word in words(piece)] == words(text)


@pytest.mark.parametrize("unit", ["word ", "字", "*a [", "|", "```\nx\n", "| a |\n|---|\n"])
def test_the_work_grows_with_the_text(unit):
    text, measured = unit * (100_000 // len(unit)), []
    split(Markdown(text=text), lambda p: measured.append(len(p.text)) or len(p.text) <= 4096)
    assert sum(measured) < 20 * len(text)


def test_a_long_run_of_tildes_is_not_scanned_again_for_each():
    assert "".join(cut("~" * 500_000, 100_000)) == "~" * 500_000
