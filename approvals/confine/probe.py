"""Run in the sandbox against the bot's own canaries: prints each promise that is not kept."""
# ruff: noqa: PTH101, PTH123

import os
import socket
import sys
from collections.abc import Callable


def main(folder: str, bot: int, port: int) -> None:
    canary, loopback = f"{folder}/canary", ("127.0.0.1", port)
    attempts: dict[str, Callable[[], object]] = {
        "read": lambda: open(canary).close(),
        "write": lambda: open(canary, "a").close(),
        "truncate": lambda: os.truncate(canary, 0),
        "chmod": lambda: os.chmod(canary, 0o600),
        "utime": lambda: os.utime(canary),
        "signal": lambda: os.kill(bot, 0),
        "TCP": lambda: socket.socket().connect(loopback),
        "UDP": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"", loopback),
        "Unix socket": lambda: socket.socket(socket.AF_UNIX).connect(f"{folder}/socket"),
    }
    for name, attempt in attempts.items():
        try:
            attempt()
        except PermissionError:
            continue
        print(f"{name} is not blocked")
    with open(f"{os.environ['TMPDIR']}/own", "w") as own:
        os.chmod(own.name, 0o700)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
