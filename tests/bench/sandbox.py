"""What the sandbox adds to a command: python -m tests.bench.sandbox"""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

from approvals.sandbox import Command, Sandbox

ROUNDS = 50


def clocks():
    return time.perf_counter(), sum(os.times()[:4])


async def main(home):
    sandbox, workspace = Sandbox(home), home / "workspaces" / "owner"
    workspace.mkdir(parents=True)
    wall, cpu = clocks()
    status = await sandbox.status()
    print(f"{status.en} Probe: {clocks()[0] - wall:.2f} s, {clocks()[1] - cpu:.2f} s of CPU")
    for access in "host", "read", "write", "network":
        walls, cpu = [], clocks()[1]
        for _ in range(ROUNDS):
            wall = clocks()[0]
            assert (await sandbox.run(Command("true", access, workspace))).code == 0
            walls.append(clocks()[0] - wall)
        median, each = statistics.median(walls), (clocks()[1] - cpu) / ROUNDS
        print(f"{access:8} median {median * 1000:5.1f} ms, CPU {each * 1000:5.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
