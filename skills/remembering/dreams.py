"""The dream in the chats: /dream, its nightly run, and the morning's card with Undo."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from brain.commands import Command
from brain.context import Context
from brain.hub import Hub
from brain.model import Model, Paused
from brain.ops import Publish
from brain.people import OWNER_SCOPE, Scope, is_group
from brain.posts import Button, Card, Code, Plain, Post
from brain.thread import Thread
from brain.values import now
from brain.words import Language, Problem, Words, age
from memory.keeper import Keeper

if TYPE_CHECKING:
    from memory.dream.dreamer import Dreamer
    from memory.dream.state import Report

KIND = "dream"
LINES_SHOWN, LINE_CHARS = 16, 140
SIGNS = {"added": "+", "rewritten": "+", "logged": "+", "dormant": "-", "confirmed": "="}

TITLE = Words("What I took from our conversations", "我从对话里记下的内容")
CLASH = Words(
    "These memories disagree; /forget <id> drops one", "这些记忆互相矛盾，可用 /forget <编号> 删除"
)
MORE = Words("… and {count} more lines; see /memory", "……另有 {count} 行，见 /memory")
UNDO = Words("Undo", "撤销")
UNDONE = Words(
    "Undone: {undone} change(s). Left, because they changed since: {left}.",
    "已撤销 {undone} 处改动；另有 {left} 处之后又变过，保持原样。",
)
NOT_YOURS = Words("Only the owner or an approver can undo this.", "只有主人或审批人可以撤销。")
UNCHANGED = Words("Nothing new to remember.", "没有新的内容需要记住。")
FAILED = Words(
    "The dream for {scope} failed, and will be tried again. {why}",
    "{scope} 的记忆整理失败，之后会重试。{why}",
)
DREAMED = Words("Last dream: {ago} ago.", "上次整理记忆：{ago}前。")
FAILING = Words("The last {count} dream(s) failed.", "最近 {count} 次记忆整理失败。")


@dataclass
class Dreams:
    keeper: Keeper
    model: Model
    hub: Hub
    reaches: Callable[[Scope], tuple[Thread, Language] | None]  # a chat of that scope, and no other
    warn: Callable[[Words], None]

    @cached_property
    def dreamer(self) -> Dreamer:
        from memory.dream.dreamer import Dreamer

        return Dreamer(self.keeper, self.model, self._journals)

    def scopes(self) -> list[Scope]:
        return sorted({row.scope for row in self.hub.threads.index.recent() if row.agent == "main"})

    def command(self) -> Command:
        help = Words("Distil our conversations into memory now", "立即从对话中整理记忆")
        return Command("dream", help, self._now, "owner", slow=True)

    async def night(self) -> None:
        for scope in self.scopes():
            try:
                with suppress(Paused):
                    await self.dreamer.dream(scope, nightly=True)
                    await self.dreamer.judge(scope)
            except Problem as problem:
                self.warn(FAILED.format(scope=scope, why=problem.words))

    async def morning(self, _: object = None) -> None:
        for scope in self.scopes():
            with suppress(Problem):  # the report waits for the next morning
                if reached := self.reaches(scope):
                    await self.dreamer.report(scope, partial(self._show, *reached))

    async def status(self) -> Words | None:
        progress = await self.keeper.run(lambda: self.dreamer.progress(OWNER_SCOPE))
        if progress.failures:
            return FAILING.format(count=progress.failures)
        return DREAMED.format(ago=age(now() - progress.dreamed)) if progress.dreamed else None

    async def undo(self, context: Context, card: Card, _: str) -> Words:
        if context.requester.role == "member" and is_group(context.scope):
            return NOT_YOURS
        undone, left = await self.dreamer.undo(context.scope, card.id)
        outcome = UNDONE.format(undone=undone, left=left)
        parts = (*card.parts, Plain(text=outcome[context.language]))
        post = Post(content=card.model_copy(update={"parts": parts, "buttons": ()}))
        thread = self.hub.threads.get(context.thread)
        await self.hub.submit(thread, Publish(posts=(post,), key=f"undone:{card.id}"))
        return outcome

    async def diff(self, scope: Scope, report: Report) -> list[str]:
        """From the facts as they are now, so nothing that was forgotten is in it."""
        facts = {f.id: f for f in await self.keeper.run(lambda: self.keeper.store.facts(scope))}
        lines = []
        for id, verb in sorted(report.changes.items(), key=lambda pair: pair[1] == "confirmed"):
            if fact := facts.get(id):
                lines += [f"- {old.text}" for old in fact.history[-1:] if verb == "rewritten"]
                lines.append(f"{SIGNS[verb]} {f'({fact.topic}) ' * fact.logged}{fact.text}")
        for one, other in report.contradictions:
            if one in facts and other in facts:
                lines += [f"! [{one}] {facts[one].text}", f"≠ [{other}] {facts[other].text}"]
        return [" ".join(line.split()) for line in lines]

    async def _now(self, context: Context, _: str) -> Words | None:
        report = await self.dreamer.dream(context.scope)
        thread = self.hub.threads.get(context.thread)
        await self.dreamer.report(context.scope, partial(self._show, thread, context.language))
        return None if report else UNCHANGED

    async def _show(self, thread: Thread, language: Language, report: Report) -> None:
        if not (lines := await self.diff(thread.state.opened.scope, report)):
            return
        shown = [line[:LINE_CHARS] + "…" * (len(line) > LINE_CHARS) for line in lines[:LINES_SHOWN]]
        if more := len(lines) - len(shown):
            shown.append(MORE.format(count=more)[language])
        card = Card(
            id=report.id,
            kind=KIND,
            title=(TITLE if report.changes else CLASH)[language],
            parts=(Code(text="\n".join(shown), syntax="diff"),),
            buttons=(Button(id="undo", label=UNDO[language]),) if report.changes else (),
        )
        await self.hub.submit(thread, Publish(posts=(Post(content=card),), key=f"dream:{card.id}"))

    def _journals(self, scope: Scope) -> Iterable[Path]:
        threads = self.hub.threads
        return [threads.path(r.id) for r in threads.index.recent(scope)[::-1] if r.agent == "main"]
