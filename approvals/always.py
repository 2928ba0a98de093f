"""Chooses what Always saves for a shell command, and notices when a file that it names changes."""

import hashlib
import os
import re
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

from approvals.bash import Line, Simple
from approvals.patterns import allows, exactly, spelled, spelling
from approvals.programs import GLOB, imports, loads, program, stem, unmarked

MAX_HASHED_BYTES = 4_000_000
MAX_FOLDERS = 50
MAX_MATCHES = 1_000

_SAVES = {("curl", "-o"), ("curl", "--output"), ("wget", "-O"), ("wget", "--output-document")}


def narrowest(command: Simple, *, exact: bool) -> str | None:
    """A pattern for the command, or None if only its whole line says what it does."""
    start = () if exact else stem(command.words)
    if start and allows(pattern := f"{exactly(spelled(start))} *", command):
        return pattern
    text = spelling(command)
    return text and exactly(text)


def folders_of(line: Line, workspace: Path) -> set[Path]:
    """Where its commands may run: any folder that the line names may follow a `cd` or a `-C`."""
    folders = {workspace}
    for word in dict.fromkeys(word for command in line.commands for word in command.words):
        with suppress(OSError, ValueError):
            more = {_normal(folder / word) for folder in islice(sorted(folders), MAX_FOLDERS)}
            folders |= {path for path in more if path.is_relative_to(workspace) and path.is_dir()}
    return folders


def named_files(
    line: Line, root: Simple | None, workspace: Path, folders: set[Path], on_host: bool
) -> dict[str, str]:
    """Fingerprints of the workspace files that a command, or with None the line, takes in."""
    commands = [command for command in line.commands if root in (None, command.root)]
    words: set[str] = set()
    outputs = {unmarked(word) for command in commands for word in command.writes}
    for command in commands:
        words.update(loads(command.words), imports(command.words) if on_host else ())
        for before, word in pairwise(("", *command.words)):
            (outputs if (program(command.words), before) in _SAVES else words).add(word)
    # Names also hide in `--config=a.toml`, `@body.json`, `<input` and quoted code.
    pieces = set(re.findall(r"[\w./+-]+", root.source if root else line.text)) - outputs
    names = pieces | {re.sub(r"^-\w", "", piece) for piece in pieces} | set(map(unmarked, words))
    names |= {re.split("[=@]", name)[-1] for name in names} | {f"{name}.py" for name in names}

    found = {}
    for folder in folders:
        paths = {folder / name for name in names}
        paths |= {folder / name for name in outputs if os.path.islink(folder / name)}  # noqa: PTH114
        for word in words:
            if GLOB in word:
                with suppress(OSError, ValueError, NotImplementedError):
                    paths.update(islice(folder.glob(unmarked(word)), MAX_MATCHES))
        for path in map(_normal, paths):
            with suppress(OSError, ValueError, RuntimeError):
                if path.is_relative_to(workspace) and (mark := _fingerprint(path, workspace)):
                    found[str(path.relative_to(workspace))] = mark
    return dict(sorted(found.items()))


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _fingerprint(path: Path, workspace: Path) -> str | None:
    real = path.resolve()
    if not real.is_relative_to(workspace):
        data = bytes(real)  # a link that leads out is known by where it leads
    elif not real.is_file():
        return None
    elif (stat := real.stat()).st_size > MAX_HASHED_BYTES:
        data = f"{stat.st_size} {stat.st_ctime_ns}".encode()
    else:
        data = real.read_bytes()
    return hashlib.sha256(data).hexdigest()[:32]
