"""Landlock: the kernel lets this process, and all that it starts, open only the paths given."""
# ruff: noqa: PTH112

import os
import struct

from approvals.confine.warden import call, libc

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446  # the same system calls on every machine
_EXECUTE, _WRITE, _READ, _LIST, _MOVE, _TRUNCATE = 1, 2, 4, 8, 1 << 13, 1 << 14
_RIGHTS = {"l": _LIST, "r": _EXECUTE | _READ | _LIST, "w": -1}
_OF_A_FILE = _EXECUTE | _WRITE | _READ | _TRUNCATE
_SIGNALS_AND_ABSTRACT_SOCKETS = 3


def restrict(grants: tuple[str, ...]) -> None:
    version = call(libc.syscall, _CREATE, 0, 0, 1)
    known = {1: _MOVE, 2: _TRUNCATE}.get(version, _TRUNCATE << 1) - 1  # each adds one right
    header = struct.pack("3Q", known, 0, _SIGNALS_AND_ABSTRACT_SOCKETS if version >= 6 else 0)
    rules = call(libc.syscall, _CREATE, header, len(header), 0)
    for grant in grants:
        try:
            path = os.open(grant[1:], os.O_PATH)
        except FileNotFoundError:
            continue
        # Paths come resolved, so one that now leads elsewhere was swapped for a link meanwhile.
        genuine = os.readlink(f"/proc/self/fd/{path}") == grant[1:]  # noqa: PTH115
        rights = _RIGHTS[grant[0]] & known & (-1 if os.path.isdir(path) else _OF_A_FILE)
        if genuine and rights:
            call(libc.syscall, _ADD_RULE, rules, 1, struct.pack("=Qi", rights, path), 0)
        os.close(path)
    call(libc.syscall, _RESTRICT, rules, 0)
