"""Text for people, written in both languages beside the code that says it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

Language = Literal["en", "zh"]

_HAN = re.compile(r"[\u4e00-\u9fff]")
_ENGLISH = re.compile(r"\b[A-Za-z']+ [A-Za-z']+ [A-Za-z']+\b")


@dataclass(frozen=True)
class Words:
    en: str
    zh: str

    def __getitem__(self, language: Language) -> str:
        return self.zh if language == "zh" else self.en

    def format(self, **values: object) -> Words:
        """Fill in both languages. A value that is itself Words follows the language."""

        def fill(language: Language) -> str:
            own = {k: v[language] if isinstance(v, Words) else v for k, v in values.items()}
            return self[language].format(**own)

        return Words(fill("en"), fill("zh"))


class Problem(Exception):
    """An expected failure, with a cause that a person can act on. Shown without a traceback."""

    def __init__(self, words: Words) -> None:
        super().__init__(words.en)
        self.words = words


def joined(lines: Iterable[Words]) -> Words | None:
    """One to a line, or None if there are none."""
    found = list(lines)
    whole = Words("\n".join(w.en for w in found), "\n".join(w.zh for w in found))
    return whole if found else None


def language_of(text: str) -> Language | None:
    """None where the text does not tell, as with "ok" or a file name."""
    if _HAN.search(text):
        return "zh"
    return "en" if _ENGLISH.search(text) else None


def age(span: timedelta) -> Words:
    minutes = int(span.total_seconds() // 60)
    if minutes < 120:
        return Words(f"{minutes} min", f"{minutes} 分钟")
    hours = minutes // 60
    if hours < 48:
        return Words(f"{hours} h", f"{hours} 小时")
    return Words(f"{hours // 24} days", f"{hours // 24} 天")
