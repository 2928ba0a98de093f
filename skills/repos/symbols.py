"""Finds the definitions in one source file with tree-sitter, and the words that belong to each."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor

MAX_SHOWN, OPENING, COMMENT_LINES = 160, 240, 12
MAX_BODY = 6000  # bytes; what is longer is mostly a table, slow to index and never asked for


def _named(kinds: str, rest: str = "", by: str = "name") -> str:
    return "".join(f"({kind} {by}: (_) @name {rest}) @definition " for kind in kinds.split())


_FUNCTION = "[(arrow_function) (function_expression)]"
_JAVASCRIPT = (
    _named("function_declaration generator_function_declaration")
    + _named("class_declaration method_definition")
    + _named("variable_declarator", f"value: {_FUNCTION}")
    + _named("pair", f"value: {_FUNCTION}", by="key")
    + _named("assignment_expression", f"right: {_FUNCTION}", by="left")
    + f"(export_statement (lexical_declaration {_named('variable_declarator')}))"
)
_TYPESCRIPT = (
    _JAVASCRIPT
    + _named("interface_declaration type_alias_declaration enum_declaration")
    + _named("abstract_class_declaration function_signature method_signature")
)
_C = (
    _named("function_definition type_definition", by="declarator")
    + _named("struct_specifier union_specifier enum_specifier", "body: (_)")
    + _named("preproc_function_def")
    + _named("preproc_def", "value: (_)")
)
_CPP = _C + _named("class_specifier", "body: (_)") + _named("alias_declaration")
_PYTHON = _named("function_definition class_definition") + (
    "(module (expression_statement (assignment left: (identifier) @name) @definition))"
)
_GO = _named("function_declaration method_declaration type_spec type_alias") + (
    "(source_file [(const_declaration (const_spec name: (_) @name) @definition)"
    " (var_declaration (var_spec name: (_) @name) @definition)"
    " (var_declaration (var_spec_list (var_spec name: (_) @name) @definition))])"
)
_RUST = (
    _named("function_item function_signature_item struct_item enum_item trait_item")
    + _named("type_item const_item static_item macro_definition")
    + _named("impl_item", by="type")
)
_JAVA = _named("class_declaration interface_declaration enum_declaration") + _named(
    "record_declaration method_declaration"
)
# By language: the grammar's package, its function, and what counts as a definition.
_GRAMMARS = {
    "Python": ("python", "language", _PYTHON),
    "JavaScript": ("javascript", "language", _JAVASCRIPT),
    "TypeScript": ("typescript", "language_typescript", _TYPESCRIPT),
    "TSX": ("typescript", "language_tsx", _TYPESCRIPT),
    "Go": ("go", "language", _GO),
    "Rust": ("rust", "language", _RUST),
    "Java": ("java", "language", _JAVA),
    "C": ("c", "language", _C),
    "C++": ("cpp", "language", _CPP),
    "Shell": ("bash", "language", _named("function_definition")),
}
_VALUES = (
    "assignment",
    "const_item",
    "static_item",
    "variable_declarator",
    "const_spec",
    "var_spec",
    "preproc_def",
)
# Where there is no grammar: a line that opens with a defining word, or with `public` and a call.
_OPENER = re.compile(
    rb"(?m)^[ \t]*(?:(?:[a-z]+ ){0,4}(?:class|def(?:p|module|macro)?|enum|fn|fun|func|function"
    rb"|interface|message|module|object|protocol|record|rpc|struct|sub|trait)"
    rb" +(?:\w+[.:])*([A-Za-z_]\w*)"
    rb"|(?:public|private|protected|internal) [\w<>\[\]?, .]{0,120} ([A-Za-z_]\w*)(?=[(<]))"
)
_COMMENT = re.compile(rb"\s*(//|/?\*|#(?!include|define)|@)")


@dataclass
class Symbol:
    line: int  # 0 stands for the file itself
    name: str = ""
    owner: str = ""  # the definition that holds it
    shown: str = ""  # its signature; never a constant's value
    about: str = ""  # the comment above it, and how it begins
    parts: list[bytes] = field(default_factory=list)  # its text, without what it defines inside

    @property
    def body(self) -> str:
        return _text(b" ".join(self.parts)[:MAX_BODY])


class Span(NamedTuple):
    """A definition, in bytes from the start of the file."""

    start: int
    end: int
    name: bytes
    name_at: int
    head_end: int  # of its signature


def symbols_in(source: bytes, grammar: str) -> list[Symbol]:
    """The file itself comes first."""
    starts = [0, *(end.end() for end in re.finditer(rb"\n", source))]
    found = [Symbol(0, about=_text(source[:OPENING]))]
    inside, read = [(found[0], len(source))], 0

    def read_to(place: int) -> None:
        """Give the text up to a place to the innermost definition around each part of it."""
        nonlocal read
        while True:
            symbol, end = inside[-1]
            symbol.parts.append(source[read : min(end, place)])
            read = max(read, min(end, place))
            if end > place or len(inside) == 1:
                return
            inside.pop()

    for it in _parsed(source, grammar) if grammar in _GRAMMARS else _guessed(source):
        if not (words := re.findall(r"[\w$]+", re.split(r"[(<]", _text(it.name))[0])):
            continue
        read_to(it.start)
        row = bisect_right(starts, it.name_at) - 1
        shown = _tidy(source[max(starts[row], it.name_at - 80) : it.head_end][: 3 * MAX_SHOWN])
        above = _comment(source, starts, bisect_right(starts, it.start) - 1)
        about = _text(above + source[it.start : min(it.end, it.start + OPENING)])
        found.append(Symbol(row + 1, words[-1], inside[-1][0].name, shown, about))
        inside.append((found[-1], it.end))
    read_to(len(source))
    return found


def _parsed(source: bytes, grammar: str) -> Iterator[Span]:
    language, query = _load(grammar)
    matches = QueryCursor(query).matches(Parser(language).parse(source).root_node)
    found = {m["name"][0].start_byte: (m["definition"][0], m["name"][0]) for _, m in matches}
    for node, name in sorted(found.values(), key=lambda n: (n[0].start_byte, -n[0].end_byte)):
        head_end = _head_end(source, node, name)
        yield Span(node.start_byte, node.end_byte, name.text or b"", name.start_byte, head_end)


def _guessed(source: bytes) -> Iterator[Span]:
    """Each reaches to the next."""
    for it, after in pairwise([*_OPENER.finditer(source), None]):
        assert it and it.lastindex
        at, end = it.start(it.lastindex), after.start() if after else len(source)
        yield Span(it.start(), end, it[it.lastindex], at, _line_end(source, at))


@cache
def _load(grammar: str) -> tuple[Language, Query]:
    package, function, patterns = _GRAMMARS[grammar]
    language = Language(getattr(import_module(f"tree_sitter_{package}"), function)())
    return language, Query(language, patterns)


def _head_end(source: bytes, node: Node, name: Node) -> int:
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    if body := node.child_by_field_name("body") or (value and value.child_by_field_name("body")):
        return min([body.start_byte, *(c.start_byte for c in node.children if c.type == "comment")])
    return name.end_byte if node.type in _VALUES else _line_end(source, name.start_byte)


def _line_end(source: bytes, at: int) -> int:
    return at + len(source[at : at + 3 * MAX_SHOWN].partition(b"\n")[0])


def _tidy(text: bytes) -> str:
    line = "".join(filter(str.isprintable, " ".join(_text(text).split()))).rstrip(" :{")
    return line if len(line) <= MAX_SHOWN else f"{line[:MAX_SHOWN].rpartition(' ')[0]} …"


def _comment(source: bytes, starts: list[int], row: int) -> bytes:
    first = row
    while first > max(row - COMMENT_LINES, 0):
        if not _COMMENT.match(source, starts[first - 1], starts[first]):
            break
        first -= 1
    return source[starts[first] : min(starts[row], starts[first] + 4 * OPENING)]


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
