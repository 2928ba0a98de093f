"""policy.json on disk. A broken file is never written to, and never means allow."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from approvals.paths import expanded, grantable
from approvals.rules import Mode, Policy, Rule, amendment
from brain.checking import check, mistakes, read_json
from brain.gate import Grant
from brain.people import Requester, Scope
from brain.storage import NEWER, read_text, write_atomically
from brain.values import Json, now
from brain.words import Problem, Words

MAX_BYTES = 10_000_000
LOCK_SECONDS = 5

UNUSABLE = Words("{path} cannot be used: {why}", "无法使用 {path}：{why}")
PLACE = Words("{path}, line {line}", "{path} 第 {line} 行")
TOO_BIG = Words("{path} is larger than 10 MB.", "{path} 超过了 10 MB。")
NO_RULE = Words("There is no rule {name}.", "没有规则 {name}。")
NO_FOLDER = Words("{folder} is not a folder.", "{folder} 不是文件夹。")
NOT_GRANTED = Words("{folder} is not granted here.", "这里没有授权过 {folder}。")
UNGRANTABLE = Words(
    "{folder} cannot be granted: give a full path that neither holds guanjia's home nor lies in"
    " it or in /proc.",
    "不能授权 {folder}：请给出完整路径，且不能包含 guanjia 的数据目录，也不能在它或 /proc 之下。",
)
OWNER_ONLY = Words("Only the owner can save a rule.", "只有主人可以保存规则。")


class Loaded(NamedTuple):
    policy: Policy  # the last good one, if there is a problem
    problem: Words | None = None


class PolicyFile:
    def __init__(self, home: Path) -> None:
        self.home = home.resolve()
        self.path = home / "policy.json"
        self._last_good = home / ".policy.last-good.json"
        self._cached: tuple[object, Loaded] | None = None

    def load(self) -> Loaded:
        """The policy as it stands. Costs one stat unless the file has changed."""
        stamp = None
        with suppress(OSError):
            stat = self.path.stat()
            stamp = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        cached = self._cached
        if not cached or cached[0] != stamp:
            cached = self._cached = stamp, self._load()
        return cached[1]

    def problem(self) -> Words | None:
        return self.load().problem

    def mode(self, scope: Scope) -> Mode:
        return self.load().policy.of(scope).mode

    def folders(self, scope: Scope) -> Sequence[Path]:
        """Resolved each time, since a link may have been turned towards the home."""
        policy, problem = self.load()
        folders = () if problem else map(_resolved, policy.of(scope).folders)
        return [folder for folder in folders if grantable(folder, self.home)]

    def add(self, rule: Json, by: Requester) -> Rule:
        """Put a rule last, where it wins."""
        check(Rule, rule, "rule")
        with self._editing() as data:
            rules = data.setdefault("rules", [])
            if not rules or _unsigned(rules[-1]) != rule:
                rules.append(rule | _signature(by))
        return Rule.model_validate(rules[-1])

    def amend(self, grants: Sequence[Grant], by: Requester) -> None:
        if by.role != "owner":
            raise Problem(OWNER_ONLY)
        with self._editing() as data:
            rules = data.setdefault("rules", [])
            for grant in grants:
                entry = amendment(grant).model_dump(mode="json", exclude_defaults=True)
                if entry not in map(_unsigned, rules):
                    lapsed = entry | {"files": None}
                    rules[:] = [r for r in rules if _unsigned(r) | {"files": None} != lapsed]
                    rules.append(entry | _signature(by))

    def remove(self, name: str) -> Rule:
        """By its id, or by its number from 1."""
        with self._editing() as data:
            for number, rule in enumerate(map(Rule.model_validate, data.get("rules", ())), 1):
                if name in (rule.id, str(number)):
                    del data["rules"][number - 1]
                    return rule
            raise Problem(NO_RULE.format(name=name))

    def set_mode(self, scope: Scope, mode: Mode) -> None:
        with self._editing() as data:
            data.setdefault("scopes", {}).setdefault(scope, {})["mode"] = mode

    def grant(self, scope: Scope, folder: str) -> Path:
        if not self._can_grant(folder):
            raise Problem(UNGRANTABLE.format(folder=folder))
        path = _resolved(folder)
        if not path.is_dir():
            raise Problem(NO_FOLDER.format(folder=path))
        with self._editing() as data:
            folders = data.setdefault("scopes", {}).setdefault(scope, {}).setdefault("folders", [])
            if path not in map(_resolved, folders):
                folders.append(str(path))
        return path

    def revoke(self, scope: Scope, folder: str) -> None:
        with self._editing() as data:
            folders = data.get("scopes", {}).get(scope, {}).get("folders", [])
            if _resolved(folder) not in map(_resolved, folders):
                raise Problem(NOT_GRANTED.format(folder=folder))
            folders[:] = [kept for kept in folders if _resolved(kept) != _resolved(folder)]

    def _can_grant(self, folder: str) -> bool:
        full = folder.startswith(("/", "~/")) and "\0" not in folder
        return full and grantable(_resolved(folder), self.home)

    def _load(self) -> Loaded:
        try:
            data, policy = self._read(self.path)
        except Problem as problem:
            with suppress(Problem):
                return Loaded(self._read(self._last_good)[1], problem.words)
            return Loaded(Policy(), problem.words)
        text = _written(data)
        with suppress(OSError):  # a full disk must not take the rules away
            kept = self._last_good.read_bytes() if self._last_good.exists() else b""
            if kept != text.encode() and (kept or self.path.exists()):
                write_atomically(self._last_good, text, 0o600)
        return Loaded(policy)

    def _read(self, path: Path) -> tuple[Json, Policy]:
        try:
            if not path.exists() and not path.is_symlink():
                return {"version": 1, "rules": []}, Policy()
            if path.stat().st_size > MAX_BYTES:
                raise Problem(TOO_BIG.format(path=path))
            data = read_json(path)
            if isinstance(data, dict) and type(data.get("version")) is int and data["version"] > 1:
                raise Problem(NEWER.format(path=path))
            policy = self._checked(data, path)
            _written(data).encode()  # half a surrogate pair is valid JSON, yet no text
        except (OSError, RuntimeError, ValueError) as error:
            raise Problem(UNUSABLE.format(path=path, why=error)) from None
        return data, policy

    def _checked(self, data: Any, path: Path) -> Policy:
        def place(*keys: str | int) -> Words:
            return PLACE.format(path=path, line=_line(read_text(path), data, keys))

        try:
            policy = Policy.model_validate(data)
        except ValidationError as error:
            first = place(*error.errors()[0]["loc"])
            en, zh = mistakes(Policy, error, first.en).en, mistakes(Policy, error, first.zh).zh
            raise Problem(Words(en.partition("\n")[0], zh.partition("\n")[0])) from None
        for name, scope in policy.scopes.items():
            for folder in filterfalse(self._can_grant, scope.folders):
                at, why = place("scopes", name, "folders"), UNGRANTABLE.format(folder=folder)
                raise Problem(Words("{at}: {why}", "{at}：{why}").format(at=at, why=why))
        return policy

    @contextmanager
    def _editing(self) -> Iterator[Json]:
        """The file's own data, so that what a person wrote is written back as they had it."""
        from filelock import FileLock

        try:
            with FileLock(self.home / ".policy.lock", timeout=LOCK_SECONDS):
                data, _ = self._read(self.path)
                before = _written(data)
                yield data
                check(Policy, data, self.path)
                if _written(data) != before:
                    write_atomically(self.path.resolve(), _written(data))
                self._cached = None
                self.load()
        except (OSError, UnicodeError) as error:
            raise Problem(UNUSABLE.format(path=self.path, why=error)) from None


def _resolved(folder: str) -> Path:
    return Path(os.path.realpath(expanded(folder)))  # never raises


def _signature(by: Requester) -> Json:
    who = by.id if by.name == by.id else f"{by.name} ({by.id})"
    return {"by": who, "at": now().isoformat(timespec="seconds")}


def _unsigned(rule: Json) -> Json:
    return {key: value for key, value in rule.items() if key not in ("by", "at")}


def _written(data: Json) -> str:
    """One rule to a line."""

    def value(key: str) -> str:
        if key != "rules" or not data[key]:
            return json.dumps(data[key], ensure_ascii=False)
        lines = (f"    {json.dumps(rule, ensure_ascii=False)}" for rule in data[key])
        return "[\n" + ",\n".join(lines) + "\n  ]"

    return "{\n" + ",\n".join(f'  "{key}": {value(key)}' for key in data) + "\n}\n"


def _line(text: str, data: Any, place: Sequence[str | int]) -> int:
    """Where the innermost object or list on the way to `place` opens."""

    def nested(value: Any) -> Iterator[Any]:
        if isinstance(value, dict | list):
            yield value
            for inner in value.values() if isinstance(value, dict) else value:
                yield from nested(inner)

    opens = (m.start() for m in re.finditer(r'"(?:[^"\\]|\\.)*"|([{[])', text) if m[1])
    starts = dict(zip(map(id, nested(data)), opens, strict=True))
    start = starts.get(id(data), 0)
    with suppress(LookupError, TypeError):
        for key in place:
            data = data[key]
            start = starts[id(data)]
    return text.count("\n", 0, start) + 1
