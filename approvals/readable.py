"""What a confined command may read besides its workspace."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

PROGRAMS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"),
    *("/home/linuxbrew/.linuxbrew", "/opt/homebrew", "/System/Library", "/Library/Developer"),
)
CONFIGURATION = ("/etc", "/usr/local/etc", "/opt/homebrew/etc")
FACTS = (  # about the machine, and about no process
    *("/proc/cpuinfo", "/proc/meminfo", "/proc/loadavg", "/proc/uptime", "/proc/stat"),
    *("/proc/version", "/proc/filesystems", "/sys/devices/system/cpu"),
    *("/dev/zero", "/dev/random", "/dev/urandom"),
)
LINKED = ("/etc/resolv.conf", "/etc/localtime")  # often links to somewhere else


def python_folder() -> Path:
    """Where the programs of our own Python are: pyenv and uv keep them in the user's home."""
    return Path(sys.base_prefix).resolve() / "bin"


def readable(home: Path, granted: Iterable[Path]) -> list[str]:
    """Files and whole trees, none of which holds guanjia's home or a private system file."""
    private = {hole for folder in _roots(CONFIGURATION) for hole in _private(folder)}
    holes = {str(home), *private, *_private_programs()}
    python = [str(python_folder().with_name(part)) for part in ("bin", "lib", "lib64", "include")]
    user = str(Path.home().resolve())
    paths: list[str] = []
    for root in _roots([*PROGRAMS, *CONFIGURATION, *FACTS, *LINKED, *python]):
        if not _beneath(root, str(home)):
            paths += _without(root, holes | ({user} if _beneath(user, root) else set()))
    for folder in granted:
        real = folder.resolve()
        if home not in real.parents and home not in folder.parents:
            paths += _without(str(real), holes)
    return paths


def _beneath(path: str, folder: str) -> bool:
    return path.startswith(folder.rstrip("/") + "/")


def _roots(names: Iterable[str]) -> list[str]:
    real = {os.path.realpath(name) for name in names if os.access(name, os.F_OK)}
    return [path for path in real if not any(_beneath(path, other) for other in real)]


def _without(root: str, holes: set[str]) -> Iterator[str]:
    """The kernel grants whole trees, so a tree with a hole is granted branch by branch."""
    if root in holes:
        return
    if not (inside := {hole for hole in holes if _beneath(hole, root)}):
        yield root
        return
    for entry in _entries(root):
        yield from _without(entry.path, inside)


def _private(folder: str) -> Iterator[str]:
    """What is not world-readable."""
    for entry in _entries(folder):
        needed = stat.S_IROTH | (stat.S_IXOTH if entry.is_dir() else 0)
        try:
            mode = entry.stat().st_mode
        except OSError:
            mode = 0
        if mode & needed != needed:
            yield entry.path
        elif entry.is_dir():
            yield from _private(entry.path)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """Without links: what they lead to is judged where it lies."""
    with suppress(FileNotFoundError, PermissionError), os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.is_symlink()]
    return []


@cache
def _private_programs() -> frozenset[str]:
    """Only root could read these. There are too many files to look before each command."""
    return frozenset(_private("/usr") if os.geteuid() == 0 else ())
