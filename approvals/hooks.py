"""Hooks: the owner's programs, which get a call as JSON and answer allow, deny or pass."""

import asyncio
import json
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Literal

from approvals.settings import Hook
from brain.gate import Action, Case
from brain.values import Frozen
from brain.words import Problem, Words

MAX_ANSWER_BYTES = 65_536
ENVIRONMENT = ("PATH", "HOME", "LANG", "LC_ALL", "TZ")

FAILED = Words("The hook {name} failed: {why}.", "钩子 {name} 出错：{why}。")
TOO_SLOW = Words("no answer in {seconds:g} s", "{seconds:g} 秒内没有回答")
STATUS = Words("exit status {status}", "退出码 {status}")
NO_ANSWER = Words("it printed no decision", "没有输出有效的决定")


class Answer(Frozen):
    decision: Literal["allow", "deny", "pass"]
    reason: str = ""


def name_of(hook: Hook) -> str:
    return " ".join(Path(word).name for word in hook.run[:2])[:80]


async def ask_hook(hook: Hook, case: Case, rules_say: Action, home: Path) -> Answer:
    """Raises Problem if the hook crashes, is too slow or answers nonsense."""
    context = case.context
    question = {
        "version": 1,
        "tool": case.call.name,
        "input": case.call.input,
        "touches": [{"permission": t.permission, "target": t.target} for t in case.touches],
        "requester": context.requester.model_dump(),
        "chat": context.place.chat,
        "scope": context.scope,
        "workspace": str(context.workspace),
        "rules": rules_say,
    }
    why: object
    try:
        async with asyncio.timeout(hook.timeout_seconds):
            status, output = await _run(hook, json.dumps(question).encode() + b"\n", home)
        if not status:
            text = output.decode("utf-8-sig").strip()
            return Answer.model_validate(
                json.loads(text) if text.startswith("{") else {"decision": text.lower()}
            )
        why = STATUS.format(status=status)
    except TimeoutError:
        why = TOO_SLOW.format(seconds=hook.timeout_seconds)
    except OSError as error:
        why = error.strerror
    except ValueError:
        why = NO_ANSWER
    raise Problem(FAILED.format(name=name_of(hook), why=why))


async def _run(hook: Hook, question: bytes, home: Path) -> tuple[int, bytes]:
    process = await asyncio.create_subprocess_exec(
        *(str(Path(word).expanduser()) if word.startswith("~/") else word for word in hook.run),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        cwd=home,  # not the workspace, where the model could plant what the hook loads
        env={name: os.environ[name] for name in ENVIRONMENT if name in os.environ},
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    try:
        process.stdin.write(question)
        process.stdin.close()
        try:
            await process.stdout.readexactly(MAX_ANSWER_BYTES)
        except asyncio.IncompleteReadError as ended:
            return await process.wait(), ended.partial
        raise ValueError("the answer is too long")
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(TimeoutError):  # a child that left the group may hold the pipe open
            await asyncio.wait_for(process.communicate(), 1)
