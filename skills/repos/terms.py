"""Search terms for code: memory's stems and CJK pairs, with `camelCase` taken apart."""

import re
from functools import lru_cache

from memory.terms import fold, is_cjk, pairs, reduce

WORD = re.compile(r"[^\W\d]\w*")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def terms(text: str) -> set[str]:
    return set().union(*map(_of_word, set(WORD.findall(text))))


def overlap(these: set[str], those: set[str]) -> float:
    """The share of the first that is also in the second."""
    return len(these & those) / len(these) if these else 0


@lru_cache(maxsize=16_384)
def _of_word(word: str) -> tuple[str, ...]:
    parts = reduce(fold(_HUMP.sub(" ", word[:200]))).split()
    return tuple(t for part in parts for t in ((is_cjk(part) and pairs(part)) or [part]))
