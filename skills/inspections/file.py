"""Reads `inspections/NAME.md`: YAML frontmatter for code, then Markdown for a model."""

import re
from collections import Counter
from datetime import UTC, time
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from approvals.names import address
from brain.checking import check
from brain.clock import Clock, Entry
from brain.frontmatter import split_frontmatter
from brain.people import OWNER_DM
from brain.schedule import Schedule, read_schedule
from brain.values import Section, now
from brain.words import Problem, Words
from skills.inspections.checks import ONE_OR_MORE, Check, Text, Url
from skills.inspections.folder import DIGEST, RUN, inspection_files
from skills.library.pages import MAX_BYTES, TOO_LARGE, read_page

EXAMPLES = Path(__file__).with_name("examples")

NO_SUCH = Words(
    "There is no inspection {name!r} in {folder}. There are: {known}",
    "{folder} 里没有名为 {name!r} 的巡检。现有：{known}",
)


def _repeating(text: str) -> str:
    try:
        if text and read_schedule(text, UTC, now()).at:
            raise ValueError("an inspection repeats: write cron, or 'every 10m'")
    except Problem as problem:
        raise ValueError(problem) from None
    return text


def _destination(text: str) -> str:
    if text.lower() == OWNER_DM.chat:
        return OWNER_DM.chat
    if not (chat := address(text)).startswith(("telegram:", "feishu:")):
        raise ValueError("an address begins with telegram: or feishu:")
    return chat


def _hours(value: object) -> object:
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"(\d\d?)[:：](\d\d) *[-–—~～] *(\d\d?)[:：](\d\d)", value)
    if not found:
        raise ValueError("write it like 22:00-08:00")
    hour, minute, end_hour, end_minute = map(int, found.groups())
    return time(hour, minute), time(0 if end_hour == 24 else end_hour, end_minute)


class Plan(Section):
    """The frontmatter."""

    version: int = Field(1, ge=1, le=1)
    schedule: Annotated[Text, AfterValidator(_repeating)]
    workdays: bool = False
    digest: Annotated[str, AfterValidator(_repeating)] = ""  # a full report, changed or not
    to: Annotated[str, AfterValidator(_destination)] = OWNER_DM.chat
    quiet_hours: Annotated[tuple[time, time] | None, BeforeValidator(_hours)] = None
    heartbeat: Url = ""
    diagnostics: Annotated[tuple[Text, ...], ONE_OR_MORE] = ()
    checks: list[Annotated[Check, Field(discriminator="kind")]] = Field(
        min_length=1, max_length=200
    )

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        [(title, count)] = Counter(check.title for check in self.checks).most_common(1)
        if count > 1:
            raise ValueError(f"two checks are called {title!r}; give each a name of its own")
        return self


class Inspection(Plan):
    name: str
    instructions: str


def load_inspection(home: Path, name: str) -> Inspection:
    """Raises Problem."""
    if not (path := (files := inspection_files(home)).get(name)):
        known = ", ".join(files) or "-"
        raise Problem(NO_SUCH.format(name=name, folder=home / "inspections", known=known))
    return parse_inspection(name, read_page(path), path)


def parse_inspection(name: str, text: str, source: object) -> Inspection:
    """`source` is how errors name the text. Raises Problem."""
    if len(text) > MAX_BYTES:
        raise Problem(TOO_LARGE.format(path=source))
    fields, body = split_frontmatter(text, source, any_case=("kind", "severity"))
    plan = check(Plan, fields, source)
    return Inspection.model_construct(**dict(plan), name=name, instructions=body)


def schedule_on(clock: Clock, inspection: Inspection) -> Entry:
    """A new interval starts with a run, so that the owner need not wait to see it work."""

    def read(text: str) -> Schedule:
        return read_schedule(text, clock.zone, clock.now(), inspection.workdays)

    if inspection.digest:
        clock.set(DIGEST, inspection.name, read(inspection.digest))
    else:
        clock.remove(DIGEST, inspection.name)
    schedule = read(inspection.schedule)
    at_once = bool(schedule.every and not schedule.workdays)
    return clock.set(RUN, inspection.name, schedule, at_once=at_once)
