import asyncio
import random
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brain.clock import Clock
from brain.schedule import read_schedule
from brain.values import now
from brain.words import Problem, Words

SHANGHAI, NEW_YORK = ZoneInfo("Asia/Shanghai"), ZoneInfo("America/New_York")


def local(text, zone=SHANGHAI):
    return datetime.fromisoformat(text).replace(tzinfo=zone).astimezone(UTC)


def runs(text, start, count, zone=SHANGHAI, workdays=False):
    since = moment = local(start, zone)
    schedule, found = read_schedule(text, zone, since, workdays), []
    while len(found) < count and (moment := schedule.after(moment, zone, since)):
        found.append(f"{moment.astimezone(zone):%m-%d %H:%M}")
    return found


class Rig:
    """A clock whose time the test moves."""

    def __init__(self, folder, start, zone=SHANGHAI):
        self.folder, self.zone, self.time = folder, zone, local(start, zone)
        self.calls, self.warnings = [], []
        self.restart()

    def restart(self):
        self.clock = Clock(self.folder / "c.db", self.zone, self.warnings.append, lambda: self.time)
        self.clock.handlers["job"] = self.handle

    async def handle(self, due):
        self.calls.append((due.entry.name, due.at, due.late))

    def add(self, name, text, workdays=False):
        return self.clock.set("job", name, read_schedule(text, self.zone, self.time, workdays))

    async def tick(self, time=None):
        self.time = local(time, self.zone) if time else self.time
        wake = self.clock.tick()
        while self.clock.running:
            await asyncio.gather(*self.clock.running.values())
            wake = self.clock.tick()
        return wake


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 9 * * 1", ["03-09 09:00", "03-16 09:00"]),
        ("0 9 * * 7", ["03-08 09:00", "03-15 09:00"]),
        ("0 9 10 * FRI", ["03-06 09:00", "03-10 09:00"]),
        ("０　９ ＊ ＊ ＊", ["03-05 09:00", "03-06 09:00"]),
        ("@daily", ["03-05 00:00", "03-06 00:00"]),
        ("Every 1h 30 minutes", ["03-04 13:30", "03-04 15:00"]),
        ("in 20min", ["03-04 12:20"]),
        ("2026/3/5 9：00", ["03-05 09:00"]),
        ("2026年3月5日 9:00", ["03-05 09:00"]),
        ("2026-03-05T01:00:00Z", ["03-05 09:00"]),
        ("2020-01-01 09:00", []),
    ],
)
def test_s1_schedules_mean_what_cron_and_people_mean_in_the_owners_zone(text, expected):
    assert runs(text, "2026-03-04 12:00", 2) == expected


@pytest.mark.parametrize(
    "text",
    ["", "daily", "0 9 30 2 *", "* * * * * *", "every 0m", "every 2 months", "3/5/2026 9:00"],
)
def test_what_is_no_schedule_is_refused_with_examples(text):
    with pytest.raises(Problem, match="every 10m"):
        read_schedule(text, SHANGHAI, now())


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(["every", "in", "*", "*/7", "0", "31", "9d", "L", "1-5", "5#2", "²"])
    ).map(" ".join)
    | st.text(max_size=20)
    | st.from_regex(r"\d{4}-\d\d?-\d\d? \d\d:\d\d", fullmatch=True)
)
def test_any_text_is_refused_or_gives_a_later_time(text):
    moment = local("2026-11-01 01:30", NEW_YORK) + timedelta(hours=1)  # the repeated hour
    with suppress(Problem):
        found = read_schedule(text, NEW_YORK, moment).after(moment, NEW_YORK, moment)
        assert found is None or found > moment


def test_a_skipped_or_repeated_hour_runs_once():
    assert runs("30 2 * * *", "2026-03-07 12:00", 2, NEW_YORK) == ["03-08 03:00", "03-09 02:30"]
    assert runs("30 1 * * *", "2026-10-31 12:00", 2, NEW_YORK) == ["11-01 01:30", "11-02 01:30"]
    assert runs("every 1d", "2026-03-07 02:30", 2, NEW_YORK) == ["03-08 03:30", "03-09 02:30"]


@pytest.mark.parametrize("text", ["0 9 * * 1-5", "0 9 * * *", "every 1d"])
def test_s6_working_days_skip_the_holiday_and_keep_the_make_up_saturday(text):
    days = [run[:5] for run in runs(text, "2026-09-29 09:00", 5, workdays=True)]
    assert days == ["09-30", "10-08", "10-09", "10-10", "10-12"]
    assert runs(text, "2027-01-29 09:00", 2, workdays=True) == ["01-31 09:00", "02-01 09:00"]


async def test_s6_a_year_missing_from_the_calendar_is_told_once(tmp_path):
    rig = Rig(tmp_path, "2060-01-02 08:00")  # a Friday
    rig.add("standup", "0 9 * * *", workdays=True)
    assert await rig.tick("2060-01-02 09:00") == local("2060-01-05 09:00")
    await rig.tick("2060-01-05 09:00")
    assert len(rig.calls) == 2
    assert ["2060" in words.en for words in rig.warnings] == [True]


async def test_s2_downtime_is_caught_up_once_and_marked_late(tmp_path):
    rig = Rig(tmp_path, "2026-03-04 08:00")
    rig.add("hourly", "0 * * * *")
    rig.add("once", "2026-03-05 10:00")
    rig.restart()
    rig.time = local("2026-03-09 12:30")
    rig.add("hourly", "0 * * * *")  # as a feature does at each start
    assert await rig.tick() == local("2026-03-09 13:00")
    assert rig.calls == [
        ("hourly", local("2026-03-04 09:00"), True),
        ("once", local("2026-03-05 10:00"), True),
    ]
    assert [entry.name for entry in rig.clock.entries("job")] == ["hourly"]


async def test_skipped_runs_are_not_caught_up(tmp_path):
    rig = Rig(tmp_path, "2026-03-04 08:00")
    rig.add("hourly", "0 * * * *")
    rig.add("once", "in 1h")
    rig.time = local("2026-03-09 12:30")
    for entry in rig.clock.overdue():
        rig.clock.skip(entry)
    assert await rig.tick() == local("2026-03-09 13:00")
    assert not rig.calls and not rig.clock.get("job", "once")


async def test_a_run_never_overlaps_itself_and_comes_again_after_a_crash(tmp_path):
    rig, started = Rig(tmp_path, "2026-03-04 08:00"), []

    async def hang(due):
        started.append(due.at)
        await asyncio.Event().wait()

    rig.clock.handlers["job"] = hang
    rig.add("slow", "every 1m")
    for _ in range(3):
        rig.time += timedelta(minutes=1)
        rig.clock.tick()
        await asyncio.sleep(0)
    assert started == [local("2026-03-04 08:01")]
    rig.clock.running["job", "slow"].cancel()
    rig.restart()
    await rig.tick()
    assert [at for _, at, _ in rig.calls] == [*started, local("2026-03-04 08:02")]


async def test_s4_a_failed_run_is_recorded_and_told(tmp_path):
    async def fail(_):
        raise Problem(Words("no luck", "不行"))

    rig = Rig(tmp_path, "2026-03-04 08:00")
    rig.clock.handlers["job"] = fail
    rig.add("once", "in 1m")
    assert await rig.tick("2026-03-04 08:01") is None
    assert rig.clock.get("job", "once").error == "no luck"
    assert ["no luck" in words.en for words in rig.warnings] == [True]


async def test_a_pause_skips_repeats_but_keeps_a_one_off(tmp_path):
    rig = Rig(tmp_path, "2026-03-04 08:00")
    for name, text in {"daily": "0 9 * * *", "once": "in 1h"}.items():
        rig.add(name, text)
        rig.clock.pause("job", name)
    assert await rig.tick("2026-03-06 12:00") is None
    for name in "daily", "once":
        rig.clock.pause("job", name, False)
    assert await rig.tick() == local("2026-03-07 09:00")
    assert rig.calls == [("once", local("2026-03-04 09:00"), True)]


async def test_a_serving_clock_follows_a_new_zone_and_another_process(tmp_path):
    path, rung = tmp_path / "c.db", asyncio.Queue()
    other, clock = Clock(path, NEW_YORK, print), Clock(path, SHANGHAI, print)
    other.set("job", "nine", read_schedule("0 9 1 1 *", NEW_YORK, now()))
    clock.handlers["job"] = rung.put
    serving = asyncio.create_task(clock.serve())
    await asyncio.sleep(0)
    assert clock.get("job", "nine").next.astimezone(SHANGHAI).hour == 9
    entry = other.set("job", "soon", read_schedule("in 3s", NEW_YORK, now()))
    assert (await asyncio.wait_for(rung.get(), 30)).at == entry.next <= now()
    serving.cancel()


async def test_a_year_of_100_jobs_across_dst_and_restarts_misses_and_repeats_nothing(tmp_path):
    """What is expected comes from walking the calendar, with neither cronsim nor `after`."""
    rig, chance = Rig(tmp_path, "2026-01-01 00:00", NEW_YORK), random.Random(6)
    start, end = rig.time, local("2027-01-01 00:00", NEW_YORK)
    days = [datetime(2026, 1, 1, tzinfo=NEW_YORK) + timedelta(days=n) for n in range(365)]
    expected = {}
    for number in range(100):
        hour, minute = chance.choice([1, 2, 3, 9, 23]), chance.choice([0, 30])
        times = [day.replace(hour=hour, minute=minute) for day in days]
        skipped = datetime(2026, 3, 8, 2, minute, tzinfo=NEW_YORK)
        times = [t.replace(hour=3, minute=0) if t == skipped else t for t in times]
        n = chance.choice([0, 1, 8, chance.randrange(28)])
        if number < 6:
            text = f"{minute} {hour} * * *"
        elif number < 50:
            text = f"{minute} {hour} * * {n % 7}"
            times = [t for t in times if t.isoweekday() % 7 == n % 7]
        elif number < 75:
            text, times = f"{minute} {hour} {n + 1} * *", [t for t in times if t.day == n + 1]
        elif number < 90:
            text = f"every {number}h"
            times = [start + timedelta(hours=h) for h in range(number, 8760, number)]
        else:
            times = [chance.choice(times)]
            text = f"{times[0]:%Y-%m-%d %H:%M}"
        rig.add(str(number), text)
        expected[str(number)] = [time.astimezone(UTC) for time in times]
    restarts = 0
    while (wake := await rig.tick()) < end:
        rig.time = wake
        if chance.random() < 0.05:  # down over the due time, for less than any job's period
            rig.time += timedelta(minutes=chance.randrange(600))
            rig.restart()
            restarts += 1
    fired = defaultdict(list)
    for name, at, _ in rig.calls:
        fired[name] += [at] * (at < end)
    assert fired == expected
    assert restarts > 30 and any(late for *_, late in rig.calls)
