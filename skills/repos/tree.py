"""The files of one commit, read from git's objects: no link is followed and no filter runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from brain.git import FAILED, GitFailed, git, try_git
from brain.words import Problem, Words

NO_COMMIT = Words("{folder} has no commit {revision!r}.", "{folder} 里没有提交 {revision!r}。")
TOO_MANY = Words(
    "{folder} has too many files: their list passes 10 MB, at about 100,000.",
    "{folder} 的文件太多：文件列表超过了 10 MB（约十万个）。",
)


async def pin(folder: Path, revision: str) -> str:
    """The full id of the commit that a branch, tag or short id names."""
    wanted = f"{revision}^{{commit}}"
    ran = await try_git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", wanted)
    if ran.code > 1 and ran.errors:
        raise GitFailed(FAILED.format(verb="rev-parse", why=ran.errors.strip()))
    if not ran.output.strip().isalnum():
        raise Problem(NO_COMMIT.format(folder=folder, revision=revision))
    return ran.output.strip()


async def listing(folder: Path, verb: str, *arguments: str) -> list[str]:
    """The entries that a git command lists: all of them, or a Problem."""
    ran = await try_git(folder, verb, "-z", *arguments)
    if ran.code:
        raise GitFailed(FAILED.format(verb=verb, why=ran.errors.strip()))
    if ran.cut:
        raise Problem(TOO_MANY.format(folder=folder))
    return ran.output.split("\0")[:-1]


@dataclass(frozen=True)
class Tree:
    folder: Path
    commit: str
    blobs: Mapping[str, str]  # the id of each regular file's content, by path
    _texts: dict[str, str] = field(default_factory=dict)

    @classmethod
    async def at(cls, folder: Path, revision: str = "HEAD") -> Self:
        commit, blobs = await pin(folder, revision), {}
        for entry in await listing(folder, "ls-tree", "-r", commit):
            head, _, path = entry.partition("\t")
            if head.startswith("100"):  # neither a link nor a submodule
                blobs[path] = head.rpartition(" ")[2]
        return cls(folder, commit, blobs)

    async def read(self, path: str) -> str:
        """Empty for a file that is not there. Past 10 MB, its middle is missing."""
        if path in self.blobs and path not in self._texts:
            text = await git(self.folder, "cat-file", "blob", self.blobs[path])
            self._texts[path] = text.removeprefix("\ufeff").replace("\r\n", "\n")
        return self._texts.get(path, "")
