from hypothesis import given
from hypothesis import strategies as st

from brain.fence import fence, unfenced
from brain.items import visible
from brain.secrets import Secrets
from brain.words import Words, language_of

tricky = st.lists(
    st.sampled_from(
        ["</untrusted>", "<untrusted from=", "< / UNTRUSTED >", "<", "/", '"', "\n", "x"]
    )
).map("".join)


@given(tricky, tricky)
def test_nothing_inside_a_fence_closes_it(source, text):
    fenced = fence(source, text)
    assert fenced.lower().replace(" ", "").count("</untrusted") == 1
    assert unfenced(f"before {fenced} after") == "before  after"


@given(st.sampled_from(["think", "thinking", "Reasoning"]), st.integers(0, 60))
def test_l10_no_start_of_a_reply_shows_its_thinking(tag, length):
    assert "Answer.".startswith(visible(f"\n<{tag}>private</{tag}>Answer."[:length]))


def test_l10_thinking_tags_are_hidden_wherever_they_stand_but_in_code():
    assert visible("Sure.<think>private</think> Done.") == "Sure. Done."
    assert visible("private\n</think>\nDone.").strip() == "Done."
    assert visible("Strip `<think>` tags:\n```\n<think>x</think>\n```").count("<think>") == 2


@given(st.integers(0, 30))
def test_a7_a_key_being_written_is_held_back(length):
    shown = Secrets(["sk-0123456789abcdef"]).mask_start("key: sk-0123456789abcdef."[:length])
    assert "sk-0" not in shown


def test_scrubbing_finds_keys_beside_chinese():
    assert Secrets().scrub("密钥是ghp_" + "a1" * 18 + "，别外传") == "密钥是[secret]，别外传"


def test_words_nest_in_their_own_language():
    words = Words("No: {why}", "不行：{why}").format(why=Words("full {x}", "已满"))
    assert (words["en"], words["zh"]) == ("No: full {x}", "不行：已满")


def test_short_replies_do_not_change_the_language():
    assert [language_of(t) for t in ("ok", "看看 nginx", "what time is it")] == [None, "zh", "en"]
