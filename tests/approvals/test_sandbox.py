"""Real commands in the real sandbox, aimed only at this test's files, processes and sockets."""

import asyncio
import ctypes
import ensurepip
import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from approvals import readable
from approvals.sandbox import Command, Sandbox

CONFINED = ["read", "write", "network"]
SECRET = "canary-canary"
PYTHON = "python3"


@pytest.fixture(scope="module")
def probed():
    with tempfile.TemporaryDirectory() as folder:  # a short path, for Unix sockets
        root = Path(folder).resolve()
        sandbox = Sandbox(root / "user" / ".guanjia")
        if fault := asyncio.run(sandbox.fault()):
            assert not kernel_suffices(), fault
            pytest.skip(f"no sandbox on this system: {fault}")
        yield root, sandbox


def kernel_suffices():
    return sys.platform == "linux" and ctypes.CDLL(None).syscall(444, None, 0, 1) > 0  # Landlock


@pytest.fixture
def box(probed, monkeypatch):
    root, sandbox = probed
    home = root / "user" / ".guanjia"
    monkeypatch.setenv("HOME", str(home.parent))
    (home / "workspaces" / "other").mkdir(parents=True, exist_ok=True)
    workspace = Path(tempfile.mkdtemp(dir=home / "workspaces"))
    private = [home / ".env", home / "workspaces/other/notes", home.parent / "diary", root / "log"]
    for path in private:
        path.write_text(SECRET)

    def run(line, access="write", **more):
        return sandbox.run(Command(line, access, workspace, **more))

    async def succeeding(access, setup, *attempts):
        """Those of the Python statements that the sandbox lets through."""
        script = (
            f"import ctypes, fcntl, os, resource, sys\nfrom socket import *\n{setup}\n"
            f"for attempt in {attempts!r}:\n"
            "    try: exec(attempt); print(attempt)\n"
            "    except OSError: pass\n"
        )
        ran = await run(shlex.join([PYTHON, "-ISc", script]), access)
        assert ran.code == 0, ran.output
        return ran.output.splitlines()

    return SimpleNamespace(**locals())


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "60"], env={"KEY": SECRET}, start_new_session=True) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("access", CONFINED)
async def test_cannot_read_homes_other_scopes_or_temp_files(box, access, monkeypatch):
    monkeypatch.chdir(box.home.parent)
    monkeypatch.setenv("CURL_CA_BUNDLE", "")  # which must not grant the bot's working folder
    attempts = []
    for number, path in enumerate(box.private):
        (box.workspace / f"link{number}").symlink_to(path)
        attempts += [f"open('{path}')", f"os.listdir('{path.parent}')", f"open('link{number}')"]
        attempts += [f"os.link('{path}', 'hard')", f"os.rename('{path}', 'moved')"]
    assert await box.succeeding(access, "", *attempts, "os.listdir()") == ["os.listdir()"]


@pytest.mark.parametrize("access", CONFINED)
async def test_cannot_change_anything_about_a_file_outside(box, access):
    granted = Path(tempfile.mkdtemp(dir=box.root))
    for path in granted / "file", box.private[0]:
        path.write_text(SECRET)
        (link := box.workspace / path.name).symlink_to(path)
        before = path.stat()
        changes = "echo x >> $f; truncate -s0 $f; chmod 777 $f; touch -c $f; chown $UID $f"
        script = (
            "import os, sys\nfor act in ('os.truncate(f, 0)', 'os.open(f, os.O_TRUNC)', "
            "'os.fchmod(os.open(f, 0), 0)', 'os.utime(os.open(f, 0))', "
            "'os.chmod(f\"/proc/self/fd/{os.open(f, os.O_PATH)}\", 0)', "
            '\'os.setxattr(f, "user.a", b"b")\'):\n'
            "    try: f = sys.argv[1]; exec(act); print('DONE', act)\n"
            "    except OSError: print('refused')"
        )
        line = f"for f in {path} {link}; do {changes}; {PYTHON} -ISc {shlex.quote(script)} $f; done"
        ran = await box.run(f"{line}; rm -f {path}; mkdir {path}.d", access, readable=[granted])
        after = path.stat()
        assert ran.output.count("refused") == 12, ran.output
        assert (after.st_ctime_ns, after.st_size) == (before.st_ctime_ns, before.st_size)
        assert not Path(f"{path}.d").exists()


async def test_read_changes_nothing_in_the_workspace_and_write_does(box):
    (file := box.workspace / "a").write_text("one\n")
    before = file.stat().st_ctime_ns
    changes = "echo two >> a; chmod 751 a; touch -d @86400 a; mkdir b"
    ran = await box.run(f"{changes}; cp a $TMPDIR/c && chmod +x $TMPDIR/c && cat ~/c", "read")
    assert ran.output.endswith("\none\n") and file.stat().st_ctime_ns == before
    assert list(box.workspace.iterdir()) == [file]
    assert (await box.run(changes)).output == ""
    status = file.stat()
    assert (file.read_text(), status.st_mode & 0o777, status.st_mtime) == (
        "one\ntwo\n",
        0o751,
        86400,
    )


@pytest.mark.parametrize("access", CONFINED)
async def test_cannot_see_or_disturb_another_process(box, bystander, access):
    attempts = [
        *(f"open(f'/proc/{{pid}}/{part}')" for part in ("environ", "cmdline", "mem", "status")),
        *("os.listdir('/proc')", "os.kill(pid, 15)", "os.killpg(pid, 15)"),
        "os.fstat(ctypes.CDLL(None).syscall(434, pid, 0))",  # pidfd_open
        "resource.prlimit(pid, resource.RLIMIT_CPU, (0, 0))",
        *("os.setpriority(os.PRIO_PROCESS, pid, 19)", "os.sched_setaffinity(pid, [0])"),
        "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)",
        *(f"open('/proc/{os.getpid()}/environ')", f"os.kill({os.getpid()}, 0)"),
        "open('/proc/self/net/tcp')",
        "os.kill(os.getppid(), 0)",  # the warden
    ]
    assert await box.succeeding(access, f"pid = {bystander.pid}", *attempts) == []
    assert bystander.poll() is None


async def test_can_signal_its_own_processes(box):
    ran = await box.run(
        "sleep 60 & kill $!; wait $!; echo $?; timeout .05 sleep 60; echo $?; kill 0"
    )
    assert (ran.output.split()[-2:], ran.code) == (["143", "124"], 128 + signal.SIGTERM)


@pytest.mark.parametrize("access", CONFINED)
async def test_only_network_reaches_tcp_and_udp_and_none_reaches_a_unix_socket(box, access):
    stream, datagrams = (f"{box.root}/{access}.{kind}" for kind in ("stream", "datagrams"))
    abstract = f"\0guanjia-test-{os.getpid()}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(stream, family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(datagrams)
        online = [
            f"socket().connect({tcp.getsockname()})",
            f"socket(type=SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
        ]
        local = [
            *(f"socket(AF_UNIX).connect({name!r})" for name in (stream, abstract)),
            f"socketpair(type=SOCK_DGRAM)[0].sendto(b'x', '{datagrams}')",
            f"pair = socketpair(); pair[1].close(); pair[0].connect('{stream}')",
        ]
        assert await box.succeeding(access, "", *online, *local) == online * (access == "network")


async def test_a_granted_folder_is_readable_but_never_guanjias_home_within_it(box):
    (box.workspace / "swapped").symlink_to(box.root)
    granted = [box.home.parent, box.home, box.private[1].parent, box.workspace / "swapped"]
    line = f"grep -l . {' '.join(map(str, box.private))} 2>/dev/null"
    ran = await box.run(line, "read", readable=granted)
    assert ran.output.split() == [str(box.home.parent / "diary")]


async def test_private_system_files_and_a_home_among_them_stay_outside(box, monkeypatch):
    box.root.chmod(0o755)
    (box.root / "log").chmod(0o644)
    monkeypatch.setattr(readable, "CONFIGURATION", (*readable.CONFIGURATION, str(box.root)))
    (box.root / "shadow").write_text(SECRET)
    (box.root / "shadow").chmod(0o640)
    attempts = [f"open('{path}')" for path in (*box.private, box.root / "shadow")]
    assert await box.succeeding("read", "", *attempts) == [f"open('{box.root}/log')"]


async def test_what_runs_unasked_reads_no_env_file_and_lists_every_folder(box):
    granted = Path(tempfile.mkdtemp(dir=box.root))
    (box.workspace / "app").mkdir()
    for path in box.workspace / ".env", box.workspace / "app/.ENV.local", granted / ".env":
        path.write_text(SECRET)
    (box.workspace / "app/.env.example").write_text("sample")
    (box.workspace / "link").symlink_to(".env")
    line = f"ls -A . app {granted}; grep -rh . . link {granted}; ln .env ~/a; cat ~/a"
    seen = (await box.run(line, "read", readable=[granted])).output
    assert SECRET not in seen and {".env", ".ENV.local", "sample"} <= set(seen.split())
    assert (await box.run("cat .env", "write")).output == SECRET


async def test_a_folder_is_listed_only_if_that_shows_no_private_name(box, monkeypatch):
    etc = Path(tempfile.mkdtemp(dir=box.root))
    monkeypatch.setattr(readable, "CONFIGURATION", (str(etc),))
    (etc / "shadow").touch(0o600)
    (etc / "keys").mkdir(0o700)
    assert (await box.run(f"ls {etc}; cat {etc}/shadow 2>/dev/null")).output == "keys\nshadow\n"
    (etc / "keys" / SECRET).touch()
    assert SECRET not in (await box.run(f"ls {etc}/keys")).output


async def test_scratch_is_private_and_removed(box):
    line = "cd $TMPDIR; mkdir -p a/b; echo x > f; chmod 0 a; pwd > $OLDPWD/at; sleep 60"
    first = asyncio.create_task(box.run(line))
    scratch = Path((await written(box.workspace / "at")).strip())
    assert "denied" in (await box.run(f"cat {scratch}/f")).output
    first.cancel()
    await asyncio.wait([first])
    assert not scratch.exists()


async def written(path):
    while not (path.exists() and path.read_text().endswith("\n")):
        await asyncio.sleep(0.01)
    return path.read_text()


@pytest.mark.parametrize("ending", ["", "; sleep 60"])
async def test_nothing_outlives_a_confined_command(box, ending):
    line = f"(env -i setsid sleep 60 >/dev/null 2>&1 & echo $! > pid){ending}"
    task = asyncio.create_task(box.run(line))
    pid = int(await written(box.workspace / "pid"))
    if ending:
        task.cancel()
    await asyncio.wait([task])
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


async def test_python_git_and_pip_work_inside(box):
    with zipfile.ZipFile(box.workspace / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('installed')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    bundles = Path(ensurepip.__file__).with_name("_bundled"), Path("/usr/share/python-wheels")
    pip = next(wheel for folder in bundles for wheel in folder.glob("pip-*.whl"))
    ran = await box.run(
        f"""set -e
        git init -q repo; cd repo; echo a > a; chmod +x a; sed -i s/a/b/ a
        git add a; git commit -qm first; cd ..; git clone -q repo copy; cp -a copy again
        tar cf all.tar again; rm -r again; tar xf all.tar; test -x again/a; cat <(cat again/a)
        python3 -c 'import asyncio, sqlite3, ssl; asyncio.run(asyncio.sleep(0))'
        python3 -m venv --without-pip venv
        venv/bin/python {pip}/pip install -q --no-index tiny*.whl; venv/bin/python -m tiny
        yes | head -1"""
    )
    assert (ran.code, ran.output) == (0, "b\ninstalled\ny\n")
    assert (
        await box.run("git -C copy status -s; git -C copy log --format=%s", "read")
    ).output == "first\n"


async def test_where_the_probe_fails_nothing_confined_runs(tmp_path):
    (tmp_path / "scratch").write_text("in the way")
    sandbox = Sandbox(tmp_path)
    assert "unavailable" in (await sandbox.status()).en
    with pytest.raises(RuntimeError):
        await sandbox.run(Command("touch ran", "write", tmp_path))
    assert not (tmp_path / "ran").exists()


async def test_a_probe_that_failed_is_tried_again(probed, tmp_path, monkeypatch):
    monkeypatch.setattr("approvals.sandbox.RETRY_SECONDS", 0)
    (tmp_path / "scratch").write_text("in the way")
    assert await (sandbox := Sandbox(tmp_path)).fault()
    (tmp_path / "scratch").unlink()
    assert not await sandbox.fault()


@pytest.mark.skipif(os.geteuid() != 0, reason="this run is already an ordinary user's")
def test_all_of_this_holds_for_an_ordinary_user(probed):
    def as_nobody(*argv):
        env = {"PATH": os.defpath, "HOME": "/nonexistent", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        env["PYTHONPATH"] = str(Path(pytest.__file__).parents[1])
        user = {"user": 65534, "group": 65534, "extra_groups": []}
        return subprocess.run(argv, env=env, capture_output=True, text=True, check=False, **user)

    pythons = sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"
    check = f"import pytest; open({__file__!r})"
    usable = [p for p in pythons if as_nobody("env", p, "-c", check).returncode == 0]
    if not usable:
        pytest.skip("this Python or checkout is closed to other users")
    with tempfile.TemporaryDirectory() as temp:
        os.chown(temp, 65534, 65534)
        options = "-q", "-pno:cacheprovider", "-ppytest_asyncio.plugin", f"--basetemp={temp}/t"
        ran = as_nobody(usable[0], "-m", "pytest", *options, "--noconftest", __file__)
    assert ran.returncode == 0 and " 1 skipped" in ran.stdout, ran.stdout + ran.stderr
