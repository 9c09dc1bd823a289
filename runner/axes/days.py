"""Days and times, in ISO 8601 and as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timezone
from functools import cache

from runner.errors import InputError
from runner.wording import quote

_COMPACT_DAY = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)", re.ASCII)
_TIME = re.compile(
    r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d)?(?:\.\d+)? ?(Z|UTC|[+-]\d\d:?\d\d)?", re.I | re.A
)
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


def parse_date(text: str) -> date | None:
    """The day that `2023-11-30` or `20231130` names. Loading rewrites other spellings to the first."""
    match = re.fullmatch(r"(\d{4})-(\d\d)-(\d\d)", text, re.ASCII) or _COMPACT_DAY.fullmatch(text)
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def parse_time(text: str) -> datetime | None:
    """The moment, in UTC, that `2022-03-28T18:00:00Z` names. A time without a zone is UTC."""
    if not (match := _TIME.fullmatch(text)):
        return None
    day, minute, second, zone = match.groups()
    offset = zone if zone and zone[0] in "+-" else "Z"
    try:
        moment = datetime.strptime(f"{day} {minute}{second or ':00'}{offset}", "%Y-%m-%d %H:%M:%S%z")
        return moment.astimezone(timezone.utc)
    except (ValueError, OverflowError):
        return None


@cache
def last_moment(text: str | None) -> datetime | None:
    """The last moment, in UTC, that a day or a time takes in."""
    if text is None:
        return None
    day = parse_date(text)
    return datetime.combine(day, time(23, 59, 59), timezone.utc) if day else parse_time(text)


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
