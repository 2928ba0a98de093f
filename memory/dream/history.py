"""The git history of `memory/`. Every command is confined to one scope's folder."""

import time
from collections.abc import Sequence
from pathlib import Path

from brain.git import git, try_git

STALE_SECONDS = 60


async def prepare(root: Path) -> None:
    root.mkdir(exist_ok=True)
    for lock in (root / ".git").glob("**/*.lock"):  # of a git that was killed with us
        if lock.stat().st_mtime < time.time() - STALE_SECONDS:
            lock.unlink()
    if not (root / ".git" / "index").exists():
        await git(root, "init", "--quiet")


async def commit(root: Path, paths: Sequence[str], message: str) -> None:
    """Does nothing where the paths are unchanged, so it may be repeated."""
    if not paths:
        return
    await _git(root, "add", "--all", "--force", "--", *paths)
    if await _git(root, "diff", "--cached", "--name-only", "--", *paths):
        await _git(root, "commit", "--quiet", "--message", message, "--", *paths)


async def undo(root: Path, scope: str, subject: str) -> tuple[int, int]:
    """Take a commit back, but for files that have changed since. Returns how many of each.

    A forgotten fact's file is gone, which is such a change: no Undo brings it back.
    """
    found = await try_git(root, "log", "-1", "--format=%H", f"--grep=^{subject}$", "--", scope)
    if not (id := found.output.strip()):
        return 0, 0
    listed = "--name-only", "--no-renames", "-z"
    touched = await _paths(root, "show", "--format=", *listed, id, "--", scope)
    added = await _paths(root, "show", "--format=", *listed, "--diff-filter=A", id, "--", scope)
    intact = touched - await _paths(root, "diff", *listed, id, "--", scope)
    if changed := sorted(intact - added):
        await _git(root, "restore", f"--source={id}^", "--", *changed)
    for path in intact & added:
        (root / path).unlink(missing_ok=True)
    await commit(root, sorted(intact), f"Undo: {subject}")
    return len(intact), len(touched - intact)


async def _paths(root: Path, *arguments: str) -> set[str]:
    return set((await _git(root, *arguments)).split("\0")) - {""}


async def _git(root: Path, *arguments: str) -> str:
    return await git(root, *arguments, env={"GIT_LITERAL_PATHSPECS": "1"})
