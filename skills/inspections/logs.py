"""New errors in a log file. A file is known by its content, so any way of rotating is followed."""

import gzip
import hashlib
import io
import os
import re
from collections import Counter, deque
from pathlib import Path

from brain.values import Frozen, Json
from brain.words import Words
from skills.inspections.checks import LogCheck
from skills.inspections.findings import Reading, Symptom, fingerprint, gist

FIRST_RUN_BYTES = 1_000_000
MAX_BYTES = 100_000_000  # of one file in one run
MAX_LINE_BYTES = 65_536
MAX_KINDS = 200
LINES_BEFORE, LINES_AFTER = 5, 10

ERROR = Words("{count}× {line}", "{count} 次：{line}")
OTHERS = Words("{count} errors of further kinds.", "另有 {count} 条其他类型的错误。")
SKIPPED = Words(
    "The log grew too fast: {mb:.0f} MB were not read.", "日志增长过快，有 {mb:.0f} MB 未读取。"
)


class _Position(Frozen):
    inode: int
    offset: int
    mark: str  # of the bytes before the offset
    modified: int  # of the latest file that was read


def errors(check: LogCheck, path: Path, cursor: Json) -> Reading:
    """Blocks. The first run reads the last megabyte."""
    scan, last = _Scan(check), _Position.model_validate(cursor) if cursor else None
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is not a regular file")  # opening a pipe would never return
    with path.open("rb") as file:
        stat = os.fstat(file.fileno())
        modified = stat.st_mtime_ns
        same = last and last.offset and last.inode == stat.st_ino and _continues(file, last)
        if last and not same:
            modified = max(modified, _read_rotated(path, last, scan))
        start = last.offset if last and same else 0
        offset = scan.read(file, start if last else max(0, stat.st_size - FIRST_RUN_BYTES))
        mark = _mark(file, offset)
    position = _Position(inode=stat.st_ino, offset=offset, mark=mark, modified=modified)
    return Reading(
        symptoms=scan.symptoms(), value=scan.counts.total(), cursor=position.model_dump()
    )


def _read_rotated(path: Path, last: _Position, scan: _Scan) -> int:
    """The rest of the file that was being read, and any rotated since. Gives the latest time."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    rotated = re.compile(rf"(?:{name}[._-]\d[\d._T-]*|{stem}[._-]\d[\d._T-]*{suffix})(?:\.gz)?")
    files = [(p.stat().st_mtime_ns, p) for p in path.parent.iterdir() if rotated.fullmatch(p.name)]
    latest = last.modified
    for latest, sibling in sorted(entry for entry in files if entry[0] >= last.modified):
        with gzip.open(sibling) if sibling.suffix == ".gz" else sibling.open("rb") as file:
            if last.offset and _continues(file, last):
                scan.read(file, last.offset)
            elif latest > last.modified:
                scan.read(file, 0)
    return latest


def _continues(file: io.BufferedIOBase, last: _Position) -> bool:
    return _mark(file, last.offset) == last.mark


def _mark(file: io.BufferedIOBase, offset: int) -> str:
    start = max(0, offset - 1024)
    file.seek(start)
    return hashlib.sha256(file.read(offset - start)).hexdigest()[:16]


class _Scan:
    """Counts matching lines by their gist, and keeps the first of each with what surrounds it."""

    def __init__(self, check: LogCheck) -> None:
        self._match = re.compile(check.match).search
        self._ignore = re.compile(check.ignore or "(?!)").search
        self._first: dict[str, tuple[str, list[str]]] = {}
        self._skipped = 0
        self.counts: Counter[str] = Counter()

    def read(self, file: io.BufferedIOBase, start: int) -> int:
        """Gives the offset to go on from."""
        end = file.seek(0, os.SEEK_END)
        offset = file.seek(max(start, end - MAX_BYTES))
        self._skipped += offset - start
        before: deque[str] = deque(maxlen=LINES_BEFORE)
        after: list[str] = []
        wanted = 0
        while offset < end and (raw := file.readline(MAX_LINE_BYTES)):
            line = raw.decode(errors="replace").rstrip()
            matches = self._match(line) and not self._ignore(line)
            if not matches and not raw.endswith(b"\n") and len(raw) < MAX_LINE_BYTES:
                break  # still being written
            offset += len(raw)
            if wanted:
                after.append(line)
                wanted -= 1
            if matches and self._is_first(kind := gist(line[:500])):
                after, wanted = [*before, line], LINES_AFTER
                self._first[kind] = (line, after)
            before.append(line)
        return offset

    def _is_first(self, kind: str) -> bool:
        room = kind in self._first or len(self._first) < MAX_KINDS
        self.counts[kind if room else "\0"] += 1
        return room and kind not in self._first

    def symptoms(self) -> tuple[Symptom, ...]:
        found = [
            Symptom(
                summary=ERROR.format(count=self.counts[kind], line=line),
                subject=fingerprint(kind),
                evidence="\n".join(around),
                nature="recurring",
            )
            for kind, (line, around) in self._first.items()
        ]
        if count := self.counts["\0"]:
            summary = OTHERS.format(count=count)
            found.append(Symptom(summary=summary, subject="others", nature="recurring"))
        if self._skipped:
            summary = SKIPPED.format(mb=self._skipped / 1e6)
            found.append(Symptom(summary=summary, subject="skipped", nature="recurring"))
        return tuple(found)
