import os
import re
import subprocess
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from PIL import Image

from brain.secrets import Secrets
from brain.storage import Blobs
from skills.files import changing, reading
from skills.files import tools as file_tools_module
from skills.files.tools import file_tools
from tests.support import GROUP, MEMBER, context_in

KEY = "sk-our-very-own-key-123"


class Desk:
    def __init__(self, root, **who):
        self.home, self.outside = root / "home", root / "outside"
        self.outside.mkdir(exist_ok=True)
        self.context = context_in(self.home, **who)
        self.workspace, self.blobs = self.context.workspace, Blobs(self.home / "blobs")
        self.tools = {tool.name: tool for tool in file_tools(self.home, self.blobs, Secrets([KEY]))}

    def put(self, name, data):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    async def touch(self, name, **input):
        tool = self.tools[name]
        touches = tool.touches(tool.input(**input), self.context)
        [touch] = touches if isinstance(touches, list) else await touches
        return touch

    async def run(self, name, **input):
        return await self.tools[name].run(self.tools[name].input(**input), self.context)

    async def __call__(self, name, **input):
        await self.touch(name, **input)
        return await self.run(name, **input)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path.resolve())


CALLS = {
    "read_file": {},
    "send_file": {},
    "write_file": {"content": "new"},
    "edit_file": {"old": "private", "new": "new"},
}


async def test_paths_are_resolved_before_they_are_judged(desk, monkeypatch):
    monkeypatch.setenv("HOME", str(desk.outside))
    (desk.workspace / "link").symlink_to(desk.outside)
    (desk.workspace / "dangling").symlink_to(desk.outside / "a")
    for path in "~/a", "../../../outside/a", "link/a", "link/../outside/./a", "dangling":
        touch = await desk.touch("write_file", path=path, content="")
        assert (touch.permission, touch.target) == ("file.create", str(desk.outside / "a"))


async def test_each_tool_declares_what_it_does(desk):
    desk.put("a", "private")
    calls = CALLS | {"grep": {"pattern": "x"}, "glob": {"pattern": "*"}}
    touches = [await desk.touch(name, path="a", **input) for name, input in calls.items()]
    assert [(touch.permission.removeprefix("file."), touch.reads) for touch in touches] == [
        *[("read", True), ("send", False), ("write", False), ("write", False)],
        *[("read", True), ("read", True)],
    ]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("swapped", ["folder", "folder/file"])
async def test_a_link_swapped_in_after_judging_leads_nowhere(desk, name, swapped):
    desk.put("folder/file", "private? no")
    (desk.outside / "file").write_text("private")
    await desk.touch(name, path="folder/file", **CALLS[name])
    (desk.workspace / swapped).rename(desk.workspace / "moved")
    (desk.workspace / swapped).symlink_to(desk.outside / swapped.removeprefix("folder").strip("/"))
    with pytest.raises(OSError):
        await desk.run(name, path="folder/file", **CALLS[name])
    assert [path.read_text() for path in desk.outside.iterdir()] == ["private"]


async def test_a_create_never_replaces_a_file_that_appeared_after_judging(desk):
    await desk.touch("write_file", path="a", content="new")
    path = desk.put("a", "someone else's")
    with pytest.raises(FileExistsError):
        await desk.run("write_file", path="a", content="new")
    assert [path.read_text() for path in desk.workspace.iterdir()] == [path.read_text()]


@pytest.mark.parametrize("name", CALLS)
async def test_a_fifo_or_folder_is_refused_at_once(desk, name):
    os.mkfifo(desk.workspace / "pipe")
    for path in "pipe", ".":
        with pytest.raises(OSError, match=r"regular|folder"):
            await desk(name, path=path, **CALLS[name])
    assert (await desk("grep", pattern=".")).text == "Nothing found."


async def test_a_card_or_kept_version_never_shows_a_group_what_it_may_not_read(tmp_path):
    desk = Desk(tmp_path.resolve(), requester=MEMBER, place=GROUP)
    for path in desk.outside / "diary", desk.home / "config.json", desk.workspace / ".env":
        path.write_text("context\nprivate\n")
        assert "private" not in (await desk.touch("write_file", path=str(path), content="x")).shown
        for guess in "private", "wrong":
            touch = await desk.touch("edit_file", path=str(path), old=guess, new="x")
            assert "context" not in touch.shown and f"-{guess}" in touch.shown and touch.note
    await desk("write_file", path=str(desk.outside / "diary"), content="x")
    assert not (desk.workspace / ".versions").exists()
    assert [path.read_text() for path in desk.home.glob("versions/*/*")] == ["context\nprivate\n"]


@pytest.mark.parametrize(
    "text", ["第 1 行 😀\n" * 4000, "汉" * 20_000, KEY * 3000 + "é"], ids=["lines", "line", "keys"]
)
async def test_pages_add_up_to_the_file_and_split_no_character_or_secret(desk, text):
    desk.put("big", "\ufeff" + text)
    pages, offset = [], ["0"]
    while offset:
        result = await desk("read_file", path="big", offset=offset[0])
        assert len(result.text) < 14_500 and result.source
        pages.append(result.text)
        offset = re.findall(r"offset=(\d+)", result.note)
    assert len(pages) > 2 and "".join(pages) == text.replace(KEY, "[secret]")


async def test_reading_starts_at_a_line_or_from_the_end_and_never_inside_a_secret(desk):
    desk.put("log", "".join(f"{n}\n" for n in range(1, 300_001)) + f"{KEY}!")
    assert (await desk("read_file", path="log", line=250_000)).text.startswith("250000\n250001\n")
    assert (await desk("read_file", path="log", offset=-len(KEY))).text == "!"
    assert "Nothing there" in (await desk("read_file", path="log", line=10**9)).text


async def test_a_gigabyte_is_read_in_little_memory(desk):
    with desk.put("huge", "").open("ab") as file:
        file.truncate(10**9)
        file.write(b"the end")
    tracemalloc.start()
    assert (await desk("read_file", path="huge", offset=-7)).text == "the end"
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
    with pytest.raises(OSError, match="50 MB"):
        await desk("send_file", path="huge")


async def test_pictures_documents_and_other_encodings(desk):
    Image.new("RGB", (9, 9)).save(desk.workspace / "a.PNG")
    [blob] = (await desk("read_file", path="a.PNG")).images
    assert Image.open(desk.blobs.path(blob)).size == (9, 9)
    desk.put("a.rtf", r"{\rtf1\ansi Quarterly report\par}")
    assert (await desk("read_file", path="a.rtf")).text.strip() == "Quarterly report"
    desk.put("gbk", "你好".encode("gbk"))
    assert "not UTF-8" in (await desk("read_file", path="gbk")).note
    desk.put("wide", "hello".encode("utf-16"))
    with pytest.raises(ValueError, match="UTF-16"):
        await desk("read_file", path="wide")


async def test_an_edit_keeps_bom_line_ends_mode_and_the_previous_version(desk):
    before = "\ufeffone\r\ntwo\r\nthree".encode()
    (path := desk.put("a", before)).chmod(0o751)
    input = {"path": "a", "old": "one\ntwo", "new": "1\n\\2"}
    assert "+\\2\r\n three" in (await desk.touch("edit_file", **input)).shown
    kept = Path((await desk("edit_file", **input)).split()[-1].rstrip("."))
    assert path.read_bytes() == "\ufeff1\r\n\\2\r\nthree".encode()
    assert path.stat().st_mode & 0o777 == 0o751
    assert kept.is_relative_to(desk.workspace) and kept.read_bytes() == before


@pytest.mark.parametrize(
    ("data", "old", "why"),
    [
        (b"a a", "a", "2 times"),
        (b"a", "b", "not in the file"),
        (b"a", "", "empty"),
        ("a 你好".encode("gbk"), "a", "not UTF-8"),
        (KEY.encode(), "[secret]", "hidden text"),
    ],
)
async def test_an_edit_that_is_not_certain_changes_nothing(desk, data, old, why):
    path = desk.put("a", data)
    with pytest.raises(ValueError, match=why):
        await desk("edit_file", path="a", old=old, new="x")
    assert path.read_bytes() == data


async def test_the_mask_never_overwrites_a_secret(desk):
    path = desk.put("conf", f"key={KEY}\nport=1\n")
    with pytest.raises(ValueError, match="destroy"):
        await desk("write_file", path="conf", content="key=[secret]\nport=2\n")
    assert KEY not in (await desk.touch("edit_file", path="conf", old="t=1", new="t=2")).shown
    await desk("edit_file", path="conf", old="t=1", new="t=2")
    assert path.read_text() == f"key={KEY}\nport=2\n"


async def test_versions_are_bounded_and_never_follow_a_link(desk, monkeypatch):
    monkeypatch.setattr(changing, "MAX_VERSIONS", 3)
    for number in range(6):
        await desk("write_file", path="deep/er/a", content=str(number))
    store = desk.workspace / ".versions"
    assert [path.read_text() for path in sorted(store.iterdir())] == ["2", "3", "4"]
    store.rename(desk.workspace / "moved")
    store.symlink_to(desk.outside)
    with pytest.raises(OSError):
        await desk("write_file", path="deep/er/a", content="6")
    assert not list(desk.outside.iterdir())


async def test_a_sent_file_is_a_copy_and_never_holds_our_secret(desk):
    path = desk.put("报告.csv", "a,b")
    [post] = (await desk("send_file", path="报告.csv")).posts
    path.write_bytes(b"\xff\0" + KEY.encode())
    assert (post.content.name, desk.blobs.path(post.content.blob).read_text()) == (
        "报告.csv",
        "a,b",
    )
    with pytest.raises(ValueError, match="secrets"):
        await desk("send_file", path="报告.csv")


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", "a.py src/b.py src/deep/c.py"),
        ("./*", ".git/ a.py src/"),
        ("src/*.{py,md}", "src/b.py src/说明.md"),
        ("src/**/*.py", "src/b.py src/deep/c.py"),
        (".git/*", ".git/d.py"),
    ],
)
async def test_glob(desk, pattern, found):
    for name in "a.py", "src/b.py", "src/deep/c.py", "src/说明.md", ".git/d.py":
        desk.put(name, "")
    assert (await desk("glob", pattern=pattern)).text.split() == found.split()


async def test_searches_do_not_reach_through_a_folder_into_what_is_refused(desk):
    for name in "a", ".env", "../other/b", "../../config.json", "../../../outside/c":
        desk.put(name, "x\r\nneedle\r\n")
    (desk.workspace / "link").symlink_to(desk.home)
    (desk.workspace / "alias").symlink_to(desk.home / "config.json")
    assert (await desk("grep", pattern="needle$")).text == "a:2: needle"
    root = str(desk.home.parent)
    assert (await desk("grep", pattern="needle", path=root)).text == f"{root}/outside/c:2: needle"
    assert "home" not in (await desk("glob", pattern="*", path=root)).text.replace(root, "")


async def test_grep_shortens_long_lines_without_splitting_a_secret(desk):
    desk.put("a", "x" * 3_000_000 + f"needle{'.' * 140}{KEY}" + "y" * 999 + f"\nkey={KEY}\n")
    text = (await desk("grep", pattern="needle|key=", path="a")).text
    assert re.fullmatch(r"a:1: …x+needle\.+\[secret\]…\na:2: key=\[secret\]", text)


async def test_a_bad_or_runaway_regex_is_reported(desk, monkeypatch):
    desk.put("a", "aa\n" + "a" * 50 + "!")
    with pytest.raises(ValueError, match="regular expression"):
        await desk("grep", pattern="(")
    monkeypatch.setattr(file_tools_module, "SEARCH_SECONDS", 1)
    assert "Stopped" in (result := await desk("grep", pattern="(a+)+$")).text + result.note


LINES = st.lists(st.sampled_from(["a\n", "b\n", "c\r\n", "\n", "@@ -1 +1 @@\n", "好"]), max_size=30)


@hypothesis_settings(max_examples=40)
@given(LINES, LINES, st.sampled_from([0, 2500]))
def test_a_shown_diff_applies_with_git(tmp_path_factory, old, new, bulk):
    folder = tmp_path_factory.mktemp("diff")
    before, after = "top\n" * 9 + "".join(old), "top\n" * 9 + "n\n" * bulk + "".join(new)
    (folder / "f").write_bytes(before.encode())
    if before != after:
        patch = changing.diff(Path("a/f"), before, after).encode()
        subprocess.run(["git", "apply", "--unidiff-zero"], input=patch, cwd=folder, check=True)
    assert (folder / "f").read_bytes().decode() == after


@given(st.text("ab\\1.好\n"), st.text("ab\\1.好\n", min_size=1), st.text("ab\\1.好\n"))
def test_an_edit_is_a_literal_replacement(text, old, new):
    text += old
    assert changing.edited(text.encode(), old, new, True).decode() == text.replace(old, new)


@given(st.lists(st.sampled_from([KEY, "好", "😀", "a"]), max_size=9), st.integers(0, 99))
def test_a_clean_cut_falls_between_characters_and_secrets(parts, at):
    data = "".join(parts).encode()
    edges = [len("".join(parts[:n]).encode()) for n in range(len(parts) + 1)]
    assert reading.clean_cut(data, at, Secrets([KEY])) == min(
        [e for e in edges if e >= at] or edges[-1:]
    )
