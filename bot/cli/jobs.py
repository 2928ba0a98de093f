"""`guanjia jobs`."""

from enum import StrEnum
from typing import Annotated, cast

import typer

from bot.cli.common import AsJson, either, language, print_json, setting_up

app = typer.Typer()


class Action(StrEnum):
    list = "list"
    pause = "pause"
    resume = "resume"
    delete = "delete"


@app.command(
    help=either("List, pause, resume or delete scheduled jobs.", "查看、暂停、恢复或删除定时任务。")
)
def jobs(
    action: Annotated[Action, typer.Argument(case_sensitive=False)] = Action.list,
    id: Annotated[str, typer.Argument()] = "",
    as_json: AsJson = False,
) -> None:
    from brain.clock import Clock
    from skills.jobs.book import Book, Change, job_of

    home, settings = setting_up()
    book, said = Book(Clock(home / "clock.db", settings.zone, print), settings.jobs), ""
    if action is not Action.list:
        if not id:
            raise typer.BadParameter(either("Name the job.", "请给出任务编号。"), param_hint="ID")
        said = book.change(cast(Change, action.value), id, None, language(settings))
    if not as_json:
        return print(said or book.listing(None, language(settings)))
    print_json(
        [
            {"id": entry.name, "schedule": entry.schedule.text, "workdays": entry.schedule.workdays}
            | {"kind": job.kind, "text": job.text, "by": job.by.id, "to": job.to.chat}
            | entry.model_dump(mode="json", include={"next", "paused", "running", "last", "error"})
            for entry in book.entries(None)
            for job in [job_of(entry)]
        ]
    )
