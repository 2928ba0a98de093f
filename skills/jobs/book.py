"""The jobs that people have made: who may see and change each, and how it reads."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from brain.clock import Clock, Entry
from brain.context import Context
from brain.people import Place, Requester, Scope
from brain.schedule import Schedule, shown
from brain.values import Frozen
from brain.words import Language, Problem, Words
from skills.jobs.settings import JobSettings

KIND = "job"
SHORTEST = timedelta(minutes=1)

Change = Literal["pause", "resume", "delete"]

NO_SUCH = Words("There is no job {id!r} of yours here.", "这里没有你的任务 {id!r}。")
NONE = Words("Nothing is scheduled.", "没有定时任务。")
PAST = Words("{when} never comes: it is now {now}.", "{when} 不会再到来：现在是 {now}。")
TOO_OFTEN = Words("A job can run once a minute at most.", "任务最多每分钟运行一次。")
TOO_MANY = Words(
    "One person can have {limit} jobs. Delete one first; /jobs lists them.",
    "每人最多 {limit} 个任务，请先删除一个；用 /jobs 查看。",
)
DONE: dict[Change | Literal["create"], Words] = {
    "create": Words("Scheduled.", "已安排。"),
    "pause": Words("Paused.", "已暂停。"),
    "resume": Words("Resumed.", "已恢复。"),
    "delete": Words("Deleted job {id}: {text}", "已删除任务 {id}：{text}"),
}
KINDS = {"reminder": Words("Reminder", "提醒"), "task": Words("Task", "任务")}
NEXT = Words("Next run: {when} ({zone})", "下次运行：{when}（{zone}）")
PAUSED = Words("Paused", "已暂停")
RUNNING = Words("The run due {when} has not finished", "{when} 的那次运行尚未结束")
FAILED = Words("The last run failed: {why}", "上次运行失败：{why}")
WORKDAYS = Words("China's working days", "法定工作日")


class Job(Frozen):
    kind: Literal["reminder", "task"]
    text: str
    by: Requester
    made_at: Place
    made_in: Scope
    to: Place
    scope: Scope  # of `to`
    to_name: str = ""  # where that is another chat
    language: Language
    deleted: bool = False  # it stays on the clock until its run has been stopped

    def open_to(self, context: Context | None) -> bool:
        if self.deleted or not context:
            return not self.deleted
        person = context.requester
        mine = person.role == "owner" or person.id == self.by.id
        return mine and context.scope in (self.scope, self.made_in)


def job_of(entry: Entry) -> Job:
    return Job.model_validate(entry.data)


@dataclass(frozen=True)
class Book:
    """Without a context, it answers to the owner at the command line."""

    clock: Clock
    settings: JobSettings

    def entries(self, context: Context | None) -> list[Entry]:
        return [e for e in self.clock.entries(KIND) if job_of(e).open_to(context)]

    def find(self, id: str, context: Context | None) -> Entry:
        entry = self.clock.get(KIND, id.strip().lower())
        if not entry or not job_of(entry).open_to(context):
            raise Problem(NO_SUCH.format(id=id[:40]))
        return entry

    def admit(self, schedule: Schedule, by: Requester) -> None:
        """Raises Problem where this person cannot add such a job now."""
        now, zone = self.clock.now(), self.clock.zone
        if schedule.every and schedule.every < SHORTEST:
            raise Problem(TOO_OFTEN)
        if not schedule.after(now, zone, now):
            raise Problem(PAST.format(when=schedule.text, now=shown(now, zone)))
        limit = self.settings.per_owner if by.role == "owner" else self.settings.per_member
        if sum(job_of(e).by.identity == by.identity for e in self.entries(None)) >= limit:
            raise Problem(TOO_MANY.format(limit=limit))

    def add(self, id: str, schedule: Schedule, job: Job) -> str:
        """Returns the confirmation. Adding the same id again changes nothing."""
        if not (entry := self.clock.get(KIND, id)):
            self.admit(schedule, job.by)
            entry = self.clock.set(KIND, id, schedule, job.model_dump(mode="json"))
        return f"{DONE['create'][job.language]} {self.describe(entry, job.language)}"

    def change(self, change: Change, id: str, context: Context | None, language: Language) -> str:
        entry = self.find(id, context)
        id = entry.name
        done = DONE[change].format(id=id, text=job_of(entry).text[:200])[language]
        if change != "delete":
            entry = self.clock.pause(KIND, id, change == "pause") or entry
            return f"{done} {self.describe(entry, language, 200)}"
        if entry.running:
            self.clock.set(KIND, id, entry.schedule, entry.data | {"deleted": True})
        else:
            self.clock.remove(KIND, id)
        return done

    def listing(self, context: Context | None, language: Language) -> str:
        lines = (self.describe(entry, language, 200) for entry in self.entries(context))
        return "\n\n".join(lines) or NONE[language]

    def describe(self, entry: Entry, language: Language, chars: int | None = None) -> str:
        job, schedule, zone = job_of(entry), entry.schedule, self.clock.zone
        head = [
            f"{KINDS[job.kind][language]} {entry.name}",
            "" if schedule.at else schedule.text,
            WORKDAYS[language] if schedule.workdays else "",
            job.by.name if job.made_at.group or job.by.role != "owner" else "",
            job.to_name and f"→ {job.to_name}",
        ]
        notes = [
            entry.next and NEXT.format(when=shown(entry.next, zone), zone=zone),
            entry.next and schedule.caveat(entry.next, zone),
            PAUSED if entry.paused else None,
            entry.running and RUNNING.format(when=shown(entry.running, zone)),
            FAILED.format(why=entry.error) if entry.error else None,
        ]
        lines = [" · ".join(filter(None, head)), *(note[language] for note in notes if note)]
        return "\n".join([*lines, job.text[:chars]])
