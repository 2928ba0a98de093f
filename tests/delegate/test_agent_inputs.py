"""Agent files as people save them, and requests as harnesses send them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brain.words import Problem
from skills.delegate.actions import action_of, touches_of
from skills.delegate.definitions import Definition, definitions
from skills.delegate.worktree import Job
from tests.support import context_in

CLEAN = """---
description: 查日志
tools: [grep, shell]
read_only: true
context: all
---
You read logs.
"""


def read(folder, data, name="logs.md"):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return definitions(folder)[name[:-3].lower()]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("read_only: true", "Read-Only: Yes").replace("all", "ALL"),
        CLEAN.replace("[grep, shell]", "Grep，Shell"),
        CLEAN.replace("[grep, shell]", "[grep，shell]"),
    ],
)
def test_another_way_of_saving_gives_the_same_agent(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("data", "name", "why"),
    [
        (CLEAN.encode("gbk"), "logs.md", "not UTF-8"),
        (CLEAN.replace("read_only: ", "read_only："), "logs.md", "not valid YAML"),
        (CLEAN.replace("context: all", "context: 0"), "logs.md", "context"),
        (CLEAN.replace("You read logs.", ""), "logs.md", "role"),
        (CLEAN + "x" * 100_000, "logs.md", "larger than"),
        (CLEAN, "Grok.md", "none of: main, grok"),
    ],
    ids=range(6),
)
def test_a_mistake_is_named_with_its_file(tmp_path, data, name, why):
    problem = str(read(tmp_path, data, name))
    assert why in problem and name in problem


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, len(CLEAN)), st.text("-:[]{}&*!\n '\"1a\0", max_size=6))
def test_no_damage_to_a_file_raises(tmp_path_factory, at, junk):
    found = read(tmp_path_factory.getbasetemp(), CLEAN[:at] + junk + CLEAN[at:])
    assert isinstance(found, Definition | Problem)


VALUES = st.none() | st.integers() | st.text(max_size=5) | st.lists(st.text(max_size=3), max_size=2)
KINDS = st.sampled_from(["execute", "edit", "delete", "move", "fetch", "other", None])
KEYS = st.sampled_from(["command", "file_path", "path", "workdir", "variant"])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(KINDS, VALUES | st.dictionaries(KEYS, VALUES))
def test_a_request_that_may_change_something_never_passes_as_harmless(tmp_path_factory, kind, raw):
    action = action_of({"kind": kind, "rawInput": raw}, tmp_path_factory.getbasetemp())
    assert action.kind in ("command", "edit", "other") and action.targets


def test_a_path_is_judged_by_where_it_leads(tmp_path):
    repo, context = tmp_path / "repo", context_in(tmp_path / "home")
    job = Job(id="a", harness="grok", repo=repo, git_dir=repo, base="", test="", folder=tmp_path)
    job.tree.mkdir()
    (job.tree / "link").symlink_to(context.workspace)

    def touch(path):
        action = action_of({"kind": "edit", "locations": [{"path": path}]}, job.tree)
        return touches_of(action, False, job, context)[0]

    assert (touch("link/a").target, touch("link/a").personal) == (f"{context.workspace}/a", True)
    for path in "../repo/app.txt", "sub/.GIT/config":
        with pytest.raises(ValueError, match="Stay in the worktree"):
            touch(path)
