"""The parent of a confined command on Linux, for as long as that command runs.

Landlock does not guard modes, owners and times, nor limits and signals on most kernels. The
filter hands those calls to the warden, which lets them reach only the command's own files and
processes. It also adopts the command's orphans, so that none outlives the command.
"""
# ruff: noqa: PTH101, PTH115, PTH118, PTH123, PTH208, SIM105

import _signal as signal  # type: ignore[import-not-found]
import _socket
import ctypes
import errno
import os
import select
import struct

from approvals.confine import syscalls

libc = ctypes.CDLL(None, use_errno=True)
_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 36, 38
_PIDFD_OPEN = 434  # on every machine; a Python built for old kernels, as conda's is, lacks it
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100


def fork_under_warden(writable: list[str], network: bool) -> None:
    """Returns only in the child, which has no capabilities and is under the filter."""
    call(libc.prctl, _SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    call(libc.prctl, _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call(libc.capset, struct.pack("Ii", 0x20080522, 0), bytes(24))
    ours, theirs = _socket.socketpair()
    if not (child := os.fork()):
        os.setsid()
        with open("/proc/self/oom_score_adj", "wb", 0) as score:
            score.write(b"1000")  # when memory runs out, the command dies rather than the bot
        code = ctypes.create_string_buffer(syscalls.program(network))
        header = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
        seccomp = syscalls.numbers()["seccomp"]
        listener = call(libc.syscall, seccomp, 1, syscalls.NEW_LISTENER, header)
        theirs.sendmsg(
            [b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))]
        )
        return
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it leaves last
    theirs.close()
    try:
        _, [(_, _, passed)], _, _ = ours.recvmsg(1, _socket.CMSG_SPACE(4))
        status = _serve(child, struct.unpack("i", passed)[0], writable)
    finally:
        _end_descendants()
    os._exit(status if status >= 0 else 128 - status)


def _serve(child: int, listener: int, writable: list[str]) -> int:
    names = {number: name for name, number in syscalls.numbers().items()}
    events = select.poll()
    events.register(listener, select.POLLIN)
    events.register(call(libc.syscall, _PIDFD_OPEN, child, 0), select.POLLIN)
    while True:
        if dict(events.poll(1000)).get(listener, 0) & select.POLLIN:
            try:
                _answer(listener, names, writable)
            except FileNotFoundError:  # the caller was interrupted meanwhile
                pass
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return os.waitstatus_to_exitcode(ended[1])


def _answer(listener: int, names: dict[int, str], writable: list[str]) -> None:
    request = ctypes.create_string_buffer(80)
    call(libc.ioctl, listener, _RECEIVE, request)
    key, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6q", request.raw)
    error = flags = 0
    try:
        if names[number] in syscalls.AIMED:
            _check_target(ctypes.c_int(arguments[0]).value)
            flags = _CONTINUE
        else:  # done here rather than let through: the caller could swap the path after a check
            _change_attribute(pid, names[number], arguments, writable)
    except (OSError, OverflowError, ValueError) as failure:
        error = getattr(failure, "errno", None) or errno.EINVAL
    call(libc.ioctl, listener, _SEND, struct.pack("QqiI", key, 0, -error, flags))


def _check_target(target: int) -> None:
    """A negative target is a process group, and none holds both insiders and outsiders."""
    if target > 0:
        os.getpgid(target)  # raises if there is no such process
        inside = _is_inside(target)
    else:
        inside = any(_parent_and_group(pid)[1] == -target for pid in _descendants())
    if not inside:
        raise OSError(errno.EPERM, "outside the sandbox")


def _change_attribute(pid: int, name: str, arguments: list[int], writable: list[str]) -> None:
    match name, arguments:  # all become: folder, address of a path, values, flags
        case "fchmod" | "fchown", [folder, *values]:
            address = flags = 0
        case "chmod" | "chown" | "lchown" | "truncate", [address, *values]:
            folder, flags = _AT_FDCWD, _AT_SYMLINK_NOFOLLOW if name == "lchown" else 0
        case _:
            folder, address, *values = arguments
            flags = {"utimensat": values[1], "fchownat": values[2]}.get(name, 0)
    folder = ctypes.c_int(folder).value
    base = f"/proc/{pid}/cwd" if folder == _AT_FDCWD else f"/proc/{pid}/fd/{folder}"
    path = os.fsdecode(_peek(pid, address, 4096).partition(b"\0")[0]) if address else ""
    if path.startswith("/proc/self/"):
        path = path.replace("self", str(pid), 1)
    nofollow = os.O_NOFOLLOW if path and flags & _AT_SYMLINK_NOFOLLOW else 0
    descriptor = os.open(os.path.join(base, path) if path else base, os.O_PATH | nofollow)
    try:
        held = f"/proc/self/fd/{descriptor}"
        if not (os.readlink(held) + "/").startswith(tuple(root + "/" for root in writable)):
            raise OSError(errno.EPERM, "outside the sandbox")
        if "chmod" in name:
            os.chmod(held, values[0] & 0o1777)
        elif "chown" in name:
            os.chown(held, *(ctypes.c_int(value).value for value in values[:2]))
        elif name == "truncate":
            os.truncate(held, values[0])
        else:
            times = _peek(pid, values[0], 32).ljust(32, b"\0") if values[0] else 0
            call(libc.utimensat, _AT_FDCWD, held.encode(), times, 0)
    finally:
        os.close(descriptor)


def _peek(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        return os.pread(memory.fileno(), size, address)


def _end_descendants() -> None:
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for pid in _descendants():
                    libc.kill(pid, signal.SIGKILL)  # which may be gone already
    except ChildProcessError:  # none is left
        return


def _descendants() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and _is_inside(int(name))]


def _is_inside(pid: int) -> bool:
    while pid := _parent_and_group(pid)[0]:
        if pid == os.getpid():
            return True
    return False


def _parent_and_group(pid: int) -> tuple[int, int]:
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            _, parent, group, *_ = stat.read().rpartition(b")")[2].split()
    except OSError, ValueError:
        return 0, 0
    return int(parent), int(group)


def call(function: ctypes._NamedFuncPointer, *arguments: object) -> int:
    result: int = function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
