"""Where file tools may never go. Paths come resolved, and nothing here touches the disk."""

import os
from pathlib import Path

BULKY = frozenset({".git", ".versions", ".venv", "node_modules", "__pycache__"})  # not searched

_TEMPLATES = (".example", ".sample", ".template", ".dist")


def expanded(path: str | Path) -> Path:
    """With ~ as the user's home. pathlib would raise at a slip such as ~code/shop."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_env_file(name: str) -> bool:
    name = name.casefold()
    return (name == ".env" or name.startswith(".env.")) and not name.endswith(_TEMPLATES)


def off_limits(path: Path, home: Path, workspace: Path) -> bool:
    """True for `.env` files, /proc, and all of guanjia's home but this workspace."""
    if is_env_file(path.name):
        return True
    if ".." in path.parts or not path.is_absolute() or _under(path, Path("/proc")):
        return True
    return _under(path, home) and not path.is_relative_to(workspace)


def grantable(folder: Path, home: Path) -> bool:
    """A sandbox grants whole trees, so a folder must neither hold the home nor lie in it."""
    return not (_under(home, folder) or _under(folder, home) or _under(folder, Path("/proc")))


def _under(path: Path, folder: Path) -> bool:
    """Letter case is ignored, as some file systems ignore it."""
    return Path(str(path).casefold()).is_relative_to(str(folder).casefold())
