"""Cuts Chinese into words with jieba, whose dictionary stays on disk.

Loaded whole it takes a second and 70 MB. It is ordered by first character, so the few entries
that a sentence needs are found by bisection.
"""

import mmap
import sys
import warnings
from bisect import bisect_left
from types import ModuleType

# HMM=False needs none of finalseg's tables, which are nearly all that the import costs.
# Whoever else imports jieba afterwards gets a whole one.
_unneeded = {"jieba.finalseg": ModuleType("finalseg"), "pkg_resources": None}
_hidden = {name: stand_in for name, stand_in in _unneeded.items() if name not in sys.modules}
sys.modules.update(_hidden)  # type: ignore[arg-type]  # None fails an import
try:
    with warnings.catch_warnings(action="ignore"):  # its regular expressions predate Python 3.12
        import jieba
finally:
    for _name in [*_hidden, *["jieba"] * ("jieba.finalseg" in _hidden)]:
        sys.modules.pop(_name, None)

TOTAL = 60_101_967  # of the dictionary's counts
_starts: dict[int, int] = {}  # where the entries of a first character begin


def cut(run: str) -> list[str]:
    tokenizer = jieba.Tokenizer()
    tokenizer.initialized, tokenizer.total = True, TOTAL
    with jieba.get_dict_file() as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as words:
        for at, code in enumerate(map(ord, run)):
            low, high = _start(words, code), _start(words, code + 1) + 100
            for end in range(at + 1, len(run) + 1):
                entry = f"\n{run[at:end]}".encode()
                if (low := words.find(entry, low, high)) < 0:
                    break
                whole = words.find(entry + b" ", low, high)
                count = words[whole : whole + 100].split()[1] if whole >= 0 else 0  # 0: a prefix
                tokenizer.FREQ[run[at:end]] = int(count)
    return list(tokenizer.cut(run, HMM=False))


def _start(words: mmap.mmap, code: int) -> int:
    def first_character(at: int) -> bytes:
        line = words.find(b"\n", at) + 1
        return words[line : line + 3] or b"\xff"

    if code not in _starts:
        ordered = words.find("\n一 ".encode())  # a few words with Latin letters come before
        wanted = chr(code).encode()
        _starts[code] = bisect_left(range(len(words)), wanted, ordered, key=first_character)
    return _starts[code]
