"""Reads playbooks, and checks one against the steps before anything runs."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, TypeAdapter, ValidationError

from brain.checking import check
from brain.frontmatter import parse_yaml
from brain.storage import read_text
from brain.values import Frozen, Json, Section
from brain.words import Problem, Words
from skills.playbooks.steps import Capability, Step, Tier, Value

SHIPPED = Path(__file__).with_name("shipped")
MAX_BYTES = 100_000
MAX_TEXT_CHARS = 4_000

Kind = Literal["inquiry", "profile", "review", "answer", "triage", "debug", "rebase", "publish"]
TIERS: dict[Kind, Tier] = {
    **dict.fromkeys(("inquiry", "profile"), Tier.READ),
    **dict.fromkeys(("review", "answer", "triage"), Tier.POST),
    **dict.fromkeys(("debug", "rebase", "publish"), Tier.CHANGE),
}

NO_SUCH = Words(
    "There is no playbook {name!r}. Known: {known}.", "没有剧本 {name!r}。已有：{known}。"
)
TOO_LARGE = Words("{path} is over 100 kB.", "{path} 超过 100 kB。")
LOCKED = Words(
    "{name} is locked, so {path} cannot replace it. Rename that file.",
    "{name} 已锁定，不能被 {path} 替换。请给该文件改名。",
)
RETIRED = Words("The playbook {name} is retired.", "剧本 {name} 已停用。")
NO_STEP = Words(
    "{at}: there is no step {use!r}. Known: {known}.", "{at}：没有步骤 {use!r}。已有：{known}。"
)
TOO_WIDE = Words(
    "{at}: a plan of the kind {kind} may not use {use}, which writes.",
    "{at}：{kind} 类的计划不能使用会写入的步骤 {use}。",
)
TAKEN = Words("{at}: this name is already in use.", "{at}：这个名称已被占用。")
NO_INPUT = Words(
    "{at}: {key!r} is not an input. It takes: {known}.", "{at}：没有输入 {key!r}。可用：{known}。"
)
NO_VALUE = Words("{at}: the input {key!r} is missing.", "{at}：缺少输入 {key!r}。")
NO_NAME = Words(
    "{at}: {name} is neither a parameter nor given by an earlier step.",
    "{at}：{name} 既不是参数，也不是之前步骤的结果。",
)
MISFIT = Words("{at}: {key} does not take {given}.", "{at}：{key} 不接受 {given}。")
WHICH = Words(
    "{name} needs {key}: {about}. Which one?", "{name} 需要参数 {key}（{about}），请问是哪个？"
)

Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,29}$")]
Reference = Annotated[str, Field(pattern=r"^\$\w+(\.\w+)?$")]
_TYPES: dict[str, Any] = {"text": str, "number": int, "flag": bool}


class Unclear(Problem):
    """The request lacks something that only the person can give. The words are a question."""


class Parameter(Section):
    type: Literal["text", "number", "flag"] = "text"
    about: str = ""
    default: str | None = None  # without one it must be given

    def read(self, given: object) -> object:
        """Raises ValueError."""
        text = str(given)
        if self.type != "text":
            text = unicodedata.normalize("NFKC", text).strip().removeprefix("#")
        if len(text) > MAX_TEXT_CHARS or (self.type == "number" and not text.isdecimal()):
            raise ValueError
        return TypeAdapter(_TYPES[self.type]).validate_python(text)


class Use(Section):
    """One step of a plan. `$name` stands for a parameter, an earlier step's value or the item."""

    id: Name
    use: str
    given: Json = Field(default_factory=dict, alias="with")
    when: Reference | None = None
    foreach: Reference | Annotated[list[str], Field(max_length=50)] | None = None
    retries: int = Field(0, ge=0, le=5)  # of a transient failure
    optional: bool = False  # its failure is a gap in the report, and the run goes on


class Playbook(Section):
    version: int = Field(ge=1, le=1)  # of the format
    revision: int = 1  # of this playbook
    kind: Kind
    status: Literal["candidate", "active", "locked", "retired"] = "candidate"
    about: str = ""
    requires: tuple[Capability, ...] = ()
    params: dict[Name, Parameter] = Field(default_factory=dict)
    steps: list[Use] = Field(min_length=1, max_length=30)


class Plan(Frozen):
    """All that a run follows, fixed when it starts: a later edit of the file changes no run."""

    name: str
    repo: str
    playbook: Playbook
    params: Json
    tier: Tier


def playbook_names(home: Path) -> list[str]:
    return sorted(_files(SHIPPED) | _files(home / "playbooks"))


def load_playbook(home: Path, name: str) -> Playbook:
    """The owner's file goes before a shipped one, unless that is locked. Raises Problem."""
    shipped, own = (_files(f).get(name.lower()) for f in (SHIPPED, home / "playbooks"))
    if not (path := own or shipped):
        raise Problem(NO_SUCH.format(name=name, known=", ".join(playbook_names(home))))
    if own and shipped and _read(shipped).status == "locked":
        raise Problem(LOCKED.format(name=name, path=own))
    return _read(path)


def generated(steps: object) -> Playbook:
    """A model's own plan. Its kind is not the model's to choose, so it can only read."""
    return check(Playbook, {"version": 1, "kind": "inquiry", "steps": steps}, "plan")


def make_plan(
    name: str, playbook: Playbook, repo: str, given: Json, library: Mapping[str, Step]
) -> Plan:
    """Raises Unclear, or another Problem that names the mistake."""
    if playbook.status == "retired":
        raise Problem(RETIRED.format(name=name))
    check_steps(name, playbook, library)
    for key in given.keys() - playbook.params.keys():
        known = ", ".join(playbook.params) or "-"
        raise Problem(NO_INPUT.format(at=name, key=key, known=known))
    params = {}
    for key, parameter in playbook.params.items():
        if (value := given.get(key, parameter.default)) is None:
            raise Unclear(WHICH.format(name=name, key=key, about=parameter.about or parameter.type))
        try:
            params[key] = parameter.read(value)
        except ValueError:
            raise Problem(MISFIT.format(at=name, key=key, given=repr(value)[:60])) from None
    tier = Tier.READ if playbook.status == "candidate" else TIERS[playbook.kind]
    return Plan(name=name, repo=repo, playbook=playbook, params=params, tier=tier)


def check_steps(name: str, playbook: Playbook, library: Mapping[str, Step]) -> None:
    """Every name must be known, and every input must get a value of its type."""
    types = {key: _TYPES[parameter.type] for key, parameter in playbook.params.items()}
    for use in playbook.steps:
        at = f"{name}, {use.id}"
        if not (step := library.get(use.use)):
            raise Problem(NO_STEP.format(at=at, use=use.use, known=", ".join(library)))
        if step.tier > TIERS[playbook.kind]:
            raise Problem(TOO_WIDE.format(at=at, kind=playbook.kind, use=use.use))
        if use.id in (*types, "item", "start", "finish"):
            raise Problem(TAKEN.format(at=at))
        if use.when:
            _type_of(use.when, types, at)
        each = _type_of(use.foreach, types, at) if isinstance(use.foreach, str) else list[str]
        if getattr(each, "__origin__", None) is not list:
            raise Problem(MISFIT.format(at=at, key="foreach", given=use.foreach))
        _check_inputs(use, step, types | ({"item": get_args(each)[0]} if use.foreach else {}), at)
        types[use.id] = list[step.gives] if use.foreach else step.gives  # type: ignore[name-defined]


def is_reference(given: object) -> bool:
    return isinstance(given, str) and bool(re.fullmatch(r"\$\w+(\.\w+)?", given))


def _check_inputs(use: Use, step: Step, types: Json, at: str) -> None:
    fields = step.takes.model_fields
    for key in use.given.keys() - fields.keys():
        raise Problem(NO_INPUT.format(at=at, key=key, known=", ".join(fields) or "-"))
    for key, field in fields.items():
        if key not in use.given:
            if field.is_required():
                raise Problem(NO_VALUE.format(at=at, key=key))
        elif is_reference(given := use.given[key]):
            if _type_of(given, types, at) != field.annotation:
                raise Problem(MISFIT.format(at=at, key=key, given=given))
        elif not _is_literal(given, field.annotation):
            raise Problem(MISFIT.format(at=at, key=key, given=repr(given)[:60]))


def _is_literal(given: object, wanted: Any) -> bool:
    """Only plain values can be written out, so a plan cannot make up a commit or a verdict."""
    if re.fullmatch(r"[$＄￥]\{?[A-Za-z][\w.．]*\}?", str(given)):  # a mistyped reference
        return False
    try:
        return wanted in _TYPES.values() and TypeAdapter(wanted).validate_python(given) is not None
    except ValidationError:
        return False


def _type_of(reference: str, types: Json, at: str) -> Any:
    name, _, part = reference[1:].partition(".")
    found = types.get(name)
    if part:
        is_value = isinstance(found, type) and issubclass(found, Value)
        field = getattr(found, "model_fields", {}).get(part) if is_value else None
        found = field and field.annotation
    if not found:
        raise Problem(NO_NAME.format(at=at, name=reference))
    return found


def _files(folder: Path) -> dict[str, Path]:
    paths = sorted(filter(Path.is_file, folder.glob("[!.]*")))
    return {path.stem.lower(): path for path in paths if path.suffix.lower() in (".yaml", ".yml")}


def _read(path: Path) -> Playbook:
    if path.stat().st_size > MAX_BYTES:
        raise Problem(TOO_LARGE.format(path=path))
    return check(
        Playbook, parse_yaml(read_text(path), path, ("kind", "status", "type", "use")) or {}, path
    )
