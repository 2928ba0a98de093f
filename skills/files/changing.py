"""Works out a change to a file, shows it as a diff, and keeps the version that it replaces."""

import difflib
import os
import re
from contextlib import suppress
from pathlib import Path

from brain.secrets import MASK, Secrets
from brain.values import now
from skills.files.disk import folder_at, names_in, save

MAX_BYTES = 20_000_000  # of a file that is changed
MAX_VERSIONS = 200
MAX_VERSIONS_BYTES = 200_000_000
MAX_COMPARED_LINES = 2000  # difflib's time grows with the square
CONTEXT_LINES = 3

_VERSION = re.compile(r"\d{8}-\d{6}\.\d{6}-")
_HUNK = re.compile(r"(?<= [-+])\d+")


def edited(data: bytes, old: str, new: str, everywhere: bool) -> bytes:
    """Replace exact text. The model need not know the file's line ends, and they are kept."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise ValueError("The file is not UTF-8, so it is unchanged. Use iconv first.") from None
    if not old:
        raise ValueError("`old` is empty. Give the text to replace.")
    pattern = re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))))
    found = len(pattern.findall(text))
    if not found:
        hint = f" {MASK} stands for hidden text: edit round it." if MASK in old else ""
        raise ValueError(f"`old` is not in the file. Read it again and copy exactly.{hint}")
    if found > 1 and not everywhere:
        raise ValueError(f"`old` is there {found} times. Give more context, or set `all`.")
    if len(data) + found * (len(new) - len(old)) > MAX_BYTES:
        raise ValueError("The file would grow past 20 MB. Use the shell.")
    lines = re.split(r"\r?\n", new)
    usual = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"

    def replacement(match: re.Match[str]) -> str:
        ending = re.search(r"\r?\n", match[0])
        return (ending[0] if ending else usual).join(lines)

    return pattern.sub(replacement, text).encode()


def guard_secrets(before: bytes, after: bytes, secrets: Secrets) -> None:
    """The model reads a mask where a file has a secret, and may write that back."""
    text = before.decode(errors="replace")
    if after.count(MASK.encode()) > text.count(MASK) and secrets.scrub(text) != text:
        raise ValueError(
            f"The file holds a secret that you see as {MASK}, and this would destroy it. "
            "Use edit_file on the text round it."
        )


def diff(path: Path, before: str, after: str) -> str:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    skipped = max(0, head - CONTEXT_LINES)
    above, below = old[skipped:head], old[len(old) - tail :][:CONTEXT_LINES]
    removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
    old, new = above + removed + below, above + added + below
    if max(len(old), len(new)) > MAX_COMPARED_LINES:
        marked = zip(" -+ ", (above, removed, added, below), strict=True)
        lines = [f"@@ -1,{len(old)} +1,{len(new)} @@\n"]
        lines += [sign + line for sign, part in marked for line in part]
    else:
        lines = list(difflib.unified_diff(old, new, n=CONTEXT_LINES))[2:]
    shown = [f"--- {path}\n+++ {path}\n"]
    for line in lines:
        if line.startswith("@@"):
            shown.append(_HUNK.sub(lambda number: str(int(number[0]) + skipped), line))
        else:
            shown.append(line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n")
    return "".join(shown)


def _shared(old: list[str], new: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def keep_version(store: Path, name: str, data: bytes) -> Path:
    """Past the store's limits, the oldest versions go."""
    kept = store / f"{now():%Y%m%d-%H%M%S.%f}-{name[-50:]}"
    save(kept, data, new=True, mode=0o600)
    with folder_at(store) as folder:
        total = 0
        for count, version in enumerate(filter(_VERSION.match, reversed(names_in(folder)))):
            with suppress(OSError):
                total += os.stat(version, dir_fd=folder, follow_symlinks=False).st_size
                if version != kept.name and (count >= MAX_VERSIONS or total > MAX_VERSIONS_BYTES):
                    os.unlink(version, dir_fd=folder)
    return kept
