"""Reads a question: which terms, which days and which people it asks about."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from memory.dates import Span, day_term, find_dates
from memory.segmenter import cut
from memory.terms import RUNS, STOP, fold, pairs, stem, word_set

MAX_CHARS = 1000
MAX_SPANS = 6
MAIN_SPEAKER = 0.2  # with this share of the talk, a name says who spoke and not what about
LONE_CHARACTER, ACROSS_WORDS, INSIDE_A_WORD = 0.6, 0.4, 0.2

_ASKS_WHEN = re.compile(
    r"\b(when|how long|what (day|date|month|year))\b|什么时候|哪一?天|多久|几号"
)
_WEEKDAY = re.compile(
    r"(?:周|星期|礼拜)[一二三四五六日天]|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day"
)
_CHATTER = STOP | word_set("""
afternoon ah alright awesome bye cheers cool day evening fine go going good goodbye got great haha
hello hey hi hmm later lol lot morning nice night nope now oh ok okay perfect right see sorry sounds
sure thank thanks thx today well welcome wow yeah yep yes continue ahead
你好 您好 早上好 晚上好 下午好 早安 晚安 早上 晚上 下午 早 好 好的 好吧 好好 行 嗯 嗯嗯 哈 哈哈
哈哈哈 哈哈哈哈 呵呵 嘿 嗨 喽 啦 哇 谢 谢谢 谢谢你 多谢 感谢 辛苦 收到 明白 知道 了解 再见 拜拜
不错 太 棒 太棒了 太好了 真 真棒 厉害 没事 没关系 问题 继续 今天 最近 在吗 好啊 对不起
""")


@dataclass(frozen=True)
class Query:
    text: str  # without its dates and main speakers
    terms: Mapping[str, float]  # what to look for, and how much each counts
    words: Mapping[str, float]  # the terms that make up whole words; each word adds up to one
    spans: Sequence[Span]
    speakers: Mapping[str, float]  # those named, and their shares of the records
    main_speakers: frozenset[str]
    asks_when: bool
    small_talk: bool


def read_query(
    text: str, today: date, years: Sequence[int], speakers: Mapping[str, float]
) -> Query:
    """`speakers` has each folded name's share of the records."""
    folded = fold(text[:MAX_CHARS])
    spans, rest = find_dates(folded, today, years)
    named = {name for name in speakers if name in rest and _name(name).search(rest)}
    main = {name for name in named if speakers[name] >= MAIN_SPEAKER}
    bare = rest
    for name in main:
        bare = _name(name).sub(" ", bare)
    terms, words, said = _weigh(bare)
    if not words:
        terms, words, said = _weigh(rest)
    if not words and not spans:  # all stop words, yet Chinese ones are in the index
        terms = {pair: 1.0 for run, _ in RUNS.findall(rest) for pair in pairs(run) or run}
    # A weekday is also a word: "the review is on Friday" was said on another day.
    terms = _weigh(" ".join(_WEEKDAY.findall(folded)))[0] | terms
    for first, last in spans:
        if first == last:
            terms[day_term(first.month, first.day)] = 1.0
    return Query(
        " ".join(bare.split()),
        terms,
        words,
        sorted(set(spans), reverse=True)[:MAX_SPANS],
        {name: speakers[name] for name in named},
        frozenset(main),
        bool(_ASKS_WHEN.search(folded)),
        said <= _CHATTER,
    )


def _name(name: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?<![a-z0-9]){re.escape(name)}(?![a-z])" if name.isascii() else re.escape(name)
    )


def _weigh(text: str) -> tuple[dict[str, float], dict[str, float], set[str]]:
    terms: dict[str, float] = {}
    words: dict[str, float] = {}
    said: set[str] = set()
    for run, spaced in RUNS.findall(text):
        previous = ""
        for word in cut(run) if run else [spaced]:
            said.add(word)
            if word in STOP:
                previous = ""
                continue
            if spaced:
                terms[stem(word)] = words[stem(word)] = 1.0
                continue
            if previous:
                terms.setdefault(previous[-1] + word[0], ACROSS_WORDS)
            if len(word) == 1:
                terms[word] = words[word] = LONE_CHARACTER
            for pair in pairs(word):
                terms[pair], words[pair] = 1.0, 1 / (len(word) - 1)
            for character in word:
                terms.setdefault(character, INSIDE_A_WORD)
            previous = word
    return terms, words, said
