"""Scalars that stand for something: sizes, durations, counts, URLs.

Each `parse_` function that can refuse its text raises an InputError without a place; the caller knows it.
"""

import math
import re
import warnings
from collections.abc import Callable, Collection
from urllib.parse import urlsplit

from runner.errors import InputError
from runner.wording import quote, suggestion

MAX_COUNT = 10**9
MAX_SECONDS = 30 * 86400

_NUMBER = r"[0-9]{1,18}(?:\.[0-9]+)?|\.[0-9]+"
_SIZE = re.compile(rf"({_NUMBER}) ?(?:([kmgt])i?)?b?")
_DURATION_PART = re.compile(rf"({_NUMBER}) ?([a-z]*) ?")
_SECONDS_IN = {
    **dict.fromkeys(("ms",), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_SWITCHES = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
_URL_CHARACTERS = re.compile(r"[A-Za-z0-9._~:/?#@!&+,=%\[\]-]+")


def parse_size(text: str) -> int:
    """Bytes. As in Docker, `2g`, `2GB` and `2GiB` are all 2 × 1024³."""
    match = _SIZE.fullmatch(text.strip().lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if not 1024 <= size < 2**60:
        raise InputError(f"{quote(text)} is not a size; write a number with a unit, such as 512m or 8g")
    return size


def parse_duration(text: str) -> float:
    """Seconds, from `90`, `90s`, `10 min`, `1h30m` or `1:30:00`."""
    spelled = re.sub(r"^(\d+):(\d\d):(\d\d)$", r"\1h\2m\3s", text.strip().lower())
    if re.fullmatch(_NUMBER, spelled):
        spelled += "s"
    parts = _DURATION_PART.findall(spelled)
    seconds = sum(float(number) * _SECONDS_IN.get(unit, math.nan) for number, unit in parts)
    if _DURATION_PART.sub("", spelled) or not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"{quote(text)} is not a time of up to 30 days; write it like 90s, 10m or 1h30m")
    return float(seconds)


def parse_count(text: str, least: int = 1) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text.strip()) or not least <= int(text) <= MAX_COUNT:
        raise InputError(f"{quote(text)} is not a whole number from {least} to {MAX_COUNT:,}")
    return int(text)


def parse_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise InputError(f"{quote(text)} is not a number; write it like 0.01 or 1e-3")
    return number


def parse_switch(text: str) -> bool:
    if text.strip().lower() not in _SWITCHES:
        raise InputError(f"{quote(text)} is neither true nor false")
    return _SWITCHES[text.strip().lower()]


def parse_pattern(text: str) -> str:
    if not text:
        raise InputError("an empty pattern matches everything; write one, or leave the key out")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        advice = "put a backslash before any of ( ) [ ] + * ? that stands for itself"
        raise InputError(f"{quote(text)} is not a regular expression ({error}); {advice}") from None
    return text


def parse_url(text: str, schemes: Collection[str], *, credentials: bool = False) -> str:
    """A URL that stays one word in any command or requirements file. No message shows a password."""
    url = text.strip()
    shown = quote(re.sub(r"//.*@", "//…@", url, flags=re.DOTALL))
    advice = "write one that starts with " + " or ".join(f"{scheme}://" for scheme in schemes)
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018 (reading it checks it)
    except ValueError:
        raise InputError(f"{shown} is not a URL; {advice}") from None
    if parts.scheme not in schemes or not (parts.hostname or parts.scheme == "file"):
        raise InputError(f"{shown} is not a URL that can be used here; {advice}")
    if "@" in parts.netloc and not credentials:
        raise InputError(f"{shown} holds a credential, which would reach images and reports; remove it")
    login = parts.netloc.rpartition("@")[0]
    if not url.isprintable() or " " in url or not _URL_CHARACTERS.fullmatch(url.replace(login, "", 1)):
        raise InputError(f"{shown} holds a space or another special character; percent-encode it")
    return url


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    """A parser for text of a fixed shape. `expected` completes "... is not"."""

    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.IGNORECASE | re.ASCII):
            raise InputError(f"{quote(text)} is not {expected}")
        return text.strip()

    return parse


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.strip().lower() not in choices:
            raise InputError(f"unknown value {quote(text)}; {suggestion(text, choices)}")
        return text.strip().lower()

    return parse
