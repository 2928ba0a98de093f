"""Decides what one stored message is: a command, an answer, a stop, or words for the model."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from brain.commands import Command
from brain.context import Context
from brain.fence import fence
from brain.hub import Hub
from brain.ops import Interrupt, Message, Press, Publish
from brain.people import OWNER_SCOPE, Place, Requester, scope_of
from brain.posts import Content, Plain, Post
from brain.storage import is_full
from brain.thread import Thread
from brain.words import Language, Problem, Words, language_of
from channels import answers, typed
from channels.attachments import Unpacker, patiently
from channels.platform import Incoming, Platform, RetryLater, Sender
from channels.roster import Roster
from channels.store import key_of

log = logging.getLogger(__name__)

OVERHEARD_CHARS = 1_000

UNKNOWN = Words("There is no command /{name}. See /help.", "没有 /{name} 这个命令，请看 /help。")
FOR_OWNER = Words("Only the owner can use /{name}.", "只有主人可以使用 /{name}。")
IN_PRIVATE = Words("Use /{name} in our direct chat.", "请在私聊中使用 /{name}。")
TOO_FAST = Words(
    "That is more than {limit} messages in a minute. Please send it again in a moment.",
    "一分钟内超过 {limit} 条消息，请稍后再发。",
)
BUG = Words(
    "That message ran into an internal error; the log has more.",
    "处理这条消息时出现内部错误，详见日志。",
)


@dataclass
class Clerk:
    hub: Hub
    roster: Roster
    platforms: Mapping[str, Platform]
    unpacker: Unpacker
    commands: Callable[[Context], Iterable[Command]]
    language: Language | None  # None follows the people who write
    per_minute: int
    _recent: dict[str, deque[float]] = field(default_factory=lambda: defaultdict(deque))
    aside: set[asyncio.Task[None]] = field(default_factory=set)  # what a chat does not wait for

    async def handle(self, message: Incoming) -> None:
        """Raises only where nothing can be stored, so that the message must be tried again."""
        if not (person := self.roster.requester(message.place, message.sender)):
            return
        place = self.roster.original(message.place)
        thread = self.hub.threads.current(place, scope_of(place, person))
        if key_of(message) in thread.state.keys:
            return
        person = await self.named(message.place, message.sender, person)
        spoken = language_of(message.text) or thread.state.language or message.sender.language
        context = replace(
            thread.context(person), language=self.language or spoken or thread.language
        )
        await self._guarded(thread, context, message, self._sort(thread, context, message))

    async def named(self, place: Place, sender: Sender, person: Requester) -> Requester:
        if not sender.name:
            with suppress(Problem, RetryLater, TimeoutError):
                async with asyncio.timeout(1.5):  # a press must be acknowledged within seconds
                    name = await self.platforms[place.channel].name_of(place, sender.id)
                return person.model_copy(update={"name": name or person.name})
        return person

    async def _sort(self, thread: Thread, context: Context, message: Incoming) -> None:
        person, key = context.requester, key_of(message)
        bare = not (message.attachments or (message.excerpts and not message.quotes))
        if not message.addressed:
            await self.hub.submit(thread, _overheard(message, person))
        elif bare and thread.state.turn and typed.is_stop(message.text):
            await self.hub.submit(thread, Interrupt(by=person, key=key))
        elif self._too_fast(person, message):
            minute = int(message.sent_at.timestamp() // 60)  # one notice a minute is enough
            post = Post(
                content=Plain(text=TOO_FAST.format(limit=self.per_minute)[context.language])
            )
            notice = Publish(posts=(post,), key=f"fast:{person.id}:{minute}", reply_to=message.ref)
            await self.hub.submit(thread, notice)
        elif not bare or not (
            await self._command(thread, context, message)
            or await self._answer(thread, person, message)
        ):
            await self._forward(thread, context, message)

    async def _command(self, thread: Thread, context: Context, message: Incoming) -> bool:
        if not (found := typed.command(message.text)):
            return False
        name, arguments = found
        command = next((c for c in self.commands(context) if c.name == name), None)
        if not command and arguments:  # "/tmp is full"
            return False
        if not command:
            raise Problem(UNKNOWN.format(name=name))
        if command.who != "anyone" and context.requester.role != "owner":
            raise Problem(FOR_OWNER.format(name=name))
        if command.who == "private" and context.scope != OWNER_SCOPE:
            raise Problem(IN_PRIVATE.format(name=name))

        async def run() -> None:
            reply = await command.run(context, arguments)
            if isinstance(reply, Message):
                own = {"key": key_of(message), "ref": message.ref, "language": context.language}
                await self.hub.submit(thread, reply.model_copy(update=own))
            elif reply:
                await self._reply(thread, context, message, reply)

        if command.slow:
            self._set_aside(self._guarded(thread, context, message, run()))
        else:
            await run()
        return True

    async def _answer(self, thread: Thread, person: Requester, message: Incoming) -> bool:
        if person.role == "member" or not (given := typed.answer(message.text)):
            return False
        choice, reason = given
        asks = answers.open_asks(self.hub.threads, thread.place, person)
        aside = self.roster.last_aside(thread.place)
        if not (ask := answers.meant_by(message, thread, asks, choice == "deny", aside)):
            return False
        press = Press(card=ask.card, button=choice, by=person, reason=reason, key=key_of(message))
        await self.hub.submit(ask.thread, press)
        return True

    async def _forward(self, thread: Thread, context: Context, message: Incoming) -> None:
        platform, trouble = self.platforms[message.place.channel], ""
        try:
            whole = await patiently(lambda: platform.complete(message))
        except (Problem, RetryLater) as error:
            whole, trouble = message, f"\n[What it quotes or links could not be read: {error}]"
        if whole.title != message.title:
            self.roster.rename(thread.place, whole.title)
        words, attached, images = await self.unpacker.unpack(platform, whole, thread.workspace)
        op = Message(
            key=key_of(message),
            by=context.requester,
            words=words,
            attached=attached + trouble,
            images=images,
            sent_at=message.sent_at,
            ref=message.ref,
            language=context.language,
        )
        queued = bool(thread.task and thread.state.turn and not thread.state.turn.ending)
        await self.hub.submit(thread, op)
        if queued:
            self._set_aside(_acknowledge(platform, message))

    async def _guarded(
        self, thread: Thread, context: Context, message: Incoming, work: Awaitable[None]
    ) -> None:
        """Whatever goes wrong, the sender hears of it."""
        try:
            await work
        except Problem as problem:
            await self._reply(thread, context, message, problem.words)
        except Exception as error:
            if is_full(error):
                raise
            log.exception("a message failed")
            await self._reply(thread, context, message, BUG)

    async def _reply(
        self, thread: Thread, context: Context, message: Incoming, reply: Words | str | Content
    ) -> None:
        if isinstance(reply, Words):
            reply = reply[context.language]
        post = Post(content=Plain(text=reply) if isinstance(reply, str) else reply)
        await self.hub.submit(
            thread, Publish(posts=(post,), key=key_of(message), reply_to=message.ref)
        )

    def _too_fast(self, person: Requester, message: Incoming) -> bool:
        """By the time of sending, so that a backlog after downtime is not taken for a flood."""
        if person.role == "owner":
            return False
        times, sent = self._recent[person.id], message.sent_at.timestamp()
        while times and times[0] <= sent - 60:
            times.popleft()
        if len(times) >= self.per_minute:
            return True
        times.append(sent)
        return False

    def _set_aside(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self.aside.add(task)
        task.add_done_callback(self.aside.discard)


def _overheard(message: Incoming, person: Requester) -> Message:
    """Not said to the bot, so it is context and never an instruction."""
    parts = [message.text, *(f"[{a.kind}: {a.name}]" for a in message.attachments)]
    text = " ".join([*parts, *(excerpt.text for excerpt in message.excerpts)]).strip()
    return Message(
        key=key_of(message),
        by=person,
        attached=fence("overheard", text[:OVERHEARD_CHARS]),
        sent_at=message.sent_at,
        ref=message.ref,
        wakes=False,
    )


async def _acknowledge(platform: Platform, message: Incoming) -> None:
    with suppress(Problem, RetryLater):
        await platform.acknowledge(message)
