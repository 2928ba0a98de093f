"""Turns PDF and Office files into text, on this machine."""

from pathlib import Path

from brain.words import Problem, Words

MAX_BYTES = 100_000_000
SUFFIXES = frozenset(
    {".pdf", ".rtf", ".epub", ".doc", ".docx", ".docm", ".odt"}
    | {".xls", ".xlsx", ".xlsm", ".ods", ".ppt", ".pptx", ".ppsx", ".odp"}
)

SCANNED = Words("{name} is a scan, with no text to read.", "{name} 是扫描件，没有可读取的文字。")
LOCKED = Words("{name} is protected by a password.", "{name} 有密码保护。")
DAMAGED = Words("{name} could not be read: {why}", "无法读取 {name}：{why}")
TOO_LARGE = Words("{name} is over 100 MB.", "{name} 超过 100 MB。")


def document_text(path: Path, data: bytes | None = None) -> str | None:
    """Markdown, or None for another kind of file. `data` is the content, if already read.

    Blocks. Raises Problem for a document that cannot be read.
    """
    if path.suffix.lower() not in SUFFIXES:
        return None
    import anydoc

    if (path.stat().st_size if data is None else len(data)) > MAX_BYTES:
        raise Problem(TOO_LARGE.format(name=path.name))
    try:
        return str(anydoc.to_markdown_bytes(path.read_bytes() if data is None else data))
    except anydoc.NeedsOcrError:
        raise Problem(SCANNED.format(name=path.name)) from None
    except anydoc.EncryptedError:
        raise Problem(LOCKED.format(name=path.name)) from None
    except anydoc.ConvertError as error:
        raise Problem(DAMAGED.format(name=path.name, why=error)) from None
