"""The clone in which playbooks work, so that the owner's checkout is only ever read."""

import asyncio
import base64
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from approvals.credentials import Credential
from brain.git import FAILED, GitFailed, git, try_git
from brain.words import Words
from skills.playbooks.steps import Failure
from skills.repos.manifest import Manifest
from skills.repos.tree import listing

SLOW_SECONDS = 900
INERT = {
    "GIT_LFS_SKIP_SMUDGE": "1",
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.symlinks",
    "GIT_CONFIG_VALUE_0": "false",
}

NO_BRANCH = Words("The remote has no {ref}.", "远端没有 {ref}。")
NO_HEAD = Words("The remote has no default branch.", "远端没有默认分支。")
TOO_LARGE = Words("The diff is over 10 MB.", "差异超过 10 MB。")
MOVED = Words(
    "{branch} has moved on the remote, so nothing was pushed. Start a new run.",
    "远端的 {branch} 已有变动，因此没有推送。请重新运行。",
)


@dataclass(frozen=True)
class Clone:
    folder: Path
    manifest: Manifest
    credential: Credential | None
    lock: asyncio.Lock = field(repr=False)

    async def git(self, *arguments: str | Path) -> str:
        return await git(self.folder, *arguments, timeout_seconds=SLOW_SECONDS)

    async def take(self, source: Path, revision: str) -> None:
        """Copy a commit from a repository on this machine."""
        async with self.lock:
            if not (self.folder / ".git" / "objects").exists():
                self.folder.mkdir(parents=True, exist_ok=True)
                await self.git("init", "-q", "--template=")
            wanted = f"+{revision}:refs/taken"
            await self.git("fetch", "-q", "--no-tags", "--update-shallow", source, wanted)

    async def fetch(self, ref: str) -> str:
        """The commit that a ref of the remote is at."""
        if not (self.folder / ".git" / "refs" / "taken").exists():
            await self.take(self.manifest.path, "HEAD")  # spares most of the download
        if not (commit := await self.remote_tip(ref)):
            raise Failure("failed", NO_BRANCH.format(ref=ref))
        async with self.lock:
            shallow = ["--unshallow"] * (self.folder / ".git" / "shallow").exists()
            await self._remote("fetch", ["-q", "--no-tags", *shallow], f"+{commit}:refs/fetched")
        return commit

    async def remote_tip(self, ref: str) -> str:
        lines = (
            line.split("\t") for line in (await self._remote("ls-remote", [], ref)).split("\n")
        )
        return next((line[0] for line in lines if line[1:] == [ref]), "")

    async def default_branch(self) -> str:
        head = await self._remote("ls-remote", ["--symref"], "HEAD")
        if not (found := re.match(r"ref: refs/heads/(\S+)", head)):
            raise Failure("blocked", NO_HEAD)
        return found[1]

    async def push(self, commit: str, branch: str, lease: str) -> None:
        """Only while the branch is at `lease`, or absent if that is empty. Harmless to repeat."""
        ref = f"refs/heads/{branch}"
        if (tip := await self.remote_tip(ref)) == lease != commit:
            options = ["--no-follow-tags", f"--force-with-lease={ref}:{lease}"]
            await self._remote("push", options, f"{commit}:{ref}")
        elif tip != commit and not (tip and await self.holds(await self.fetch(ref), commit)):
            raise Failure("blocked", MOVED.format(branch=branch))

    async def holds(self, commit: str, ancestor: str) -> bool:
        ran = await try_git(self.folder, "merge-base", "--is-ancestor", ancestor, commit)
        return not ran.code

    async def diff(self, base: str, commit: str) -> str:
        return await self._whole("diff-tree", "-r", "-M", "-p", base, commit)

    async def patches(self, base: str, commit: str, *options: str) -> str:
        """Commit by commit, since a push also carries what a later commit undid."""
        plain = "--no-ext-diff", "--no-textconv", "--format=commit %H%n%n%B", *options
        return await self._whole("log", "-p", "-m", "--reverse", *plain, f"{base}..{commit}")

    async def paths(self, base: str, commit: str) -> list[str]:
        """Each that any of the commits changed, under its old name too."""
        options = "-m", "--name-only", "--no-renames", "--format=", f"{base}..{commit}"
        return sorted(set(await listing(self.folder, "log", *options)) - {""})

    async def copy_to_read(self, commit: str, tree: Path) -> Path:
        """Made once. It may be a stranger's, so no link leads out of it and nothing is fetched."""
        async with self.lock:
            if not (ready := tree.with_suffix(".ready")).exists():
                await self._copy(commit, tree, INERT)
                ready.touch()
        return tree

    async def copy_to_work(self, commit: str, tree: Path) -> Path:
        """A clean one each time."""
        async with self.lock:
            await self._copy(commit, tree, {})
        return tree

    async def _whole(self, verb: str, *arguments: str) -> str:
        ran = await try_git(self.folder, verb, *arguments, timeout_seconds=SLOW_SECONDS)
        if ran.code or ran.cut:
            raise Failure(
                "failed", TOO_LARGE if ran.cut else FAILED.format(verb=verb, why=ran.errors)
            )
        return ran.output

    async def _copy(self, commit: str, tree: Path, env: dict[str, str]) -> None:
        await asyncio.to_thread(shutil.rmtree, tree, ignore_errors=True)
        add = "worktree", "add", "-q", "-f", "-f", "--detach", tree, commit
        await git(self.folder, *add, env=env, timeout_seconds=SLOW_SECONDS)

    async def _remote(self, verb: str, options: list[str], ref: str) -> str:
        checkout, which = self.manifest.path, ["--push"] * (verb == "push")
        url = await git(checkout, "remote", "get-url", *which, self.manifest.remote)
        url = url if ":" in url else str(checkout / url)
        here = checkout if verb == "ls-remote" else self.folder
        try:
            arguments, env = (verb, *options, "--", url, ref), self._login(url)
            return await git(here, *arguments, env=env, timeout_seconds=SLOW_SECONDS)
        except GitFailed as failed:
            raise Failure("transient", failed.words) from None

    def _login(self, url: str) -> dict[str, str]:
        """The token goes only to the forge that it is bound to. Else git's own login is used."""
        token, api = self.credential, url.replace("//github.com/", "//api.github.com/", 1)
        if not (token and re.match("https?://", url) and token.headers(api)):
            return {}
        basic = base64.b64encode(f"x-access-token:{token.value.split()[-1]}".encode()).decode()
        return {
            "GIT_CONFIG_COUNT": "2",
            "GIT_CONFIG_KEY_0": f"http.{url}.extraHeader",
            "GIT_CONFIG_VALUE_0": f"Authorization: Basic {basic}",
            "GIT_CONFIG_KEY_1": "http.followRedirects",
            "GIT_CONFIG_VALUE_1": "false",
        }
