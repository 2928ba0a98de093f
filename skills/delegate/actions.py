"""What a harness asks permission for, in the funnel's terms."""

import json
import shlex
from pathlib import Path
from typing import Literal

from brain.context import Context
from brain.gate import Touch
from brain.values import Frozen, Json, id_from
from brain.words import Words
from skills.delegate.worktree import Job

SHOWN_CHARS = 20_000
PATH_KEYS = ("file_path", "filePath", "filepath", "target_file", "target_directory", "path")
# grok's tools that reach no further than its own session.
INWARD = ("TodoWrite", "TaskOutput", "KillTask", "SearchTool")

AGAIN = Words(
    "This was running when the job was interrupted, and may already have taken effect.",
    "任务中断时这一步正在执行，可能已经生效。",
)
HANDS_OFF = "Refused: {path} belongs to git or to the user's own checkout. Stay in the worktree."


class Action(Frozen):
    kind: Literal["read", "edit", "command", "other", "inward"]
    targets: tuple[str, ...]
    detail: str = ""  # what an edit would write

    @property
    def harmless_twice(self) -> bool:
        """An edit shows in the patch, whereas a command may reach anywhere."""
        return self.kind not in ("command", "other")

    @property
    def line(self) -> str:
        return " ".join(f"{self.kind} {' '.join(self.targets)}".split())[:100]


def action_of(call: Json, tree: Path) -> Action:
    """Whatever is not recognised is `other`, which asks and shows all that the harness sent."""
    kind, given = call.get("kind"), call.get("rawInput")
    raw = given if isinstance(given, dict) else {}
    named = [raw.get(key) for key in PATH_KEYS] + [at["path"] for at in call.get("locations") or ()]
    paths = tuple(dict.fromkeys(path for path in named if path and isinstance(path, str)))
    if kind == "execute" and isinstance(command := raw.get("command"), str):
        folder = str(raw.get("workdir") or raw.get("cwd") or tree)
        prefix = "" if tree / folder == tree else f"cd {shlex.quote(folder)} && "
        return Action(kind="command", targets=(prefix + command,))
    whole = json.dumps(given, ensure_ascii=False, sort_keys=True)
    if kind in ("edit", "delete", "move") and paths:
        rest = whole[SHOWN_CHARS:] and f"… [{len(whole):,} characters in all, {id_from(whole)}]"
        return Action(kind="edit", targets=paths, detail=whole[:SHOWN_CHARS] + rest)
    if kind == "search" or raw.get("variant") == "ListDir" or (kind == "read" and paths):
        return Action(kind="read", targets=paths or (".",))
    if kind == "think" or raw.get("variant") in INWARD:
        return Action(kind="inward", targets=())
    return Action(kind="other", targets=(f"{call.get('title')} {whole}",))


def touches_of(action: Action, again: bool, job: Job, context: Context) -> list[Touch]:
    note = AGAIN[context.language] if again else ""
    if action.kind in ("read", "edit"):
        return [
            _of_path(action, (job.tree / Path(p).expanduser()), job, context)
            for p in action.targets
        ]
    permission, syntax = ("shell.host", "bash") if action.kind == "command" else ("coding.tool", "")
    return [
        Touch(permission=permission, target=target, syntax=syntax, personal=again, note=note)
        for target in action.targets
    ]


def _of_path(action: Action, given: Path, job: Job, context: Context) -> Touch:
    path, reads = given.resolve(), action.kind == "read"
    inside = path.is_relative_to(job.tree)
    if not reads and (
        ".git" in map(str.casefold, path.parts) or (not inside and path.is_relative_to(job.repo))
    ):
        raise ValueError(HANDS_OFF.format(path=path))
    return Touch(
        permission="file.read" if reads else "file.write",
        target=str(path),
        reads=reads,
        shown=action.detail,
        # The chat's own files are open to its butler, but not to an outside program.
        personal=path.is_relative_to(context.workspace.resolve()),
    )
