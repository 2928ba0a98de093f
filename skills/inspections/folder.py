"""Finds the inspection files. It is light, since every `guanjia run` looks here."""

from contextlib import suppress
from pathlib import Path

RUN, DIGEST, RELEASE, ESCALATION = "inspection", "digest", "release", "escalation"  # clock kinds
REPORT = "report"  # the kind of a card, and the name of the thread that shows it
EXPLAINER = "explainer"  # the name of the agent


def inspection_files(home: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(home.glob("inspections/[!.]*.[mM][dD]"))}


def stamps(home: Path) -> dict[str, object]:
    """For each file, something that changes when it does."""
    found: dict[str, object] = dict.fromkeys(files := inspection_files(home))
    for name, path in files.items():
        with suppress(OSError):  # reading it will say why
            status = path.stat()
            found[name] = status.st_ctime_ns, status.st_size, status.st_ino
    return found
