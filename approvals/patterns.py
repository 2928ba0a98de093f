"""Matches patterns, in which `*` is any text and `\\*` is a star.

A shell pattern is matched by words. To allow, it must fit the command as written; to deny or
ask, any spelling of the command will do.
"""

import re
import shlex
from functools import lru_cache

from approvals.bash import Simple
from approvals.programs import GLOB, UNKNOWN, Argv, plainly, program, unmarked

_STAR = re.compile(r"(?<!\\)\*")
_ANY, _END = "\x03", "\0"  # a wildcard, and the end of a word
_PART_OF_PATH = r"(?:(?!\.\.[/\0])[^\0\x02])*"


def exactly(text: str) -> str:
    """The pattern that matches this text alone."""
    return text.replace("*", r"\*")


def literal(pattern: str) -> str:
    return pattern.replace(r"\*", "*")


def is_exact(pattern: str) -> bool:
    return not _STAR.search(pattern)


def fits(pattern: str, text: str) -> bool:
    if pattern.endswith(" *") and fits(pattern[:-2], text):
        return True
    return bool(_compiled(_marked(pattern)).fullmatch(text))


def spelled(words: Argv) -> str:
    return " ".join(w if re.fullmatch(r"[\w@%+=:,./~-]+", w) else shlex.quote(w) for w in words)


@lru_cache(maxsize=4096)
def spelling(command: Simple) -> str | None:
    """The one way to write this command in a rule, unless it depends on the rest of its line."""
    text = "".join((*command.words, *command.writes))
    if command.assigns or command.writes or command.fed is not None or text != unmarked(text):
        expands = UNKNOWN in text or re.search(r"[$`]", re.sub(r"'[^'\"]*'", "", command.source))
        return None if expands else command.source or None
    return spelled(command.words)


@lru_cache(maxsize=4096)
def words_of(pattern: str) -> Argv:
    """No words if a quote is left open."""
    try:
        return tuple(shlex.split(_marked(pattern)))
    except ValueError:
        return ()


def allows(pattern: str, command: Simple) -> bool:
    if command.assigns or command.writes or is_exact(pattern):
        if literal(pattern) == spelling(command):
            return True
        if command.assigns or command.writes or re.search(r"[;&|<>$`\n]", pattern):
            return False
    return _fit(words_of(pattern), command.words, strictly=True)


def allows_through(pattern: str, command: Simple) -> bool:
    """Whether it allows a wrapper and names this command in it, as `sudo apt *` does."""
    outer = command.outer
    if not outer:
        return False
    if allows(pattern, outer):
        named = outer.words[: command.named_by]
        return is_exact(pattern) or words_of(pattern)[: len(named)] == named
    return is_exact(pattern) and allows_through(pattern, outer)


def catches(pattern: str, command: Simple) -> bool:
    wanted = words_of(pattern)
    names = {wanted, (program(wanted), *wanted[1:])} if _names_a_program(wanted) else {wanted}
    return any(_fit(name, one) for name in names for one in _disguises(command))


def may_catch(pattern: str, command: Simple) -> bool:
    """Whether it might, once the shell has expanded the words or the options are reordered."""
    wanted, words = words_of(pattern), plainly(command.words)
    if not wanted:
        return False
    wanted = (program(wanted), *wanted[1:]) if _names_a_program(wanted) else wanted
    known, *unknown = re.split(f"[{GLOB}{UNKNOWN}]", _END.join(words), maxsplit=1)
    start = _END.join(wanted).partition(_ANY)[0]
    if unknown and (known.startswith(start) or start.startswith(known)):
        return True
    (operands, options), (given, flags) = _sorted(wanted), _sorted(words)
    return bool(options) and options <= flags and _fit(operands, given)


@lru_cache(maxsize=4096)
def _disguises(command: Simple) -> set[Argv]:
    words = tuple(unmarked(word) for word in command.words if word != UNKNOWN)
    redirected = {(*words, ">", unmarked(target)) for target in command.writes}
    return {words, (program(words), *words[1:]), plainly(words), *redirected}


def _names_a_program(words: Argv) -> bool:
    return bool(words) and _ANY not in words[0] and bool(re.match(r"(/usr)?/s?bin/", words[0]))


def _sorted(words: Argv) -> tuple[Argv, set[str]]:
    """Operands, and options with `-rf` as `-r` and `-f`."""
    options: set[str] = set()
    for word in words:
        if word.startswith("-"):
            options.update([word.partition("=")[0]] if word.startswith("--") else word[1:])
    return tuple(word for word in words if not word.startswith("-")), options


def _marked(pattern: str) -> str:
    return literal(_STAR.sub(_ANY, pattern))


def _fit(wanted: Argv, words: Argv, strictly: bool = False) -> bool:
    pattern = "".join(word + _END for word in wanted)
    if wanted[-1:] == (_ANY,):
        pattern = pattern[:-1]  # a last `*` also stands for no words
    return bool(_compiled(pattern, strictly).fullmatch("".join(word + _END for word in words)))


@lru_cache(maxsize=4096)
def _compiled(pattern: str, strictly: bool = False) -> re.Pattern[str]:
    """Strictly, `build/*` is one path inside `build`. Atomic groups keep matching linear."""
    pieces = pattern.split(_ANY)
    regex = re.escape(pieces[0])
    for at, piece in enumerate(pieces[1:], 1):
        star = _PART_OF_PATH if strictly and "/" in pieces[at - 1].rpartition(_END)[2] else ".*"
        last = at == len(pieces) - 1
        regex += star + re.escape(piece) if last else f"(?>{star}?{re.escape(piece)})"
    return re.compile(regex, re.S)
