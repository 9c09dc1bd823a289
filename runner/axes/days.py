"""Days as people and spreadsheets write them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date

from runner.axes.values import parse_date
from runner.errors import InputError
from runner.wording import quote

_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_MIDNIGHT = re.compile(r"[t ](0?0:00(:00(\.0+)?)?z?|12:00(:00)? am)$")  # what a spreadsheet adds to a day
_YEAR_FIRST = re.compile(r"((?:19|20)\d\d)([-/.])(\d\d?)\2(\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2((?:19|20)\d\d)|(\d\d?)/(\d\d?)/(\d\d)")
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH = r"(?P<month>[a-z]{3,9})\.?"
_NAMED_MONTH = (
    re.compile(rf"{_DAY}[- /]?{_MONTH},?[- /]?(?P<year>\d{{4}}|\d\d)"),
    re.compile(rf"{_MONTH}[- /]{_DAY},?[- /](?P<year>\d{{4}})"),
    re.compile(rf"(?P<year>\d{{4}})[- /]{_MONTH}[- /]{_DAY}"),
)


def readings(text: str) -> dict[str, date]:
    """Each day that the text can mean, by the order of its parts: `day first`, `month first` or `clear`."""
    spelled = _MIDNIGHT.sub("", _WEEKDAY.sub("", text.strip().lower()))
    if day := parse_date(spelled):
        return {"clear": day}
    days = {}
    for order, (year, month, day_of_month) in _candidates(spelled).items():
        try:
            days[order] = date(year if year > 99 else 2000 + year, month, day_of_month)
        except ValueError:
            continue
    return days


def _candidates(spelled: str) -> dict[str, tuple[int, int, int]]:
    if match := _YEAR_FIRST.fullmatch(spelled):
        return {"clear": (int(match[1]), int(match[3]), int(match[4]))}
    if _YEAR_LAST.fullmatch(spelled):
        first, second, year = map(int, re.split(r"[-/.]", spelled))
        if "." in spelled:  # nobody who writes dots puts the month first
            return {"clear": (year, second, first)}
        return {"day first": (year, second, first), "month first": (year, first, second)}
    for pattern in _NAMED_MONTH:
        if match := pattern.fullmatch(spelled):
            for month, name in enumerate(_MONTHS, 1):
                if name.startswith(match["month"]):
                    return {"clear": (int(match["year"]), month, int(match["day"]))}
    return {}


def shared_order(texts: Iterable[str]) -> str | None:
    """The order that a list of days gives away, as 28/03/2022 does for 01/04/2022."""
    orders = {next(iter(days)) for days in map(readings, texts) if len(days) == 1} - {"clear"}
    return orders.pop() if len(orders) == 1 else None


def standard_day(text: str, order: str | None = None) -> str | None:
    """The day in a spelling that `parse_date` reads, or None for text that is no day. Never a guess."""
    if parse_date(text):
        return text
    days = readings(text)
    meant = [days[order]] if order in days else sorted(set(days.values()))
    if len(meant) > 1:
        raise InputError(f"{quote(text)} can be {meant[0]} or {meant[1]}; write the one that you mean")
    return meant[0].isoformat() if meant else None
