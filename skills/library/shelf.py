"""Which skills there are, whose they are, and which of them a chat may use."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from approvals.names import Chats
from brain.checking import check, read_json
from brain.context import Context
from brain.storage import write_atomically
from brain.values import Section, new_id
from brain.words import Problem, Words
from skills.library.pages import Parsed, names_in, spelled
from skills.library.skill import LEADS_OUT, PAGE, Skill
from skills.sharing import reaches

SHIPPED = Path(__file__).with_name("shipped")

NO_PAGE = Words("{path} has no SKILL.md.", "{path} 里没有 SKILL.md。")
SAME_NAME = Words("{path}: another skill is called {name}.", "{path}：已有名为 {name} 的技能。")
NO_SUCH = Words("You have added no skill {name!r}.", "你没有安装过名为 {name!r} 的技能。")

Folders = Callable[[Context], Iterable[Path]]  # each holds skills, one folder for each


class Record(Section):
    """Kept apart from the skill, so that a downloaded one cannot share itself."""

    chats: Chats = ()
    learned: tuple[str, ...] = ()  # fingerprints of the pages that the agent wrote


class Ledger(Section):
    version: Literal[1] = 1
    skills: dict[str, Record] = Field(default_factory=dict)


@dataclass(frozen=True)
class Found:
    skills: dict[str, Skill]
    faults: dict[str, Words]  # by the name of the file or folder


def fingerprint(page: bytes) -> str:
    return hashlib.sha256(page).hexdigest()[:24]


class Shelf:
    """Its methods read the disk, so they belong in a thread."""

    def __init__(self, home: Path, first: Sequence[Folders] = ()) -> None:
        self.folder, self._first = home / "skills", first
        self._ledger = self.folder / "library.json"
        self._skills = Parsed(Skill.at)
        self._ledgers = Parsed(lambda path: check(Ledger, read_json(path), path))

    def offered(self, context: Context) -> dict[str, Skill]:
        """Where names clash, `first` wins over the owner's, and those over the shipped ones."""
        ledger = self._ledgers.get(str(self._ledger))
        records = ledger.skills if isinstance(ledger, Ledger) else {}
        own = (
            skill
            for name, skill in self.scan(self.folder).skills.items()
            if reaches(records[name].chats if name in records else (), context)
        )
        roots = (root for folders in self._first for root in folders(context))
        first = (skill for root in roots for skill in self.scan(root).skills.values())
        offered: dict[str, Skill] = {}
        for skill in (*first, *own, *self.scan(SHIPPED).skills.values()):
            offered.setdefault(skill.name, skill)
        return offered

    def scan(self, root: Path) -> Found:
        found, prefix = Found({}, {}), f"{root}/"
        for name in names_in(root):
            folder = prefix + name
            if root is not self.folder and os.path.islink(folder):  # noqa: PTH114
                found.faults[name] = LEADS_OUT.format(path=folder)  # only the owner's may be links
            elif isinstance(skill := self._skills.get(f"{folder}/{PAGE}"), Words):
                found.faults[name] = skill
            elif skill and found.skills.setdefault(skill.name, skill) is not skill:
                found.faults[name] = SAME_NAME.format(path=folder, name=skill.name)
            elif not skill and (Path(folder).is_dir() or name.lower().endswith(".md")):
                found.faults[name] = NO_PAGE.format(path=folder)
        return found

    def faults(self) -> dict[str, Words]:
        ledger = self._ledgers.get(str(self._ledger))
        damage = {self._ledger.name: ledger} if isinstance(ledger, Words) else {}
        return self.scan(self.folder).faults | damage

    def folder_of(self, name: str) -> Path | None:
        """Of one of the owner's skills, even a broken one."""
        if skill := self.scan(self.folder).skills.get(spelled(name)):
            return skill.folder
        folders = (self.folder / n for n in names_in(self.folder) if spelled(n) == spelled(name))
        return next((folder for folder in folders if folder != self._ledger), None)

    def records(self) -> dict[str, Record]:
        if isinstance(ledger := self._ledgers.get(str(self._ledger)), Words):
            raise Problem(ledger)
        return dict(ledger.skills) if ledger else {}

    def is_learned(self, name: str) -> bool:
        """Whether the agent wrote it, and nobody has edited it since."""
        page, record = self.folder / name / PAGE, self.records().get(name, Record())
        return page.is_file() and fingerprint(page.read_bytes()) in record.learned

    @contextmanager
    def editing(self) -> Iterator[dict[str, Record]]:
        from filelock import FileLock

        self.folder.mkdir(exist_ok=True)
        with FileLock(self.folder / ".lock"):
            records = self.records()
            yield records
            write_atomically(self._ledger, Ledger(skills=records).model_dump_json(indent=2))

    def share(self, name: str, chats: Sequence[str]) -> None:
        if (name := spelled(name)) not in self.scan(self.folder).skills:
            raise Problem(NO_SUCH.format(name=name))
        with self.editing() as records:
            learned = records.get(name, Record()).learned
            records[name] = check(Record, {"chats": chats, "learned": learned}, name)

    def remove(self, name: str) -> Path:
        """Returns where it is kept."""
        with self.editing() as records:
            if not (folder := self.folder_of(name)):
                raise Problem(NO_SUCH.format(name=name))
            records.pop(spelled(name), None)
            return folder.rename(self.attic(folder.name))

    def attic(self, name: str) -> Path:
        """A free place for what is removed or replaced. The folder's name may be the skill's."""
        (place := self.folder / ".previous" / f"{name}-{new_id(6)}").mkdir(parents=True)
        return place / name
