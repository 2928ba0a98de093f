"""The registry `repos/<name>/manifest.json`. People alone change a manifest: code only adds one."""

import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from approvals.paths import expanded
from brain.checking import check, read_json
from brain.people import OWNER_SCOPE, Place, Requester, Scope, scope_of
from brain.storage import NEWER, write_atomically
from brain.values import Section
from brain.words import Problem, Words

VERSION = 1
NAME = r"\w[\w.-]{0,63}"

NO_SUCH = Words(
    "There is no repository {name!r} here. Known: {known}. The owner adds one with "
    "`guanjia repo add`.",
    "这里没有名为 {name!r} 的仓库。已有：{known}。主人可以用 `guanjia repo add` 添加。",
)
EXISTS = Words("The repository {name!r} exists.", "仓库 {name!r} 已存在。")
BAD_NAME = Words(
    "{name!r} cannot name a repository. Use up to 64 letters, digits, dots and dashes.",
    "{name!r} 不能用作仓库名。请使用至多 64 个文字、数字、点或连字符。",
)


def _absolute(path: Path) -> Path:
    if not (path := expanded(path)).is_absolute():
        raise ValueError("write the whole path, from / or ~/")
    return path


def _pattern(text: str) -> str:
    """A pattern that can match nothing would guard nothing, and say nothing about it."""
    if re.search(r"[,，、＊／\\]", text) or not (
        tidy := text.strip().removeprefix("./").strip("/")
    ):
        raise ValueError("give each pattern by itself, with / between folders and an ASCII *")
    return tidy


_LOWER = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Address = Annotated[
    str, Field(pattern=r"^https?://[^\s@?#]+$"), AfterValidator(lambda url: url.rstrip("/"))
]
Slug = Annotated[str, Field(pattern=r"^[\w-][\w.-]*/[\w.-]*[\w-]$")]
Patterns = tuple[Annotated[str, AfterValidator(_pattern)], ...]


class Forge(Section):
    kind: Annotated[Literal["github"], _LOWER] = "github"
    repo: Slug  # owner/name
    api: Address = "https://api.github.com"
    credential: str = ""  # a name in the vault


class Ci(Section):
    """GitHub Actions is reached as the forge is. The next three fields are for Buildkite."""

    kind: Annotated[Literal["github", "buildkite", "none"], _LOWER] = "github"
    pipeline: Slug | None = None  # organization/pipeline
    api: Address = "https://api.buildkite.com"
    credential: str = ""
    flakes: tuple[Annotated[str, Field(min_length=4)], ...] = ()  # text that marks a known flake

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "buildkite" and not (self.pipeline and self.credential):
            raise ValueError("Buildkite needs a pipeline and a credential")
        return self


class PushPolicy(Section):
    allow: bool = False
    protected: Patterns = ("main", "master", "trunk", "develop", "release*", "stable*", "gh-pages")
    never_touch: Patterns = (
        *(".github/workflows", ".github/actions", ".buildkite", "CODEOWNERS", ".gitmodules"),
        *(".env", "*.pem", "*.key"),
    )

    def protects(self, branch: str) -> bool:
        return matches(branch, self.protected)

    def forbids(self, path: str) -> bool:
        """A pattern names a file or a folder, at any depth."""
        return matches(path, (*self.never_touch, *(f"*/{p}" for p in self.never_touch)))


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    """Letter case is ignored, as some file systems ignore it."""
    return any(fnmatchcase(f"{name}/".casefold(), f"{p}/*".casefold()) for p in patterns)


class Manifest(Section):
    version: Literal[1] = 1
    path: Annotated[Path, AfterValidator(_absolute)]  # the checkout; only `rebase` may change it
    remote: str = Field("origin", pattern=r"^\w[\w.-]*$")  # the checkout's name for the forge
    forge: Forge | None = None
    ci: Ci = Field(default_factory=Ci)
    test: str = ""  # a shell line that verifies a change
    rebase: str = ""  # a shell line for the `repo-rebase` playbook
    push: PushPolicy = Field(default_factory=PushPolicy)
    shared_with: tuple[Annotated[str, Field(pattern=r"^(telegram|feishu):[\w-]+$")], ...] = ()

    def serves(self, scope: Scope) -> bool:
        someone = Requester(id="", name="", role="member")
        places = (Place(chat=c, group=group) for c in self.shared_with for group in (True, False))
        return scope == OWNER_SCOPE or any(scope_of(place, someone) == scope for place in places)


@dataclass(frozen=True)
class Repo:
    name: str
    folder: Path  # repos/<name>/, for all that guanjia keeps about it
    manifest: Manifest


class Registry:
    """Reads the files each time, so a person's edit holds at once."""

    def __init__(self, home: Path) -> None:
        self._root = home / "repos"

    def vacancy(self, name: str) -> Path:
        """The folder for a new repository. Raises Problem if the name is bad or taken."""
        if not re.fullmatch(NAME, name):
            raise Problem(BAD_NAME.format(name=name))
        if name.casefold() in map(str.casefold, self.names()):
            raise Problem(EXISTS.format(name=name))
        return self._root / name

    def names(self) -> list[str]:
        return sorted(path.parent.name for path in self._root.glob("*/manifest.json"))

    def all(self, scope: Scope = OWNER_SCOPE) -> list[Repo]:
        """Those that the scope may use. A damaged one is left out; `get` names its fault."""
        found = []
        for name in self.names():
            with suppress(Problem):
                found.append(self._read(name))
        return [repo for repo in found if repo.manifest.serves(scope)]

    def get(self, name: str, scope: Scope = OWNER_SCOPE) -> Repo:
        """One that is not shared with the scope is reported as if it did not exist."""
        known = self.names() if scope == OWNER_SCOPE else [repo.name for repo in self.all(scope)]
        alike = [each for each in known if each.casefold() == name.casefold()]
        if not alike:
            raise Problem(NO_SUCH.format(name=name, known=", ".join(known) or Words("none", "无")))
        return self._read(name if name in alike else alike[0])

    def add(self, name: str, manifest: Manifest) -> Repo:
        """Writes every field, so that the file shows what can be changed. Never overwrites."""
        folder = self.vacancy(name)
        write_atomically(folder / "manifest.json", manifest.model_dump_json(indent=2) + "\n")
        return Repo(name, folder, manifest)

    def _read(self, name: str) -> Repo:
        path = self._root / name / "manifest.json"
        data = read_json(path)
        version = data.get("version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise Problem(NEWER.format(path=path))
        return Repo(name, path.parent, check(Manifest, data, path))
