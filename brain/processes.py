"""The one way to run a child program: it inherits no key, and what is stopped ends entirely."""

import asyncio
import hashlib
import os
import signal
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from brain.context import Context
from brain.values import new_id

if TYPE_CHECKING:
    from psutil import Process

MARKER = "GUANJIA_CHILD"  # inherited, so it finds descendants that left the tree, after a crash too
MAX_OUTPUT_BYTES = 10_000_000
GRACE_SECONDS = 0.5  # between TERM and KILL: enough for git to remove its locks
LINGER_SECONDS = 0.2  # how long output is awaited from what a finished program left behind

BASICS = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH")
CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
)
NETWORK = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "NPM_CONFIG_REGISTRY", "GOPROXY"),
    *CERTIFICATES,
)
SESSION = ("SHELL", "TMPDIR", "SSH_AUTH_SOCK", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",  # or a timeout would lose what a script had printed
    "PYTHONUTF8": "1",
}


@dataclass(frozen=True)
class Finished:
    code: int  # negative if a signal ended it
    output: str
    errors: str = ""  # only if they were kept apart
    timed_out: bool = False
    cut: bool = False  # the middle of the output is missing


def environment(names: Iterable[str] = (*BASICS, *NETWORK, *SESSION)) -> dict[str, str]:
    """The named variables of our own environment, and no others."""
    return UNATTENDED | {name: os.environ[name] for name in names if name in os.environ}


def mark_of(context: Context) -> str:
    """The same for one tool call after a restart, and different in any other home."""
    name = f"{context.workspace}\0{context.thread}\0{context.call}"
    return hashlib.sha256(name.encode()).hexdigest()[:24]


async def run(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    timeout_seconds: float,
    env: Mapping[str, str] | None = None,
    mark: str = "",
    errors_apart: bool = False,
    max_bytes: int = MAX_OUTPUT_BYTES,
) -> Finished:
    """Run a program with no input, by default in `environment()`. Raises OSError if it cannot.

    A timeout or cancellation ends all that it started. If it exits by itself, what it left in
    the background lives on, and that output is discarded.
    """
    mark = mark or new_id(24)
    captures = [_Capture(max_bytes) for _ in range(1 + errors_apart)]
    process, timed_out = None, False
    try:
        with ExitStack() as ours:
            pipes = [await capture.open(ours) for capture in captures]
            process = await asyncio.create_subprocess_exec(
                *argv,
                cwd=cwd,
                env={**(environment() if env is None else env), MARKER: mark},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=pipes[0],
                stderr=pipes[-1],
                start_new_session=True,
            )
        async with asyncio.timeout(timeout_seconds):
            await process.wait()
    except (TimeoutError, asyncio.CancelledError) as stop:
        await asyncio.shield(asyncio.to_thread(end, mark, process.pid if process else None))
        if not process or isinstance(stop, asyncio.CancelledError):
            raise
        timed_out = True
    code = await process.wait()
    await asyncio.wait([capture.closed for capture in captures], timeout=LINGER_SECONDS)
    cut = any(capture.dropped for capture in captures)
    output, *errors = (capture.take() for capture in captures)
    return Finished(code, output, "".join(errors), timed_out, cut)


def end(mark: str, session: int | None = None) -> None:
    """End the processes that were started under a mark, and their descendants. Blocks briefly."""
    import psutil

    def send(processes: Iterable[Process], number: int) -> None:
        for process in processes:
            with suppress(psutil.Error):  # psutil also refuses an id that has been reused
                process.send_signal(number)

    first = _family(mark, session, set())
    send(first, signal.SIGTERM)
    _outwait(first)
    frozen: set[Process] = set()
    for _ in range(50):  # what is stopped cannot fork, so the family soon stops growing
        if not (fresh := _family(mark, session, first | frozen) - frozen):
            break
        send(fresh, signal.SIGSTOP)
        frozen |= fresh
    send(frozen, signal.SIGKILL)
    _outwait(frozen)


def _outwait(processes: set[Process]) -> None:
    """Unlike psutil's own wait, this leaves our child for asyncio to reap."""
    import psutil

    deadline = time.monotonic() + GRACE_SECONDS
    for process in processes:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)


def _family(mark: str, session: int | None, known: set[Process]) -> set[Process]:
    """Every session that holds a marked process, or a child of one of the family."""
    import psutil

    sessions, others = {session}, {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process, sid = psutil.Process(pid), os.getsid(pid)
            if sid != os.getsid(0):
                others[process] = (sid, process.ppid())
                if process in known or process.environ().get(MARKER) == mark:
                    sessions.add(sid)
    while True:
        family = {process for process, (sid, _) in others.items() if sid in sessions}
        pids = {process.pid for process in family}
        if not (more := {sid for sid, parent in others.values() if parent in pids} - sessions):
            return family
        sessions |= more


class _Capture(asyncio.Protocol):
    """Keeps the head and the tail of a stream."""

    def __init__(self, max_bytes: int) -> None:
        self._half = max_bytes // 2
        self._head, self._tail = bytearray(), bytearray()
        self.dropped = 0
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def open(self, closing: ExitStack) -> int:
        """The descriptor to write to."""
        reading, writing = os.pipe()
        closing.callback(os.close, writing)
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: self, os.fdopen(reading, "rb", 0)
        )
        return writing

    def data_received(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(0, len(self._tail) - self._half)
        del self._tail[:excess]
        self.dropped += excess

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)

    def take(self) -> str:
        """The text so far. The pipe is still drained, or a server left behind would die of it."""
        head, tail = self._head, self._tail
        self._half, self._head, self._tail = 0, bytearray(), bytearray()
        if self.dropped:  # cut between lines: half of a secret would escape masking
            kept = len(head) + len(tail)
            head = head[: head.rfind(b"\n", -4096) + 1 or None]
            tail = tail[tail.find(b"\n", 0, 4096) + 1 :]
            missing = self.dropped + kept - len(head) - len(tail)
            head += f"[... {missing:,} bytes left out ...]\n".encode()
        return (head + tail).decode(errors="replace")
