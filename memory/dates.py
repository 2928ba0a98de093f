"""Finds the days that a folded text names, in English or Chinese."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple


class Span(NamedTuple):
    first: date
    last: date


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_PARTS = {
    **dict.fromkeys(("上旬", "初", "early", "beginning of", "start of"), (1, 10)),
    **dict.fromkeys(("中旬", "mid", "middle of"), (11, 20)),
    **dict.fromkeys(("下旬", "底", "末", "late", "end of", "last week of"), (21, 31)),
    "first week of": (1, 7),
}
_DAYS = {"大前天": -3, "前天": -2, "昨天": -1, "昨晚": -1, "昨日": -1, "今天": 0, "今晚": 0}
_DAYS |= {"今日": 0, "今早": 0, "day before yesterday": -2, "yesterday": -1, "last night": -1}
_DAYS |= {"today": 0, "tonight": 0, "this morning": 0}
_SHIFTS = {"上上": -2, "前": -2, "上": -1, "去": -1, "last": -1, "下": 1, "明": 1, "next": 1}
_UNITS = {"天": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}
_LENGTHS = {"day": 1, "week": 7, "month": 30, "year": 365}
_COUNTS = ("a", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")

_NUMBER = r"(?:\d{1,3}|[一二两三四五六七八九十]{1,3})"
_COUNT = rf"(?P<count>{_NUMBER}|\b(?:{'|'.join(_COUNTS)}))"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_PART = rf"(?P<part>{'|'.join(_PARTS)})"
_IN_MONTH = rf"份?(?: ?(?P<day>{_NUMBER})(?: ?[日号]|(?![\d个次点]))|的?{_PART})?"
_UNIT = rf"(?P<unit>{'|'.join([*_UNITS, *_LENGTHS])})s?"

_FULL_DATES = (
    rf"(?<![\d.]){_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
    rf"(?:(?:{_YEAR} ?|(?P<shift>[今去前明]))年的? ?)?(?<!\d)(?P<month>{_NUMBER}) ?月{_IN_MONTH}",
    rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
    rf"\b{_MONTH} {_DAY}(?:,? ?{_YEAR})?",
)
_ABSOLUTE = (
    *_FULL_DATES,
    rf"\b(?:{_PART}[ -])?{_MONTH},? (?:of )?{_YEAR}",
    rf"\b(?:{_PART}|in|during|since|of|last)[ -]{_MONTH}",  # a bare "may" or "march" is a verb
    rf"(?<![\d.-]){_YEAR}-(?P<month>\d\d)(?![\d-])",
    rf"(?:\b(?:in|during|of) |(?<!\d)(?=\d+ ?年)){_YEAR}(?: ?年)?",
)
_RELATIVE = (
    rf"(?P<named>{'|'.join(_DAYS)})",
    rf"{_COUNT} ?个?{_UNIT}(?: ago\b|[以之]?前)",
    rf"(?P<past>最近|过去|近|\bpast |\blast ){_COUNT} ?个?{_UNIT}",
    r"(?:(?P<shift>上上|[上下本这])个?)?(?:周|星期|礼拜)(?P<weekday>[一二三四五六日天])",
    rf"\b(?P<shift>last|this|next|on) (?P<weekday>{'|'.join(_WEEKDAYS)})\b",
    rf"(?P<shift>上上|[上下本这])个?(?P<unit>周|星期|礼拜|月)(?:(?P<day>{_NUMBER})[日号]|{_PART})?",
    r"(?<![目以之当说过])(?P<shift>[今去前明])(?P<unit>年)",
    r"\b(?P<shift>last|this|next) (?P<unit>week|month|year)(?:end)?\b",
)
_RANGE = re.compile(r"\s*(?:到|至|~|-|–|—|to|until|through)\s*")
_compiled = cache(re.compile)  # on first use: together they take a while
_MAY_HOLD_A_DATE = re.compile(r"\d|月")


def find_dates(text: str, today: date, years: Sequence[int]) -> tuple[list[Span], str]:
    """The spans named, and the text without them. A date with no year is in each of `years`.

    Beside an absolute date, "last week" counts from that date, so it is left as words.
    """
    for patterns in _ABSOLUTE, _RELATIVE:
        found: list[tuple[int, int, list[Span]]] = []
        for match in _matches(patterns, text):
            with suppress(ValueError, OverflowError):  # 13月, or 999 years ago
                parts = {name: part for name, part in match.groupdict().items() if part}
                spans = (
                    _absolute(parts, today, years)
                    if patterns is _ABSOLUTE
                    else [_relative(parts, today)]
                )
                start, end = match.span()
                if spans and not text[start:end].isspace():
                    found.append((start, end, spans))
                    text = text[:start] + " " * (end - start) + text[end:]
        if found:
            return _joined(sorted(found), text), text
    return [], text


def day_terms(text: str) -> list[str]:
    """One term for each day of the year that is written out, however it is spelled."""
    if not _MAY_HOLD_A_DATE.search(text):
        return []
    written = (match for match in _matches(_FULL_DATES, text) if match["day"])
    return [day_term(_month(match["month"]), _number(match["day"])) for match in written]


def day_term(month: int, day: int) -> str:
    return f"0d{month:02}{day:02}"


def _matches(patterns: Sequence[str], text: str) -> Iterator[re.Match[str]]:
    """Earlier patterns take their text first."""
    for pattern in patterns:
        for match in list(_compiled(pattern).finditer(text)):
            yield match
            text = text[: match.start()] + " " * len(match[0]) + text[match.end() :]


def _joined(found: list[tuple[int, int, list[Span]]], text: str) -> list[Span]:
    """Two dates with "to" between them are one span."""
    joined: list[list[Span]] = []
    previous_end = 0
    for start, end, spans in found:
        if joined and _RANGE.fullmatch(text[previous_end:start]):
            joined[-1] = [
                Span(a.first, min((b.last for b in spans if b.last >= a.first), default=a.last))
                for a in joined[-1]
            ]
        else:
            joined.append(spans)
        previous_end = end
    return [span for spans in joined for span in spans]


def _absolute(parts: dict[str, str], today: date, years: Sequence[int]) -> list[Span]:
    if "year" in parts:
        years = [int(parts["year"])]
    elif "shift" in parts:
        years = [today.year + _SHIFTS.get(parts["shift"], 0)]
    spans = []
    for year in years:
        with suppress(ValueError):  # 29 February
            month = _month(parts["month"]) if "month" in parts else None
            spans.append(_within(year, month, parts))
    return spans


def _relative(parts: dict[str, str], today: date) -> Span:
    if "named" in parts:
        return _around(today + timedelta(_DAYS[parts["named"]]), 0)
    unit = _UNITS.get(parts.get("unit", "周"), parts.get("unit", ""))
    if "count" in parts:
        then = today - timedelta(_number(parts["count"]) * _LENGTHS[unit])
        return Span(then, today) if "past" in parts else _around(then, _LENGTHS[unit] // 2)
    shift = _SHIFTS.get(parts.get("shift", ""), 0)
    if unit == "year":
        return _within(today.year + shift, None, parts)
    if unit == "month":
        year, month = divmod(today.year * 12 + today.month - 1 + shift, 12)
        return _within(year, month + 1, parts)
    monday = today + timedelta(7 * shift - today.weekday())
    if not (name := parts.get("weekday")):
        return Span(monday, monday + timedelta(6))
    weekday = _WEEKDAYS.index(name) if name.isascii() else min("一二三四五六日天".index(name), 6)
    if parts.get("shift") == "last":
        return _around(today - timedelta((today.weekday() - weekday) % 7 or 7), 0)
    if parts.get("shift", "on") == "on":
        return _around(today - timedelta((today.weekday() - weekday) % 7), 0)
    return _around(monday + timedelta(weekday), 0)


def _within(year: int, month: int | None, parts: dict[str, str]) -> Span:
    if month is None:
        return Span(date(year, 1, 1), date(year, 12, 31))
    if "day" in parts:
        return _around(date(year, month, _number(parts["day"])), 0)
    first, last = _PARTS.get(parts.get("part", ""), (1, 31))
    end = date(year + month // 12, month % 12 + 1, 1) - timedelta(1)
    return Span(date(year, month, first), date(year, month, min(last, end.day)))


def _around(day: date, days: int) -> Span:
    return Span(day - timedelta(days), day + timedelta(days))


def _month(name: str) -> int:
    return _MONTHS.index(name[:3]) + 1 if name[:3] in _MONTHS else _number(name)


def _number(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if text in _COUNTS:
        return _COUNTS.index(text) or 1
    tens, ten, ones = text.replace("两", "二").rpartition("十")
    digit = "零一二三四五六七八九".find
    return (10 * (digit(tens) or 1) if ten else 0) + digit(ones)
