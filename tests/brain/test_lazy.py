"""The reader of the SDK's imports agrees with Python's own parser."""

import ast
from importlib.metadata import files

from hypothesis import given
from hypothesis import strategies as st

from brain.llm.lazy import exports_of


def parsed(source):
    return {
        alias.asname or alias.name: ("." * node.level + node.module, alias.name)
        for node in ast.parse(source).body
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
        if alias.name != "*"
    }


def test_on_every_package_of_the_sdk():
    sources = [file.read_text() for file in files("anthropic") if file.name == "__init__.py"]
    assert sum(len(parsed(source)) for source in sources) > 1000
    assert [exports_of(source) for source in sources] == [parsed(source) for source in sources]


NAME = st.sampled_from(["a", "Base", "as_is", "_x1", "imported"])
ENTRIES = st.lists(NAME | st.builds("{} as {}".format, NAME, NAME), min_size=1, max_size=4)
NAMES = ENTRIES.map(", ".join) | ENTRIES.map(",  # a (note)\n    ".join).map("(\n  {},\n)".format)
MODULE = st.sampled_from([".", ".a", "..a.b", "typing"])
OTHER = st.sampled_from(["import a", "# from .a import b", "if a:\n    from .c import d"])


@given(st.lists(st.builds("from {} import {}".format, MODULE, NAMES) | OTHER).map("\n".join))
def test_on_imports_of_any_layout(source):
    assert exports_of(source) == parsed(source)
