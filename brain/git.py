"""The one way to run git: no hook or monitor of a repository runs, and nothing prompts."""

from collections.abc import Mapping
from pathlib import Path

from brain import processes
from brain.processes import Finished
from brain.words import Problem, Words

SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "color.ui=false",
    "commit.gpgSign=false",  # a signer may wait for a passphrase
    "gc.auto=0",  # these two would leave a process behind
    "maintenance.auto=false",
    "protocol.ext.allow=never",
    "submodule.recurse=false",
)
ENVIRONMENT = {
    "GIT_AUTHOR_NAME": "guanjia",
    "GIT_AUTHOR_EMAIL": "guanjia@localhost",
    "GIT_COMMITTER_NAME": "guanjia",
    "GIT_COMMITTER_EMAIL": "guanjia@localhost",
    "GIT_EDITOR": "true",
    "GIT_OPTIONAL_LOCKS": "0",  # looking at a checkout does not rewrite its index
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "LANGUAGE": "en",
}

NO_GIT = Words("git is not installed.", "没有安装 git。")
NO_FOLDER = Words("{folder} is not a folder.", "{folder} 不是文件夹。")
FAILED = Words("git {verb} failed: {why}", "git {verb} 失败：{why}")
TOO_SLOW = Words("git {verb} took more than {seconds} s.", "git {verb} 超过 {seconds} 秒仍未结束。")


class GitFailed(Problem):
    pass


async def git(
    folder: Path,
    *arguments: str | Path,
    env: Mapping[str, str] | None = None,
    timeout_seconds: float = 120,
) -> str:
    """The output, without its last line end. Raises GitFailed unless the status is 0."""
    ran = await try_git(folder, *arguments, env=env, timeout_seconds=timeout_seconds)
    if ran.code:
        why = (ran.errors or ran.output).strip()[-1000:]
        raise GitFailed(FAILED.format(verb=arguments[0], why=why))
    return ran.output.removesuffix("\n")


async def try_git(
    folder: Path,
    *arguments: str | Path,
    env: Mapping[str, str] | None = None,
    timeout_seconds: float = 120,
) -> Finished:
    """For where the status is an answer. Raises GitFailed only if git cannot run or times out."""
    if not folder.is_dir():
        raise GitFailed(NO_FOLDER.format(folder=folder))
    try:
        ran = await processes.run(
            ["git", *(word for setting in SETTINGS for word in ("-c", setting)), *arguments],
            cwd=folder,
            timeout_seconds=timeout_seconds,
            env={**processes.environment(), **ENVIRONMENT, **(env or {})},
            errors_apart=True,
        )
    except FileNotFoundError:
        raise GitFailed(NO_GIT) from None
    if ran.timed_out:
        raise GitFailed(TOO_SLOW.format(verb=arguments[0], seconds=timeout_seconds))
    return ran
