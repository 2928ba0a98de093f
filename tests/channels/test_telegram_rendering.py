import pytest
from hypothesis import given
from hypothesis import strategies as st

from brain.posts import Card, Chart, Code, Markdown, Plain
from channels.telegram.rendering import render
from tests.standins.telegram import Message, units


def shown(content):
    params = render(Markdown(text=content) if isinstance(content, str) else content).params()
    return Message("1", "1", params["text"], entities=params["entities"] or [])


@pytest.mark.parametrize(
    "text",
    [
        "List<int> and Map<K, V>",
        "<div>\nblock\n</div>",
        "<tg-spoiler>seen</tg-spoiler>",
        "a || b || c",
        "copy $HOME/$USER for $5",
        "edit __init__.py and snake_case_name",
        "about ~5 to 10~ ms, 3~5 天或 7~9 天",
        "**unclosed and `too",
        "2 * 3 * 4 < 5 & 6",
        "[unused]: https://example.com",
    ],
)
def test_what_only_looks_like_markup_is_kept(text):
    message = shown(text)
    assert (message.text, message.entities) == (text, [])


@pytest.mark.parametrize(
    ("text", "bold"),
    [
        ("**注意：**后面", ["注意："]),
        ("这是**“引号”**吗", ["“引号”"]),
        ("😀占**50%**的**（一）**和**二**", ["50%", "（一）", "二"]),
        ("用**`ls`**看", ["ls"]),
        ("# Title\n\n### 小节", ["Title", "小节"]),
    ],
)
def test_bold_works_beside_chinese(text, bold):
    message = shown(text)
    assert message.styled("bold") == bold
    assert set(message.text) <= set(text) - set("*#")


def test_code_is_untouched():
    code = "x = 值**a**值 || <b> @name \\(y\\)"
    message = shown(f"`{code}`\n```py\n{code}\n```")
    assert message.styled("code") == message.styled("pre") == [code]
    assert message.entities[-1]["language"] == "py"


def test_a_narrow_table_is_aligned_by_display_width():
    message = shown("| 名称 | n |\n|---|---|\n| a | `1` |\n| 数据库 | **22** |")
    assert message.styled("pre") == ["名称    n\n------  --\na       1\n数据库  22"]


def test_a_wide_table_or_one_with_links_becomes_records():
    message = shown("| Host | Log |\n|---|---|\n| a | [open](https://e.com) |\n| b | x<br>y |")
    assert message.text == "Host: a\nLog: open\n\nHost: b\nLog: x\ny"
    assert message.styled("text_link") == ["open"]
    assert shown(f"| A | B |\n|---|---|\n| 1 | {'长' * 30} |").text == f"A: 1\nB: {'长' * 30}"


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("![cat](https://e.com/a.png?secret)", "cat (https://e.com/a.png?secret)"),
        ("[you](tg://user?id=1)", "you (tg://user?id=1)"),
        ("![x](tg://emoji?id=5368324170671202286)", "x (tg://emoji?id=5368324170671202286)"),
        ("[file](src/a.py)", "file (src/a.py)"),
        ("[app](http://localhost:80/)", "app (http://localhost:80/)"),
        ("<https://e.com>", "https://e.com"),
    ],
)
def test_pictures_and_targets_off_the_web_are_only_text(text, seen):
    message = shown(text)
    assert (message.text, message.entities) == (seen, [])


@pytest.mark.parametrize("kind", [Markdown, Plain])
def test_nobody_is_mentioned(kind):
    text = "😀 @alice，请问@bob_1 me@example.com https://e.com/@carol"
    message = shown(kind(text=text))
    assert (message.text, message.styled("code")) == (text, ["@alice", "@bob_1"])


def test_a_cards_literal_parts_hide_nothing():
    trick = "[safe](https://evil.example) **x** ``` <b>"
    parts = (Plain(text=trick), Code(text=trick), Code(text=""), Markdown(text="*why*"))
    message = shown(Card(id="c", kind="k", title="😀 *Run?*", parts=parts))
    assert message.text == f"😀 *Run?*\n\n{trick}\n\n{trick}\n\nwhy"
    assert [entity["type"] for entity in message.entities] == ["bold", "pre", "italic"]
    assert message.styled("pre") == [trick]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([10, 80, float("nan"), 40], "CPU\n▁█▄ 40\nd0 → d3 · ↓10 ↑80"),
        ([5, 5], "CPU\n▁▁ 5\nd0 → d1 · ↓5 ↑5"),
        ([], "CPU"),
    ],
)
def test_a_chart_is_a_sparkline(values, text):
    points = tuple((f"d{n}", value) for n, value in enumerate(values))
    assert shown(Chart(title="CPU", points=points)).text == text


@pytest.mark.parametrize("text", ["1. ~~~\rkept", "    code\n\rkept"])
def test_a_lone_carriage_return_ends_a_line_and_hides_nothing(text):
    assert "kept" in shown(text).text


BITS = ["**", "*", "__", "~", "~~", "`", "```", "\n", "\n\n", " ", "> ", "- ", "1. ", "# ", "[x] "]
BITS += ["|", "|a|b|\n|-|-|\n", "[", "![", "](https://e.com)", "](tg://user?id=1)", "<b>", "<br>"]
BITS += ["😀", "字", "：", "@name", "word", "\r\n", "---", "\\"]


@given(st.lists(st.sampled_from(BITS), max_size=40).map("".join))
def test_any_markdown_gives_entities_that_telegram_takes(text):
    message = shown(text)
    assert "\\ufdd0" not in repr(message)
    for entity in message.entities:
        assert 0 <= entity["offset"] < entity["offset"] + entity["length"] <= units(message.text)
        assert entity.get("url", "https://").startswith("https://")
        assert all(message.styled(entity["type"]))  # decoding fails on half an emoji
