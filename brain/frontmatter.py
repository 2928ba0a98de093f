"""Reads the YAML that people write, alone or at the top of a Markdown file."""

import re
from collections.abc import Collection
from typing import Any

from brain.checking import TWICE
from brain.values import Json
from brain.words import Problem, Words

MAX_DEPTH = 12

NO_FRONTMATTER = Words(
    "{path} must begin with `key: value` lines between two lines of ---.",
    "{path} 的开头必须是夹在两行 --- 之间的 `key: value` 设置。",
)
NOT_YAML = Words(
    "{path}, line {line}: not valid YAML ({why}). Indent with spaces, use ASCII colons, commas "
    "and quotes, and put a value that holds * : # or , in quotes.",
    "{path} 第 {line} 行：不是有效的 YAML（{why}）。请用空格缩进，使用半角的冒号、逗号和引号，"
    "含 * : # , 的值要加引号。",
)


def split_frontmatter(
    text: str, source: object, any_case: Collection[str] = (), *, required: bool = True
) -> tuple[Json, str]:
    """The fields and the body. `source` is how errors name the text."""
    before, *parts = re.split(r"(?m)^---[ \t\r]*$", text, maxsplit=2)
    if not required and (before.strip() or not parts):
        return {}, text.strip()
    framed = len(parts) == 2 and not before.strip()
    fields = parse_yaml(before + parts[0], source, any_case) or {} if framed else None
    if not isinstance(fields, dict):
        raise Problem(NO_FRONTMATTER.format(path=source))
    return fields, parts[1].strip()


def parse_yaml(text: str, source: object, any_case: Collection[str] = ()) -> Any:
    """Scalars stay text until a field types them: YAML would change `no`, `1.10` and `22:00`.

    Keys are lower-cased with - as _. The values of the keys in `any_case` are lower-cased too.
    """
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # ten times quicker
    text = text.replace("\xa0", " ")  # comes with text copied from a page

    def refuse(mark: Any, why: object) -> Problem:
        return Problem(NOT_YAML.format(path=source, line=mark.line + 1, why=why))

    def plain(node: yaml.Node) -> Any:
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            if not node.style and node.value.startswith(("“", "‘", "＂")):
                raise refuse(node.start_mark, "curly quotes")
            return node.value
        fields = {}
        for key, value in node.value:
            name, content = str(plain(key)).lower().replace("-", "_"), plain(value)
            if name in fields:
                raise Problem(TWICE.format(path=source, key=name))
            fields[name] = str(content).lower() if name in any_case else content
        return fields

    try:
        depth = 0
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                raise refuse(event.start_mark, "an alias, or too deep a nesting")
        root = yaml.compose(text, loader)
    except yaml.MarkedYAMLError as error:
        raise refuse(error.problem_mark, error.problem) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise Problem(NOT_YAML.format(path=source, line=line, why=error.reason)) from None
    return root and plain(root)
