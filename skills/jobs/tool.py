"""The `schedule` tool and `/jobs`. Code posts each confirmation, so that it can be believed."""

import asyncio
import re
from collections.abc import Callable, Mapping
from typing import Literal, cast, get_args

from pydantic import Field

from approvals.shell_ruling import since_denial
from brain.commands import Command
from brain.context import Context
from brain.events import ModelReplied, Posted, Signal
from brain.gate import Touch
from brain.people import OWNER_DM, OWNER_SCOPE, TERMINAL, Place, scope_of
from brain.posts import Plain, Post
from brain.schedule import Schedule, read_schedule
from brain.thread import Thread
from brain.threads import Threads
from brain.tools import Result, Tool, ToolSource
from brain.values import Frozen, id_from
from brain.words import Problem, Words
from skills.jobs.book import KIND, Book, Change, Job
from skills.sharing import group_named

NAME = "schedule"

HELP = Words("List, pause, resume or delete scheduled jobs", "查看、暂停、恢复或删除定时任务")
USAGE = Words(
    "Write /jobs, or /jobs pause|resume|delete ID.",
    "请写 /jobs，或 /jobs pause|resume|delete 编号。",
)
NOT_SET = Words(
    "No reminder was set just now. /jobs lists those that exist.",
    "刚才没有设置任何提醒。已有的提醒可用 /jobs 查看。",
)
VERBS = {"暂停": "pause", "恢复": "resume", "删除": "delete"}

_PROMISE = (
    r"(?i)\bI(?:['’]ll| will) remind you|\breminder(?:['’]s| is| has been)? (?:set|scheduled)\b"
    r"|\bI(?:['’]ve| have)? (?:set|scheduled|created|added) (?:up )?(?:a|the|your)\b.{0,20}reminder"
    r"|已.{0,20}(?:设置|设好|设定|创建|安排).{0,20}提醒|提醒已经?(?:设|创建|安排)"
    r"|(?:我会|我将|到时)[^。！？\n]{0,20}提醒[你您](?![^。！\n]*[吗？])"
)


class Scheduling(Frozen):
    """The only way to set a reminder or do something later or regularly; also lists, pauses and
    deletes such jobs. The person is shown a confirmation with the next run, so do not repeat it.
    """

    action: Literal["create", "list", "pause", "resume", "delete"] = "create"
    when: str = Field(
        "",
        description="In the person's time zone: '2030-01-31 09:00', 'in 20m', 'every 2h' or "
        "five-field cron",
    )
    reminder: str = Field("", max_length=2000, description="Text to send then, word for word")
    task: str = Field(
        "",
        max_length=4000,
        description="Instead of a reminder: work for an agent, which will not see this chat",
    )
    workdays: bool = Field(False, description="Only on China's official working days (工作日)")
    to: str = Field("", description="Owner only: a group's name, or 'owner'. Default: this chat")
    id: str = Field("", description="The job to pause, resume or delete")


def schedule_tools(
    book: Book, threads: Threads, groups: Callable[[], Mapping[Place, str]]
) -> ToolSource:
    def draft(call: Scheduling, context: Context) -> tuple[Schedule, Job]:
        if bool(call.reminder.strip()) == bool(call.task.strip()):
            raise ValueError("Give either `reminder` or `task`.")
        person, to, name = context.requester, context.place, ""
        if call.to and person.role != "owner":
            raise ValueError("Only the owner can name a chat. Leave `to` out.")
        if call.to.strip().lower() == OWNER_DM.chat:
            to, name = OWNER_DM, OWNER_DM.chat
        elif call.to and call.to != to.chat:
            if context.scope != OWNER_SCOPE:  # the names of other groups are not for this one
                raise ValueError("Another group can be named only in the owner's direct chat.")
            to, name = group_named(call.to, groups())
        elif to == TERMINAL:
            to = OWNER_DM
        scope = scope_of(to, person) if name else context.scope
        job = Job(
            kind="task" if call.task.strip() else "reminder",
            text=call.task.strip() or call.reminder.strip(),
            by=person,
            made_at=context.place,
            made_in=context.scope,
            to=to,
            scope=scope,
            to_name="" if scope == context.scope else name,
            language=context.language,
        )
        return read_schedule(call.when, book.clock.zone, book.clock.now(), call.workdays), job

    def touches(call: Scheduling, context: Context) -> list[Touch]:
        if call.action != "create":
            target = call.id and book.find(call.id, context).name
            reads = call.action == "list"
            return [
                Touch(permission=f"job.{call.action}", target=target, reads=reads, routine=True)
            ]
        schedule, job = draft(call, context)
        if not book.clock.get(KIND, _id(context)):
            book.admit(schedule, job.by)
        # Words from one scope would act in another, or be read there, so the owner sees them.
        crosses = job.scope != job.made_in
        # A job's thread knows of no denial, so it could do unasked what was just refused.
        wary = job.kind == "task" and since_denial(threads.get(context.thread).state.verdicts)
        touch = Touch(
            permission="job.create",
            target=f"{job.to_name} ({job.to.chat})" if crosses else job.to.chat,
            shown=f"{job.kind}, {call.when}\n{job.text}",
            routine=not (crosses or wary),
            personal=crosses,
        )
        return [touch]

    async def run(call: Scheduling, context: Context) -> Result:
        if call.action == "list":
            return Result(text=book.listing(context, "en"), source="jobs")
        if call.action == "create":
            text = book.add(_id(context), *draft(call, context))
        else:
            text = book.change(call.action, call.id, context, context.language)
        post = Post(content=Plain(text=text))
        return Result(text=text, source="jobs", note="The person was shown this.", posts=(post,))

    tool = Tool(NAME, Scheduling, touches, run, rare=True, repeatable=True)
    return lambda context: [tool] if in_a_chat(context) else []


def in_a_chat(context: Context) -> bool:
    """Jobs and subagents cannot schedule, or one could keep itself alive."""
    return context.agent.name == "main" and not context.agent.job


def jobs_command(book: Book) -> Command:
    async def run(context: Context, arguments: str) -> str:
        match [VERBS.get(word, word) for word in arguments.lower().split()]:
            case [] | ["list"]:
                return book.listing(context, context.language)
            case [change, id] if change in get_args(Change):
                return book.change(cast(Change, change), id, context, context.language)
        raise Problem(USAGE)

    return Command("jobs", HELP, run)


def correct_empty_promises(thread: Thread, signal: Signal) -> None:
    """A model may say that a reminder is set and call nothing. The correction is true even
    where the wording was misread.
    """
    turn = thread.state.turn
    if (
        isinstance(signal, ModelReplied)
        and turn
        and turn.ending == "done"
        and thread.state.opened.agent.name == "main"
        and not any(line.split()[0] == NAME for line in turn.activity)
        and re.search(_PROMISE, turn.text)
    ):
        correction = Posted(posts=(thread.notice(NOT_SET),))
        asyncio.get_running_loop().call_soon(thread.record, correction)


def _id(context: Context) -> str:
    return id_from(context.call)[:8]
