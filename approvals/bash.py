"""Reads a shell line into the commands that it would run. Nothing is ever executed.

The parser is not bash. Wherever the two may differ the line is marked unclear, and it is still
searched for commands, so that a deny holds.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import dropwhile
from typing import TYPE_CHECKING

from approvals.programs import UNKNOWN, Argv, inner, is_shell, unmarked
from approvals.syntax import follows_dash, is_misread, is_quoted, is_unclear, text_of, word_of

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_CHARS = 200_000
MAX_COMMANDS = 1_000
MAX_NODES = 50_000
MAX_WRAPPERS = 16

_COMMANDS = ("command", "declaration_command", "unset_command", "test_command")
_SINKS = ("/dev/null", "/dev/stdout", "/dev/stderr")
_KEYWORDS = ("{", "}", "!", "if", "then", "else", "elif", "do", "while", "until", "for", "case")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ufeff\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class Simple:
    """One simple command."""

    words: Argv  # without quotes, and with marks where the shell would expand
    source: str = ""  # as it was written, with its assignments and redirections
    assigns: bool = False
    writes: Argv = ()  # the files that its output is sent to
    fed: str | None = None  # the text of its here-document; empty if a file is its input
    outer: Simple | None = None  # the wrapper that runs it
    named_by: int = 0  # how many of the wrapper's words it takes to name it

    @property
    def root(self) -> Simple:
        return self.outer.root if self.outer else self


@dataclass
class Line:
    text: str
    commands: list[Simple] = field(default_factory=list)
    unclear: bool = False  # it may run more than its commands show
    garbled: bool = False  # even its syntax is in doubt
    too_big: bool = False  # past our limits, so not all of it was read
    nodes: int = 0  # of syntax, with those of the lines nested in it


@lru_cache(maxsize=16)
def read_line(text: str) -> Line:
    if len(text) > MAX_CHARS:
        return Line(text, unclear=True, garbled=True, too_big=True)
    line = Line(text, garbled=bool(_CONTROL.search(text)))
    _read(line, text, None, 0, 0)
    if line.garbled and not line.too_big:
        _guess(line, text)
    line.garbled |= line.too_big
    line.unclear |= line.garbled
    return line


def _guess(line: Line, text: str) -> None:
    """Take whatever stands between separators for a command."""
    bare = re.sub(r"""``|\\\n|\$?["']|\\""", "", re.sub(r"\$\{?IFS\}?|,", " ", text))
    for piece in dict.fromkeys(re.split(r"[;&|\n(){}`]", _CONTROL.sub("\n", bare))):
        words = tuple(dropwhile(lambda word: word in _KEYWORDS or "=" in word, piece.split()))
        if words:
            _add(line, Simple(words, piece), 0)


def _read(line: Line, text: str, outer: Simple | None, named_by: int, depth: int) -> None:
    import tree_sitter
    import tree_sitter_bash

    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    source = text.encode(errors="replace")
    tree = parser.parse(source)
    line.garbled |= tree.root_node.has_error
    line.nodes += tree.root_node.descendant_count
    line.too_big |= line.nodes > MAX_NODES or depth > MAX_WRAPPERS
    redirects: dict[int, list[Node]] = {}
    nodes = [tree.root_node]
    while nodes and not line.too_big:
        node = nodes.pop()
        line.unclear |= is_unclear(node)
        line.garbled |= is_misread(node, source)
        children = node.named_children
        if node.type == "redirected_statement":
            own = [child for child in children if child.type.endswith("_redirect")]
            last = children[0]
            # The grammar hangs `a | b > f` on the pipeline, where bash means `b`.
            while last.type in ("list", "pipeline", "negated_command") and last.named_children:
                last = last.named_children[-1]
            own += redirects.pop(node.id, [])
            if last.type in (*_COMMANDS, "redirected_statement"):
                redirects[last.id] = own
            else:
                stray = _simple(None, own, None, 0)
                line.unclear |= bool(stray.writes or stray.fed is not None or stray.words)
        elif node.type in _COMMANDS:
            _add(line, _simple(node, redirects.pop(node.id, []), outer, named_by), depth)
        elif node.type == "heredoc_redirect" and is_quoted(node):
            children = [child for child in children if child.type != "heredoc_body"]
        elif node.type == "command_substitution" and re.match(r"\s*`.*\\", text_of(node), re.S):
            line.unclear = True  # backslashes are undone once before such a command is read
            code = re.sub(r"\\([$`\\])", r"\1", text_of(node).strip()[1:-1])
            _read(line, code, outer, named_by, depth + 1)
            children = []
        nodes += reversed(children)


def _add(line: Line, command: Simple, depth: int) -> None:
    line.commands.append(command)
    name = "".join(command.words[:1])
    line.garbled |= name in _KEYWORDS or "IFS" in name  # `time { a; }` reads as one command
    line.unclear |= name != unmarked(name)
    line.too_big |= depth > MAX_WRAPPERS or len(line.commands) > MAX_COMMANDS
    for what, named_by in () if line.too_big else inner(command.words):
        if what is None:
            line.unclear = True
            if command.fed and is_shell(command.words):
                _read(line, command.fed, command, named_by, depth + 1)
        elif isinstance(what, str):
            line.unclear |= what != unmarked(what)
            _read(line, unmarked(what), command, named_by, depth + 1)
        elif what:
            _add(line, Simple(what, outer=command, named_by=named_by), depth + 1)


def _simple(
    node: Node | None, redirects: list[Node], outer: Simple | None, named_by: int
) -> Simple:
    parts = [*(node.children if node else ()), *redirects]
    source = " ".join("- " * follows_dash(p) + text_of(p) for p in (node, *redirects) if p)
    words: list[Node | None] = []  # None is a dash
    fed: str | None = None
    writes, assigns = [], False
    parts.reverse()
    while parts:
        part = parts.pop()
        words += [None] * follows_dash(part)
        if part.type == "file_redirect":
            sign = next(child.type for child in part.children if not child.is_named)
            targets = part.children_by_field_name("destination")
            if sign.endswith("-") or not targets:
                words += targets
                continue
            target, words = word_of(targets[0]), [*words, *targets[1:]]  # `a >f b` gives `a` a `b`
            if sign == "<" and not target.startswith((UNKNOWN, "/dev/tcp", "/dev/udp")):
                fed = fed or ""
            elif not (target in _SINKS or (sign[-1] == "&" and re.fullmatch(r"\d+-?|-", target))):
                writes.append(target)
        elif part.type in ("heredoc_redirect", "herestring_redirect"):
            bodies = [text_of(child) for child in part.children if child.type == "heredoc_body"]
            fed = "".join(bodies or [unmarked(word_of(part.children[-1]))])
            words += part.children_by_field_name("argument")
            parts += reversed(part.children_by_field_name("redirect"))
        elif part.type == "$" and parts and parts[-1].start_byte == part.end_byte:
            words += [] if parts[-1].type == "string" else [part]  # $"a" is "a"
        elif part.type == "variable_assignment" and not words:
            assigns = True
        elif part.type in ("unary_expression", "binary_expression"):
            parts += reversed(part.children)
        else:
            words.append(part)
    argv: list[str] = []
    for before, word in zip([None, *words], words, strict=False):
        if word and before and before.end_byte == word.start_byte:
            argv[-1] += word_of(word)
        else:
            argv.append(word_of(word) if word else "-")
    return Simple(tuple(argv), source, assigns, tuple(writes), fed, outer, named_by)
