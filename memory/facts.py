"""Facts as Markdown files in one folder, which a person may edit, add to and delete from."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from brain.checking import check
from brain.frontmatter import split_frontmatter
from brain.storage import NEWER, read_text, sync_folder, write_atomically
from brain.values import Frozen, new_id, now
from brain.words import Problem, Words
from memory.records import digest

VERSION = 1
MAX_CHARS = 100_000
EVERYONE = "all"  # in a fact's `shared`
SCOPE = re.compile(r"owner|(group|dm)-[\w-]{1,200}")
LOG = "log-"  # starts the id of an entry in the work log

TOO_LONG = Words(
    "{path}: a fact holds at most {limit:,} characters. Import long notes instead.",
    "{path}：一条记忆最多 {limit:,} 个字符，长笔记请改用导入。",
)
UNUSABLE = Words("{path} cannot be read or written: {why}", "{path} 无法读写：{why}")
BAD_NAME = Words("{name!r} cannot be the name of a fact.", "{name!r} 不能用作记忆的名称。")

# "owner" is written or edited by hand; "said" is a person's own words in a chat;
# "agent" is what a model chose to note, in its words.
Origin = Literal["owner", "said", "dream", "agent", "import"]
Moment = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


def _readers(names: tuple[str, ...]) -> tuple[str, ...]:
    """Any other name would share with nobody, and not say so."""
    found = re.findall(r"[^\s,，、]+", " ".join(names))
    readers = tuple(EVERYONE if name.lower() == EVERYONE else name for name in found)
    if not all(name == EVERYONE or SCOPE.fullmatch(name) for name in readers):
        raise ValueError("write all, or scopes such as [group-feishu-oc_123, dm-telegram-42]")
    return readers


class Superseded(Frozen):
    text: str
    until: Moment


class Fact(Frozen):
    model_config = ConfigDict(extra="allow")  # a person's own keys stay

    text: str
    id: str = Field(default_factory=new_id)  # its file's name
    topic: str = ""
    origin: Origin = "said"
    by: str = ""  # whose words it rests on, unless the owner's
    sources: Names = ()  # journal items, as "<thread>:<seq>"
    first_seen: Moment = Field(default_factory=now)
    last_seen: Moment = Field(default_factory=now)
    confirmations: int = 1  # 0 for a model's note that no person's words bear out
    status: Literal["active", "dormant"] = "active"
    shared: Annotated[Names, AfterValidator(_readers)] = ()
    history: tuple[Superseded, ...] = ()

    @property
    def logged(self) -> bool:
        return self.id.startswith(LOG)

    @property
    def heard(self) -> bool:
        """A model's note of what a person told it."""
        return self.origin == "agent" and self.confirmations > 0

    @property
    def wordings(self) -> list[str]:
        return [self.text, *(earlier.text for earlier in self.history)]

    def changed(self, **fields: Any) -> Fact:
        return self.model_copy(update=fields)

    def confirmed(self, sources: tuple[str, ...], at: datetime) -> Fact:
        """Citing the same items again confirms nothing, so a retry is harmless."""
        cited = tuple(dict.fromkeys(self.sources + sources))
        if sources and cited == self.sources:
            return self
        count, seen = self.confirmations + 1, max(at, self.last_seen)
        return self.changed(sources=cited, confirmations=count, last_seen=seen, status="active")

    def superseded(self, text: str, sources: tuple[str, ...], at: datetime) -> Fact:
        if text == self.text:
            return self.confirmed(sources, at)
        history = (*self.history, Superseded(text=self.text, until=at))
        return self.confirmed(sources, at).changed(text=text, history=history, confirmations=1)


class Facts:
    """Reads only the files that changed. Names that start with "." or "_" are left to others."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[str, tuple[tuple[int, ...], Fact | Words]] = {}

    def stamps(self) -> Mapping[str, tuple[int, ...]]:
        """Changes whenever a file does."""
        stamps = {}
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for entry in entries:
                name = entry.name
                # A link could lead into another scope.
                if name[0] in "._" or name[-3:].lower() != ".md" or entry.is_symlink():
                    continue
                with suppress(FileNotFoundError):
                    stat = entry.stat()
                    stamps[name] = stat.st_ino, stat.st_size, stat.st_ctime_ns
        return stamps

    def all(self) -> list[Fact]:
        found = (fact for fact in self._load() if isinstance(fact, Fact) and fact.text)
        return sorted(found, key=lambda fact: (fact.first_seen, fact.id))

    def broken(self) -> list[Words]:
        """Why each skipped file was skipped."""
        return [why for why in self._load() if isinstance(why, Words)]

    def get(self, id: str) -> Fact | None:
        return next((fact for fact in self.all() if fact.id == id), None)

    def save(self, fact: Fact) -> None:
        """Raises Problem rather than overwrite a file that cannot be read."""
        path = self.path(fact.id)
        if len(fact.text) > MAX_CHARS:
            raise Problem(TOO_LONG.format(path=path, limit=MAX_CHARS))
        try:
            if path.exists():
                _read(path)
            write_atomically(path, _render(fact))
        except OSError as error:
            raise Problem(UNUSABLE.format(path=path, why=error.strerror)) from None

    def delete(self, id: str) -> None:
        with suppress(FileNotFoundError):
            self.path(id).unlink()
            sync_folder(self.folder)

    def path(self, id: str) -> Path:
        if not re.fullmatch(r"[^._/\0][^/\0]*", id):
            raise Problem(BAD_NAME.format(name=id))
        return self.folder / next((name for name in self._read if name[:-3] == id), f"{id}.md")

    def _load(self) -> list[Fact | Words]:
        known, self._read = self._read, {}
        for name, stamp in self.stamps().items():
            path = self.folder / name
            try:
                fresh = name in known and known[name][0] == stamp
                self._read[name] = known[name] if fresh else (stamp, _read(path))
            except Problem as problem:
                self._read[name] = stamp, problem.words
            except OSError as error:
                self._read[name] = stamp, UNUSABLE.format(path=path, why=error.strerror)
        return [found for _, found in self._read.values()]


def read_markdown(path: Path) -> tuple[dict[str, Any], str]:
    """The fields that have a value, and the text."""
    fields, text = split_frontmatter(read_text(path), path, ("origin", "status"), required=False)
    return {key: value for key, value in fields.items() if value not in ("", "null", "~")}, text


def _read(path: Path) -> Fact:
    stat = path.stat()
    if stat.st_size > 10 * MAX_CHARS:
        raise Problem(TOO_LONG.format(path=path, limit=MAX_CHARS))
    fields, text = read_markdown(path)
    if str(fields.pop("version", VERSION)) != str(VERSION):
        raise Problem(NEWER.format(path=path))
    saved = datetime.fromtimestamp(stat.st_mtime, UTC)
    if fields.pop("digest", None) != digest(text):  # not the text that code wrote
        fields |= {"origin": "owner", "last_seen": saved}
    dated: dict[str, date] = {"first_seen": saved, "last_seen": saved}
    return check(Fact, dated | fields | {"id": path.stem, "text": text}, path)


def _render(fact: Fact) -> str:
    import yaml

    fields = {k: v for k, v in fact.model_dump(mode="json", exclude={"text"}).items() if v != []}
    if not fact.by:
        del fields["by"]
    head = {"version": VERSION, **fields, "digest": digest(fact.text)}
    lines = yaml.safe_dump(head, allow_unicode=True, sort_keys=False)
    return f"---\n{lines}---\n{fact.text.strip()}\n"
