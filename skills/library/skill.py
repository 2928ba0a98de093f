"""One skill: a folder with a SKILL.md, and perhaps scripts and references beside it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from shutil import copyfileobj

from pydantic import Field

from brain.checking import check
from brain.values import Frozen, new_id
from brain.words import Problem, Words
from skills.library.pages import checked_name, read_page, split_page

PAGE = "SKILL.md"
MAX_FILES = 2_000
MAX_BYTES = 50_000_000
MAX_DESCRIPTION_CHARS = 1024
UNWANTED = ("__pycache__", "node_modules", "venv")

EMPTY = Words("{path} has no instructions.", "{path} 没有正文。")
LEADS_OUT = Words("{path} leads out of the skill's folder.", "{path} 指向技能文件夹之外。")
ODD_FILE = Words(
    "{path} is neither a plain file nor a link to one.", "{path} 不是普通文件或指向它的链接。"
)
TOO_LARGE = Words(
    "{path} holds more than 2,000 files or 50 MB.", "{path} 超过 2000 个文件或 50 MB。"
)


class _Head(Frozen):
    """Other keys are ignored, `allowed-tools` among them: a skill approves nothing."""

    name: str = ""
    description: str = Field(pattern=r"\S")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    folder: Path

    @classmethod
    def at(cls, page: Path) -> Skill:
        fields, body = split_page(read_page(_inside(page.parent, page)), page)
        head = check(_Head, fields, page)
        if not body:
            raise Problem(EMPTY.format(path=page))
        description = " ".join(head.description.split())[:MAX_DESCRIPTION_CHARS]
        return cls(checked_name(head.name or page.parent.name, page), description, page.parent)

    def body(self) -> str:
        return split_page(self.read(PAGE), self.name)[1]

    def read(self, name: str) -> str:
        return read_page(_inside(self.folder, self.folder / name))

    def files(self) -> list[str]:
        """All but hidden files, which may hold keys. Raises Problem for a link that leads out."""
        found, size = [], 0
        for path in _walk(self.folder):
            if not _inside(self.folder, path).is_file():
                raise Problem(ODD_FILE.format(path=path))
            found.append(str(path.relative_to(self.folder)))
            size += path.stat().st_size
            if len(found) > MAX_FILES or size > MAX_BYTES:
                raise Problem(TOO_LARGE.format(path=self.folder))
        return found

    def copy_into(self, root: Path, place: Path) -> None:
        """Write the files afresh under `root / place`, and leave any others there alone.

        Sandboxed commands may write under `root`, so no link there is followed.
        """
        root.mkdir(parents=True, exist_ok=True)
        for name in self.files():
            with ExitStack() as stack:
                folder = os.open(root, os.O_RDONLY)
                stack.callback(os.close, folder)
                *parents, last = (place / name).parts
                for part in parents:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
                    folder = os.open(part, flags, dir_fd=folder)
                    stack.callback(os.close, folder)
                source, fresh = self.folder / name, f".{new_id()}.part"
                mode = 0o600 | source.stat().st_mode & 0o100
                opener = partial(os.open, mode=mode, dir_fd=folder)
                with source.open("rb") as old, open(fresh, "xb", opener=opener) as new:
                    copyfileobj(old, new)
                os.replace(fresh, last, src_dir_fd=folder, dst_dir_fd=folder)


def _inside(folder: Path, path: Path) -> Path:
    if not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
        raise Problem(LEADS_OUT.format(path=path))
    return path


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name[0] != "." and path.name not in UNWANTED:
            yield from _walk(path) if path.is_dir() and not path.is_symlink() else [path]
