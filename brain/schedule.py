"""When something runs: once, at an interval, or by cron. Pure; every time returned is in UTC."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from itertools import count

from brain.values import Frozen
from brain.words import Problem, Words

DAY = timedelta(days=1)
HORIZON = 50 * 366 * DAY
UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}

UNREADABLE = Words(
    "{text!r} is not a schedule ({why}). Write cron such as '0 9 * * 1-5', 'every 10m', "
    "'in 2h' or '2030-01-31 09:00'.",
    "{text!r} 不是有效的时间安排（{why}）。请写成 cron（如 '0 9 * * 1-5'）、'every 10m'、"
    "'in 2h' 或 '2030-01-31 09:00'。",
)
NO_CALENDAR = Words(
    "China's working days for {year} are not in the installed calendar, so Monday to Friday "
    "stand in. Upgrade the holidays package.",
    "已安装的日历里没有 {year} 年的法定工作日，暂按周一至周五执行。请升级 holidays 包。",
)

_PART = r" ?(\d{1,9}) ?(s(?:ec(?:ond)?)?|m(?:in(?:ute)?)?|h(?:r|our)?|d(?:ay)?|w(?:eek)?)s?"
_DATE = r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?[ t]?(\d\d?)(:\d\d.*)"


class Schedule(Frozen):
    """Made by `read_schedule`. Exactly one of `at`, `every` and `cron` is set."""

    text: str  # to show to people
    at: datetime | None = None
    every: timedelta | None = None
    cron: str = ""
    workdays: bool = False  # only on China's official working days

    def after(self, moment: datetime, zone: tzinfo, since: datetime) -> datetime | None:
        """The first run later than `moment`. Intervals count from `since`."""
        moment = moment.astimezone(UTC)  # times in one zone would compare by the wall clock
        start = moment
        while start - moment < HORIZON:
            times = (found.astimezone(UTC) for found in self._times(start, zone, since))
            if not (found := next((t for t in times if t > start), None)):
                break
            day = found.astimezone(zone).date()
            if not self.workdays or is_workday(day):
                return found
            start = max(found, datetime.combine(day, time.max, zone).astimezone(UTC))
        return None

    def caveat(self, run: datetime, zone: tzinfo) -> Words | None:
        year = run.astimezone(zone).year
        return NO_CALENDAR.format(year=year) if self.workdays and not _exceptions(year) else None

    def _times(self, start: datetime, zone: tzinfo, since: datetime) -> Iterator[datetime]:
        if self.at:
            return iter([self.at])
        if every := self.every:  # whole days keep their hour when the clocks change
            origin = since.astimezone(UTC if every % DAY else zone)
            return (origin + every * n for n in count(max(1, (start - since) // every)))
        from cronsim import CronSim

        return CronSim(self.cron, start.astimezone(zone))


def read_schedule(text: str, zone: tzinfo, now: datetime, workdays: bool = False) -> Schedule:
    """Raises Problem. A one-off may lie in the past."""
    from cronsim import CronSim, CronSimError

    clean = " ".join(unicodedata.normalize("NFKC", text[:500]).lower().split())
    try:
        if found := re.fullmatch(rf"(every|in)((?:{_PART})+)", clean):
            parts = re.findall(_PART, found[2])
            span = sum((timedelta(**{UNITS[u[0]]: int(n)}) for n, u in parts), timedelta())
            if not timedelta() < span < HORIZON:
                raise ValueError("from 1 second to 50 years")
            if found[1] == "every":
                return Schedule(text=clean, every=span, workdays=workdays)
            return _once(now.astimezone(UTC) + span, zone)
        if found := re.fullmatch(_DATE, clean):
            iso = "{}-{:0>2}-{:0>2} {:0>2}{}".format(*found.groups())
            at = datetime.fromisoformat(iso.upper())
            return _once(at.replace(tzinfo=at.tzinfo or zone), zone)
        fields = NICKNAMES.get(clean, clean).split()
        if len(fields) != 5:
            raise ValueError("cron has five fields")
        if workdays and fields[4] in ("1-5", "mon-fri", "1,2,3,4,5"):
            fields[4] = "*"  # or a make-up Saturday would be skipped
        CronSim(cron := " ".join(fields), now)
        return Schedule(text=clean, cron=cron, workdays=workdays)
    except (ValueError, OverflowError, CronSimError) as error:
        raise Problem(UNREADABLE.format(text=text[:80], why=error)) from None


def is_workday(day: date) -> bool:
    return _exceptions(day.year).get(day, day.weekday() < 5)


def shown(moment: datetime, zone: tzinfo) -> Words:
    local = moment.astimezone(zone)
    weekday = "一二三四五六日"[local.weekday()]
    return Words(f"{local:%a %Y-%m-%d %H:%M}", f"{local:%Y-%m-%d} 周{weekday} {local:%H:%M}")


def _once(at: datetime, zone: tzinfo) -> Schedule:
    at = at.astimezone(UTC)
    return Schedule(text=f"{at.astimezone(zone):%Y-%m-%d %H:%M}", at=at)


@cache
def _exceptions(year: int) -> dict[date, bool]:
    """Holidays and make-up days, or none for a year whose arrangement is not announced."""
    import holidays

    days = holidays.country_holidays("CN", years=[year, year + 1])  # New Year's may fall before it
    worked = {day: True for day in days.weekend_workdays if day.year == year}
    return worked and dict.fromkeys(days, False) | worked
