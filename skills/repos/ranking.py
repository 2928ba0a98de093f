"""Ranks a repository's symbols for a query in English or Chinese."""

import heapq
import math
import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from memory.terms import fold
from skills.repos.index import Entry, Index
from skills.repos.layout import is_foreign, is_test
from skills.repos.terms import WORD, terms

MAX_IDEAS = 24
NAME, OWNER, PATH, ABOUT, BODY = 3.0, 1.6, 1.8, 1.4, 0.9  # what a term is worth in each place
FLOOR = 0.2  # of the best score; below it is noise

_COMPOUND = re.compile(r"_|.[A-Z][a-z]|[a-z][A-Z]")  # a name that is no word of a sentence
_WHERE = re.compile(r"(?i)^\s*where(?: is|'s) (?:the )?(.+?) (?:defined|implemented)\W*$")

Idea = frozenset[str]  # terms of which any one will do


class Ranked(NamedTuple):
    score: float
    path: str
    entry: Entry


def ideas_in(query: str) -> set[Idea]:
    """Code is mostly named in English, so a Chinese word also stands for its English ones."""
    if query.isascii():
        return {frozenset([term]) for term in terms(query)}
    glossary = _glossary()
    known = re.compile("|".join(sorted(glossary, key=len, reverse=True)))
    words = {frozenset(terms(f"{word} {glossary[word]}")) for word in known.findall(fold(query))}
    return words | {frozenset([term]) for term in terms(known.sub(" ", query))}


@cache
def _glossary() -> dict[str, str]:
    text = Path(__file__).with_name("glossary.txt").read_text(encoding="utf-8")
    entries = (entry.partition("=") for entry in text.split())
    return {word: english for words, _, english in entries for word in words.split(",")}


def rank(index: Index, query: str, wanted: int) -> list[Ranked]:
    """With no query, the definitions that most files mention."""
    query = _WHERE.sub(r"\1", query)
    files = sorted(index.files(), key=lambda file: (_worth(file.path), file.path), reverse=True)
    path_terms = {file.path: set(file.terms.split()) for file in files}
    weights, names = _weights(index, ideas_in(query)), set(WORD.findall(query)) - {""}
    if query.strip():
        telling = set().union(*weights)
        ids = {*index.matching(telling, "name about body", 3 * wanted)}
        ids.update(index.matching(telling, "name", 2 * wanted))
        ids.update(id for name in names for id in index.called(name, 30))
        by_path = (
            (_worth(file.path) * sum(w for idea, w in weights.items() if idea & own), file.content)
            for file in files
            if (own := path_terms[file.path]) & telling
        )
        ids.update(id for _, n in heapq.nlargest(20, by_path) for id in index.inside(n, 20))
    else:
        ids = {*index.famous(3 * wanted)}
    paths: dict[int, list[str]] = {}
    for file in files:
        paths.setdefault(file.content, []).append(file.path)
    ranked = []
    for entry in index.entries(ids):
        for path in paths.get(entry.content, [])[:50]:
            fame = math.log1p(entry.fame)
            fit = _fit(entry, path_terms[path], weights, names) if query.strip() else fame
            worth = 1 if {"test", "测试"} & set().union(*weights) else _worth(path)
            ranked.append(Ranked(fit * worth * (1 + 0.04 * fame), path, entry))
    return _best(ranked)


def _weights(index: Index, ideas: Collection[Idea]) -> dict[Idea, float]:
    size = index.size()
    counts = sorted((sum(map(index.count, idea)), sorted(idea)) for idea in ideas)
    counts.sort(key=lambda counted: not counted[0])  # what no symbol holds may be in a path
    return {frozenset(idea): math.log(1.5 + size / (n + 5)) for n, idea in counts[:MAX_IDEAS]}


def _fit(entry: Entry, path: set[str], weights: dict[Idea, float], names: set[str]) -> float:
    named, body = set(entry.named.split()), set(entry.body.split())
    places = (
        (NAME, named),
        (OWNER, terms(entry.owner)),
        (PATH, path),
        (ABOUT, set(entry.about.split())),
        (BODY / (1 + len(body) / 150), body),  # a long body holds many words by chance
    )
    total, met = 0.0, 0.0
    for idea, weight in weights.items():
        if found := sorted((worth for worth, there in places if idea & there), reverse=True):
            total += weight * (found[0] + 0.2 * sum(found[1:]))
            met += weight
    asked = len(named & set().union(*weights)) / len(named) if named else 0
    fit = total * (0.5 + met / (sum(weights.values()) or 1)) * (1 + 0.3 * asked)
    if entry.name in names and (len(names) == 1 or _COMPOUND.search(entry.name)):
        return 2 * fit + 1  # asked for by its name
    return fit if entry.line else 0.8 * fit


def _worth(path: str) -> float:
    return 0.4 if is_foreign(path) else 0.55 if is_test(path) else 1


def _best(ranked: Sequence[Ranked]) -> list[Ranked]:
    floor = FLOOR * max((each.score for each in ranked), default=0)
    kept = (each for each in ranked if each.score > floor)
    return sorted(kept, key=lambda each: (-each.score, each.path, each.entry.line))
