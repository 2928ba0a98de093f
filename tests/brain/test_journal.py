import asyncio
import json
import re
import resource
import signal
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brain.events import Delivered, Posted, Received, Switched, TurnEnded
from brain.journal import InUse, scan
from brain.ops import Message
from brain.people import OWNER_SCOPE
from brain.posts import Plain, Post
from brain.secrets import Secrets
from brain.storage import write_atomically
from brain.threads import SNAPSHOT_EVERY, NoThread, Threads
from brain.words import Problem
from tests.support import DM, OWNER


def opened(home, warnings=None):
    threads = Threads(home, Secrets(["hunter2-hunter2"]))
    threads.warn = [].append if warnings is None else warnings.append
    return threads


def written(home, *texts):
    threads = opened(home)
    thread = threads.start(DM, OWNER_SCOPE, id="t")
    for text in texts:
        thread.record(Received(message=Message(key=text, by=OWNER, words=text)))
    threads.close()
    return threads.path("t")


def waiting(thread):
    return [message.words for message in thread.state.waiting]


def test_a_torn_last_line_is_dropped_and_the_next_line_is_whole(tmp_path):
    path, warnings = written(tmp_path, "one", "two"), []
    path.write_bytes(path.read_bytes()[:-20])
    threads = opened(tmp_path, warnings)
    threads.get("t").record(Received(message=Message(by=OWNER, words="three")))
    threads.close()
    assert waiting(opened(tmp_path, warnings).get("t")) == ["one", "three"]
    assert not warnings


def test_a_last_line_that_lacks_only_its_end_is_kept(tmp_path):
    path = written(tmp_path, "one", "two")
    path.write_bytes(path.read_bytes()[:-1])
    assert waiting(opened(tmp_path).get("t")) == ["one", "two"]


def test_damage_is_set_aside_whole_and_reported_once(tmp_path):
    path, warnings = written(tmp_path, "one", "two", "three"), []
    lines = path.read_bytes().splitlines(keepends=True)
    lines[2] = b"\x00\xff garbage\n"
    path.write_bytes(damaged := b"".join(lines))
    for _ in range(2):
        threads = opened(tmp_path, warnings)
        # The lost line may have answered "one", which therefore must not run again.
        assert waiting(threads.get("t")) == ["three"]
        threads.close()
    (copy,) = (tmp_path / "threads" / "damaged").iterdir()
    assert copy.read_bytes() == damaged
    assert len(warnings) == 1
    assert "line 3" in warnings[0].en and copy.name in warnings[0].zh


def test_a_stray_line_that_took_nothing_costs_nothing(tmp_path):
    path = written(tmp_path, "one", "two")
    first, second, third = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(first + second + b"stray\n" + second + third)
    assert waiting(opened(tmp_path).get("t")) == ["one", "two"]


def test_a_last_line_with_a_wrong_number_may_have_settled_what_was_open(tmp_path):
    path = written(tmp_path, "one", "two")
    path.write_bytes(path.read_bytes().replace(b'"seq":3', b'"seq":2'))
    assert waiting(opened(tmp_path).get("t")) == []


def test_a_chat_goes_on_when_its_first_line_is_gone(tmp_path):
    path, warnings = written(tmp_path, "one"), []
    path.write_bytes(b"x" + path.read_bytes())
    assert opened(tmp_path, warnings).current(DM, OWNER_SCOPE).id != "t"
    assert b'"one"' in next((tmp_path / "threads" / "damaged").iterdir()).read_bytes()
    assert len(warnings) == 1


def test_a_newer_format_is_refused_untouched(tmp_path):
    path = written(tmp_path, "one")
    path.write_bytes(data := path.read_bytes().replace(b'"format":1', b'"format":2') + b'{"new')
    with pytest.raises(Problem, match="newer"):
        opened(tmp_path).get("t")
    assert path.read_bytes() == data


def test_one_writer_at_a_time(tmp_path):
    first = opened(tmp_path)
    first.start(DM, OWNER_SCOPE, id="t")
    with pytest.raises(InUse):
        opened(tmp_path).get("t")


def test_an_id_cannot_name_a_path(tmp_path):
    with pytest.raises(NoThread):
        opened(tmp_path).get("../t")


def test_keys_and_half_emoji_do_not_reach_the_file(tmp_path):
    path = written(tmp_path, "key hunter2-hunter2 \ud83d\u2028end")
    assert b"hunter2" not in path.read_bytes()
    assert waiting(opened(tmp_path).get("t")) == ["key [secret] ?\u2028end"]


def test_a_full_disk_leaves_no_half_line(tmp_path):
    path = written(tmp_path, "one")
    thread, before = opened(tmp_path).get("t"), path.read_bytes()
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            thread.record(Received(message=Message(by=OWNER, words="two")))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (path.read_bytes(), waiting(thread)) == (before, ["one"])


def test_the_index_and_snapshots_are_only_shortcuts(tmp_path):
    threads = opened(tmp_path)
    thread = threads.start(DM, OWNER_SCOPE, id="t")
    for number in range(SNAPSHOT_EVERY):
        thread.record(Posted(key=str(number), posts=(Post(content=Plain(text="x")),)))
        if number:
            thread.record(Delivered(outgoing=thread.state.outbox[-1].id, done=True))
    thread.record(Received(message=Message(by=OWNER, words="last")))
    threads.close()
    from_snapshot = opened(tmp_path)
    assert from_snapshot.index.snapshot("t")
    assert from_snapshot.get("t").state == thread.state
    from_snapshot.close()
    for file in (tmp_path / "threads").glob("index.db*"):
        file.unlink()
    rebuilt = opened(tmp_path)
    assert [t.state for t in rebuilt.unfinished(lambda chat: True)] == [thread.state]
    assert rebuilt.current(DM, OWNER_SCOPE).id == "t"


async def test_other_chats_go_on_while_a_fork_reads_its_source(tmp_path):
    threads, meanwhile = opened(tmp_path), []
    source = threads.start(DM, OWNER_SCOPE, id="t")
    for _ in range(2_000):  # a short one may be read before anything has to wait
        source.record(TurnEnded(outcome="done"))
    asyncio.get_running_loop().call_soon(meanwhile.append, "another chat")
    fork = await threads.fork("t", DM, OWNER_SCOPE)
    assert meanwhile and threads.current(DM, OWNER_SCOPE) is fork


def test_start_up_opens_only_threads_with_work(tmp_path):
    written(tmp_path, "unanswered")
    threads = opened(tmp_path)
    idle = threads.start(DM, OWNER_SCOPE, id="idle")
    threads.close()
    idle.journal.path.write_bytes(b"?" * idle.journal.size)  # opening it would be noticed
    warnings = []
    assert [t.id for t in opened(tmp_path, warnings).unfinished(lambda chat: True)] == ["t"]
    assert not warnings


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 60), st.binary(max_size=8)), max_size=4)
)
def test_any_damage_opens_and_stays_readable(tmp_path_factory, edits):
    home = tmp_path_factory.mktemp("home")
    path = written(home, "one", "two", "three", "four")
    data = path.read_bytes()
    for start, length, junk in edits:
        data = data[:start] + junk + data[start + length :]
    path.write_bytes(data)
    threads = opened(home)
    try:
        thread = threads.get("t")
    except Problem:
        return
    thread.record(Received(message=Message(by=OWNER, words="after")))
    threads.close()
    warnings = []
    assert waiting(opened(home, warnings).get("t"))[-1] == "after"
    assert not warnings
    assert all(json.loads(line) for line in path.read_bytes().split(b"\n") if line.strip())


@settings(max_examples=40)
@given(
    st.integers(1, 5),
    st.sampled_from(["", "{line}{line}", "{line}stray\n", "\0\0{line}", "[{line}", "{renumbered}"]),
    st.integers(0, 12),
)
def test_one_damaged_line_costs_no_other_and_is_never_silent(tmp_path_factory, at, damage, seq):
    home, warnings, texts = tmp_path_factory.mktemp("home"), [], ["a", "b", "c", "d", "e", "f", "g"]
    path = written(home, *texts)
    lines = path.read_text().splitlines(keepends=True)
    whole, renumbered = "".join(lines), re.sub(r"\d+", str(seq), lines[at], count=1)
    lines[at] = damage.format(line=lines[at], renumbered=renumbered)
    path.write_text(damaged := "".join(lines))
    opened(home, warnings).get("t")
    kept = [event.message.words for _, event in scan(path, types=["received"])]
    assert kept in (texts, texts[: at - 1] + texts[at:])
    copies = [copy.read_text() for copy in home.glob("threads/damaged/*")]
    assert (copies, len(warnings)) == (([], 0) if damaged == whole else ([damaged], 1))


def test_a_damaged_index_is_rebuilt(tmp_path):
    written(tmp_path, "one")
    for file in tmp_path.glob("threads/index.db*"):
        file.unlink()
    (tmp_path / "threads" / "index.db").write_bytes(b"not a database" * 100)
    assert [waiting(t) for t in opened(tmp_path).unfinished(lambda chat: True)] == [["one"]]


def test_an_index_that_cannot_be_written_hides_no_event_and_spins_no_loop(tmp_path):
    threads, seen = opened(tmp_path), []
    threads.watchers.append(lambda thread, signal: seen.append(signal.type))
    thread = threads.current(DM, OWNER_SCOPE)
    with closing(sqlite3.connect(threads.folder / "index.db")) as other:
        other.execute("alter table asks rename to gone")
        thread.record(Switched(current=False))
        assert seen == ["switched"]
        other.execute("alter table gone rename to asks")
    assert threads.current(DM, OWNER_SCOPE) is not thread


def test_a_write_that_finds_no_room_leaves_only_the_old_file(tmp_path):
    (path := tmp_path / "a").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5, limits[1]))
    try:
        with pytest.raises(OSError, match="large"):
            write_atomically(path, "too long to fit")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
