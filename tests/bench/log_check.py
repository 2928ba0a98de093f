"""CPU time and memory of the log check: `python -m tests.bench.log_check`."""

import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from skills.inspections.checks import LogCheck
from skills.inspections.logs import errors


def main():
    check = LogCheck(kind="log", path="app.log")
    for megabytes in 10, 100:
        with TemporaryDirectory() as folder:
            path = Path(folder, "app.log")
            path.touch()
            cursor = errors(check, path, {}).cursor
            with path.open("w") as file:
                for n in range(megabytes * 10_000):
                    level = "INFO" if n % 100 else "ERROR"
                    line = f"2027-01-02T10:00:00Z {level} worker handled /api/orders/{n} in {n}ms"
                    print(line.ljust(99, "x"), file=file)
            start = time.process_time()
            found = errors(check, path, cursor)
            seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"{megabytes} MB: {found.value:.0f} errors, {seconds:.1f} s of CPU, peak {peak} MB")


if __name__ == "__main__":
    main()
