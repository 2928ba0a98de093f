"""What single nodes of a bash syntax tree mean, and where the grammar is not to be believed."""

import codecs
import re
from typing import TYPE_CHECKING

from approvals.programs import GLOB, UNKNOWN, sets_quietly

if TYPE_CHECKING:
    from tree_sitter import Node

_STRUCTURE = re.compile(
    r"program|list|pipeline|subshell|negated_command|redirected_statement|do_group|comment"
    r"|(compound|if|while|for|case)_statement|(elif|else)_clause|case_item|command(_name)?"
    r"|(command|process)_substitution|(file|heredoc|herestring)_redirect|file_descriptor"
    r"|heredoc_(start|body|content|end)|word|number|(raw_|ansi_c_)?string|string_content"
    r"|concatenation|(simple_|arithmetic_)?expansion|(special_)?variable_name|regex"
    r"|variable_assignments?|test_(command|operator)|(unary|binary)_expression|extglob_pattern"
    r"|translated_string|brace_expression"
)
# The grammar takes more for these than bash does.
_SHAPES = {
    "file_redirect": r"[0-9]*[<>&].*",
    "heredoc_redirect": r"[0-9]*<<.*",
    "herestring_redirect": r"[0-9]*<<<.*",
    "variable_assignment": r"(?a:[A-Za-z_]\w*)[\[+=].*",
    "simple_expansion": r"\s*\$\S+",
    "heredoc_start": r"""[\w.-]+|\\\w+|'[\w. -]+'|"[\w. -]+\"""",
    "heredoc_end": r"[\w. -]+",
    "negated_command": r"![ \t].*",
    "compound_statement": r"(\{[ \t\n]|\(\().*",
    "command_substitution": r"(?!\s*`.*`\s*`).*",  # two in a row are read as one
}
_INERT = ("raw_string", "ansi_c_string", "comment", "heredoc_start", "heredoc_end")
# Other forms of ${...} assign, or evaluate a value as code.
_LOOKUP = re.compile(r"\$\{(#?\w+|[@*#?]|\w+(:?[-+?]|[#%/^,])[^`'\"(){}\\]*)\}")
_ESCAPE = re.compile(r"\\.", re.S)


def word_of(node: Node) -> str:
    text = text_of(node)
    value = _unquoted(node)
    if "{" in _bare(node) and ("," in text or ".." in text):
        value = value.replace("{", UNKNOWN + "{")
    # Quoted, a tilde is only a file's name.
    return f"./{value}" if value.startswith("~") and not text.startswith("~") else value


def _bare(node: Node) -> str:
    """The parts of a word that are neither quoted nor escaped."""
    if node.type in ("concatenation", "command_name"):
        return "".join(map(_bare, node.children))
    return _ESCAPE.sub("", text_of(node)) if node.type == "word" else ""


def _unquoted(node: Node) -> str:
    text = text_of(node)
    match node.type:
        case "command_name" | "concatenation":
            return "".join(map(_unquoted, node.children))
        case "translated_string":
            return _unquoted(node.children[-1])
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


def is_unclear(node: Node) -> bool:
    """Whether this piece of syntax can run code, or change what other commands mean."""
    match node.type:
        case "for_statement":
            return not sets_quietly(text_of(node.child_by_field_name("variable")))
        case "variable_assignment":
            return not node.parent or node.parent.type != "command"
        case "expansion":
            return not _LOOKUP.fullmatch(text_of(node).strip())
        case "arithmetic_expansion":  # a variable's value is evaluated, subscripts and all
            return bool(re.search(r"[A-Za-z_$`]", text_of(node).strip()[1:]))
        case "compound_statement":
            return text_of(node).startswith("((")
        case "test_command":
            return bool(re.match(r"\[\[.*\s-(eq|ne|[lg][te]|v)\s", text_of(node), re.S))
        case "command_substitution":  # $(>file) empties it
            return any(child.type == "file_redirect" for child in node.children)
        case kind:
            return not _STRUCTURE.fullmatch(kind)


def is_misread(node: Node, source: bytes) -> bool:
    """Whether the grammar passed over text that means something to bash."""
    shape = _SHAPES.get(node.type)
    if shape and not re.fullmatch(shape, text_of(node), re.S):
        return not (
            node.type == "simple_expansion" and node.parent and node.parent.type == "string"
        )
    if any(child.type == "``" for child in node.children):
        return True
    if node.type in _INERT:
        joined = node.start_byte and source[node.start_byte - 1] not in b" \t\n;&|"
        return node.type == "comment" and bool(joined)  # within a word, `#` starts no comment
    at, end = (0, len(source)) if node.type == "program" else node.byte_range
    gaps = []
    for child in node.children:
        if child.type != "heredoc_content":
            gap = source[at : child.start_byte].decode(errors="replace")
            gaps.append(" " if follows_dash(child) else gap)
            at = child.end_byte
    gaps.append(source[at:end].decode(errors="replace"))
    if node.type == "string":
        return "$\\\n" in text_of(node)
    if node.type == "heredoc_body" or (not node.children and node.type != "program"):
        loose = _ESCAPE.sub("", "".join(gaps))
        if re.search(r"`|\$[(\[{]", loose) or (
            node.type != "string_content" and "\\\n" in "".join(gaps)
        ):
            return True
        spills = node.type == "word" and re.search(r"[ \t\n;&|<>()'\"]", loose)
        return bool(spills and node.parent and node.parent.type != "expansion")
    if node.type == "concatenation":
        return any(gaps)
    if node.type in ("file_redirect", "herestring_redirect"):
        ends = (source[word.end_byte : word.end_byte + 1] for word in node.named_children)
        if any(after not in b" \t\n;&|<>)`" for after in ends):
            return True  # its target was cut in two
    # Between words there may be blanks, and a continued line only beside a blank.
    blank = r"[ \t]" if node.type in ("command", "file_redirect") else r"[ \t\n]"
    return any(
        not re.fullmatch(rf"({blank}|\\\n)*", gap) or (gap and not gap.replace("\\\n", ""))
        for gap in gaps
    )


def follows_dash(node: Node) -> bool:
    """The grammar drops the lone dash of `python - <<EOF` and `sort - 2>log`."""
    if not (node.type.endswith("_redirect") and (parent := node.parent)):
        return False
    before = node.prev_sibling
    if parent.type != "redirected_statement" or not before or not parent.text:
        return False
    gap = parent.text[before.end_byte - parent.start_byte : node.start_byte - parent.start_byte]
    return bool(re.fullmatch(rb"[ \t]+-[ \t]+", gap))


def is_quoted(heredoc: Node) -> bool:
    starts = (child for child in heredoc.children if child.type == "heredoc_start")
    return bool(re.search(r"""['"\\]""", text_of(next(starts, None))))


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""
