"""What can be said of a repository with no model. The same commit always gives the same answer."""

import asyncio
import re
from collections import Counter
from collections.abc import Collection, Iterable

from brain.values import Frozen
from skills.repos.layout import folders_of, is_foreign, is_test, language_of, module_of
from skills.repos.tree import Tree

MIN_MODULE = 3  # source files, for a folder inside another module
LARGE, LARGE_SHARE = 12, 0.4  # a folder with more files and more of the code is split

_PYTHON = "pyproject.toml setup.cfg tox.ini"
# Files at the top, what one of them must hold, and the command. No command is a repository's text.
_TESTS = (
    ("Makefile", r"^test\s*:", "make test"),
    ("justfile Justfile", r"^test\b.*:", "just test"),
    (_PYTHON, r"\bpytest\b", "pytest"),
    ("pytest.ini conftest.py tests/conftest.py", "", "pytest"),
    ("tox.ini", r"^\[testenv", "tox"),
    ("tests/runtests.py", "", "python tests/runtests.py"),
    ("manage.py", "", "python manage.py test"),
    ("package.json", r'"test"\s*:\s*"(?!echo )', "{npm} run test"),
    ("go.mod", "", "go test ./..."),
    ("Cargo.toml", "", "cargo test"),
    ("pom.xml", "", "mvn test"),
    ("gradlew", "", "./gradlew test"),
    ("CMakeLists.txt", r"(?i)enable_testing|include\(ctest", "ctest"),
    ("meson.build", "", "meson test"),
    ("Makefile.am", "", "make check"),
    ("Makefile", r"^check\s*:", "make check"),
    (".rspec", "", "bundle exec rspec"),
    ("phpunit.xml phpunit.xml.dist", "", "vendor/bin/phpunit"),
    ("mix.exs", "", "mix test"),
    ("Package.swift", "", "swift test"),
)
_FORMATS = (
    ("Makefile", r"^format\s*:", "make format"),
    ("Makefile", r"^fmt\s*:", "make fmt"),
    (".pre-commit-config.yaml", "", "pre-commit run --all-files"),
    (_PYTHON, r"^\[tool\.black", "black ."),
    (_PYTHON, r"^\[tool\.ruff", "ruff format"),
    ("ruff.toml .ruff.toml", "", "ruff format"),
    ("package.json", r'"format"\s*:\s*"', "{npm} run format"),
    ("package.json", r'"prettier"\s*:', "npx prettier --write ."),
    ("biome.json", "", "npx biome format --write"),
    ("go.mod", "", "gofmt -w ."),
    ("Cargo.toml", "", "cargo fmt"),
    (".clang-format", "", "git clang-format"),
    ("mix.exs", "", "mix format"),
)
_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
_DOC = re.compile(
    r"(?i)(^|/)(readme|agents|claude|contributing|architecture|hacking)[^/]*$"
    r"|^docs?/.*\.(mdx?|rst|txt|adoc)$"
)


class Fingerprint(Frozen):
    commit: str
    files: int
    languages: dict[str, int]  # source files of each, most first
    modules: dict[str, int]  # the same by folder
    test: tuple[str, ...]  # likeliest first; suggested, never run
    format: tuple[str, ...]
    docs: tuple[str, ...]  # those at the top


async def fingerprint(tree: Tree) -> Fingerprint:
    sources = await asyncio.to_thread(sources_in, tree.blobs)
    return Fingerprint(
        commit=tree.commit,
        files=len(tree.blobs),
        languages=_ranked(map(language_of, sources)),
        modules=await asyncio.to_thread(modules_of, sources),
        test=await _commands(tree, _TESTS),
        format=await _commands(tree, _FORMATS),
        docs=tuple(docs_in(path for path in tree.blobs if "/" not in path)),
    )


def sources_in(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if language_of(path) and not is_foreign(path)]


def docs_in(paths: Iterable[str]) -> list[str]:
    """A repository's own documents, outermost first."""
    found = (p for p in paths if _DOC.search(p) and not is_foreign(p) and not language_of(p))
    return sorted(found, key=lambda path: (path.count("/"), path))


def modules_of(sources: Collection[str]) -> dict[str, int]:
    """The top folders, and the folders in any that holds much of the code, such as `src/app`."""
    sizes = Counter(folder for path in sources if not is_test(path) for folder in folders_of(path))
    large = max(LARGE, LARGE_SHARE * sum(not is_test(path) for path in sources))
    inner = {
        folder
        for folder, size in sizes.items()
        if size >= MIN_MODULE and sizes[folder.rpartition("/")[0]] > large
    }
    return _ranked(module_of(path, inner) for path in sources)


def _ranked(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items(), key=lambda item: (-item[1], item[0])))


async def _commands(tree: Tree, signs: Iterable[tuple[str, str, str]]) -> tuple[str, ...]:
    npm = next((tool for lock, tool in _LOCKS.items() if lock in tree.blobs), "npm")
    found = [
        command.format(npm=npm)
        for names, pattern, command in signs
        for name in names.split()
        if name in tree.blobs
        if not pattern or re.search(pattern, (await tree.read(name))[:100_000], re.M)
    ]
    return tuple(dict.fromkeys(found))
