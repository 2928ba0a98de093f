"""What a confined command may read."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from approvals.paths import BULKY, is_env_file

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
MAX_FOLDERS = 500  # searched for .env files in each tree, before each command


def python_folder() -> Path:
    """Where the programs of our own Python are: pyenv and uv keep them in the user's home."""
    return Path(sys.base_prefix).resolve() / "bin"


def readable(home: Path, granted: Iterable[Path], read_only: Path | None) -> list[str]:
    """Grants for the launcher. None opens guanjia's home or a private system file.

    A command with a `read_only` workspace runs unasked, so it gets no `.env` file either.
    """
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
            paths += _without(str(real), holes | (_env_files(real) if read_only else set()))
    return [*paths, *_without(str(read_only), _env_files(read_only))] if read_only else paths


def _env_files(root: Path) -> set[str]:
    """The nearest first. Only Landlock can leave a file out of a folder that stays listable."""
    found, folders = set(), [str(root)] if sys.platform == "linux" else []
    for folder in islice(folders, MAX_FOLDERS):  # which grows meanwhile
        for entry in _entries(folder):
            if entry.is_dir():
                folders += [] if entry.name in BULKY else [entry.path]
            elif is_env_file(entry.name):
                found.add(entry.path)
    return found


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
        yield f"r{root}"
        return
    if not any(map(_has_names, inside)):  # the right to list reaches into the holes too
        yield f"l{root}"
    for entry in _entries(root):
        yield from _without(entry.path, inside)


def _has_names(path: str) -> bool:
    with suppress(OSError), os.scandir(path) as entries:
        return any(entries)
    return False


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
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.is_symlink()]
    return []


@cache
def _private_programs() -> frozenset[str]:
    """Only root could read these. There are too many files to look before each command."""
    return frozenset(_private("/usr") if os.geteuid() == 0 else ())
