"""Brings a backup back. What was there is kept, and nothing starts until the owner has chosen.

The folder RESTORE holds the work so far. Each step is a rename, so any can be done again.
"""

import errno
import fcntl
import gzip
import os
import re
import shutil
import sqlite3
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout
from pydantic import ValidationError

from bot.setup.backup import FORMAT, MANIFEST, REPLACED, Manifest, is_local
from bot.startup import RESTORE, Blocked
from brain.clock import Clock
from brain.events import Compacted, Salvaged
from brain.items import Said
from brain.secrets import Secrets
from brain.storage import NEWER, sync_folder
from brain.threads import Threads
from brain.values import new_id, now
from brain.words import Problem, Words
from channels.feishu.state import State as FeishuState
from channels.store import Inbox, open_store

DROPPED = (
    "[Restored from a backup. What was unfinished here was dropped: do not take it up unasked.]"
)

NOT_A_BACKUP = Words("{path} is not a guanjia backup.", "{path} 不是 guanjia 的备份。")
UNSAFE = Words(
    "The archive holds {name!r}, which no backup does. Nothing was restored.",
    "压缩包里有 {name!r}，正常的备份不会包含它。没有恢复任何内容。",
)
FAILED = Words("Nothing was restored from {path}: {why}", "未能从 {path} 恢复：{why}")
UNDECIDED = Words(
    "An earlier restore is half done. Finish it with `guanjia restore --drop` or `--go-on`.",
    "上一次恢复尚未完成。请先运行 `guanjia restore --drop` 或 `--go-on`。",
)
RUNNING = Words(
    "The backup is checked and unpacked, but guanjia is still running on the present data. Stop "
    "it, then run `guanjia restore --drop` or `--go-on`. To call it off, delete {folder}.",
    "备份已校验并解开，但 guanjia 仍在使用现有数据。请先停止它，再运行 `guanjia restore --drop` "
    "或 `--go-on`。如要取消，删除 {folder} 即可。",
)


@dataclass(frozen=True)
class Unfinished:
    threads: int
    messages: int
    runs: int
    approvals: int


def unpack(home: Path, path: Path) -> Manifest:
    """Beside the present data, which a running bot goes on using. A Problem leaves nothing."""
    if any((home / RESTORE / step).exists() for step in ("aside", "arriving")):
        raise Problem(UNDECIDED)
    try:
        with TemporaryDirectory(".part", dir=home) as scratch:
            (staged := Path(scratch, RESTORE)).mkdir()
            manifest = _extract(path, staged / "home")
            if (home / RESTORE).exists():
                (home / RESTORE).rename(Path(scratch, "earlier"))
            os.sync()  # the present data is about to be moved out of use
            staged.rename(home / RESTORE)
    except (OSError, EOFError, zlib.error, tarfile.TarError, sqlite3.Error) as error:
        raise Problem(FAILED.format(path=path, why=error)) from None
    return manifest


@contextmanager
def alone(home: Path) -> Iterator[None]:
    """Raises Blocked while any other process works on the home."""
    with ExitStack() as locks:
        try:
            for path in {home / "run.lock", home / "chat.lock", *home.glob("[!.]*.lock")}:
                locks.enter_context(FileLock(path, timeout=0))
            for path in home.glob("threads/*.jsonl"):  # a playbook's process holds only these
                with path.open("rb") as journal:
                    fcntl.flock(journal, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except Timeout, BlockingIOError:
            raise Blocked(RUNNING.format(folder=home / RESTORE)) from None
        yield


def move_in(home: Path) -> Path | None:
    """Put the unpacked data in place. Returns where the former data is kept, if there was any."""
    staged, aside, arriving = (home / RESTORE / name for name in ("home", "aside", "arriving"))
    if staged.exists():
        aside.mkdir(exist_ok=True)
        for path in list(home.iterdir()):
            if not is_local(path.name):
                path.rename(aside / path.name)
        staged.rename(arriving)
    if arriving.exists():
        for path in list(arriving.iterdir()):
            path.rename(home / path.name)
        arriving.rmdir()
        sync_folder(home)
    if aside.exists() and any(aside.iterdir()):
        (home / REPLACED).mkdir(exist_ok=True)
        return aside.rename(home / REPLACED / f"{now():%Y%m%d-%H%M%S}-{new_id(4)}")
    if aside.exists():
        aside.rmdir()
    return None


def unfinished(home: Path, clock: Clock) -> Unfinished:
    with closing(Threads(home, Secrets())) as threads, closing(open_store(home)) as store:
        inbox = Inbox(store, Secrets())
        return Unfinished(
            threads=sum(1 for _ in threads.unfinished(lambda _: True)),
            messages=sum(len(inbox.first(lane, -1)) for lane in inbox.lanes()),
            runs=len(clock.overdue()) if (home / "clock.db").exists() else 0,
            approvals=len(threads.index.asks()),
        )


def drop_unfinished(home: Path, clock: Clock) -> None:
    """A thread that only waits for an answer keeps its card, since that needs a yes anyway."""
    with closing(Threads(home, Secrets())) as threads:
        for thread in threads.unfinished(lambda _: True):
            thread.record(Salvaged(items=(Said(text=DROPPED),)))
            if thread.state.compaction_for:
                thread.record(Compacted(history=None))
            thread.journal.sync()
    with closing(open_store(home)) as store:
        inbox = Inbox(store, Secrets())
        for lane in inbox.lanes():
            for message, _ in inbox.first(lane, -1):
                inbox.done(message)
    while (home / "clock.db").exists() and (overdue := clock.overdue()):
        for entry in overdue:
            clock.skip(entry)
    if (home / "feishu").exists():  # or it would read again all that was said since the backup
        with closing(FeishuState(home / "feishu")) as state:
            for chat in state.all("mark"):
                state.drop("mark", chat)


def release(home: Path) -> None:
    (home / RESTORE).rmdir()


def _extract(path: Path, root: Path) -> Manifest:
    """Links are made last, so nothing is written or checked through one."""
    root.mkdir()
    links: dict[Path, str] = {}
    with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        manifest = _manifest(tar, path)
        while entry := tar.next():
            target = root / _inside(entry)
            (target if entry.isdir() else target.parent).mkdir(parents=True, exist_ok=True)
            if entry.issym():
                links[target] = entry.linkname
            elif content := tar.extractfile(entry):
                if entry.size > shutil.disk_usage(root).free:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                with target.open("xb") as file:
                    shutil.copyfileobj(content, file)
                target.chmod(entry.mode & 0o755 | 0o400)
                os.utime(target, (entry.mtime, entry.mtime))
        while stream.read(1 << 20):  # gzip's checksum is at the very end
            pass
    with closing(Threads(root, Secrets())) as threads:
        threads.catch_up()  # builds the index, and refuses a newer release's journal
    for target in sorted(links, reverse=True):  # a link within a link makes the outer one fail
        if target.is_dir():
            target.rmdir()  # a workspace that opening a thread has just made
        target.symlink_to(links[target])
    return manifest


def _manifest(tar: tarfile.TarFile, path: Path) -> Manifest:
    first = tar.next()
    content = (
        tar.extractfile(first) if first and first.name == MANIFEST and first.isfile() else None
    )
    try:
        manifest = Manifest.model_validate_json(content.read(10_000) if content else b"")
    except ValidationError:
        raise Problem(NOT_A_BACKUP.format(path=path)) from None
    if manifest.format > FORMAT or _numbers(manifest.release) > _numbers(version("guanjia")):
        raise Problem(NEWER.format(path=path))
    return manifest


def _inside(entry: tarfile.TarInfo) -> Path:
    top, *parts = PurePosixPath(entry.name).parts or [""]
    plain = entry.isfile() or entry.isdir() or (entry.issym() and len(parts) > 1)
    if top != "home" or not parts or ".." in parts or is_local(parts[0]) or not plain:
        raise Problem(UNSAFE.format(name=entry.name[:200]))
    return Path(*parts)


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]
