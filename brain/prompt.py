"""What the model is told. Whatever changes goes into the history, so the prefix stays put."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from importlib.resources import files
from pathlib import Path

from brain.context import Briefer, Context, Recaller
from brain.events import Told
from brain.fence import disarm
from brain.items import Said
from brain.model import ToolSpec
from brain.ops import Message
from brain.state import Turn
from brain.storage import read_text
from brain.thread import Thread
from brain.values import id_from, now
from brain.words import Problem, Words

log = logging.getLogger(__name__)

LATE = timedelta(minutes=5)
PERSONA_CHARS = 40_000
LONG_PERSONA = Words(
    "{path} is longer than {limit} characters, and would be paid for with every message.",
    "{path} 超过 {limit} 个字符，每条消息都要为它付费。",
)


def packaged(package: str, name: str) -> str:
    """A prompt that ships beside the code."""
    return files(package).joinpath("prompts", f"{name}.md").read_text(encoding="utf-8").strip()


@dataclass(frozen=True)
class Prompter:
    home: Path
    zone: tzinfo
    briefers: Sequence[Briefer] = ()
    recallers: Sequence[Recaller] = ()

    def system(self, context: Context) -> str:
        persona = context.agent.prompt or self._persona(context) or packaged("brain", "persona")
        return f"{persona}\n\n{packaged('brain', 'rules')}"

    async def news(
        self, thread: Thread, turn: Turn, system: str, tools: Sequence[ToolSpec]
    ) -> Told | None:
        """All that the model has yet to hear before its next step."""
        state, context = thread.state, thread.context(turn.requester)
        prefix = id_from(system + "".join(tool.model_dump_json() for tool in tools))
        items: list[Said] = []
        briefs = None
        if not turn.briefed:
            texts = await self._briefs(thread, context)
            briefs = {name: id_from(text) for name, text in texts.items() if text}
            for name in dict.fromkeys([*briefs, *state.briefs]):
                if briefs.get(name) != state.briefs.get(name):
                    text = texts.get(name) or "Nothing now."
                    items.append(Said(text=f"<{name}>\n{text}\n</{name}>", brief=True))
        own = [m.key for m in state.waiting if m.by.identity == turn.requester.identity]
        heard = [
            (seq, m) for seq, m in state.inbox.values() if m.key in own or (own and not m.wakes)
        ]
        for seq, message in heard:
            items.append(await self._said(thread, context, seq, message))
        if not heard and not turn.steps and not turn.briefed and not turn.message:
            items.append(Said(text=f"[{self._clock(now())}]"))  # a card may have waited for days
        if items and not turn.steps and not turn.briefed and turn.message:
            items[0] = items[0].model_copy(update={"opens_turn": True})
        if not items and briefs is None and prefix == state.prefix:
            return None
        keys = tuple(message.key for _, message in heard)
        return Told(items=tuple(items), heard=keys, briefs=briefs, prefix=prefix)

    def _persona(self, context: Context) -> str:
        chat = re.sub(r"[^\w-]", "-", context.place.chat)
        for path in self.home / "personas" / f"{chat}.md", self.home / "persona.md":
            if path.exists():
                if len(text := read_text(path).strip()) > PERSONA_CHARS:
                    raise Problem(LONG_PERSONA.format(path=path, limit=PERSONA_CHARS))
                return text
        return ""

    async def _briefs(self, thread: Thread, context: Context) -> dict[str, str]:
        person = context.requester
        who = "a group" if context.place.group else f"{_name(person.name)} ({person.role})"
        parked = (work.judged for work in thread.state.work.values() if work.parked and work.judged)
        briefs = {
            "setting": f"Talking with {who} on {context.place.channel}. Time zone: {self.zone}. "
            f"Workspace: {context.workspace}",
            "awaiting_approval": "\n".join(
                f"{judged.tool}: {touch.target[:200]}"
                for judged in parked
                for touch in judged.touches
            ),
        }
        for briefer in self.briefers:
            try:
                briefs |= await briefer(context)
            except Exception:  # a feature that fails must not silence the chat
                log.exception("a brief failed")
        return briefs

    async def _said(self, thread: Thread, context: Context, seq: int, message: Message) -> Said:
        header = self._clock(message.sent_at)
        if context.place.group and message.ref:
            header += f", {_name(message.by.name)} ({message.by.role})"
        if message.wakes and now() - message.sent_at > LATE:
            header += f"; it is now {self._clock(now())}"
        parts = [f"[{header}] {disarm(message.words)}".strip(), message.attached]
        for recaller in self.recallers if message.words and context.agent.recalls else ():
            try:
                parts.append(await recaller(context, message.words, thread.state.history))
            except Exception:
                log.exception("recall failed")
        text = "\n".join(filter(None, parts))
        return Said(text=text, images=message.images, words=message.words, seq=seq)

    def _clock(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%a %Y-%m-%d %H:%M}"


def _name(name: str) -> str:
    """People choose their own names, so one must not pass for a role or a second header."""
    return " ".join(re.sub(r"[][()<>（）【】]", " ", name).split())[:40]
