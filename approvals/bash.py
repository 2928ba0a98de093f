"""Reads a shell line into the commands that it would run. Nothing is ever executed.

The parser is not bash. Wherever the two may differ the line is marked unclear, and it is still
searched for commands, so that a deny holds.
"""

import codecs
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from approvals.programs import GLOB, UNKNOWN, Argv, inner, sets_quietly, unmarked

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_CHARS = 200_000
MAX_COMMANDS = 2_000
MAX_WRAPPERS = 16

_STRUCTURE = re.compile(
    r"program|list|pipeline|subshell|negated_command|redirected_statement|do_group|comment"
    r"|(compound|if|while|for|case)_statement|(elif|else)_clause|case_item|command(_name)?"
    r"|(command|process)_substitution|(file|heredoc|herestring)_redirect|file_descriptor"
    r"|heredoc_(start|body|content|end)|word|number|(raw_|ansi_c_)?string|string_content"
    r"|concatenation|(simple_|brace_|arithmetic_)?expansion|(special_)?variable_name|regex"
    r"|variable_assignments?|test_(command|operator)|(unary|binary)_expression|extglob_pattern"
)
_COMMANDS = ("command", "declaration_command", "unset_command", "test_command")
_INERT = ("raw_string", "ansi_c_string", "comment", "heredoc_start", "heredoc_end")
_SINKS = ("/dev/null", "/dev/stdout", "/dev/stderr")
# Other forms of ${...} assign, or evaluate a value as code.
_LOOKUP = re.compile(r"\$\{(#?\w+|[@*#?]|\w+(:?[-+?]|[#%/^,])[^`'\"(){}\\]*)\}")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ufeff]")
_ESCAPE = re.compile(r"\\.", re.S)


@dataclass(frozen=True, eq=False)
class Simple:
    """One simple command."""

    words: Argv  # without quotes, and with marks where the shell would expand
    source: str = ""  # as it was written, with its assignments and redirections
    assigns: bool = False
    writes: Argv = ()  # the files that its output is sent to
    fed: bool = False  # it has a here-document, or a file as its input
    outer: "Simple | None" = None  # the wrapper that runs it
    named_by: int = 0  # how many of the wrapper's words it takes to name it

    @property
    def root(self) -> "Simple":
        return self.outer.root if self.outer else self


@dataclass
class Line:
    text: str
    commands: list[Simple] = field(default_factory=list)
    unclear: bool = False  # it may run more than its commands show
    garbled: bool = False  # even its syntax is in doubt, or it is past our limits


@lru_cache(maxsize=16)
def read_line(text: str) -> Line:
    line = Line(text)
    line.garbled = len(text) > MAX_CHARS or bool(_CONTROL.search(text))
    _read(line, text[:MAX_CHARS], None, 0, 0)
    if line.garbled:
        # Whatever stands between separators may be a command.
        joined = _CONTROL.sub("\n", text[:MAX_CHARS].replace("\\\n", ""))
        for piece in dict.fromkeys(re.split(r"[;&|\n()`]", re.sub(r"""["'\\]""", "", joined))):
            words = re.sub(r"^(\s*(\w+=\S*|[{!]|then|do|else|if|while)\s)+", "", piece).split()
            if words and len(line.commands) < 2 * MAX_COMMANDS:
                _add(line, Simple(tuple(words), piece), 0)
    line.unclear |= line.garbled
    return line


def _read(line: Line, text: str, outer: Simple | None, named_by: int, depth: int) -> None:
    import tree_sitter
    import tree_sitter_bash

    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    tree = parser.parse(text.encode(errors="replace"))
    line.garbled |= tree.root_node.has_error
    redirects: dict[int, list[Node]] = {}
    nodes = [tree.root_node]
    while nodes and len(line.commands) < MAX_COMMANDS:
        node = nodes.pop()
        line.unclear |= _is_unclear(node)
        line.garbled |= _is_misread(node)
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
                line.unclear |= bool(stray.writes or stray.fed or stray.words)
        elif node.type in _COMMANDS:
            _add(line, _simple(node, redirects.pop(node.id, []), outer, named_by), depth)
        elif node.type == "heredoc_redirect" and _is_quoted(node):
            children = [child for child in children if child.type != "heredoc_body"]
        elif node.type == "command_substitution" and re.match(r"\s*`.*\\", _text(node), re.S):
            line.unclear = True  # backslashes are undone once before such a command is read
            if depth < MAX_WRAPPERS:
                code = re.sub(r"\\([$`\\])", r"\1", _text(node).strip()[1:-1])
                _read(line, code, outer, named_by, depth + 1)
                children = []
        nodes += reversed(children)
    line.garbled |= bool(nodes)


def _add(line: Line, command: Simple, depth: int) -> None:
    line.commands.append(command)
    name = "".join(command.words[:1])
    line.unclear |= name != unmarked(name)
    if depth >= MAX_WRAPPERS:
        line.garbled = True
        return
    for what, named_by in inner(command.words):
        if what is None:
            line.unclear = True
        elif isinstance(what, str):
            line.unclear |= what != unmarked(what)
            _read(line, unmarked(what), command, named_by, depth + 1)
        elif what:
            _add(line, Simple(what, outer=command, named_by=named_by), depth + 1)


def _simple(
    node: "Node | None", redirects: list["Node"], outer: Simple | None, named_by: int
) -> Simple:
    parts = [*(node.children if node else ()), *redirects]
    source = " ".join(_text(part) for part in (node, *redirects) if part)
    words: list[Node] = []
    writes, assigns, fed = [], False, False
    parts.reverse()
    while parts:
        part = parts.pop()
        if part.type == "file_redirect":
            sign = next(child.type for child in part.children if not child.is_named)
            targets = part.children_by_field_name("destination")
            if sign.endswith("-") or not targets:
                words += targets
                continue
            target, words = _word(targets[0]), words + targets[1:]  # `a >f b` gives `a` a `b`
            if sign == "<" and not target.startswith((UNKNOWN, "/dev/tcp", "/dev/udp")):
                fed = True
            elif not (target in _SINKS or (sign[-1] == "&" and re.fullmatch(r"\d+-?|-", target))):
                writes.append(target)
        elif part.type in ("heredoc_redirect", "herestring_redirect"):
            fed = True
            words += part.children_by_field_name("argument")
            parts += reversed(part.children_by_field_name("redirect"))
        elif part.type == "variable_assignment" and not words:
            assigns = True
        elif part.type.endswith("_expression"):
            parts += reversed(part.children)
        else:
            words.append(part)
    argv: list[str] = []
    for before, word in zip([None, *words], words, strict=False):
        if before and before.end_byte == word.start_byte:
            argv[-1] += _word(word)
        else:
            argv.append(_word(word))
    return Simple(tuple(argv), source, assigns, tuple(writes), fed, outer, named_by)


def _word(node: "Node") -> str:
    text = _text(node)
    value = _unquoted(node)
    if re.search(r"\{.*(,|\.\.).*\}", text[:1000]) and "{" in _bare(node):
        value = value.replace("{", UNKNOWN + "{")
    # Quoted, a tilde is only a file's name.
    return f"./{value}" if value.startswith("~") and not text.startswith("~") else value


def _bare(node: "Node") -> str:
    """The parts of a word that are neither quoted nor escaped."""
    if node.type in ("concatenation", "command_name"):
        return "".join(map(_bare, node.children))
    return _ESCAPE.sub("", _text(node)) if node.type == "word" else ""


def _unquoted(node: "Node") -> str:
    text = _text(node)
    match node.type:
        case "command_name" | "concatenation":
            return "".join(map(_unquoted, node.children))
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            if re.search(r"\\[^nt\\']", text):  # Python and bash differ on the rarer escapes
                return UNKNOWN + codecs.decode(text[2:-1].encode(), "unicode_escape", "replace")
            return _ESCAPE.sub(lambda m: {"n": "\n", "t": "\t"}.get(m[0][1], m[0][1]), text[2:-1])
        case "string":
            return re.sub(
                r'\\\n|\\([$`"\\])|(`|\$(?=[\w({\[@*#?!$-]))',
                lambda m: m[1] or (UNKNOWN + m[2] if m[2] else ""),
                text.strip()[1:-1],
            )
        case "word" | "number" | "test_operator" | "variable_name" if not node.children:
            return re.sub(r"\\(.)|[*?[]", lambda m: m[1] or GLOB + m[0], text, flags=re.S)
        case _:
            return text if not node.is_named and "$" not in text else UNKNOWN + text


def _is_unclear(node: "Node") -> bool:
    """Whether this piece of syntax can run code, or change what other commands mean."""
    match node.type:
        case "for_statement":
            return not sets_quietly(_text(node.child_by_field_name("variable")))
        case "variable_assignment":
            alone = not node.parent or node.parent.type != "command"
            return alone and not sets_quietly(_text(node.child_by_field_name("name")))
        case "expansion":
            return not _LOOKUP.fullmatch(_text(node).strip())
        case "arithmetic_expansion":  # a variable's value is evaluated, subscripts and all
            return bool(re.search(r"[A-Za-z_$`]", _text(node).strip()[1:]))
        case "compound_statement":
            return _text(node).startswith("((")
        case "test_command":
            return bool(re.match(r"\[\[.*\s-(eq|ne|[lg][te]|v)\s", _text(node), re.S))
        case "command_substitution":  # $(>file) empties it
            return any(child.type == "file_redirect" for child in node.children)
        case kind:
            return not _STRUCTURE.fullmatch(kind)


def _is_misread(node: "Node") -> bool:
    """Whether the grammar passed over text that means something to bash."""
    if node.type in _INERT:
        return node.type == "comment" and not _starts_word(node)
    text, at, gaps = node.text or b"", 0, []
    for child in node.children:
        if child.type != "heredoc_content":
            gaps.append(text[at : child.start_byte - node.start_byte].decode(errors="replace"))
            at = child.end_byte - node.start_byte
    gaps.append(text[at:].decode(errors="replace"))
    if node.type == "heredoc_body" or not node.children:
        loose = _ESCAPE.sub("", "".join(gaps))
        if re.search(r"`|\$[(\[{]", loose) or (node.type != "string_content" and "$\\\n" in loose):
            return True
        in_word = node.parent and node.parent.type == "expansion"
        return node.type == "word" and not in_word and bool(re.search(r"[ \t\n;&|<>()'\"]", loose))
    if node.type == "string":
        return b"$\\\n" in text
    # Between words there may be blanks, and a continued line only beside a blank.
    blank = r"[ \t]" if node.type in ("command", "file_redirect") else r"[ \t\n]"
    return any(
        not re.fullmatch(rf"({blank}|\\\n)*", gap) or (gap and not gap.replace("\\\n", ""))
        for gap in gaps
    )


def _starts_word(node: "Node") -> bool:
    """A `#` that is joined to the word before it starts no comment."""
    before = node.prev_sibling
    if not before or before.end_byte < node.start_byte:
        return True
    return _text(before).endswith((";", "&", "|", "\n"))


def _is_quoted(heredoc: "Node") -> bool:
    starts = (child for child in heredoc.children if child.type == "heredoc_start")
    return bool(re.search(r"""['"\\]""", _text(next(starts, None))))


def _text(node: "Node | None") -> str:
    return (node.text or b"").decode(errors="replace") if node else ""
