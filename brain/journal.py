"""A thread's append-only JSONL file, with one locked writer.

A torn last line was never acknowledged, and is dropped. For any other damage the file is first
copied aside, whole.
"""

import fcntl
import json
import os
import weakref
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from brain.events import FORMAT, Event, Opened, Salvaged
from brain.secrets import Secrets
from brain.storage import NEWER, sync_folder, write_atomically
from brain.values import new_id
from brain.words import Problem, Words

IN_USE = Words(
    "Thread {thread} is open in another guanjia process.",
    "会话 {thread} 正被另一个 guanjia 进程使用。",
)
DAMAGED = Words(
    "The journal of thread {thread} is damaged at line {line}. The whole file is kept as {copy}, "
    "and what could be read is still in use. Requests that were open at that line are dropped.",
    "会话 {thread} 的日志在第 {line} 行损坏。原文件已完整保存为 {copy}，能读出的部分继续使用；"
    "该行处尚未完成的请求已作废。",
)


class InUse(Problem):
    pass


class Journal:
    """Holds the lock for as long as it is referred to."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path, self.secrets = path, secrets
        self._file = self._lock()
        self.size = os.fstat(self._file).st_size
        self._named = self.size > 0

    def read(self, offset: int = 0, seq: int = 0) -> tuple[list[Event], Words | None]:
        """The events after a known point, and a report if damage was set aside."""
        with self.path.open("rb") as file:
            _refuse_newer(self.path, file.readline())
            file.seek(offset)
            *lines, torn = file.read().split(b"\n")
        if _parse(torn):  # only the line end is missing
            lines.append(torn)
            self._write(b"\n")
        elif torn:
            self._cut(self.size - len(torn))
        events, damaged_at = _salvage(lines, seq)
        if damaged_at is None:
            return events, None
        if offset:
            raise LookupError("damage is repaired from the first line")
        copy = self.path.parent / "damaged" / f"{self.path.stem}-{new_id(6)}.jsonl"
        write_atomically(copy, self.path.read_bytes() + (b"" if _parse(torn) else torn), 0o600)
        write_atomically(self.path, b"".join(map(self._encode, events)), 0o600)
        self._release()
        self._file = self._lock()
        self.size = os.fstat(self._file).st_size
        return events, DAMAGED.format(thread=self.path.stem, line=damaged_at, copy=copy)

    def append(self, event: Event) -> Event:
        """Returns the event as it will be read back. If this raises, nothing was written."""
        line = self._encode(event)
        stored = _adapter().validate_json(line)
        self._write(line)
        return stored

    def sync(self) -> None:
        """Blocks until what was appended would survive a power cut."""
        os.fsync(self._file)
        if not self._named:
            sync_folder(self.path.parent)
            self._named = True

    def close(self) -> None:
        self._release()
        self._file = -1  # the old number may soon belong to another file

    def _lock(self) -> int:
        file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._release = weakref.finalize(self, os.close, file)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse(IN_USE.format(thread=self.path.stem)) from None
        return file

    def _encode(self, event: Event) -> bytes:
        unused = {name for name in ("key", "items", "posts") if not getattr(event, name)}
        fields = {"seq": event.seq, "type": event.type} | event.model_dump(exclude=unused)
        return self.secrets.to_json(fields) + b"\n"

    def _write(self, data: bytes) -> None:
        try:
            written = 0
            while written < len(data):
                written += os.write(self._file, data[written:])
        except OSError:  # a full disk must not leave half a line for the next one to join
            self._cut(self.size)
            raise
        self.size += len(data)

    def _cut(self, size: int) -> None:
        os.ftruncate(self._file, size)
        self.size = size


def scan(path: Path, offset: int = 0, types: Sequence[str] = ()) -> Iterator[tuple[int, Event]]:
    """For readers, who take no lock: each readable event, with the offset just after it."""
    marks = [f'"type":"{type}"'.encode() for type in types] or [b""]
    with path.open("rb") as file:
        file.seek(offset)
        for line in file:
            offset += len(line)
            wanted = line.endswith(b"\n") and any(mark in line[:60] for mark in marks)
            if wanted and (event := _parse(line)):
                yield offset, event


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


def _parse(line: bytes) -> Event | None:
    try:
        return _adapter().validate_json(line)
    except ValidationError:
        return None


def _refuse_newer(path: Path, first_line: bytes) -> None:
    try:
        newer = json.loads(first_line)["format"] > FORMAT
    except ValueError, LookupError, TypeError:
        return
    if newer:
        raise Problem(NEWER.format(path=path))


def _salvage(lines: list[bytes], seq: int) -> tuple[list[Event], int | None]:
    """The usable events, with a mark at each gap, and the number of the first bad line."""
    events: list[Event] = []
    bad: list[int] = []
    used: set[bytes] = set()
    unsure = False  # a line was left out, and no later one has shown that it held nothing
    read = ((number, line, _parse(line)) for number, line in enumerate(lines, 1) if line.strip())
    for (number, line, event), (*_, following) in pairwise([*read, (0, b"", None)]):
        # A number that damage has raised must not make all the lines after it look like repeats.
        raised = event and following and event.seq > seq + 1 and seq < following.seq <= event.seq
        if not event or event.seq <= seq or raised or isinstance(event, Opened) != (seq == 0):
            bad.append(number)
            unsure = unsure or line not in used
            continue
        if seq and event.seq > seq + 1 and not isinstance(event, Salvaged):
            bad.append(number)
            events.append(Salvaged(seq=event.seq - 1))
        events.append(event)
        used.add(line)
        seq, unsure = event.seq, False
    if unsure and seq:
        events.append(Salvaged(seq=seq + 1))
    return events, bad[0] if bad else None
