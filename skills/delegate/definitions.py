"""Subagents as people write them: `agents/<name>.md`, with a role, permissions and context."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from brain.checking import check
from brain.fence import disarm
from brain.frontmatter import split_frontmatter
from brain.items import Item, Replied, Said
from brain.storage import read_text
from brain.values import Section
from brain.words import Problem, Words
from skills.delegate.harnesses import HARNESSES

BUILT_IN = Path(__file__).with_name("agents")
MAX_BYTES = 100_000
TAKEN = ("main", *HARNESSES)

BAD_NAME = Words(
    "{path}: an agent's name is up to 40 letters, digits or dashes, and none of: {taken}.",
    "{path}：代理名称最多 40 个文字、数字或连字符，且不能是：{taken}。",
)
TOO_LARGE = Words("{path} is larger than 100 kB.", "{path} 超过 100 kB。")
UNREADABLE = Words("{path} cannot be read: {why}", "无法读取 {path}：{why}")
INCOMPLETE = Words(
    "{path} needs `description: ...` between two --- lines, and the agent's role below them.",
    "{path} 需要在两行 --- 之间写 `description: ...`（半角冒号），并在其后写明代理的职责。",
)

_AnyCase = BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
_Names = BeforeValidator(lambda v: re.findall(r"[\w*?.-]+", str(v).lower()))  # however separated
_OneOrMore = BeforeValidator(lambda v: [v] if isinstance(v, str) else v)


class Head(Section):
    version: Literal["1"] = "1"
    description: str = Field(min_length=1, max_length=300)
    model: Annotated[Literal["everyday", "strong", "background"], _AnyCase] = "everyday"
    tools: Annotated[tuple[str, ...] | None, _Names] = None
    read_only: bool = False
    shared: bool = False  # offered outside the owner's own chats too
    max_steps: int = Field(default=0, ge=0, le=1000)
    context: Annotated[Literal["none", "all"] | Annotated[int, Field(ge=1)], _AnyCase] = "none"
    memories: Annotated[tuple[str, ...], _OneOrMore] = Field(default=(), max_length=20)


class Definition(Head):
    name: str
    role: str


def definitions(folder: Path) -> dict[str, Definition | Problem]:
    """The folder's agents, each as it is or with what is wrong with it."""
    found: dict[str, Definition | Problem] = {}
    for path in sorted(folder.glob("[!.]*.[mM][dD]")):
        try:
            found[path.stem.lower()] = _load(path)
        except Problem as problem:
            found[path.stem.lower()] = problem
    return found


def _load(path: Path) -> Definition:
    name = path.stem.lower()
    if name in TAKEN or not re.fullmatch(r"[\w-]{1,40}", name):
        raise Problem(BAD_NAME.format(path=path, taken=", ".join(TAKEN)))
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Problem(TOO_LARGE.format(path=path))
        fields, role = split_frontmatter(read_text(path), path)
    except OSError as error:
        raise Problem(UNREADABLE.format(path=path, why=error.strerror)) from None
    if not fields or not role.strip():
        raise Problem(INCOMPLETE.format(path=path))
    checked = check(Head, fields, path)
    return Definition.model_construct(**dict(checked), name=name, role=role.strip())


def inherited(history: Sequence[Item], context: str | int) -> str:
    """The last turns of the parent as text, since the child has other tools than it."""
    if context == "none":
        return ""
    turns = [at for at, item in enumerate(history) if isinstance(item, Said) and item.opens_turn]
    start = turns[-context] if isinstance(context, int) and context <= len(turns) else 0
    said = (
        f"[assistant] {disarm(item.text)}" if isinstance(item, Replied) else item.text
        for item in history[start:]
        if item.text and not (isinstance(item, Said) and item.brief)
    )
    return "<conversation>\n{}\n</conversation>".format("\n".join(said))
