from contextlib import suppress
from datetime import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brain.words import Problem
from skills.inspections.file import EXAMPLES, load_inspection, parse_inspection
from skills.inspections.folder import inspection_files

FILE = """\
---
schedule: "0 9 * * 1-5"        # cron
to: feishu:oc_123
quiet_hours: 22:00-8:00
checks:
  - {kind: http, url: "https://example.com/health", contains: 1.10, timeout: 5s}
  - {kind: command, run: false}
---
看看原因。

---
More.
"""


def parse(text):
    return parse_inspection("web", text, "web.md")


def test_a_file_is_read_with_its_text_as_written():
    inspection = parse(FILE)
    http, command = inspection.checks
    assert (inspection.schedule, inspection.to) == ("0 9 * * 1-5", "feishu:oc_123")
    assert (http.contains, http.timeout, command.run) == ("1.10", 5, "false")
    assert inspection.quiet_hours == (time(22), time(8))
    assert inspection.instructions == "看看原因。\n\n---\nMore."


def test_a_file_as_windows_saves_it_reads_the_same(tmp_path):
    (tmp_path / "inspections").mkdir()
    text = "\n" + FILE.replace("kind: http", "Kind:\xa0HTTP").replace("\n", "\r\n")
    (tmp_path / "inspections/web.MD").write_bytes(text.encode("utf-8-sig"))
    assert load_inspection(tmp_path, "web") == parse(FILE)
    assert list(inspection_files(tmp_path)) == ["web"]
    with pytest.raises(Problem, match="no inspection"):
        load_inspection(tmp_path, "../inspections/web")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("contains", "contain", "Did you mean contains"),
        ("kind: http", "kind: ping", "'ping'.*'http'"),
        ("url: ", "url： ", "url is missing"),
        ("to: ", "to：", "line 4.*ASCII colons"),
        ('"0 9 * * 1-5"', "*/5 * * * *", "line 2.*in quotes"),
        ("1.10", "“ok”", "line 6.*curly quotes"),
        ("to: feishu:oc_123", "schedule: every 1h", "'schedule' is given twice"),
        ("feishu:oc_123", "oc_123", "to:"),
        ("22:00-8:00", "night", "like 22:00-08:00"),
        ("https://", "ftp://", "Not a usable URL"),
        ("command, run: false", "log, path: a, match: '('", "regular expression"),
        ("run: false", "run: x, ssh: -oProxyCommand=y", "ssh"),
        ("run: false", "run: echo 5，max：3", "plain comma before max"),
        ("run: false}", "run: x, contains: #1\n    }", "contains"),
        ("run: false", "run: x, min: 2, max: 1", "min is above max"),
        ("false}", "false}\n  - {kind: command, run: false}", "name of its own"),
        ("false}", "&a false}\n  - *a", "alias"),
        ("false", "[" * 5000, "nesting"),
        ("---\nschedule", "schedule", "must begin"),
        ("More.", "x" * 200_000, "200 kB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named(old, new, message):
    with pytest.raises(Problem, match=message):
        parse(FILE.replace(old, new))


@given(
    st.integers(0, len(FILE)), st.text(" \n\t\0-:#&*!?|[]{}'\",，a1", max_size=4), st.integers(0, 9)
)
def test_any_damage_gives_an_inspection_or_a_problem(at, text, cut):
    with suppress(Problem):
        assert parse(FILE[:at] + text + FILE[at + cut :]).checks


def test_the_examples_are_valid():
    examples = [parse(path.read_text()) for path in EXAMPLES.iterdir()]
    assert len(examples) == 3 and all(example.instructions for example in examples)
