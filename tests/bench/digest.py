"""Time and memory of a digest of 100 MB of several kinds: python -m tests.bench.digest"""

import random
import resource
import string
import tempfile
import time

from brain.digest import digest

SIZE = 100_000_000
CAUSE = "FATAL: the ledger is corrupt"
rng = random.Random(0)
WORDS = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(5000)]


def words(count):
    return " ".join(rng.choices(WORDS, k=count))


LINES = {
    "service log": lambda n: f"2027-01-02 10:00:{n % 60:02} INFO GET /items/{n} in {n % 97} ms\n",
    "coloured CI log": lambda n: f"2027-01-02T10:00:00.{n:07}Z \x1b[32mPASS\x1b[0m {words(6)}\n",
    "no two lines alike": lambda n: words(12) + "\n",
    "every line an error": lambda n: f"ERROR {words(10)}\n",
    "Chinese": lambda n: f"2027-01-02 10:00:00 信息 订单 {n} 已处理，用户 {words(1)}\n",
    "one line of JSON": lambda n: f'{{"id": {n}, "name": "{words(3)}"}}, ',
    "numbers": lambda n: f"{n}\n",
}

if __name__ == "__main__":
    for name, line in LINES.items():
        with tempfile.TemporaryFile() as file:
            part = "".join(map(line, range(100_000))).encode()
            for end in SIZE // 2, SIZE:
                while file.tell() < end:
                    file.write(part[: part.rfind(b" ", 0, end - file.tell()) + 1] or part)
                file.write(f"\n{CAUSE}\n".encode() if end < SIZE else b"")
            file.seek(0)
            start = time.process_time()
            found = CAUSE in digest(file, 8000)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"{name}: {time.process_time() - start:.1f} s, peak {peak} MB, cause kept: {found}")
