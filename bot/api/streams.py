"""Server-sent events, read from the journal: a slow client holds an offset, and no queue."""

import asyncio
import json
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from brain.events import Event, Signal
from brain.hub import Hub
from brain.items import visible
from brain.journal import scan
from brain.secrets import Secrets
from brain.thread import Thread
from brain.values import Json

BATCH_BYTES = 256 << 10
FRAME_SECONDS = 0.05
DRAFT_CHARS_PER_SECOND = 200_000  # a draft is sent whole, so a long one is sent less often
POLL_SECONDS = 1  # for a thread that another process writes
PING_SECONDS = 15


@dataclass(frozen=True)
class View:
    event: Callable[[Event], Json | None]
    draft: Callable[[str], Json]


RAW = View(lambda event: event.model_dump(mode="json"), lambda text: {"text": text})


class Streams:
    def __init__(self, hub: Hub, secrets: Secrets) -> None:
        self._hub, self._secrets = hub, secrets
        self._followers: dict[asyncio.Event, str] = {}
        self._closed = False

    def watch(self, thread: Thread, signal: Signal) -> None:
        for changed, id in self._followers.items():
            if id == thread.id:
                changed.set()

    def close(self) -> None:
        self._closed = True
        for changed in self._followers:
            changed.set()

    async def follow(self, id: str, after: int, view: View, live: bool) -> AsyncIterator[bytes]:
        """What came after a seq, or with a negative one the last so many events."""
        path, changed = self._hub.threads.path(id), asyncio.Event()
        self._followers[changed] = id
        try:
            offset = await asyncio.to_thread(_offset, path, after)
            shown = ""
            spoke = next_draft = time.monotonic()  # drafts are paced, and stored events never
            while not self._closed:
                changed.clear()
                frames, start, began = b"", offset, time.monotonic()
                if path.stat().st_size > offset:
                    frames, offset = await asyncio.to_thread(_read, path, offset, after, view)
                if offset > start:
                    shown = ""  # it may have become a reply
                elif not live:
                    return
                elif began >= next_draft and (draft := self._draft(id)) not in ("", shown):
                    frames, shown = _frame("draft", view.draft(draft)), draft
                    pause = max(FRAME_SECONDS, len(draft) / DRAFT_CHARS_PER_SECOND)
                    next_draft = began + pause
                if frames or time.monotonic() - spoke > PING_SECONDS:
                    yield frames or b": ping\n\n"
                    spoke = time.monotonic()
                if offset == start:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(max(next_draft - began, 0) or POLL_SECONDS):
                            await changed.wait()
        finally:
            del self._followers[changed]

    def _draft(self, id: str) -> str:
        drafts = (thread.draft for thread in self._hub.running if thread.id == id)
        return self._secrets.mask_start(visible(next(drafts, "")))


def _offset(path: Path, after: int) -> int:
    """Where to start reading, found without parsing what comes before."""
    offsets = deque([0], maxlen=max(-after, 0) + 1)
    with path.open("rb") as file:
        for line in file:
            seq = re.match(rb'\{"seq":(\d+)', line)
            if not line.endswith(b"\n") or (seq and 0 <= after < int(seq[1])):
                break
            offsets.append(offsets[-1] + len(line))
    return offsets[0]


def _read(path: Path, start: int, after: int, view: View) -> tuple[bytes, int]:
    frames, offset = [], start
    for offset, event in scan(path, start):
        if event.seq > after and (data := view.event(event)):
            frames.append(b"id: %d\n" % event.seq + _frame(event.type, data))
        if offset - start >= BATCH_BYTES:
            break
    return b"".join(frames), offset


def _frame(name: str, data: Json) -> bytes:
    """In ASCII, since some clients end a line at U+2028 too."""
    return f"event: {name}\ndata: {json.dumps(data, separators=(',', ':'))}\n\n".encode()
