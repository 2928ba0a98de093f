"""A seccomp filter for what Landlock leaves open: sockets, other processes and file attributes."""

import errno
import os
import struct

# Each system call's number on x86-64 and on ARM64.
# fmt: off
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "socket": (41, 198), "socketpair": (53, 199), "ioctl": (16, 29), "fcntl": (72, 25),
    "open": (2, None), "openat": (257, 56), "seccomp": (317, 277),
    "setpriority": (141, 140), "ioprio_set": (251, 30),
}
ATTRIBUTES: dict[str, tuple[int, int | None]] = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "utimensat": (280, 88),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "truncate": (76, 45),
}
AIMED = {  # the first argument is a process
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "prlimit64": (302, 261),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240), "sched_setattr": (314, 274),
    "sched_setaffinity": (203, 122), "sched_setscheduler": (144, 119), "sched_setparam": (142, 118),
}
_UNSUPPORTED = {  # copying tools go on without extended attributes when told this
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
}
_REFUSED: dict[str, tuple[int, int | None]] = {
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "semtimedop": (220, 192),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "mq_open": (240, 180), "mq_unlink": (241, 181),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "syslog": (103, 116), "bpf": (321, 280), "perf_event_open": (298, 241),
    "inotify_add_watch": (254, 27), "fanotify_init": (300, 262),
    "unshare": (272, 97), "userfaultfd": (323, 282),
}
# fmt: on
# Programs do without these as on an older kernel: pidfds, io_uring, the mount API, openat2,
# and every call newer than this filter.
_ABSENT, _FIRST_UNKNOWN = (*range(424, 435), 437), 452

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_ALLOW, _NOTIFY, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
NEW_LISTENER = 8

Code = list[tuple[int, int, int, int]]  # operation, skip if true, skip if false, value


def numbers() -> dict[str, int]:
    column, _ = _MACHINES[os.uname().machine]
    tables = {**_NUMBERS, **ATTRIBUTES, **AIMED, **_UNSUPPORTED, **_REFUSED}
    return {name: n for name, pair in tables.items() if (n := pair[column]) is not None}


def program(network: bool) -> bytes:
    allow, notify = _answer(_ALLOW), _answer(_NOTIFY)
    refuse, absent = _answer(_ERRNO | errno.EPERM), _answer(_ERRNO | errno.ENOSYS)
    truncating = os.O_TRUNC | os.O_ACCMODE  # Landlock before Linux 6.2 takes this for a read
    rules = {
        **dict.fromkeys(_REFUSED, refuse),
        **dict.fromkeys(_UNSUPPORTED, _answer(_ERRNO | errno.EOPNOTSUPP)),
        **dict.fromkeys(ATTRIBUTES, notify),
        **dict.fromkeys(AIMED, _when(0, [0], allow) + notify),
        "socket": _when(0, [2, 10] if network else [], allow) + refuse,  # IPv4 and IPv6
        # Only streams: one of a pair of datagram sockets can still send to any address.
        "socketpair": _when(0, [1], _when(1, [1, 5], allow, mask=0xF) + refuse) + refuse,
        "ioctl": _when(1, [0x5400], allow, mask=0xFF00) + _answer(_ERRNO | errno.ENOTTY),
        "fcntl": _when(1, [8, 15, 1024], refuse) + allow,  # signals by F_SETOWN, and leases
        "open": _when(1, [os.O_TRUNC], refuse, mask=truncating) + allow,
        "openat": _when(2, [os.O_TRUNC], refuse, mask=truncating) + allow,
        "seccomp": _when(1, [NEW_LISTENER], refuse, mask=NEW_LISTENER) + allow,
        "setpriority": _when(0, [0], _when(1, [0], allow) + refuse) + refuse,  # only its own
        "ioprio_set": _when(0, [1], _when(1, [0], allow) + refuse) + refuse,
    }
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _MACHINES[os.uname().machine][1]), *absent]
    code += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN), *absent]
    by_number = {number: rules[name] for name, number in numbers().items()}
    for number, rule in (by_number | dict.fromkeys(_ABSENT, absent)).items():
        code += [(_IF_EQUAL, 0, len(rule), number), *rule]
    return b"".join(struct.pack("HBBI", *line) for line in code + allow)


def _answer(value: int) -> Code:
    return [(_RETURN, 0, 0, value)]


def _when(argument: int, values: list[int], then: Code, mask: int = 0xFFFFFFFF) -> Code:
    """`then`, which must end in an answer, if an argument has one of the values."""
    code = [(_LOAD, 0, 0, 16 + 8 * argument), (_AND, 0, 0, mask)]
    for value in values:
        code += [(_IF_EQUAL, 0, len(then), value), *then]
    return code
