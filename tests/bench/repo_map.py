"""Times `repo_map` on a real checkout: python -m tests.bench.repo_map CHECKOUT [QUERY...]"""

import asyncio
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from brain.secrets import Secrets
from skills.repos.adding import add
from skills.repos.manifest import Registry
from skills.repos.map import cache_of, repo_map
from tests.harness import GUANJIA

QUERIES = [
    "",
    "error",
    "parse the header of a request",
    "read file name type value",
    "连接超时后重试",
]


def timed(work):
    """Wall and CPU seconds, those of child processes included."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    work()
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def main(checkout, *queries):
    with TemporaryDirectory() as home:
        repo = asyncio.run(add(Registry(Path(home)), Path(checkout).resolve(), "bench"))

        def call(query):
            return asyncio.run(repo_map(repo, query, 1000, Secrets()))

        def command(query):
            argv, env = [GUANJIA, "repo", "map", "bench", query], {"GUANJIA_HOME": home}
            subprocess.run(argv, env=os.environ | env, check=True, capture_output=True)

        wall, cpu = timed(lambda: print(call("").parsed, "distinct source files"))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        size = cache_of(repo).stat().st_size >> 20
        print(f"cold: {wall:.1f} s, {cpu:.1f} s CPU, peak {peak} MB, cache {size} MB")
        for query in queries or QUERIES:
            for way in call, command:
                runs = [timed(lambda: way(query)) for _ in range(5)]  # noqa: B023
                wall, cpu = map(median, zip(*runs, strict=True))
                print(f"warm {way.__name__:8} {wall:.2f} s, {cpu:.2f} s CPU  {query!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
