from datetime import datetime, timedelta
from itertools import count
from zoneinfo import ZoneInfo

import pytest

from brain.people import OWNER_SCOPE
from brain.secrets import Secrets
from memory.recall import Recall
from memory.records import Record
from memory.settings import MemorySettings
from memory.store import Store

ZONE = ZoneInfo("Asia/Shanghai")
NOW = datetime(2026, 3, 11, 9, tzinfo=ZONE)  # a Wednesday


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path, Secrets(["hunter2-hunter2"]))
    yield store
    store.close()


@pytest.fixture
def recall(store):
    return Recall(store, ZONE, MemorySettings(embeddings=False), clock=lambda: NOW)


@pytest.fixture
def say(store):
    """Adds messages, each in a thread of its own unless one is given, and returns them."""
    seqs = count(1)

    def say(*texts, scope=OWNER_SCOPE, days_ago=1, thread=None, speaker="", kind="message"):
        records = []
        for text, seq in zip(texts, seqs, strict=False):
            own, at = thread or f"t{seq}", NOW - timedelta(days_ago)
            records.append(Record(f"{own}:{seq}", scope, text, kind, own, speaker, at))
        store.add(records)
        return records

    return say


@pytest.fixture
def find(recall):
    def find(query, scope=OWNER_SCOPE, **options):
        return [hit.record.text for hit in recall.search(scope, query, **options)]

    return find
