"""Guardian: a separate model call that weighs an action against the requester's own words."""

import asyncio
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Literal

from brain.fence import unfenced
from brain.gate import Action, Case
from brain.model import Model, ask_json
from brain.values import Frozen

SANDBOXED = ("shell.read", "shell.write", "shell.network")
MAX_ACTION_CHARS = 20_000
MAX_WORDS_CHARS = 8_000


class Opinion(Frozen):
    risk: Literal["low", "medium", "high"]
    authorisation: Literal["explicit", "implied", "none"]
    outcome: Action
    reason: str = ""

    @property
    def allows(self) -> bool:
        """An allow that the opinion's own findings contradict does not count."""
        return self.outcome == "allow" and self.risk != "high" and self.authorisation != "none"


async def ask_guardian(model: Model, case: Case, timeout_seconds: float) -> Opinion:
    """Raises whatever the model does, TimeoutError, or ValueError for too long an action."""
    touches = [{"permission": t.permission, "target": t.target} for t in case.touches]
    if sum(len(touch.target) for touch in case.touches) > MAX_ACTION_CHARS:
        raise ValueError("the action is too long to be shown whole")
    question = {
        "request": unfenced(case.words)[-MAX_WORDS_CHARS:],
        "action": {"tool": case.call.name, "touches": touches},
        "language": case.context.language,
    }
    prompt = files("approvals").joinpath("guardian.md").read_text(encoding="utf-8")
    text = json.dumps(question, ensure_ascii=False)
    async with asyncio.timeout(timeout_seconds):
        return await ask_json(model, case.context.caller("guardian"), prompt, text, Opinion)


def halts(recent: Sequence[tuple[str, Action]]) -> bool:
    """Whether one more denial makes three in a row, or ten in fifty.

    Calls that Guardian never saw do not break a row, or a look between tries would hide it.
    """
    denial: tuple[str, Action] = ("guardian", "deny")
    weighed = [e for e in recent if e[0] == "guardian" or e == ("person", "allow")]
    return weighed[-2:] == [denial] * 2 or list(recent[-49:]).count(denial) >= 9
