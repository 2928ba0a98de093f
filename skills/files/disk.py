"""Reads and writes exactly the path that was judged.

A confined command can swap any part of a workspace path for a link at any moment. Paths here
are already resolved, so they are opened part by part and a link anywhere is an error.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
_PASSING = getattr(os, "O_PATH", os.O_RDONLY)  # needs no right to list the folder


@contextmanager
def folder_at(path: Path, *, make: bool = False) -> Iterator[int]:
    descriptor = os.open("/", _PASSING)
    try:
        for part in path.parts[1:]:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=descriptor)
            above, descriptor = descriptor, os.open(part, _PASSING | _FOLDER, dir_fd=descriptor)
            os.close(above)
        yield descriptor
    finally:
        os.close(descriptor)


def names_in(folder: int) -> list[str]:
    with _listable(folder) as descriptor:
        return sorted(os.listdir(descriptor))  # noqa: PTH208


def open_file(path: Path) -> BinaryIO:
    """Only a regular file: a FIFO would never answer, and opening a device can act on it."""
    with folder_at(path.parent) as folder:
        name = path.name or "."
        _require_regular(os.stat(name, dir_fd=folder, follow_symlinks=False), path)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        descriptor = os.open(name, flags, dir_fd=folder)
    try:
        _require_regular(os.fstat(descriptor), path)
    except OSError:
        os.close(descriptor)
        raise
    return os.fdopen(descriptor, "rb")


def read_whole(path: Path, max_bytes: int) -> bytes:
    with open_file(path) as file:
        size = os.fstat(file.fileno()).st_size  # it may be growing, so the read is bounded too
        if size > max_bytes or len(data := file.read(max_bytes + 1)) > max_bytes:
            raise OSError(errno.EFBIG, f"Over the limit of {max_bytes // 10**6} MB", str(path))
    return data


def save(path: Path, data: bytes, *, new: bool, mode: int = 0o666) -> None:
    """All or nothing. A new file never replaces one; any other keeps its mode and owner."""
    with folder_at(path.parent, make=new) as folder:
        old = None if new else os.stat(path.name, dir_fd=folder, follow_symlinks=False)
        if old:
            _require_regular(old, path)
        part, fresh = f".{os.urandom(6).hex()}.part", os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(part, fresh, 0o600 if old else mode, dir_fd=folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                if old:
                    with suppress(PermissionError):
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
                os.fsync(descriptor)
            if new:
                os.close(os.open(path.name, fresh, mode, dir_fd=folder))
            os.replace(part, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(part, dir_fd=folder)
        with _listable(folder) as descriptor:
            os.fsync(descriptor)


@contextmanager
def _listable(folder: int) -> Iterator[int]:
    descriptor = os.open(".", _FOLDER, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _require_regular(status: os.stat_result, path: Path) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, "Is a folder; list it with glob", str(path))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
