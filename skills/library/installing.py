"""Copies skills in from a folder or a git repository. Nothing of theirs runs meanwhile."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from approvals.paths import expanded
from brain.git import git
from brain.words import Problem, Words
from skills.library.pages import UNREADABLE, spelled
from skills.library.shelf import NO_PAGE, SAME_NAME, Record, Shelf
from skills.library.skill import LEADS_OUT, PAGE, UNWANTED, Skill

NO_SOURCE = Words(
    "{source} is neither a folder nor a git URL.", "{source} 既不是文件夹，也不是 git 地址。"
)
NOT_THERE = Words("{source} has no usable skill {name!r}.", "{source} 里没有可用的技能 {name!r}。")
EXISTS = Words(
    "{name} is installed already. Add --replace to change it.",
    "{name} 已安装。如需更改，请加上 --replace。",
)


@dataclass
class Installed:
    names: list[str] = field(default_factory=list)
    faults: list[Words] = field(default_factory=list)


def repository(source: str) -> tuple[str, str, str] | None:
    """URL, branch and folder. A link to a folder, as a browser shows it, names all three."""
    if found := re.fullmatch(r"(https://.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*)", source):
        return found[1], found[2], found[3].removesuffix(PAGE)
    return (
        (source, "", "") if re.match(r"(https?|ssh|file)://|\w[\w.-]*@[\w.-]+:", source) else None
    )


async def install(
    shelf: Shelf, source: str, only: Collection[str] = (), replace: bool = False
) -> Installed:
    """Each skill goes in whole or not at all, and a broken one does not stop the others."""
    with TemporaryDirectory() as scratch:
        root = await _fetch(source, Path(scratch).resolve())
        if not (pages := list(_pages(root))):
            raise Problem(NO_PAGE.format(path=source))
        done, missing = Installed(), set(map(spelled, only))
        for page in pages:
            name = spelled(page.parent.name)
            try:
                name = (skill := Skill.at(page)).name
                if name in done.names:
                    raise Problem(SAME_NAME.format(path=page, name=name))
                if not only or name in missing:
                    _put(shelf, skill, replace)
                    done.names.append(name)
            except (Problem, OSError) as error:
                if not only or name in missing:
                    other = UNREADABLE.format(path=page.parent, why=error)
                    done.faults.append(error.words if isinstance(error, Problem) else other)
            missing.discard(name)
    done.faults += [NOT_THERE.format(source=source, name=name) for name in sorted(missing)]
    return done


async def _fetch(source: str, scratch: Path) -> Path:
    if not (found := repository(source)):
        path = expanded(source).resolve()
        if not (path := path.parent if path.name == PAGE else path).is_dir():
            raise Problem(NO_SOURCE.format(source=source))
        return path
    url, branch, folder = found
    await git(scratch, "clone", "--depth=1", *([f"--branch={branch}"] if branch else []), "--", url)
    [clone] = scratch.iterdir()
    if not (root := (clone / folder).resolve()).is_relative_to(clone):
        raise Problem(LEADS_OUT.format(path=folder))
    return root


def _pages(root: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(root):
        inner[:] = () if PAGE in files else sorted(set(inner) - {".git", ".venv", *UNWANTED})
        if PAGE in files:
            yield Path(folder, PAGE)


def _put(shelf: Shelf, skill: Skill, replace: bool) -> None:
    with shelf.editing() as records, TemporaryDirectory(prefix=".", dir=shelf.folder) as staging:
        old, target = shelf.folder_of(skill.name), shelf.folder / skill.name
        if old and not replace:
            raise Problem(EXISTS.format(name=skill.name))
        skill.copy_into(Path(staging), Path(skill.name))
        record = records.pop(skill.name, None)
        if old:
            old.rename(shelf.attic(old.name))
            records[skill.name] = Record(chats=record.chats if record else ())
        Path(staging, skill.name).rename(target)
