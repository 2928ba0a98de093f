"""The chat commands that are about the conversation itself."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import partial

from brain.audit import audit
from brain.commands import Command, Status
from brain.context import Context
from brain.events import ModelChosen
from brain.hub import Hub, check_may_stop
from brain.ops import Compact, Interrupt, Press
from brain.people import OWNER_SCOPE
from brain.thread import Thread
from brain.values import now, settled
from brain.words import Problem, Words, age
from channels import answers, typed
from channels.platform import Platform
from channels.roster import Roster

LISTED = 15

HELLO = Words(
    "Hello, I am guanjia. Tell me what you need; I ask before anything risky. See /help.",
    "你好，我是管家。有事尽管吩咐，有风险的操作我会先请示。/help 可查看命令。",
)
NEW = Words("A new conversation starts here.", "已开始新对话。")
RESUMED = Words("Now in thread {thread}: {title}", "已切换到会话 {thread}：{title}")
FORKED = Words(
    "Now in thread {thread}, a fork of {source}.", "已切换到会话 {thread}，分叉自 {source}。"
)
STATE = Words(
    "Thread {thread}: {doing}\nModel: {model}\nContext: {tokens} tokens; cost so far ${usd:.4f}\n"
    "Open asks: {asks}",
    "会话 {thread}：{doing}\n模型：{model}\n上下文：{tokens} token；已花费 ${usd:.4f}\n"
    "待批请求：{asks}",
)
WORKING, WAITING, IDLE = (
    Words("working", "工作中"),
    Words("waiting", "等待中"),
    Words("idle", "空闲"),
)
MODELS = Words("This conversation uses {model}.\n{choices}", "本次对话使用 {model}。\n{choices}")
NO_SUCH_MODEL = Words("Choose one of:\n{choices}", "请从中选择：\n{choices}")
NO_ASKS = Words("No request is open.", "没有待批请求。")
NO_SUCH_ASK = Words(
    "No open request has the id {id}. See /pending.", "没有编号为 {id} 的待批请求，请看 /pending。"
)
HOW_TO_APPROVE = Words(
    "Use: /approve [id] [conversation | always]", "用法：/approve [编号] [本次对话 | 始终]"
)
PENDING = Words(
    "{id}, {age} old, for {name} in {chat}:\n  {what}",
    "{id}，已等待 {age}，{name}（{chat}）：\n  {what}",
)
NOTHING = Words("Nothing yet.", "暂无记录。")
DISABLED = Words(
    "I no longer listen here. Mention me to enable this group again.",
    "我不再理会这个群的消息。主人 @ 我即可重新启用。",
)
NOT_DISABLED = Words(
    "This is a direct chat, or a group that the settings list.", "这是私聊，或是写在配置里的群。"
)


@dataclass(frozen=True)
class Conversation:
    hub: Hub
    roster: Roster
    platforms: Mapping[str, Platform]
    zone: tzinfo
    models: Mapping[str, str]  # the names that /model takes, and what each stands for
    everything: Callable[[Context], Iterable[Command]]
    statuses: Sequence[Status]

    def commands(self) -> list[Command]:
        return [
            Command("new", Words("Start a new conversation", "开始新对话"), self._new),
            Command("stop", Words("Stop what is running", "停止当前任务"), self._stop),
            Command("status", Words("Show how things stand", "查看状态"), self._status),
            Command("pending", Words("List open requests", "列出待批请求"), self._pending),
            Command("approve", Words("Allow a request", "批准请求"), self._approve),
            Command(
                "deny", Words("Deny a request, with a reason", "拒绝请求，可附理由"), self._deny
            ),
            Command(
                "model", Words("Show or switch the model", "查看或切换模型"), self._model, "owner"
            ),
            Command("compact", Words("Shorten the context now", "立即压缩上下文"), self._compact),
            Command("threads", Words("List conversations", "列出会话"), self._threads),
            Command("resume", Words("Go back to a conversation", "回到某个会话"), self._resume),
            Command(
                "fork", Words("Branch off: [thread] [turn]", "分叉：[会话] [第几轮]"), self._fork
            ),
            Command(
                "audit", Words("Who allowed what, and why", "查看审批记录"), self._audit, "owner"
            ),
            Command(
                "disable", Words("Stop serving this group", "停用这个群"), self._disable, "owner"
            ),
            Command("help", Words("List the commands", "列出命令"), self._help),
            Command("start", Words("Say hello", "打个招呼"), self._start),
        ]

    async def _start(self, context: Context, _: str) -> Words:
        return HELLO

    async def _help(self, context: Context, _: str) -> str:
        owner = context.requester.role == "owner"
        usable = (c for c in self.everything(context) if owner or c.who == "anyone")
        return "\n".join(f"/{c.name}  {c.help[context.language]}" for c in usable)

    async def _new(self, context: Context, _: str) -> Words:
        await self._stop_running(context)
        self.hub.threads.leave(context.place, context.scope)
        return NEW

    async def _stop(self, context: Context, _: str) -> Words | None:
        return await self.hub.submit(self._thread(context), Interrupt(by=context.requester))

    async def _compact(self, context: Context, _: str) -> None:
        await self.hub.submit(self._thread(context), Compact(by=context.requester))

    async def _status(self, context: Context, _: str) -> str:
        thread = self._thread(context)
        state = thread.state
        own = STATE.format(
            thread=thread.id,
            doing=WORKING if thread.task else WAITING if state.turn else IDLE,
            model=self.models.get(state.model or context.agent.model, "-"),
            tokens=state.prompt_tokens,
            usd=state.usd,
            asks=len(self._asks(context)),
        )
        statuses = self.statuses
        if context.scope != OWNER_SCOPE:  # the others name the owner's files and servers
            statuses = [self.platforms[context.place.channel].status]
        others = [await settled(status()) for status in statuses]
        return "\n".join(words[context.language] for words in [own, *others] if words)

    async def _model(self, context: Context, wanted: str) -> Words:
        thread = self._thread(context)
        choices = "\n".join(f"/model {role}  ({name})" for role, name in self.models.items())
        if wanted:
            roles = (
                r for r, name in self.models.items() if wanted.casefold() in (r, name.casefold())
            )
            if not (role := next(roles, None)):
                raise Problem(NO_SUCH_MODEL.format(choices=choices))
            thread.record(ModelChosen(model=role))
        model = self.models[thread.state.model or context.agent.model]
        return MODELS.format(model=model, choices="" if wanted else choices)

    async def _pending(self, context: Context, _: str) -> Words | str:
        lines = (
            PENDING.format(
                id=ask.card,
                age=age(now() - ask.at),
                name=ask.work.requester.name,
                chat=self.roster.title(ask.thread.place),
                what=ask.summary,
            )[context.language]
            for ask in self._asks(context)
        )
        return "\n".join(lines) or NO_ASKS

    async def _approve(self, context: Context, arguments: str) -> Words | None:
        ask, rest = self._named(context, arguments, denies=False)
        choice, _ = typed.answer(rest or "yes") or ("deny", "")
        if choice == "deny":
            raise Problem(HOW_TO_APPROVE)
        press = Press(card=ask.card, button=choice, by=context.requester)
        return await self.hub.submit(ask.thread, press)

    async def _deny(self, context: Context, arguments: str) -> Words | None:
        ask, reason = self._named(context, arguments, denies=True)
        press = Press(card=ask.card, button="deny", by=context.requester, reason=reason)
        return await self.hub.submit(ask.thread, press)

    async def _threads(self, context: Context, _: str) -> Words | str:
        rows = self.hub.threads.index.recent(context.scope, 10 * LISTED)
        lines = [
            f"{'▸' if row.id == context.thread else '·'} {row.id}  "
            f"{datetime.fromisoformat(row.updated).astimezone(self.zone):%m-%d %H:%M}  {row.title}"
            for row in rows
            if row.agent == "main" and row.turns
        ]
        return "\n".join(lines[:LISTED]) or NOTHING

    async def _resume(self, context: Context, id: str) -> Words | str:
        if not id:
            return await self._threads(context, "")
        resume = partial(self.hub.threads.resume, id.lower(), context.place, context.scope)
        return await self._switch(context, resume)

    async def _fork(self, context: Context, arguments: str) -> Words:
        words = arguments.split()
        turn = int(words.pop()) if words and words[-1].isdecimal() and len(words[-1]) < 8 else None
        id = words[0] if words else context.thread
        fork = partial(self.hub.threads.fork, id.lower(), context.place, context.scope, turn)
        return await self._switch(context, fork)

    async def _audit(self, context: Context, _: str) -> Words | str:
        scope = None if context.scope == OWNER_SCOPE else context.scope
        threads = self.hub.threads
        decisions = await asyncio.to_thread(audit, threads, threads.index.recent(scope), LISTED)
        return "\n".join(d.line(self.zone, context.language) for d in decisions) or NOTHING

    async def _disable(self, context: Context, _: str) -> Words:
        return DISABLED if self.roster.disable(context.place) else NOT_DISABLED

    def _thread(self, context: Context) -> Thread:
        return self.hub.threads.get(context.thread)

    def _asks(self, context: Context) -> list[answers.Ask]:
        return answers.open_asks(self.hub.threads, context.place, context.requester)

    def _named(self, context: Context, arguments: str, denies: bool) -> tuple[answers.Ask, str]:
        asks, (id, rest, *_) = self._asks(context), (*arguments.split(maxsplit=1), "", "")
        if re.fullmatch(r"[0-9a-f]{6}", id := id.lower()):
            if not (ask := next((ask for ask in asks if ask.card == id), None)):
                raise Problem(NO_SUCH_ASK.format(id=id))
            return ask, rest
        if not asks:
            raise Problem(NO_ASKS)
        return answers.only(asks, context.place, denies), arguments

    async def _switch(self, context: Context, switch: Callable[[], Awaitable[Thread]]) -> Words:
        if (thread := self._thread(context)).task:
            check_may_stop(thread, context.requester)
        if (to := await switch()) is not thread:
            with suppress(Problem):  # someone else's turn may have begun meanwhile, and goes on
                await self._stop_running(context)
        return describe(to)

    async def _stop_running(self, context: Context) -> None:
        """A turn that waits on a card is not running, and is left to its answer."""
        if (thread := self._thread(context)).task:
            await self.hub.submit(thread, Interrupt(by=context.requester))


def describe(thread: Thread) -> Words:
    if source := thread.state.opened.forked_from:
        return FORKED.format(thread=thread.id, source=source)
    return RESUMED.format(thread=thread.id, title=thread.state.title)
