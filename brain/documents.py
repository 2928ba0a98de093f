"""Turns PDF and Office files into text, on this machine."""

import pkgutil
import signal
import subprocess
import sys
from pathlib import Path

from brain.words import Problem, Words

MAX_BYTES = 100_000_000
MAX_SECONDS = 60
SUFFIXES = frozenset(
    {".pdf", ".rtf", ".epub", ".doc", ".docx", ".docm", ".odt"}
    | {".xls", ".xlsx", ".xlsm", ".ods", ".ppt", ".pptx", ".ppsx", ".odp"}
)

SCANNED = Words("{name} is a scan, with no text to read.", "{name} 是扫描件，没有可读取的文字。")
LOCKED = Words("{name} is protected by a password.", "{name} 有密码保护。")
DAMAGED = Words("{name} could not be read: {why}", "无法读取 {name}：{why}")
TOO_LARGE = Words("{name} is over 100 MB.", "{name} 超过 100 MB。")
TOO_SLOW = Words("{name} was not read within {seconds} s.", "{name} 未能在 {seconds} 秒内读完。")

_FAULTS = {"NeedsOcrError": SCANNED, "EncryptedError": LOCKED}


def document_text(path: Path, data: bytes | None = None) -> str | None:
    """Markdown, or None for another kind of file. `data` is the content, if already read.

    Blocks. Raises Problem for a document that cannot be read.
    """
    if path.suffix.lower() not in SUFFIXES:
        return None
    if (path.stat().st_size if data is None else len(data)) > MAX_BYTES:
        raise Problem(TOO_LARGE.format(name=path.name))
    data = path.read_bytes() if data is None else data
    return converted("brain.documents:_text_of", path.name, MAX_SECONDS, data)


def converted(function: str, name: str, seconds: int, data: bytes, *arguments: str) -> str:
    """`function(data, *arguments)`, in a child: a stranger's file can hang or crash a parser."""
    from brain.processes import environment  # the child has no use for all that it imports

    ran = subprocess.run(
        [sys.executable, "-Wignore", "-m", __name__, str(seconds), function, *arguments],
        input=data,
        capture_output=True,
        cwd=Path(__file__).parents[1],
        env=environment(),
        check=False,
    )
    if ran.returncode == -signal.SIGALRM:
        raise Problem(TOO_SLOW.format(name=name, seconds=seconds))
    if ran.returncode:
        kind, _, why = ran.stderr.decode(errors="replace").strip().partition(": ")
        raise Problem(_FAULTS.get(kind, DAMAGED).format(name=name, why=why[:300] or ran.returncode))
    return ran.stdout.decode()


def _text_of(data: bytes) -> str:
    import anydoc

    try:
        return str(anydoc.to_markdown_bytes(data))
    except anydoc.NeedsOcrError:  # which one blank page, or a standard Chinese font, is enough for
        from pypdfium2 import PdfDocument  # type: ignore[import-untyped]

        pages = [page.get_textpage().get_text_bounded().strip() for page in PdfDocument(data)]
        if not any(pages):
            raise
    texts = (text or f"[Page {n} is blank or a picture.]" for n, text in enumerate(pages, 1))
    return "\n\n".join(texts).replace("\r\n", "\n")


if __name__ == "__main__":
    signal.alarm(int(sys.argv[1]))  # ends it in native code too, and after the bot has crashed
    try:
        text = pkgutil.resolve_name(sys.argv[2])(sys.stdin.buffer.read(), *sys.argv[3:])
    except Exception as error:  # noqa: BLE001 - the parent reports it
        sys.exit(f"{type(error).__name__}: {error}")
    sys.stdout.buffer.write(text.encode(errors="replace"))
