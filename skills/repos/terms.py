"""Search terms for code: memory's stems and CJK pairs, with `camelCase` taken apart."""

import re
from functools import lru_cache

from memory.terms import fold, is_cjk, pairs, reduce

WORD = re.compile(r"(?:0[xX]|\\[xu])[0-9a-fA-F]+|([^\W\d]\w*)")  # a hex number gives no word
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def terms(text: str) -> set[str]:
    return set().union(*map(_of_word, set(WORD.findall(text))))


def overlap(these: set[str], those: set[str]) -> float:
    """The share of the first that is also in the second."""
    return len(these & those) / len(these) if these else 0


@lru_cache(maxsize=8192)
def _of_word(word: str) -> tuple[str, ...]:
    parts = _HUMP.sub("_", word[:200]).lower().split("_")
    return tuple(term for part in parts for term in _of_part(part))


@lru_cache(maxsize=32_768)  # names are countless, but their parts recur, and stemming is slow
def _of_part(part: str) -> tuple[str, ...]:
    runs = reduce(fold(part)).split()
    return tuple(term for run in runs for term in ((is_cjk(run) and pairs(run)) or [run]))
