"""Registers a checkout, which is only read, or makes a clone of our own from a URL."""

import asyncio
import re
import shutil
from pathlib import Path
from tempfile import mkdtemp

from approvals.paths import expanded
from brain.git import git, try_git
from brain.storage import write_atomically
from brain.words import Problem, Words
from skills.repos.manifest import Forge, Manifest, Registry, Repo
from skills.repos.review import TEMPLATE
from skills.repos.tree import pin

CLONE_SECONDS = 900

NO_SOURCE = Words("Give a folder or a URL.", "请给出文件夹或 URL。")
NOT_A_CHECKOUT = Words("{path} is not a git checkout: {why}", "{path} 不是 git 工作目录：{why}")
NOT_THE_TOP = Words(
    "{path} lies inside the checkout {top}. Add that instead.",
    "{path} 位于仓库 {top} 之内，请添加后者。",
)
HOLDS_SECRET = Words(
    "The URL holds a password or token, which would be stored. Leave it out, and let git use SSH "
    "or a credential helper.",
    "URL 里含有密码或令牌，会被保存下来。请去掉它，改用 SSH 或 git 的凭据助手。",
)

_URL = re.compile(r"(?i)(https?|ssh|git|file)://|\w[\w.-]*@\w[\w.-]*:")
_SECRET = re.compile(r"(?i)https?://([^/]*@|.*\?)|\w+://[^/@]*:[^/]*@")
_GITHUB = re.compile(
    r"(?i)(?:\w+://)?(?:[^/@]+@)?github\.com[:/]([\w-][\w.-]*/[\w.-]*?[\w-])(?:\.git)?/?"
)


def locate(source: str, here: Path) -> Path | str:
    """The folder or the URL that a person means."""
    if not (source := source.strip()):
        raise Problem(NO_SOURCE)
    if _SECRET.match(source):
        raise Problem(HOLDS_SECRET)
    return source if _URL.match(source) else (here / expanded(source)).resolve()


def name_for(source: Path | str) -> str:
    return re.split(r"[/:]", str(source).rstrip("/"))[-1].removesuffix(".git")


async def add(registry: Registry, source: Path | str, name: str) -> Repo:
    """`source` comes from `locate`. The manifest is written last, so a failure adds nothing."""
    folder = registry.vacancy(name)
    path = await (_checkout(source) if isinstance(source, Path) else _clone(source, folder))
    remote = await try_git(path, "config", "remote.origin.url")
    on_github = _GITHUB.fullmatch(remote.output.strip())
    if not (folder / "review.md").exists():
        write_atomically(folder / "review.md", TEMPLATE)
    forge = Forge(repo=on_github[1]) if on_github else None
    return registry.add(name, Manifest(path=path, forge=forge))


async def update(repo: Repo) -> bool:
    """Bring a clone of our own up to its remote. False for the owner's checkout, left as it is."""
    clone = repo.manifest.path
    if clone != repo.folder.resolve() / "checkout" or clone.is_symlink():
        return False
    await git(clone, "fetch", "--quiet", "--prune", timeout_seconds=CLONE_SECONDS)
    await git(clone, "merge", "--quiet", "--ff-only", "@{upstream}")
    return True


async def _checkout(path: Path) -> Path:
    top = await try_git(path, "rev-parse", "--show-toplevel")
    if top.code:
        raise Problem(NOT_A_CHECKOUT.format(path=path, why=top.errors.strip()))
    if not path.samefile(found := top.output.removesuffix("\n")):
        raise Problem(NOT_THE_TOP.format(path=path, top=found))
    await pin(path, "HEAD")
    return path


async def _clone(url: str, folder: Path) -> Path:
    folder.parent.mkdir(parents=True, exist_ok=True)
    fresh, path = Path(mkdtemp(prefix=".clone-", dir=folder.parent)), folder.resolve() / "checkout"
    try:
        await git(fresh, "clone", "--quiet", "--", url, ".", timeout_seconds=CLONE_SECONDS)
        await pin(fresh, "HEAD")
        if path.exists():  # left by a crash or a deleted manifest; it may hold someone's work
            path.rename(path.with_name(f"checkout{fresh.name}"))
        folder.mkdir(exist_ok=True)
        return fresh.rename(path)
    finally:
        await asyncio.to_thread(shutil.rmtree, fresh, ignore_errors=True)
