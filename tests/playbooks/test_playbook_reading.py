import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skills.playbooks.debugging import is_flake, summarise
from skills.playbooks.reviewing import files_of, hunks_of
from skills.playbooks.sources import Place, anchor
from skills.playbooks.steps import inline, muted

LINES = st.lists(st.sampled_from(["a", "b", "++ b/other", "@@ -1 +900 @@", "diff --git a/x b/x"]))


@given(LINES, LINES)
def test_hunks_are_the_lines_that_a_diff_shows_whatever_they_hold(old, new):
    body = list(difflib.unified_diff(old, new, "a/a file", "b/a file\t", lineterm=""))
    files = files_of("\n".join(["diff --git a/a file b/a file", *body]))
    shown = [line[1:] for line in body[2:] if line[0] in " +"]
    assert list(files) == ["a file"]
    assert [new[n - 1] for hunk in hunks_of(files["a file"]) for n in hunk] == shown


@pytest.mark.parametrize(
    ("line", "quote", "found"),
    [(1, "return  total", 2), (9, "return total\n}", 4), (2, "}", 3), (2, "t", 0), (2, " ", 0)],
)
def test_a_citation_moves_to_the_nearest_line_that_holds_its_quote(line, quote, found):
    text = "f() {\n  return total;\n}\n  return total\n"
    assert anchor(text, Place(path="", line=line, quote=quote)) == found


@pytest.mark.parametrize(
    ("log", "flake"),
    [
        ("E   TimeoutError\nFAILED t.py::test_mirror\n1 failed", True),
        ("FAILED t.py::test_mirror\nFAILED t.py::test_total", False),
        ("--- FAIL: Test_Mirror (0.1s)\nFAIL\nmake: *** [test] Error 1", True),
        ("t.py::test_mirror PASSED\nmain.c:3: error: expected ';'", False),
        ("\x1b[31mnpm ERR! ECONNRESET\x1b[0m\nError: Process completed with exit code 1.", True),
        ("", False),
    ],
)
def test_a_flake_never_hides_a_real_failure(log, flake):
    assert is_flake(summarise(log)[1], ["test_mirror", "ECONNRESET"]) == flake


@pytest.mark.parametrize("text", [inline("`@all`"), "`` @all `", "请问@all", "a ``` @all\n\n```"])
def test_posted_text_mentions_nobody(text):
    assert muted(text) == text.replace("@", "＠")


def test_code_and_addresses_keep_their_at_sign():
    text = "`@cache` by a@b.test\n```py\n@cache\n```"
    assert muted(text) == text
