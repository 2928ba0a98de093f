"""Writes a home into one archive, as it stood at one moment, while the bot runs."""

import io
import os
import shutil
import sqlite3
import stat
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import IO

from bot.startup import RESTORE
from brain.storage import sync_folder
from brain.values import Frozen, new_id, now
from brain.words import Problem, Words

FORMAT = 1
MANIFEST = "backup.json"
REPLACED = "replaced"
LOCAL = ("*.lock", "logs", RESTORE, REPLACED)  # neither copied nor replaced
PASSING = ("*.part", "api.json", "credentials.lent", "scratch", "guanjia-*.tar.gz")
DATABASES = ("*.db", "feishu/*.db", "recall/*.db", "repos/*/*.db")
THREAD_INDEX = "threads/index.db"  # rebuilt from the journals
IN_STEP = ("channels.db", "clock.db", THREAD_INDEX)  # each hands work over to the journals

EXISTS = Words("{path} exists already.", "{path} 已存在。")
EXPOSED = Words(
    "A backup holds your secrets, so it may not be put among guanjia's data in {home}.",
    "备份里有你的密钥，不能放在 {home} 的数据目录里。",
)
EMPTY = Words(
    "There is nothing to back up in {home}. Check GUANJIA_HOME, and which user you are.",
    "{home} 里没有可备份的数据。请检查 GUANJIA_HOME 和当前用户。",
)
NO_FOLDER = Words("There is no folder {folder}.", "文件夹 {folder} 不存在。")
FAILED = Words("No backup was written: {why}", "备份没有写成：{why}")


class Manifest(Frozen):
    format: int
    release: str
    taken: datetime


@dataclass
class Archive:
    """Names in it are `home/` and the path in the home."""

    tar: tarfile.TarFile
    scratch: Path
    files: int = 0
    unreadable: list[str] = field(default_factory=list)

    def add(self, name: str, content: IO[bytes], like: os.stat_result | None = None) -> None:
        entry = _entry(name, like)
        entry.size = content.seek(0, os.SEEK_END)
        content.seek(0)
        self.tar.addfile(entry, content)
        self.files += 1

    def add_database(self, name: str, snapshot: sqlite3.Connection) -> None:
        with closing(sqlite3.connect(path := self.scratch / new_id())) as copy:
            snapshot.backup(copy)
        snapshot.close()
        with path.open("rb") as content:
            self.add(f"home/{name}", content)
        path.unlink()

    def add_tree(self, name: str, path: Path | str, folder: int | None, without: set[str]) -> None:
        """Sandboxed commands change workspaces meanwhile, so no link on the way is followed."""
        if name.removesuffix("-wal").removesuffix("-shm") in without:
            return
        with ExitStack() as stack:
            try:
                found = os.stat(path, dir_fd=folder, follow_symlinks=False)
                entry = _entry(f"home/{name}", found)
                if stat.S_ISLNK(found.st_mode):
                    entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path, dir_fd=folder)
                    return self.tar.addfile(entry)
                if not stat.S_ISDIR(found.st_mode) and not stat.S_ISREG(found.st_mode):
                    return
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                stack.callback(os.close, opened := os.open(path, flags, dir_fd=folder))
            except FileNotFoundError:
                return
            except PermissionError:
                return self.unreadable.append(name)
            if stat.S_ISDIR(found.st_mode):
                entry.type = tarfile.DIRTYPE
                self.tar.addfile(entry)
                # git's objects come last, so that every ref that was copied has its commit.
                for inner in sorted(os.listdir(opened), key=lambda n: (n == "objects", n)):  # noqa: PTH208
                    self.add_tree(f"{name}/{inner}", inner, opened, without)
                return
            # tar needs the size first, and the file may shrink.
            copy = stack.enter_context(SpooledTemporaryFile(8 << 20, dir=str(self.scratch)))
            shutil.copyfileobj(stack.enter_context(open(opened, "rb", closefd=False)), copy)
            self.add(entry.name, copy, found)


def back_up(home: Path, target: Path) -> Archive:
    """The archive appears whole or not at all, and only its owner can read it."""
    if target.exists():
        raise Problem(EXISTS.format(path=target))
    if (folder := target.resolve().parent) != home and folder.is_relative_to(home):
        raise Problem(EXPOSED.format(home=home))
    if not folder.is_dir():
        raise Problem(NO_FOLDER.format(folder=folder))
    if all(is_local(path.name) for path in home.iterdir()):  # as under sudo or cron
        raise Problem(EMPTY.format(home=home))
    try:
        with TemporaryDirectory(".part", dir=folder) as scratch:
            with (draft := Path(scratch, "draft")).open("wb") as file:
                draft.chmod(0o600)
                with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3) as tar:
                    _fill(archive := Archive(tar, Path(scratch)), home)
                file.flush()
                os.fsync(file.fileno())
            draft.rename(target)
        sync_folder(folder)
    except (OSError, sqlite3.Error, RecursionError) as error:
        raise Problem(FAILED.format(why=error)) from None
    return archive


def is_local(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in LOCAL)


def databases_in(home: Path) -> list[Path]:
    return [path for pattern in DATABASES for path in sorted(home.glob(pattern))]


def _fill(archive: Archive, home: Path) -> None:
    manifest = Manifest(format=FORMAT, release=version("guanjia"), taken=now())
    archive.add(MANIFEST, io.BytesIO(manifest.model_dump_json().encode()))
    with _moment(home) as (databases, journals):
        for name, snapshot in databases.items():
            archive.add_database(name, snapshot)
    for path, size in journals.items():
        with path.open("rb") as journal:
            lines = journal.read(size)
        archive.add(f"home/threads/{path.name}", io.BytesIO(lines[: lines.rfind(b"\n") + 1]))
    # Other files come later, so that no journal tells of a fact or a file that is missing.
    without = {*databases, THREAD_INDEX}
    threads = (path for path in home.glob("threads/*") if path.suffix != ".jsonl")
    for path in [*threads, *sorted(set(home.iterdir()) - {home / "threads"})]:
        if not any(fnmatchcase(path.name, pattern) for pattern in LOCAL + PASSING):
            # A link up here is the owner's own, and is followed.
            archive.add_tree(str(path.relative_to(home)), path.resolve(), None, without)


@contextmanager
def _moment(home: Path) -> Iterator[tuple[dict[str, sqlite3.Connection], dict[Path, int]]]:
    """A snapshot of each database, and each journal's size, with no hand-over between them.

    The bot's next write to one of IN_STEP waits, but only while the sizes are noted.
    """

    def begin(path: Path, how: str, stack: ExitStack) -> sqlite3.Connection:
        connection = stack.enter_context(closing(sqlite3.connect(path, timeout=30)))
        connection.execute(f"begin {how}")
        connection.execute("select count(*) from sqlite_master").fetchone()
        return connection

    with ExitStack() as snapshots:
        with ExitStack() as locks:
            for name in IN_STEP:
                if (home / name).exists():
                    begin(home / name, "immediate", locks)
            databases = {
                str(path.relative_to(home)): begin(path, "deferred", snapshots)
                for path in databases_in(home)
            }
            journals = {path: path.stat().st_size for path in home.glob("threads/*.jsonl")}
        yield databases, journals


def _entry(name: str, like: os.stat_result | None) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.mode = stat.S_IMODE(like.st_mode) if like else 0o600
    entry.mtime = int(like.st_mtime if like else now().timestamp())
    return entry
