"""Confines one command. Runs in a bare Python of its own; if any step fails, nothing is run.

Arguments: the working folder, "network" or "offline", resolved paths, "--", argv. Each path
starts with what it allows: l to list, r to read, w to write.
"""
# ruff: noqa: PTH112

import _signal as signal  # type: ignore[import-not-found]
import os
import sys

_OWN = ("mountinfo", "mounts", "maps", "stat", "statm", "status", "cgroup")  # of /proc/self


def main(folder: str, network: str, *rest: str) -> None:
    split = rest.index("--")
    grants, argv = rest[:split], rest[split + 1 :]
    if sys.platform == "linux":
        from approvals.confine.landlock import restrict
        from approvals.confine.warden import fork_under_warden

        writable = [grant[1:] for grant in grants if grant[0] == "w"]
        fork_under_warden(writable, network == "network")
        restrict(grants + tuple(f"r/proc/{os.getpid()}/{name}" for name in _OWN))
    else:
        _seatbelt(grants, network == "network")
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores these, and exec would keep that
        signal.signal(number, signal.SIG_DFL)
    os.chdir(folder)
    os.execv(argv[0], argv)


def _seatbelt(grants: tuple[str, ...], network: bool) -> None:
    # The native module alone loads in 3 ms; the package around it takes sixty times as long.
    nono = __import__("_nono_py")
    allowed = nono.CapabilitySet()
    for grant in grants:
        if grant[0] != "l" and os.access(grant[1:], os.F_OK):
            allow = allowed.allow_path if os.path.isdir(grant[1:]) else allowed.allow_file
            mode = nono.AccessMode.READ_WRITE if grant[0] == "w" else nono.AccessMode.READ
            allow(grant[1:], mode)
    if not network:
        allowed.block_network()
    nono.apply(allowed)
