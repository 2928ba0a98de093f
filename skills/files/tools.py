"""Read, write, edit, search and send files. Each call acts on the very path that was judged."""

import asyncio
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boltons.cacheutils import LRU
from pydantic import BaseModel

from approvals.funnel import try_out
from approvals.paths import off_limits
from approvals.policy import PolicyFile
from brain import processes
from brain.context import Context
from brain.gate import Touch
from brain.people import OWNER_SCOPE
from brain.posts import File, Post
from brain.secrets import Secrets
from brain.storage import Blobs
from brain.tools import Result, Tool
from brain.words import Words
from skills.files import changing, disk, reading
from skills.files.search import MAX_HITS, Search

MAX_SENT_BYTES = 50_000_000
SEARCH_SECONDS = 20
HIT_BYTES = 240

NOT_SHOWN = Words("The file's present content is not shown here.", "这里不显示该文件现有的内容。")


class ReadFile(BaseModel):
    """Read a page of a text, PDF or Office file, or see an image. Start at a line, or at a byte
    offset (negative counts from the end)."""

    path: str
    offset: int = 0
    line: int = 0


class WriteFile(BaseModel):
    """Create or replace a text file. Relative paths are in the workspace."""

    path: str
    content: str

    def applied_to(self, data: bytes) -> bytes:
        return self.content.encode()


class EditFile(BaseModel):
    """Replace exact text, which must occur once unless all is set."""

    path: str
    old: str
    new: str
    all: bool = False

    def applied_to(self, data: bytes) -> bytes:
        return changing.edited(data, self.old, self.new, self.all)


class Grep(BaseModel):
    """Find lines by Python regex in a file or folder."""

    pattern: str
    path: str = ""
    glob: str = ""


class Glob(BaseModel):
    """List files under path: *.py at any depth, ./* at the top, src/**/*.md."""

    pattern: str
    path: str = ""


class SendFile(BaseModel):
    """Send a file to this chat."""

    path: str


Change = WriteFile | EditFile
Call = ReadFile | Change | Grep | Glob | SendFile


@dataclass(frozen=True)
class Target:
    path: Path
    exists: bool


def file_tools(home: Path, blobs: Blobs, secrets: Secrets) -> list[Tool[Any]]:
    files = _Files(home.resolve(), blobs, secrets)
    return [
        Tool("read_file", ReadFile, files.touching("file.read"), files.read),
        Tool("write_file", WriteFile, files.change_touches, files.change),
        Tool("edit_file", EditFile, files.change_touches, files.change),
        Tool("grep", Grep, files.touching("file.read"), files.search),
        Tool("glob", Glob, files.touching("file.read"), files.search),
        Tool("send_file", SendFile, files.touching("file.send"), files.send),
    ]


class _Files:
    def __init__(self, home: Path, blobs: Blobs, secrets: Secrets) -> None:
        self._home, self._blobs, self._secrets = home, blobs, secrets
        self._policy = PolicyFile(home)
        self._judged: LRU[tuple[str, str, str], Target] = LRU(4096)
        self._changing = asyncio.Lock()  # chats of one scope share their files

    def touching(self, permission: str) -> Callable[[Call, Context], list[Touch]]:
        def touches(call: Call, context: Context) -> list[Touch]:
            target = str(self._declare(call, context).path)
            return [Touch(permission=permission, target=target, reads=permission == "file.read")]

        return touches

    async def change_touches(self, call: Change, context: Context) -> list[Touch]:
        target = self._declare(call, context)
        permission = "file.write" if target.exists or isinstance(call, EditFile) else "file.create"
        shown, whole = await asyncio.to_thread(self._preview, call, target, context)
        note = "" if whole else NOT_SHOWN[context.language]
        path = str(target.path)
        return [Touch(permission=permission, target=path, shown=shown, syntax="diff", note=note)]

    async def read(self, call: ReadFile, context: Context) -> Result:
        path = self._target(call, context).path
        return await asyncio.to_thread(
            reading.read, path, call.offset, call.line, self._blobs, self._secrets
        )

    async def change(self, call: Change, context: Context) -> str:
        target = self._target(call, context)
        async with self._changing:
            return await asyncio.to_thread(self._change, call, target, context)

    async def send(self, call: SendFile, context: Context) -> Result:
        path = self._target(call, context).path
        file = File(name=path.name, blob=await asyncio.to_thread(self._copy, path))
        return Result(text=f"Sending {path.name}.", posts=(Post(content=file),))

    async def search(self, call: Grep | Glob, context: Context) -> Result:
        root, workspace = self._target(call, context).path, context.workspace.resolve()
        glob, regex = (call.glob, call.pattern) if isinstance(call, Grep) else (call.pattern, None)
        if glob.startswith(("/", "~", "../")):
            raise ValueError("A glob is relative to `path`. Give the folder there.")
        root.lstat()
        search = Search(str(root), glob or "*", regex, str(self._home), str(workspace))
        ran = await processes.run(
            [sys.executable, "-m", "skills.files.search", json.dumps(search)],
            cwd=Path(__file__).parents[2],
            timeout_seconds=SEARCH_SECONDS,
            errors_apart=True,
        )
        if ran.code and not ran.timed_out:
            raise ValueError(ran.errors.strip().rpartition("\n")[2])
        return await asyncio.to_thread(self._found, ran, root, context)

    def _declare(self, call: Call, context: Context) -> Target:
        path = Path(os.path.realpath(context.workspace / Path(call.path).expanduser()))
        target = Target(path, os.path.lexists(path))
        self._judged[context.thread, context.call, call.path] = target
        return target

    def _target(self, call: Call, context: Context) -> Target:
        """As it was last declared. Resolving again would follow a link made since."""
        target = self._judged.get((context.thread, context.call, call.path))
        if not isinstance(target, Target):
            raise RuntimeError("This call's path has not been judged.")
        if off_limits(target.path, self._home, context.workspace.resolve()):
            raise PermissionError(f"{target.path} is off limits.")
        return target

    def _may_show(self, path: Path, context: Context) -> bool:
        """Whether a file's old content may reach this chat, which was only allowed to write it."""
        workspace = context.workspace.resolve()
        ours = context.scope == OWNER_SCOPE or path.is_relative_to(workspace)
        return ours and not off_limits(path, self._home, workspace)

    def _preview(self, call: Change, target: Target, context: Context) -> tuple[str, bool]:
        """The diff, and whether it is against the file. No error here may tell of its content."""
        texts = (call.old, call.new) if isinstance(call, EditFile) else ("", call.content)
        whole = not target.exists
        if target.exists and self._may_show(target.path, context):
            with suppress(OSError, ValueError):
                before = disk.read_whole(target.path, changing.MAX_BYTES)
                texts = before.decode(errors="replace"), call.applied_to(before).decode()
                whole = True
        return changing.diff(target.path, *map(self._secrets.mask, texts)), whole

    def _change(self, call: Change, target: Target, context: Context) -> str:
        path = target.path
        if not target.exists and isinstance(call, WriteFile):
            disk.save(path, call.applied_to(b""), new=True)
            return f"Created {path}."
        before = disk.read_whole(path, changing.MAX_BYTES)
        if (after := call.applied_to(before)) == before:
            return f"{path} already has this content."
        changing.guard_secrets(before, after, self._secrets)
        store = context.workspace.resolve() / ".versions"
        if not self._may_show(path, context):
            store = self._home / "versions" / context.scope
        kept = changing.keep_version(store, path.name, before)
        disk.save(path, after, new=False)
        return f"Changed {path}. Its previous version is {kept}."

    def _copy(self, path: Path) -> str:
        if not (data := disk.read_whole(path, MAX_SENT_BYTES)):
            raise ValueError(f"{path.name} is empty, and chats refuse empty files.")
        if self._secrets.mask(text := data.decode("utf-8", "replace")) != text:
            raise ValueError(f"{path.name} holds one of the owner's secrets, so it is not sent.")
        return self._blobs.put(data, path.suffix if len(path.suffix) < 12 else "")

    def _found(self, ran: processes.Finished, root: Path, context: Context) -> Result:
        hits = [json.loads(line) for line in ran.output.split("\n")[:-1]]
        lines, workspace = [], context.workspace.resolve()
        # The call was judged by its folder, and a rule may forbid a file within that.
        verdicts = {p: try_out(self._policy, context, "file.read", p) for p in {h[0] for h in hits}}
        for path, number, before, rest in hits[:MAX_HITS]:
            if (verdicts[path].action, verdicts[path].layer) == ("deny", "rule"):
                continue
            name = os.fsencode(path.removeprefix(f"{workspace}/")).decode(errors="replace")
            lines.append(f"{name}:{number}: {self._excerpt(before, rest)}" if number else name)
        note = f"Only the first {MAX_HITS} are shown." if len(hits) > MAX_HITS else ""
        if ran.timed_out:
            note = f"Stopped after {SEARCH_SECONDS} s. Narrow the path or simplify the pattern."
        if not lines:
            return Result(text=note or "Nothing found.", is_error=ran.timed_out)
        return Result(text="\n".join(lines), source=str(root), note=note)

    def _excerpt(self, before: str, rest: str) -> str:
        line, at = (before + rest).encode(), len(before.encode())
        start = max(0, min(at - HIT_BYTES // 3, len(line) - HIT_BYTES))
        start, end = (reading.clean_cut(line, n, self._secrets) for n in (start, start + HIT_BYTES))
        text = self._secrets.mask(line[start:end].decode())
        return "…" * (start > 0) + text + "…" * (end < len(line))
