"""Turns text into terms: stems for spaced scripts, characters and their pairs for CJK.

No dictionary is needed to index, so a word that jieba would miscut is still found.
"""

import re
import sqlite3
import threading
import unicodedata
from functools import cache, lru_cache

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
RUNS = re.compile(rf"([{CJK}]+)|([^\W_{CJK}]+)")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STOP = word_set("""
a about after again all also am an and any are as at be because been before being both but by can
could d did didn do does doesn doing don done during each for from had has have having he her here
hers him his how i if in into is isn it its just kind likely ll m many me might more most much my no
nor not of off on once only or other our out over please re s she should so some such t than that
the their them then there these they this those through to too type up us ve very was wasn we were
what when where which while who whom whose why will with would you your yours
的 了 着 过 是 在 和 与 及 或 也 都 就 还 又 被 把 对 向 从 为 给 于 之 其 这 那 我 你 您 他 她 它
们 吗 呢 吧 啊 呀 嘛 哦 有 个 中 时 后 前 上 下 到 并 而 等 谁 哪 几 不 没 很 要 会 能 请 帮 说 做
我们 你们 他们 什么 怎么 怎样 怎么样 如何 为什么 哪个 哪些 哪里 哪儿 哪位 哪种 哪天 多少 是否 这个
那个 这些 那些 这次 那次 一个 一下 一次 以及 为了 关于 因为 所以 但是 可以 没有 进行 具体 主要 时候
期间 东西 自己 记得 是不是 有没有
""")

# Porter's rules know nothing of these.
_IRREGULAR = word_set("""
ate:eat became:become began:begin bought:buy broke:break broken:break brought:bring built:build
came:come caught:catch children:child chose:choose chosen:choose drew:draw driven:drive drove:drive
felt:feel flew:fly forgot:forget found:find gave:give given:give gone:go got:get grew:grow
heard:hear held:hold kept:keep knew:know lost:lose made:make men:man met:meet paid:pay ran:run
said:say sang:sing saw:see seen:see sent:send slept:sleep sold:sell spent:spend spoke:speak
taken:take taught:teach thought:think told:tell took:take went:go women:woman won:win wore:wear
written:write wrote:write
""")
_PLAIN = dict(pair.split(":") for pair in _IRREGULAR)
_stemming = threading.Lock()


def fold(text: str) -> str:
    """Letter case and full-width forms make no difference."""
    return unicodedata.normalize("NFKC", text).casefold()


def reduce(folded: str) -> str:
    """Stems and CJK runs, each between spaces. A term is found in it by `needle`."""
    kept = (run or stem(word) for run, word in RUNS.findall(folded) if word not in STOP)
    return f" {' '.join(kept)} "


def needle(term: str) -> str:
    return term if is_cjk(term) else f" {term} "


def terms_of(reduced: str) -> set[str]:
    found: set[str] = set()
    for part in reduced.split():
        found.update((*part, *pairs(part)) if is_cjk(part) else (part,))
    return found


def terms(text: str) -> set[str]:
    return terms_of(reduce(fold(text)))


def grounding(claim: str, evidence: str) -> float:
    """The share of a claim's terms that the evidence holds. Numbers may have been worked out."""
    claimed = {term for term in terms(claim) if not term.isdigit()}
    return len(claimed & terms(evidence)) / (len(claimed) or 1)


def pairs(run: str) -> list[str]:
    return list(map(str.__add__, run, run[1:], strict=False))


def is_cjk(term: str) -> bool:
    return not term.isascii() and bool((run := RUNS.match(term)) and run[1])


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    if not word.isalpha():
        return word[:64]
    with _stemming:
        porter = _porter()
        porter.execute("insert into word values (?)", [_PLAIN.get(word, word[:64])])
        found = porter.execute("select term from stems").fetchone()
        porter.rollback()
    return str(found[0]) if found else word


@cache
def _porter() -> sqlite3.Connection:
    """SQLite has a stemmer, which also drops accents, but lends it only to a table."""
    porter = sqlite3.connect(":memory:", check_same_thread=False)
    porter.execute("create virtual table word using fts5(text, content='', tokenize=porter)")
    porter.execute("create virtual table stems using fts5vocab(word, row)")
    return porter
