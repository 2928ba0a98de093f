"""Runs a shell line with no more than the access that was approved. The kernel enforces it."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from approvals.readable import python_folder, readable
from brain import processes
from brain.processes import Finished
from brain.values import new_id
from brain.words import Words

Access = Literal["read", "write", "network", "host"]

RETRY_SECONDS = 60  # a full disk or a busy moment must not cost the sandbox for good

ON = Words("Sandbox: on.", "沙箱：已启用。")
OFF = Words(
    "Sandbox: unavailable, so every command needs host access ({why}).",
    "沙箱：不可用，所有命令都需要 host 权限（{why}）。",
)

_LAUNCH = (
    "import sys; sys.path += sys.argv[1:3];"
    "from approvals.confine.launcher import main; main(*sys.argv[3:])"
)
_GIT_CONFIG = "[user]\nname = guanjia\nemail = guanjia@localhost\n"


@dataclass(frozen=True)
class Command:
    line: str
    access: Access
    workspace: Path
    timeout_seconds: float = 120
    readable: Sequence[Path] = ()  # folders granted to the scope
    lent: Sequence[Path] = ()  # credential files
    env: Mapping[str, str] = field(default_factory=dict)  # beyond the allow-list
    mark: str = field(default_factory=new_id)


class Sandbox:
    def __init__(self, home: Path) -> None:
        self._home = home.resolve()
        self._probe: asyncio.Task[str] | None = None
        self._probed_at = 0.0

    async def fault(self) -> str:
        """Why there is no sandbox, or nothing. Found on first use, by running a real command."""
        failed = self._probe and self._probe.done() and self._probe.result()
        if not self._probe or (failed and time.monotonic() - self._probed_at >= RETRY_SECONDS):
            self._probe, self._probed_at = asyncio.create_task(self._try_it()), time.monotonic()
        return await asyncio.shield(self._probe)

    async def status(self) -> Words:
        return OFF.format(why=fault) if (fault := await self.fault()) else ON

    async def run(self, command: Command) -> Finished:
        """Never runs with more than the command's access: without a sandbox, only `host` runs."""
        if command.access == "host":
            return await processes.run(
                _shell(command.line),
                cwd=command.workspace,
                timeout_seconds=command.timeout_seconds,
                env=processes.environment() | dict(command.env),
                mark=command.mark,
            )
        if fault := await self.fault():
            raise RuntimeError(OFF.format(why=fault).en)
        return await self._confine(_shell(command.line), command)

    def abandon(self, mark: str) -> None:
        """Clear up after a command that a crash left running."""
        processes.end(mark)
        _remove(self._home / "scratch" / mark)

    async def _confine(self, argv: Sequence[str], command: Command) -> Finished:
        scratch = self._home / "scratch" / command.mark
        try:
            launcher, env = await asyncio.to_thread(self._prepare, command, scratch)
            return await processes.run(
                [*launcher, "--", *argv],
                cwd=Path("/"),  # the launcher is not yet confined, so it keeps out of the workspace
                timeout_seconds=command.timeout_seconds,
                env=env,
                mark=command.mark,
            )
        finally:
            await asyncio.shield(asyncio.to_thread(_remove, scratch))

    def _prepare(self, command: Command, scratch: Path) -> tuple[list[str], dict[str, str]]:
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        (scratch / ".gitconfig").write_text(_GIT_CONFIG)
        online, workspace = command.access == "network", command.workspace.resolve()
        env = processes.environment((*processes.BASICS, *(processes.NETWORK if online else ())))
        certificates = [Path(env[n]) for n in processes.CERTIFICATES if env.get(n, "")[:1] == "/"]
        looks = command.access == "read"
        grants = readable(
            self._home, [*command.readable, *certificates], workspace if looks else None
        )
        env |= {
            "PATH": _search_path(env.get("PATH", os.defpath), grants),
            "HOME": str(scratch),
            "TMPDIR": str(scratch),
            "TAR_OPTIONS": "--no-same-owner",  # even root may not give files away in here
            **command.env,
        }
        nono = find_spec("nono_py")  # for macOS
        launcher = [
            *(sys.executable, "-I", "-S", "-c", _LAUNCH, str(Path(__file__).parents[1])),
            str(Path(nono.origin).parent) if nono and nono.origin else "/dev/null",
            *(str(workspace), "network" if online else "offline"),
            *grants,
            *(f"r{path.resolve()}" for path in command.lent),
            *([] if looks else [f"w{workspace}"]),
            *(f"w{scratch.resolve()}", "w/dev/null"),
        ]
        return launcher, env

    async def _try_it(self) -> str:
        probe = (Path(__file__).parent / "confine" / "probe.py").read_text(encoding="utf-8")
        python = str(python_folder() / f"python3.{sys.version_info.minor}")
        try:
            with (
                TemporaryDirectory() as outside,
                socket.create_server(("127.0.0.1", 0)) as tcp,
                socket.create_server(f"{outside}/socket", family=socket.AF_UNIX),
            ):
                Path(outside, "canary").touch()
                (workspace := Path(outside, "workspace")).mkdir()
                canaries = (outside, str(os.getpid()), str(tcp.getsockname()[1]))
                ran = await self._confine(
                    [python, "-I", "-S", "-c", probe, *canaries],
                    Command("", "read", workspace, 30),
                )
        except OSError as error:
            return str(error)
        if ran.code or "is not blocked" in ran.output:
            return (ran.output.strip().splitlines() or [f"exit status {ran.code}"])[-1]
        return ""


def _shell(line: str) -> list[str]:
    return [shutil.which("bash", path=os.defpath) or shutil.which("bash") or "/bin/sh", "-c", line]


def _search_path(path: str, grants: Sequence[str]) -> str:
    """Our Python first. Folders that cannot be read, such as pyenv's shims, would hide others."""
    prefixes = tuple(f"{grant[1:]}/" for grant in grants if grant[0] == "r")
    folders = [str(python_folder()), *filter(os.path.isabs, path.split(":"))]
    usable = (folder for folder in folders if f"{os.path.realpath(folder)}/".startswith(prefixes))
    return ":".join(dict.fromkeys(usable))


def _remove(scratch: Path) -> None:
    with suppress(OSError, RecursionError):
        shutil.rmtree(scratch)
    if scratch.exists():  # read-only folders, as Go leaves them, or very deep ones
        force = 'chmod -R u+rwx "$0"; rm -rf "$0"'
        subprocess.run(["/bin/sh", "-c", force, scratch], env={}, check=False)
