import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from bot.cli import app
from brain.digest import digest, severity


def cut(text, budget=2000, where=""):
    return digest(io.BytesIO(text.encode()), budget, where)


def name(n):
    return "".join("ghjkmpqvwz"[int(digit)] for digit in str(n))


PARTS = [
    "\n",
    "\r\n",
    "\r",
    "ERROR: x",
    "\x1b[31m",
    "错误",
    "y" * 500,
    "2027-01-02T10:00:00.1234567Z ",
]


@given(st.lists(st.sampled_from(PARTS).map(str.encode) | st.binary()), st.integers(0, 900))
def test_the_budget_holds_and_what_fits_is_unchanged(parts, budget):
    data = b"".join(parts)
    text, found = data.decode(errors="replace"), digest(io.BytesIO(data), budget, "out/1.log")
    assert found == text if len(text) <= budget else len(found) <= budget


@pytest.mark.parametrize("lines", [2000, 40_000])
@pytest.mark.parametrize(
    ("noise", "cause"),
    [
        ("Compiling {word} v1.{n}", "src/a.c:3:9: error: no member 'size'\n    return a.size;"),
        ("test {word}::on_error ... ok", "Traceback (most recent call last):\n  File 'a.py'"),
        ("10:00:{n} 信息 订单 {n} 已处理", "10:00:07 连接数据库失败：连接被拒绝"),
        ('{{"level":"info","msg":"{word}","error":null}}', '{"level":"error","msg":"disk"}'),
        ('10.0.0.1 "GET /items/{n}" 200 {n}', '10.0.0.1 "GET /items/7" 502 0'),
        ("worker {n} heartbeat", "leader stepped down"),
        ("ERROR retry {n} got no answer", "ERROR certificate has expired"),
        ("job {n} ended with exit code 0", "job 9 ended with exit code 137"),
    ],
)
def test_a_cause_in_the_middle_is_kept(noise, cause, lines):
    log = [noise.format(n=n, word=name(n)) for n in range(lines)]
    log.insert(lines // 2, cause)
    assert cause in cut("\n".join(log))


def test_many_failures_are_all_named():
    log = [f"test_{name(n)} {'PASSED' if n % 300 else 'FAILED'}" for n in range(9000)]
    assert cut("\n".join(log), 4000).count("FAILED") == 30


def test_plain_text_keeps_both_ends_and_marks_what_is_cut():
    lines = [f"{name(n)}.txt" for n in range(90_000)]
    note, *shown = cut("\n".join(lines), where="out/1.log").split("\n")
    restored = []
    for line in shown:
        gap = re.fullmatch(r"\[… lines (\d+)-(\d+) cut\]", line)
        restored += lines[int(gap[1]) - 1 : int(gap[2])] if gap else [line]
    assert (note, restored) == ("[Full text: out/1.log]", lines)
    assert (shown[:80], shown[-80:]) == (lines[:80], lines[-80:])


def test_one_huge_line_keeps_its_ends_and_its_error():
    rows = [{"id": name(n)} for n in range(80_000)]
    rows[40_000] = {"error": "quota exceeded"}
    line = json.dumps(rows)
    found = cut(line, 4000)
    assert found.startswith(line[:200]) and found.endswith(line[-200:])
    assert "quota exceeded" in found


def test_a_windows_file_gives_the_same_digest():
    log = "".join(f"step {n} done\n" for n in range(900))
    assert cut("\ufeff" + log.replace("\n", "\r\n")) == cut(log)


def test_colour_and_runner_stamps_cost_nothing():
    log = "".join(f"2027-01-02T10:00:00.{n:07}Z \x1b[32m{n}\x1b[0m\r\n" for n in range(3))
    assert cut(log, 60) == "2027-01-02T10:00:00Z 0\n1\n2"


@pytest.mark.parametrize(
    "line", ["9 passed, 0 failed", "cc -Werror src/error.c", "PASS on ERROR", "失败: 0"]
)
def test_a_word_alone_is_no_failure(line):
    assert severity(line) == 0


def test_npms_mark_is_a_failure():
    assert severity("npm ERR! missing script") == severity("ERROR missing script") > 0


def test_the_command_reads_standard_input():
    text = "\n".join(map(name, range(5000)))
    assert CliRunner().invoke(app, ["digest", "--budget", "300"], text).output == cut(text, 300)
