"""Commits and merges, whatever a harness has left in the worktree."""

import os
import time

import pytest

from brain.words import Problem
from skills.delegate import worktree
from skills.delegate.worktree import Repository
from tests.delegate.rig import git, make_repo, script


async def checked_out(repo, folder):
    job = await worktree.plan("abc", "grok", Repository(repo), folder / "coding")
    await worktree.check_out(job)
    (job.tree / "app.txt").write_text("fixed\n")
    return job


@pytest.fixture
async def job(tmp_path):
    return await checked_out(make_repo(tmp_path / "我的 repo"), tmp_path)


async def test_a_commit_runs_nothing_that_was_planted_and_may_be_repeated(job, tmp_path):
    planted = script(job.repo / ".git/hooks/reference-transaction", f"touch {tmp_path}/ran; cat")
    nested = make_repo(job.tree / "nested")
    git(nested, "config", "filter.x.clean", planted)
    (job.tree / ".gitattributes").write_text("* filter=x\n")
    (job.tree / ".git").write_text(f"gitdir: {nested}/.git\n")
    head = await worktree.commit(job, "--amend\n\n修好了")
    assert await worktree.commit(job, "Again") == head == await worktree.tip(job)
    assert git(job.repo, "ls-tree", "--name-only", head).split() == [".gitattributes", "app.txt"]
    assert not (tmp_path / "ran").exists()


async def test_a_bare_clone_will_do(tmp_path):
    git(tmp_path, "clone", "-q", "--bare", make_repo(tmp_path / "repo"), "bare.git")
    job = await checked_out(tmp_path / "bare.git", tmp_path)
    assert "app.txt" in await worktree.diffstat(job, await worktree.commit(job, "Fix"))


async def test_a_follow_up_goes_on_from_the_branch_and_never_moves_it_under_the_user(job):
    head = await worktree.commit(job, "Fix")
    await worktree.remove(job)
    await worktree.check_out(job)
    assert (job.tree / "app.txt").read_text() == "fixed\n"
    git(job.repo, "checkout", "-q", job.branch)
    (job.tree / "more.txt").write_text("more")
    with pytest.raises(Problem, match="checked out"):
        await worktree.commit(job, "More")
    assert await worktree.tip(job) == head


@pytest.mark.parametrize(("committed", "why"), [(False, "uncommitted"), (True, "given up")])
async def test_a_merge_that_cannot_be_clean_changes_nothing(job, committed, why):
    head = await worktree.commit(job, "Fix")
    (job.repo / "app.txt").write_text("mine\n")
    if committed:
        git(job.repo, "commit", "-qam", "Mine")
    before = git(job.repo, "status", "--porcelain=2", "--branch")
    with pytest.raises(Problem, match=why):
        await worktree.merge(job, head)
    assert git(job.repo, "status", "--porcelain=2", "--branch") == before
    assert (job.repo / "app.txt").read_text() == "mine\n"


@pytest.mark.parametrize(
    ("days", "edited", "kept"), [(1, False, True), (15, False, False), (15, True, True)]
)
async def test_an_old_worktree_goes_unless_it_holds_work(job, days, edited, kept):
    head = await worktree.commit(job, "Fix")
    os.utime(job.state / "committed", (0, time.time() - days * 86_400))
    if edited:
        (job.tree / "notes.txt").write_text("mine")
    await worktree.check_out(job.model_copy(update={"id": "next"}))
    assert (job.tree.exists(), await worktree.tip(job)) == (kept, head)
