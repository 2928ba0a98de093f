"""How files and databases are read and written, so that a crash leaves the old or the new."""

import errno
import hashlib
import os
import sqlite3
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from boltons.fileutils import atomic_save

from brain.values import new_id
from brain.words import Problem, Words

if TYPE_CHECKING:
    from brain.sqlite import Database, Migrations

NEWER = Words(
    "{path} was written by a newer guanjia, and is left untouched. Please upgrade.",
    "{path} 由更新版本的 guanjia 写入，未作改动。请先升级。",
)
NOT_UTF8 = Words(
    "{path} is not UTF-8 text. Save it as UTF-8.", "{path} 不是 UTF-8 文本，请另存为 UTF-8。"
)


def read_text(path: Path) -> str:
    """A file that a person wrote, with or without a BOM and with any line ends."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Problem(NOT_UTF8.format(path=path)) from None


def write_atomically(path: Path, data: str | bytes, mode: int | None = None) -> None:
    """Without a mode, a file that is replaced keeps its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{new_id()}.part")
    try:
        with atomic_save(str(path), file_perms=mode, part_file=part.name) as file:
            assert file
            file.write(data.encode() if isinstance(data, str) else data)
    finally:
        part.unlink(missing_ok=True)  # boltons leaves it when the flush fails, as on a full disk
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """A new name survives a power cut only once its folder is flushed."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_database(path: Path, migrations: Migrations, *, durable: bool = True) -> Database:
    """A migrated database in WAL mode. An index that can be rebuilt need not be durable.

    The connection may move between threads, but only one may use it at a time.
    """
    from brain.sqlite import Database

    path.parent.mkdir(parents=True, exist_ok=True)
    database = Database(sqlite3.connect(path, timeout=30, check_same_thread=False))
    known = {migration.name for migration in migrations._migrations}
    if any(applied.name not in known for applied in migrations.applied(database)):
        raise Problem(NEWER.format(path=path))
    database.enable_wal()
    database.execute(f"pragma synchronous = {'full' if durable else 'normal'}")
    migrations.apply(database)
    return database


class Blobs:
    """Images and sent files, named by their content. Journals hold only the names."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, data: bytes, suffix: str = "") -> str:
        name = hashlib.sha256(data).hexdigest()[:32] + suffix
        if not self.path(name).exists():
            write_atomically(self.path(name), data)
        return name

    def path(self, name: str) -> Path:
        return self._folder / name


def write_inside(workspace: Path, name: Path, data: bytes) -> Path:
    """Add `folder/file` to a workspace under a free name, and return its path.

    Sandboxed commands write there too, so a link that one has planted is not followed.
    """
    (workspace / name.parent).mkdir(parents=True, exist_ok=True)
    folder = os.open(workspace / name.parent, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        taken = set(os.listdir(folder))  # noqa: PTH208 - by descriptor
        names = (f"{name.stem}-{n}{name.suffix}" if n > 1 else name.name for n in count(1))
        free = next(candidate for candidate in names if candidate not in taken)
        with open(free, "xb", opener=partial(os.open, mode=0o600, dir_fd=folder)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    finally:
        os.close(folder)
    return workspace / name.parent / free


def is_full(error: BaseException) -> bool:
    """Whether a write failed for want of space, and so may pass later."""
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in (
            sqlite3.SQLITE_FULL,
            sqlite3.SQLITE_IOERR,
        )
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
