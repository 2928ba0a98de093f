"""What a model is told of the skills: a list of bounded size, and a search for the rest."""

import math
import re
from collections import Counter
from collections.abc import Collection

from skills.library.skill import Skill

LINE_CHARS = 250
BRIEF_BYTES = 6_000  # about 1,500 tokens, in any language
MATCHES = 10

_TERM = re.compile(r"[a-z\d]+|(?=([\u3400-\u9fff]{2}))")


def brief(skills: Collection[Skill]) -> str:
    """Descriptions grow shorter before any skill is left out."""
    for chars in LINE_CHARS, 80:
        lines, room = [], BRIEF_BYTES
        for skill in skills:
            if (room := room - len((line := _line(skill, chars)).encode()) - 1) < 0:
                break
            lines.append(line)
        else:
            return "\n".join(lines)
    more = f"{len(skills) - len(lines)} more: search with the skill tool before a specialised task."
    return "\n".join([*lines, more])


def search(skills: Collection[Skill], query: str) -> list[str]:
    """Rare words count most, and a word of the name counts twice."""
    wanted = _terms(query)
    hits = {skill: wanted & _terms(f"{skill.name} {skill.description}") for skill in skills}
    spread = Counter(term for terms in hits.values() for term in terms)

    def score(skill: Skill) -> float:
        terms = [*hits[skill], *(wanted & _terms(skill.name))]
        return sum(math.log(1 + len(skills) / spread[term]) for term in terms)

    best = sorted((skill for skill in skills if hits[skill]), key=score, reverse=True)
    return [_line(skill, LINE_CHARS) for skill in best[:MATCHES]]


def _line(skill: Skill, chars: int) -> str:
    return f"{skill.name}: {skill.description[:chars]}{'…' * (len(skill.description) > chars)}"


def _terms(text: str) -> set[str]:
    """The start of each word, which stands in for its stem, and each pair of Chinese characters."""
    words = (found[1] or found[0] for found in _TERM.finditer(text.casefold()))
    return {word.removesuffix("s")[:6] if word.isalpha() else word for word in words}
