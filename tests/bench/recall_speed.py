"""Times import, search and automatic recall on one scope of many messages.

    python -m tests.bench.recall_speed DATA/en 100000 HOME

The folder's conversations are repeated, each time a day earlier. A HOME that is full is reused.
"""

import json
import sys
import time
from dataclasses import replace
from datetime import UTC, timedelta
from functools import cache
from itertools import count, islice
from pathlib import Path
from statistics import quantiles

from brain.people import OWNER_SCOPE
from brain.secrets import Secrets
from memory.importing import read_notes
from memory.recall import Recall
from memory.settings import MemorySettings
from memory.store import Store


def repeated(folder):
    files = sorted(folder.glob("*/corpus.jsonl"))
    corpora = {file.parent.name: list(read_notes(file, OWNER_SCOPE, UTC)) for file in files}
    for round in count():
        for name, records in corpora.items():
            for r in records:
                thread, at = f"{round} {name} {r.thread}", r.at - timedelta(round)
                yield replace(r, id=f"{thread} {r.id}", kind="message", thread=thread, at=at)


def timed(name, call, queries):
    call(OWNER_SCOPE, queries[0])
    times = []
    for query in queries:
        start = time.process_time()
        call(OWNER_SCOPE, query)
        times.append(1000 * (time.process_time() - start))
    cuts = quantiles(times, n=20)
    print(f"{name}: median {cuts[9]:.1f} ms, p95 {cuts[18]:.1f} ms of CPU")


def main(folder, size, home):
    store = Store(Path(home), Secrets())
    if store.watermark("bench") != int(size):
        store.add(islice(repeated(Path(folder)), int(size)), {"bench": int(size)})
        print(f"indexing: {time.process_time():.0f} s of CPU")
    recall = Recall(store, UTC, MemorySettings())
    files = sorted(Path(folder).glob("*/queries.jsonl"))
    lines = [line for file in files for line in file.read_text(encoding="utf-8").splitlines()]
    queries = [json.loads(line)["query"] for line in lines[::3]]
    timed("search", recall.search, queries)
    timed("automatic recall", recall.unasked, queries)
    recall.embeddings.load(download=False)
    if meaning := recall.embeddings.meaning:
        encode, meaning.encode = meaning.encode, cache(meaning.encode)  # the texts repeat
        while recall.embed(2000):
            pass
        meaning.encode = encode
        timed("search with embeddings", recall.search, queries)


if __name__ == "__main__":
    main(*sys.argv[1:])
