"""git runs nothing that a repository has planted, and says why it fails."""

import pytest

from brain.git import GitFailed, git, try_git


async def test_no_hook_or_monitor_runs(tmp_path):
    await git(tmp_path, "init")
    planted = tmp_path / ".git/hooks/pre-commit"
    planted.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    planted.chmod(0o755)
    await git(tmp_path, "config", "core.fsmonitor", planted)
    (tmp_path / "说明.md").write_text("text")
    await git(tmp_path, "add", "--all")
    await git(tmp_path, "commit", "-m", "First")
    assert await git(tmp_path, "ls-files") == "说明.md"
    assert not (tmp_path / "ran").exists()


async def test_our_own_environment_does_not_redirect_it(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    await git(tmp_path, "init")
    assert [path.name for path in tmp_path.iterdir()] == [".git"]


async def test_a_failure_names_its_cause(tmp_path):
    with pytest.raises(GitFailed, match="git log failed: fatal: not a git repository"):
        await git(tmp_path, "log")
    with pytest.raises(GitFailed, match="is not a folder"):
        await git(tmp_path / "none", "log")
    assert (await try_git(tmp_path, "log")).code == 128
