"""Child threads: starting one, writing to it, and waiting for its outcome."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass

from brain.context import Agent, Context
from brain.fence import disarm
from brain.hub import Hub
from brain.ops import Message
from brain.state import State
from brain.thread import Thread
from brain.values import Frozen, id_from
from brain.words import Problem, Words

MAX_RUNNING = 8
TITLE_CHARS = 80

CROWDED = Words(
    "{count} agents are already running here. Wait for one, or stop one.",
    "这里已有 {count} 个代理在运行，请等待或停止其中一个。",
)
NO_CHILD = Words("There is no agent {id} in this conversation.", "本次对话中没有代理 {id}。")


class Outcome(Frozen):
    key: str  # of the message that tells the parent
    outcome: str
    text: str


def is_child(agent: Agent) -> bool:
    return "delegated" in agent.data


def is_busy(child: Thread) -> bool:
    return bool(child.state.turn or child.state.waiting)


def title_of(child: Thread) -> str:
    return str(child.state.opened.agent.data["delegated"])


@dataclass(frozen=True)
class Children:
    hub: Hub
    wait_seconds: float

    def start(self, agent: Agent, task: str, context: Context) -> Thread:
        """The same child again for the same call. It gets its parent's denies, and no grant."""
        threads, id = self.hub.threads, id_from(context.call)
        if not threads.index.find(id) and len(self.running(context.thread)) >= MAX_RUNNING:
            raise Problem(CROWDED.format(count=MAX_RUNNING))
        title = " ".join(task.split())[:TITLE_CHARS]
        bound = {
            "parent": context.thread,
            "speaks": False,
            "recalls": False,
            "job": context.agent.job,
            "reads_only": agent.reads_only or context.agent.reads_only,
            "denied": (*context.agent.denied, *threads.get(context.thread).state.denied),
            "data": agent.data | {"delegated": title},
        }
        return threads.start(context.place, context.scope, agent.model_copy(update=bound), id)

    async def tell(self, child: Thread, text: str, context: Context, given: str = "") -> None:
        """`given` goes before the text as it is, with its fences."""
        attached = f"{given}\n{disarm(text)}".strip()
        message = Message(by=context.requester, attached=attached, language=context.language)
        key = {"key": context.call} if context.call else {}
        await self.hub.submit(child, message.model_copy(update=key))

    async def outcome(self, child: Thread, context: Context) -> Outcome | None:
        """None if it goes on in the background. Only a chat has someone who is kept waiting."""
        parent, chat = self.hub.threads.get(context.thread), context.agent.name == "main"

        def report(state: State) -> Message | None:
            if is_busy(child) or any(m.key not in state.inbox for m in child.state.unreported):
                return None
            keys = [key for key in state.inbox if key.startswith(f"outcome:{child.id}:")]
            return state.inbox[keys[-1]][1] if keys else None

        def over(state: State) -> bool:
            return bool(report(state) or (chat and any(m.words for m in state.waiting)))

        with suppress(TimeoutError):
            async with asyncio.timeout(self.wait_seconds if chat else None):
                await parent.until(over)
        if not (message := report(parent.state)):
            return None
        told = re.fullmatch(r"[^\n]* (\w+)\]\n[^\n]*\n(.*)\n[^\n]*", message.attached, re.S)
        assert told
        return Outcome(key=message.key, outcome=told[1], text=told[2])

    def running(self, parent: str) -> list[Thread]:
        return self._opened([r.id for r in self.hub.threads.index.children(parent) if r.busy])

    def listed(self, context: Context) -> list[Thread]:
        """This conversation's latest, and those of the chat's earlier ones that still run."""
        index = self.hub.threads.index
        rows = index.children(context.thread)[-20:] + [
            row
            for row in index.recent(context.scope, 500)
            if row.busy and row.parent and row.place == context.place.key
        ]
        return self._opened(list(dict.fromkeys(row.id for row in rows)))

    def find(self, id: str, context: Context, *, earlier: bool = False) -> Thread:
        """`earlier` takes in the chat's other conversations."""
        row = self.hub.threads.index.find(id)
        in_chat = row and (row.place, row.scope) == (context.place.key, context.scope)
        here = row and (row.parent == context.thread or (earlier and in_chat))
        if not (found := self._opened([id] if here else [])):
            raise Problem(NO_CHILD.format(id=id[:40]))
        return found[0]

    def _opened(self, ids: list[str]) -> list[Thread]:
        threads = map(self.hub.threads.get, ids)
        return [thread for thread in threads if is_child(thread.state.opened.agent)]
