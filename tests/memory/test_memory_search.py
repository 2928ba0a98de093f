import zlib
from datetime import UTC, date

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from brain.people import OWNER_SCOPE as OWNER
from memory.recall import Recall
from memory.segmenter import TOTAL, cut
from memory.settings import MemorySettings
from memory.terms import is_cjk

NOISE = ("the weather is mild", "明天去超市买菜", "a good day for a walk", "你好，今天天气不错")


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("评审", "周五开评审会"),
        ("猫", "我家的小猫叫团子"),
        ("臺北", "下週去臺北開會"),
        ("k8s 集群", "把K8s集群升级了"),
        ("ＧＰＴ－４ｏ", "试试gpt-4o模型"),
        ("cafe", "Met at the Café"),
        ("who was buying running shoes", "She bought shoes to run in"),
        ("8080", "端口是8080。"),
        ("会", "周五开评审会"),
        ("東京タワー", "東京タワーに行った"),
        ("пароль", "Мой ПАРОЛЬ дома"),
        ("May", "May joins the team"),
        ("2026-05-08", "牙医约在5月8号"),
    ],
)
def test_m2_short_and_mixed_queries_match(say, find, query, text):
    say(*NOISE, text)
    assert find(query)[0] == text


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text() | st.text('"*-:()^ ORNEAT年月日上周前一十0129/'))
def test_any_text_is_a_query(say, find, recall, query):
    say("OR NEAR 上周 10")
    assert len(find(query, limit=2)) <= 2
    assert len(recall.unasked(OWNER, query)) <= 3


def test_nothing_is_found_for_words_that_nothing_holds(say, find):
    say(*NOISE)
    assert find("zeppelin") == find("") == []


@pytest.mark.filterwarnings("ignore")
def test_words_are_cut_as_with_the_whole_dictionary():
    import jieba

    whole = jieba.Tokenizer()
    whole.FREQ, whole.total = whole.gen_pfdict(whole.get_dict_file())
    whole.initialized = True
    words = [word for word, count in whole.FREQ.items() if count and all(map(is_cjk, word))]
    for run in "あ㐀한𠀀一", "吉林高富帅龢", "".join(words[::211]):
        assert cut(run) == whole.lcut(run, HMM=False)
    assert whole.total == TOTAL and jieba.finalseg.cut
    assert cut("我来到北京清华大学") == ["我", "来到", "北京", "清华大学"]
    assert cut("南京市长江大桥") == ["南京市", "长江大桥"]


def test_an_answer_is_found_by_its_question(say, find):
    say(*NOISE)
    say("Which database did you pick for billing?", thread="t", speaker="Ann")
    say("Postgres, in the end.", thread="t", speaker="Bo")
    assert "Postgres, in the end." in find("billing database", limit=2)


def test_a_named_speaker_comes_first(say, find):
    say("I adopted a dog", speaker="Ann"), say("I adopted a parrot", speaker="Bo")
    assert find("what did Ann adopt?")[0] == "I adopted a dog"
    assert find("what did bo adopt?")[0] == "I adopted a parrot"


@pytest.mark.parametrize(
    ("query", "days_ago"),
    [("backup yesterday", 1), ("上周三的 backup", 7), ("backup in January", 50), ("2月9日", 30)],
)
def test_a_date_in_the_query_picks_its_day(say, find, query, days_ago):
    for days in 0, 1, 7, 30, 50, 200:
        say(f"backup number{days}", days_ago=days)
    assert find(query)[0] == f"backup number{days_ago}"


def test_a_range_of_days_is_in_the_owners_zone(say, recall):
    for hours in 34, 33, 9.1, 9:
        say(f"{hours} hours ago", days_ago=hours / 24)
    found = recall.between(OWNER, date(2026, 3, 10), date(2026, 3, 10))
    assert [record.text for record in found] == ["33 hours ago", "9.1 hours ago"]


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        (
            "My desk is on floor 3",
            "My desk is on floor 7 now, after the move",
            "which floor is my desk",
        ),
        ("周会在周三下午", "周会改到周四下午了", "周会什么时候"),
        ("我住在北京", "我现在住在上海", "我住在哪里"),
        ("The staging port is 8080", "Correction: the staging port is 9090", "staging port"),
    ],
)
@pytest.mark.parametrize("kind", ["message", "fact"])
def test_a_correction_beats_what_it_corrects(store, say, find, old, new, query, kind):
    say(*NOISE)
    for text, days in (old, 401), (new, 400):
        say(text, days_ago=days) if kind == "message" else store.remember(OWNER, text)
    assert find(query)[:2] == [new, old]
    assert find(query, limit=1) == [new]


def test_chat_cannot_crowd_out_a_fact(store, say, find):
    store.remember(OWNER, "Deploys need a ticket")
    say(*(f"deploy ticket rules, take{n} of{n}" for n in range(500)), thread="t")
    assert "Deploys need a ticket" in find("deploy ticket rules yesterday", limit=3)


def test_repeats_give_way_to_something_new(say, find):
    say(
        *NOISE, *["disk full on the web server"] * 30, "the web server disk was replaced in the end"
    )
    assert "the web server disk was replaced in the end" in find("web server disk full", limit=3)


def test_what_was_used_wins_a_tie(say, find):
    say("printer upstairs"), say("printer basement")
    find("upstairs", used=True)
    assert find("printer")[0] == "printer upstairs"


@pytest.mark.parametrize(
    "message",
    [
        "hi",
        "Thanks a lot!",
        "good day",
        "你好",
        "好的，谢谢",
        "哈哈哈",
        "👍",
        "fix the mild typo in it",
    ],
)
def test_small_talk_and_chance_matches_recall_nothing(say, recall, message):
    say(*NOISE, "hi there", "thanks a lot", "好的，谢谢你", "哈哈哈哈")
    assert recall.unasked(OWNER, message) == []


@pytest.mark.parametrize(
    ("message", "fact"),
    [
        ("Find me a snack, and mind what I'm allergic to", "I am allergic to peanuts"),
        ("帮我订个餐厅，注意我过敏的东西", "我对花生过敏"),
        ("我的猫叫什么？", "我的猫叫团子"),
        ("when is my wife's birthday?", "My wife's birthday is on 3 May"),
    ],
)
def test_a_fact_is_recalled_unasked_until_it_is_in_context(store, say, recall, message, fact):
    say(*NOISE, message)
    store.remember(OWNER, "My car is blue"), store.remember(OWNER, fact)
    hits = recall.unasked(OWNER, message)
    assert [hit.record.text for hit in hits] == [fact]
    assert recall.unasked(OWNER, message, known={hits[0].record.id}) == []


def test_what_is_recalled_unasked_fits_its_budget(say, recall):
    say(*(f"{f'filler{n} ' * 300}the vault password hint{f' more{n}' * 300}" for n in range(9)))
    texts = [hit.record.text for hit in recall.unasked(OWNER, "vault password hint?")]
    assert ["vault password" in text for text in texts] == [True] * 3
    assert sum(map(len, texts)) <= MemorySettings().recall_chars


def tiny_model(text):
    """A vector for each word, where "puppy" means "dog"."""
    seeds = [zlib.crc32(word.encode()) for word in text.replace("puppy", "dog").split()]
    return np.array([np.random.default_rng(s).normal(size=256) for s in seeds], dtype=np.float32)


def test_embeddings_find_other_words_and_keep_to_the_scope(store, say):
    say("dog barks", "rain falls"), say("dog secret", scope="dm-test-3")
    recall = Recall(store, UTC, MemorySettings(), encode=tiny_model)
    assert recall.search(OWNER, "puppy") == []
    recall.embeddings.load()
    assert (recall.embed(), recall.embed()) == (3, 0)
    assert [hit.record.text for hit in recall.search(OWNER, "puppy")] == ["dog barks"]


def test_search_goes_on_when_embeddings_fail(store, say):
    def broken(text):
        raise RuntimeError("no memory left")

    say("dog barks")
    recall = Recall(store, UTC, MemorySettings(), encode=broken)
    recall.embeddings.load()
    assert [hit.record.text for hit in recall.search(OWNER, "dog")] == ["dog barks"]
    assert "no memory left" in recall.embeddings.status().en
