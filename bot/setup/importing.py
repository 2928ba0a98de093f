"""Brings memory and skills over from OpenClaw, Hermes or nanobot. Their folder is only read.

The three lay their files out alike, so the files are looked for and the brand is not asked.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.settings import BadSettings
from brain.people import OWNER_SCOPE
from brain.secrets import Secrets
from brain.storage import read_text
from brain.values import id_from
from brain.words import Problem, Words
from memory.facts import MAX_CHARS, Fact, read_markdown
from memory.importing import pieces, read_notes
from memory.records import Record
from memory.store import Store
from skills.library.installing import install
from skills.library.shelf import Shelf
from skills.library.skill import PAGE, Skill

USUAL = ("~/.openclaw", "~/.hermes", "~/.nanobot")
CURATED = ("memory.md", "user.md")
KEY_FILES = (".env", "openclaw.json", "config.json", "config.yaml", "auth.json")
MAX_BYTES = 20_000_000

# The value must hold a digit, so that "token: required" stays.
LABELLED = re.compile(
    r"(?:key|token|secret|password|密码|密钥|令牌)[\"'*]*\s?[:=：]\s?[\"'`*\s]{0,3}"
    r"(?=[!-~]{0,200}?\d)([^\s\"'`,，。；]{8,200})",
    re.I,
)
# What the templates hold before anything is filled in: hints and bare labels.
BLANK = re.compile(
    r"(\*\*[^*]+\*\*:?\s*)?([_*]?\([^()]*\)[_*]?)?|_[^_]*_|\*[^*]*\*|-+|<!--[^>]*-->"
)

NOTHING = Words(
    "{folder} holds no MEMORY.md, USER.md, memory/ or skills/.",
    "{folder} 里没有 MEMORY.md、USER.md、memory/ 或 skills/。",
)
WHICH = Words("Name the folder, such as {usual}.", "请指定文件夹，例如 {usual}。")
TOO_LARGE = Words("{path} is larger than 20 MB.", "{path} 超过 20 MB。")
UNREADABLE = Words("{path} cannot be read: {why}", "{path} 无法读取：{why}")
TAKEN = Words(
    "A different skill named {name} is installed, and stays.", "已有同名技能 {name}，保持不变。"
)


@dataclass
class Haul:
    """What is not here yet, with the secrets masked."""

    secrets: Secrets
    facts: dict[str, Fact] = field(default_factory=dict)
    notes: list[Record] = field(default_factory=list)
    skills: dict[str, Skill] = field(default_factory=dict)
    faults: list[Words] = field(default_factory=list)


def usual_folder() -> Path:
    found = [path for name in USUAL if (path := Path(name).expanduser()).is_dir()]
    if len(found) != 1:
        raise BadSettings(WHICH.format(usual=", ".join(map(str, found or USUAL))))
    return found[0]


def survey(folder: Path, store: Store, shelf: Shelf, secrets: Secrets, zone: tzinfo) -> Haul:
    """Changes nothing. A file that cannot be used is named, and the others still count."""
    haul, roots = Haul(secrets), (folder, folder / "workspace")
    memories = [path for root in roots for path in _memories(root)]
    pages = {page.parent.name: page for root in roots for page in _skills(root)}  # the last wins
    if not (memories or pages):
        raise Problem(NOTHING.format(folder=folder))
    state = folder.parent if folder.name.startswith("workspace") else folder
    for path in *(state / name for name in KEY_FILES), *memories:
        with suppress(OSError, Problem):
            secrets.add(*LABELLED.findall(read_text(_bounded(path))))
    for path in *memories, *pages.values():
        try:
            if _bounded(path).name == PAGE:
                _skill(haul, Skill.at(path), shelf)
            elif path.name.lower() in CURATED:
                haul.facts |= {fact.id: fact for fact in _facts(path, secrets)}
            else:
                lines = path.suffix == ".jsonl"
                notes = _history(path, zone) if lines else read_notes(path, OWNER_SCOPE, zone)
                haul.notes += [replace(note, text=secrets.scrub(note.text)) for note in notes]
        except Problem as problem:
            haul.faults.append(problem.words)
        except OSError as error:
            haul.faults.append(UNREADABLE.format(path=path, why=error.strerror))
    gone, there = store.forgotten(OWNER_SCOPE), {f.id for f in store.files(OWNER_SCOPE).all()}
    haul.facts = {i: f for i, f in haul.facts.items() if i not in there and not gone.hides_fact(f)}
    if haul.notes and store.private.exists():
        new = store.index.missing(store.index.shelf(OWNER_SCOPE), haul.notes)
        haul.notes = [note for note in new if not gone.hides_record(note)]
    return haul


async def carry(haul: Haul, store: Store, shelf: Shelf) -> None:
    for fact in haul.facts.values():
        store.save(OWNER_SCOPE, fact)
    store.add(haul.notes)
    for name, skill in haul.skills.items():
        with TemporaryDirectory() as scratch:
            skill.copy_into(Path(scratch), Path(name))
            for file, content in _contents(skill, haul.secrets).items():
                Path(scratch, name, file).write_bytes(content)
            haul.faults += (await install(shelf, scratch)).faults


def entries(text: str) -> Iterator[tuple[str, str]]:
    """Each with its heading: what Hermes parts with §, or else list items and paragraphs."""
    if len(parts := re.split(r"^§$", text, flags=re.M)) > 1:
        yield from (("", part.strip()) for part in parts if part.strip())
        return
    topic, fenced, blocks = "", False, [("", [""])]
    for line in text.split("\n"):
        if not fenced and (heading := re.match(r"#{1,6} +(.*)", line)):
            blocks.append((topic := heading[1].strip(), [""]))
        elif not fenced and (item := re.match(r"(?:[-*+]|\d+\.)(?: +|$)(.*)|\s*$", line)):
            blocks.append((topic, [item[1] or ""]))
        else:
            fenced ^= line.lstrip().startswith("```")
            blocks[-1][1].append(line)
    for topic, lines in blocks:
        if not BLANK.fullmatch(entry := "\n".join(lines).strip()):
            yield topic, entry


def _memories(root: Path) -> Iterator[Path]:
    yield from (
        p for p in sorted(root.glob("*")) if p.name.lower() in CURATED and not p.is_symlink()
    )
    for name in "memories", "memory":
        for path in _walk(root / name):
            if path.suffix.lower() == ".md" or path.name == "history.jsonl":
                yield path


def _skills(root: Path) -> Iterator[Path]:
    """Hermes copies its own stock in here, and lists it. Those lean on its tools."""
    listed = root / "skills" / ".bundled_manifest"
    stock = {line.split(":")[0] for line in read_text(listed).split()} if listed.exists() else ()
    pages = [path for path in _walk(root / "skills") if path.name == PAGE]
    folders = {page.parent for page in pages}
    return (p for p in pages if p.parent.name not in stock and folders.isdisjoint(p.parent.parents))


def _walk(folder: Path) -> Iterator[Path]:
    """Hidden folders hold state and quarantined downloads. A linked file could be any file."""
    for at, inner, files in os.walk(folder):
        inner[:] = sorted(name for name in inner if name[0] != "." and name != "node_modules")
        yield from (path for name in sorted(files) if not (path := Path(at, name)).is_symlink())
        links = (Path(at, name, PAGE) for name in inner if Path(at, name).is_symlink())
        yield from (page for page in links if page.exists())


def _facts(path: Path, secrets: Secrets) -> Iterator[Fact]:
    saved = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    for topic, entry in entries(secrets.scrub(read_markdown(path)[1])):
        if path.name.lower() == "user.md" and entry.startswith("[ ]"):  # a choice not made
            continue
        for text in pieces(entry) if len(entry) > MAX_CHARS else [entry]:
            id = id_from(topic, text.split())
            yield Fact(
                id=id, text=text, topic=topic, origin="import", first_seen=saved, last_seen=saved
            )


def _bounded(path: Path) -> Path:
    if path.stat().st_size > MAX_BYTES:
        raise Problem(TOO_LARGE.format(path=path))
    return path


def _history(path: Path, zone: tzinfo) -> Iterator[Record]:
    """nanobot's summaries of past conversations."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip():
                entry = json.loads(line)
                at = datetime.fromisoformat(entry["timestamp"])
                note = Record("", OWNER_SCOPE, "", "note", at=at.replace(tzinfo=at.tzinfo or zone))
                for part, text in enumerate(pieces(entry["content"])):
                    yield replace(note, id=f"history:{entry['cursor']}.{part}", text=text)
        except (ValueError, LookupError, TypeError) as error:
            why = type(error).__name__
            raise Problem(UNREADABLE.format(path=f"{path}:{number}", why=why)) from None


def _skill(haul: Haul, skill: Skill, shelf: Shelf) -> None:
    contents = _contents(skill, haul.secrets)
    if not (there := shelf.folder_of(skill.name)):
        haul.skills[skill.name] = skill
    elif contents != _contents(replace(skill, folder=there), haul.secrets):
        haul.faults.append(TAKEN.format(name=skill.name))


def _contents(skill: Skill, secrets: Secrets) -> dict[str, bytes]:
    """Latin-1 gives every byte back as it was, and keys are ASCII."""
    read = ((name, (skill.folder / name).read_bytes().decode("latin-1")) for name in skill.files())
    return {name: secrets.scrub(text).encode("latin-1") for name, text in read}
