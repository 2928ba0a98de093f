import asyncio
import os
import signal
import subprocess
import sys
import tracemalloc

import psutil
import pytest

from brain import processes

# Each prints the id of a process that would outlive a simple kill of the shell.
ESCAPES = {
    "child": "sleep 60 & echo $!",
    "deaf to TERM": "trap '' TERM; sleep 60 & echo $!",
    "own group": "set -m; sleep 60 & echo $!",
    "own session, orphaned": "(setsid sleep 60 >/dev/null 2>&1 & echo $!)",
    "no marker, orphaned": "(env -i sleep 60 & echo $!)",
    "no marker, own session": "env -i setsid sleep 60 & echo $!",
}


def bash(line, cwd, timeout_seconds=30, **more):
    return processes.run(["bash", "-c", line], cwd=cwd, timeout_seconds=timeout_seconds, **more)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def written(path):
    while not (path.exists() and path.read_text().endswith("\n")):
        await asyncio.sleep(0.01)
    return path.read_text()


async def test_a7_a_child_inherits_no_keys(tmp_path, monkeypatch):
    for name in "ANTHROPIC_API_KEY", "GUANJIA_TELEGRAM__TOKEN", "AWS_SECRET_ACCESS_KEY", "ANY":
        monkeypatch.setenv(name, "hunter2hunter2")
    ran = await bash("env", tmp_path)
    assert "PATH=" in ran.output and "hunter2" not in ran.output


async def test_o4_any_bytes_decode_under_any_locale(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "zh_CN.GBK")
    (tmp_path / "mixed").write_bytes("你好".encode() + "世界".encode("gbk") + b"\xff end")
    ran = await processes.run(["cat", "mixed"], cwd=tmp_path, timeout_seconds=30)
    assert ran.output.startswith("你好\ufffd") and ran.output.endswith("\ufffd end")


async def test_there_is_no_input_and_errors_can_be_kept_apart(tmp_path):
    line = "cat; echo out; echo err >&2; exit 3"
    assert await bash(line, tmp_path) == processes.Finished(3, "out\nerr\n")
    assert await bash(line, tmp_path, errors_apart=True) == processes.Finished(3, "out\n", "err\n")


async def test_a_missing_program_raises_and_leaks_no_descriptor(tmp_path):
    before = psutil.Process().num_fds()
    with pytest.raises(FileNotFoundError):
        await processes.run(["./missing"], cwd=tmp_path, timeout_seconds=30)
    await asyncio.sleep(0.05)
    assert psutil.Process().num_fds() <= before


async def test_a_flood_keeps_whole_lines_of_its_head_and_tail_in_flat_memory(tmp_path):
    tracemalloc.start()
    ran = await bash(
        "echo first; yes 123456789 | head -c 50000000; echo last", tmp_path, max_bytes=9999
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    first, *middle, last = ran.output.splitlines()
    assert (first, last, ran.cut) == ("first", "last", True)
    assert set(middle) == {"123456789", "[... 49,990,020 bytes left out ...]"}
    assert peak < 5_000_000


@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
async def test_l7_cancelling_ends_the_whole_tree(tmp_path, escape):
    task = asyncio.create_task(bash(f"{{ {escape}; }} > pid; sleep 60", tmp_path))
    pid = int(await written(tmp_path / "pid"))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not alive(pid)


async def test_a_timeout_keeps_what_was_printed(tmp_path):
    ran = await bash("sleep 60 & echo $!; wait", tmp_path, timeout_seconds=1)
    assert ran.timed_out and not alive(int(ran.output))


async def test_a_server_left_on_purpose_neither_hangs_the_call_nor_dies_of_printing(tmp_path):
    server = "until [ -e go ]; do sleep .02; done; seq 99999 && echo ok > said; exec sleep 60"
    pid = int((await bash(f"({server}) & echo $!", tmp_path)).output)
    try:
        (tmp_path / "go").touch()
        assert await written(tmp_path / "said") == "ok\n"
    finally:
        os.kill(pid, signal.SIGKILL)
        await asyncio.sleep(0.05)


async def test_orphans_of_a_killed_bot_are_ended_and_no_others(tmp_path):
    mark = processes.new_id()
    script = (
        "import asyncio, sys; from brain.processes import run;"
        "asyncio.run(run(sys.argv[2:], cwd='.', timeout_seconds=60, mark=sys.argv[1]))"
    )
    line = "env -i setsid sleep 60 & echo $$ $! > pids; wait"
    bot = subprocess.Popen([sys.executable, "-c", script, mark, "bash", "-c", line], cwd=tmp_path)
    other = asyncio.create_task(bash("echo $$ > other; sleep 60", tmp_path))
    pids = [int(pid) for pid in (await written(tmp_path / "pids")).split()]
    bystander = int(await written(tmp_path / "other"))
    bot.kill()
    bot.wait()
    assert all(map(alive, pids))
    processes.end(mark)
    assert not any(map(alive, pids)) and alive(bystander)
    other.cancel()
    await asyncio.wait([other])
