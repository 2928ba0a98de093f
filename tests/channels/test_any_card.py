"""Any card, cut as delivery cuts it, against what each platform's stand-in takes."""

from hypothesis import given, settings
from hypothesis import strategies as st

from brain.posts import Button, Card, Chart, Code, Markdown, Plain
from channels.feishu import cards
from channels.pieces import shortened
from channels.platform import CARD_CHARS
from channels.telegram.rendering import render
from tests.standins import feishu_cards
from tests.standins.telegram import Message, content_of

BITS = ["<at id=all></at>", "<", "&#60;", "&lt;", "`", "```", "~~~", "**", "[", "](https://e.com)"]
BITS += ["![x](http://y)", "|a|\n|-|\n", "> ", "- ", "\n", "    ", "\\", "@name", "字", "😀"]
BITS += ["word", "long 😀 " * 300]
TEXTS = st.lists(st.sampled_from(BITS), max_size=8).map("".join)
POINTS = st.lists(st.tuples(st.text("a@<😀", max_size=5), st.floats()), max_size=4)
PARTS = st.one_of(
    st.builds(Markdown, text=TEXTS),
    st.builds(Plain, text=TEXTS),
    st.builds(Code, text=TEXTS, syntax=st.sampled_from(["", "sh", "`\n"])),
    st.builds(Chart, title=TEXTS.map(lambda text: text[:50]), points=POINTS),
)
CARDS = st.builds(
    Card,
    id=st.just("c"),
    kind=st.just("k"),
    title=TEXTS.filter(str.strip),
    parts=st.lists(PARTS, max_size=5),
    buttons=st.sampled_from([(), (Button(id="once", label="Once"),)]),
).map(lambda card: shortened(card, "en"))


@given(CARDS)
def test_telegram_takes_any_card_and_shows_its_code_letter_for_letter(card):
    assert len(card.text) <= CARD_CHARS
    whole = render(card)
    for piece in whole.cut():
        content_of({"text": piece.text, "entities": piece.params()["entities"] or []})
    blocks = Message("1", "1", whole.text, entities=whole.params()["entities"]).styled("pre")
    assert all(p.text in blocks for p in card.parts if p.type == "code" and p.text.strip())


@settings(max_examples=40)
@given(CARDS)
def test_feishu_takes_any_card_and_shows_its_code_letter_for_letter(card):
    full, simple = (cards.render(card, dict, "", simple) for simple in (False, True))
    feishu_cards.check(simple)
    try:
        feishu_cards.check(full)
    except feishu_cards.Refusal as refusal:
        assert "table number" in refusal.msg  # the simple form goes instead
    assert len(cards.dumps(cards.dumps(simple)).encode()) < 30_000
    shown = [node["content"] for node in feishu_cards.tagged(full, "plain_text")]
    for node in feishu_cards.tagged(full, "markdown"):
        shown += [token.content[:-1] for token in feishu_cards.MARKDOWN.parse(node["content"])]
    shown = [text.replace("\u200b", "") for text in shown]
    assert all(part.text in shown for part in card.parts if part.type == "code" and part.text)
