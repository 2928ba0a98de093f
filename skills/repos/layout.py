"""What a path tells: its language, its module, and whether it is a test or someone else's code."""

import re
from collections.abc import Collection

_SUFFIXES = {
    "Python": "py pyi",
    "JavaScript": "js jsx mjs cjs",
    "TypeScript": "ts tsx mts cts",
    "Go": "go",
    "Rust": "rs",
    "Java": "java",
    "C": "c h",
    "C++": "cc cpp cxx hh hpp hxx cu cuh",
    "Shell": "sh bash",
    "C#": "cs",
    "Kotlin": "kt kts",
    "Swift": "swift",
    "Objective-C": "m mm",
    "Ruby": "rb",
    "PHP": "php",
    "Scala": "scala",
    "Dart": "dart",
    "Elixir": "ex exs",
    "Haskell": "hs",
    "Lua": "lua",
    "Perl": "pl pm",
    "R": "r",
    "Zig": "zig",
    "Vue": "vue",
    "Svelte": "svelte",
    "SQL": "sql",
    "Protobuf": "proto",
    "Terraform": "tf",
}
_LANGUAGES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}

ROOT = "."  # the module of files that lie in no other

_FOREIGN = re.compile(r"(^|/)(node_modules|_?vendor(ed)?|third[_-]?party)/|\.min\.js$|\.pb\.go$")
_TEST = re.compile(r"(^|/)(tests?|__tests__|testdata|specs?)/|(^|/)test_|[_.](test|spec)\.\w+$")


def language_of(path: str) -> str:
    """Empty for what is not source code."""
    _, dot, suffix = path.rpartition(".")
    return _LANGUAGES.get(suffix.lower(), "") if dot else ""


def is_foreign(path: str) -> bool:
    return bool(_FOREIGN.search(path))


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def folders_of(path: str) -> list[str]:
    """Those that hold the path, outermost first."""
    return [path[:at] for at, char in enumerate(path) if char == "/"]


def module_of(path: str, modules: Collection[str]) -> str:
    """The innermost module that holds the path; failing that, its top folder."""
    folders = folders_of(path) or [ROOT]
    return next((folder for folder in reversed(folders) if folder in modules), folders[0])
