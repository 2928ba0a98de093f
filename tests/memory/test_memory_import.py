import json
import os
import subprocess
import sys
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brain.words import Problem
from memory.importing import PIECE_CHARS, pieces, read_notes

LINE = {
    "id": "m1",
    "thread": "t",
    "speaker": "Ann",
    "at": "2025-03-08T09:05:00",
    "text": "green tea",
}


@pytest.fixture
def guanjia(tmp_path):
    env = {"GUANJIA_HOME": str(tmp_path / "home"), "GUANJIA_MEMORY__EMBEDDINGS": "false"}
    env |= {"GUANJIA_TIMEZONE": "Asia/Shanghai", "PATH": os.environ["PATH"]}

    def run(*words, stdin=""):
        argv = [sys.executable, "-c", "from bot.cli import main; main()", "memory", *words]
        return subprocess.run(
            argv, input=stdin, env=env, capture_output=True, text=True, check=False
        )

    return run


def test_import_search_forget_and_reindex_from_the_command_line(guanjia, tmp_path):
    path = tmp_path / "notes.jsonl"
    path.write_text(f"{json.dumps(LINE)}\n{json.dumps({'id': 2, 'text': 'black tea'})}\n")
    first = guanjia("import", path, "--json")
    assert (json.loads(first.stdout), first.stderr) == ({"read": 2, "added": 2}, "Indexing 2/2\n")
    answers = guanjia(
        "search", "--json", "--limit", "1", "--batch", stdin="green\n\nzebra\n"
    ).stdout
    (hit,), blank, unknown = (json.loads(line)["hits"] for line in answers.splitlines())
    assert (hit["id"], hit["at"], blank, unknown) == ("m1", "2025-03-08T09:05:00+08:00", [], [])
    assert "journal" in guanjia("forget", "m1").stdout
    assert guanjia("import", path).stdout == "Imported 0 new of 2.\n"
    assert guanjia("reindex").stdout == "The index holds 1 entries.\n"
    assert guanjia("list").stdout == "2  black tea\n"


def test_one_bad_line_imports_nothing(guanjia, tmp_path):
    path = tmp_path / "notes.jsonl"
    path.write_text('{"text": "tea"}\n' * 2500 + "{oops\n")
    done = guanjia("import", path)
    assert (done.returncode, "line 2501" in done.stderr) == (1, True)
    assert not (tmp_path / "home" / "recall" / "kept").exists()


@pytest.mark.parametrize("at", ["2025-03-08 09:05", "2025/3/8 9:05:00", "2025年3月8日 9:05"])
def test_a_file_as_people_save_it_reads_the_same(tmp_path, at):
    (tmp_path / "a.jsonl").write_text(json.dumps(LINE))
    shouted = {key.upper(): value for key, value in (LINE | {"at": at}).items()}
    (tmp_path / "b.JSONL").write_bytes(f"\ufeff{json.dumps(shouted)}\r\n\r\n".encode())
    clean, saved = (list(read_notes(path, "owner", UTC)) for path in sorted(tmp_path.iterdir()))
    assert clean == saved


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.jsonl", b'{"text": "a", "at": "3/8/2025"}', "a.jsonl:1: at: write the year first"),
        ("a.jsonl", b'{"content": "a"}', "text is missing"),
        ("a.jsonl", "茶".encode("gbk"), "not UTF-8"),
        ("a.json", b'[\n{"text": "a"}\n]', "one whole object on each line"),
        ("a.md", b"---\ndate: 3/8/2025\n---\na", "year first"),
        ("a.pdf", b"", "can be imported"),
    ],
)
def test_a_mistake_is_named(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(Problem, match=cause):
        list(read_notes(tmp_path / name, "owner", UTC))


def test_a_million_blank_lines_are_no_burden():
    assert list(pieces("a" + "\n" * 1_000_000 + "b")) == ["a", "b"]


def test_a_folder_is_cut_into_dated_sections(tmp_path):
    (tmp_path / ".trash").mkdir()
    (tmp_path / ".trash" / "old.md").write_text("gone")
    (tmp_path / "2025-03-08.md").write_text("# Tea \ngreen\n## Cake\nplum")
    (tmp_path / "b.md").write_text("---\nDate: 2024-01-02\n---\nplain")
    (tmp_path / "日记20230405.md").write_text("packed")
    assert [(r.id, r.text, f"{r.at:%F}") for r in read_notes(tmp_path, "owner", UTC)] == [
        ("2025-03-08.md:1", "# Tea\ngreen", "2025-03-08"),
        ("2025-03-08.md:2", "## Cake\nplum", "2025-03-08"),
        ("b.md:1", "plain", "2024-01-02"),
        ("日记20230405.md:1", "packed", "2023-04-05"),
    ]


@given(
    st.lists(st.sampled_from(["\n", "\n# title\n", "word ", "字" * 500]), max_size=12).map("".join)
)
def test_pieces_are_short_and_lose_nothing(text):
    cut = list(pieces(text))
    assert all(len(piece) <= PIECE_CHARS + 200 for piece in cut)
    assert [sum(p.count(part) for p in cut) for part in "w字"] == [text.count(p) for p in "w字"]
