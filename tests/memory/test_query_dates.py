from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory.dates import day_terms, find_dates
from memory.terms import fold

TODAY = date(2026, 3, 11)  # a Wednesday


def spans(text):
    found = find_dates(fold(text), TODAY, [2026])[0]
    return " ".join(f"{a:%y%m%d}" + (f"-{b:%y%m%d}" if a != b else "") for a, b in found)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ("yesterday|昨天|昨晚|1 day ago|周二|on Tuesday|last Tuesday", "260310"),
        ("前天|two days ago|两天前|the day before yesterday", "260309"),
        ("last week|上周|上个星期", "260302-260308"),
        ("上周三|last Wednesday", "260304"),
        ("last month|上个月|in February|二月份|2026-02|Feb 2026", "260201-260228"),
        ("去年|last year|in 2025|2025年", "250101-251231"),
        ("去年十二月底|late December 2025", "251221-251231"),
        ("最近三天|past 3 days", "260308-260311"),
        ("3月1日到3月5日|March 1 to March 5|３月１号～３月５号", "260301-260305"),
        ("last week, as said on 6 November, 2023", "231106"),
        ("you may march on|13月|2月30日|三个月|version 1.2.3|port 2025|目前年薪", ""),
    ],
)
def test_dates_are_read_in_both_languages(texts, expected):
    assert {text: spans(text) for text in texts.split("|")} == dict.fromkeys(
        texts.split("|"), expected
    )


@given(st.dates(date(1990, 1, 1), date(2068, 1, 1)))
def test_every_spelling_of_a_day_is_that_day(day):
    y, m, d = day.year, day.month, day.day
    for text in (
        f"{day}",
        f"{y}/{m}/{d}",
        f"{y}年{m}月{d}日",
        f"{day:%B} {d}, {y}",
        f"{d} {day:%b %Y}",
    ):
        assert spans(f"see {text}?") == f"{day:%y%m%d}"
        assert day_terms(fold(text)) == [f"0d{day:%m%d}"]


@given(st.text("0129年月日号上下周前天一十两到- maydgo"))
def test_spans_run_forwards_and_the_text_keeps_its_length(text):
    found, rest = find_dates(text, TODAY, [2024, 2025])
    assert all(first <= last for first, last in found) and len(rest) == len(text)
    day_terms(text)
