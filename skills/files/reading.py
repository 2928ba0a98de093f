"""Shows a file a page at a time, in memory that does not grow with the file."""

import os
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from brain import documents, images
from brain.secrets import Secrets
from brain.storage import Blobs
from brain.tools import Result
from skills.files.disk import open_file, read_whole

PAGE_BYTES = 14_000
MARGIN_BYTES = 4096  # how far round a cut to look for a secret that it would split
MAX_IMAGE_BYTES = 50_000_000


def read(path: Path, offset: int, line: int, blobs: Blobs, secrets: Secrets) -> Result:
    if path.suffix.lower() in images.SUFFIXES:
        picture = blobs.put(*images.shrink(read_whole(path, MAX_IMAGE_BYTES)))
        return Result(text="The picture is attached.", images=(picture,))
    if path.suffix.lower() in documents.SUFFIXES:
        text = documents.document_text(path, read_whole(path, documents.MAX_BYTES)) or ""
        return _page(BytesIO(text.replace("\0", "").encode()), path, offset, line, secrets)
    with open_file(path) as file:
        return _page(file, path, offset, line, secrets)


def clean_cut(data: bytes, at: int, secrets: Secrets) -> int:
    """The first place from `at` that splits no character, and no secret: halves are not masked."""

    def masked(part: bytes) -> str:
        return secrets.mask(part.decode(errors="surrogateescape"))

    for cut in range(at, len(data)):
        before, after = data[max(0, cut - MARGIN_BYTES) : cut], data[cut : cut + MARGIN_BYTES]
        if masked(before) + masked(after) == masked(before + after):
            return cut
    return len(data)


def _page(file: BinaryIO, path: Path, offset: int, line: int, secrets: Secrets) -> Result:
    size = file.seek(0, os.SEEK_END)
    if line > 1 and not offset:
        offset = _start_of(line, file)
    offset = min(size, max(0, size + offset) if offset < 0 else offset)
    base = file.seek(max(0, offset - MARGIN_BYTES))
    window = file.read(PAGE_BYTES + 3 * MARGIN_BYTES)
    start = clean_cut(window, offset - base, secrets)
    end = min(start + PAGE_BYTES, len(window))
    if base + end < size:
        end = window.rfind(b"\n", start + PAGE_BYTES // 2, end) + 1 or end
    end = clean_cut(window, end, secrets)
    page = window[start:end]
    if not page:
        return Result(text=f"Nothing there: the file has {size} bytes.")
    if b"\0" in page:
        raise ValueError(f"{path} is binary or UTF-16 ({size} bytes). Convert it in the shell.")
    text = page.decode("utf-8" if base + start else "utf-8-sig", errors="replace")
    notes = []
    if len(page) < size:
        notes.append(f"Bytes {base + start} to {base + end} of {size}.")
    if base + end < size:
        notes.append(f"Go on with offset={base + end}.")
    if text.count("\ufffd") > page.count("\ufffd".encode()):
        notes.append("Some bytes are not UTF-8; iconv can convert a file such as GBK.")
    return Result(text=secrets.mask(text), source=str(path), note=" ".join(notes))


def _start_of(line: int, file: BinaryIO) -> int:
    file.seek(0)
    ahead = line - 1
    while chunk := file.read(1 << 20):
        if (count := chunk.count(b"\n")) >= ahead:
            return file.tell() - len(chunk.split(b"\n", ahead)[-1])
        ahead -= count
    return file.tell()
