"""Numbers as people and spreadsheets write them."""

from __future__ import annotations

import re
from decimal import Decimal

from runner.errors import InputError
from runner.wording import quote

MAX_RUNS = 10**12

_SPACES = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'’_](?=\d{3}\b)")
_MEASURE = re.compile(r"[~≈$€£]? ?([-+]?(?:[\d.,]*\d(?:e[-+]?\d+)?|nan|inf(?:inity)?)) ?[a-zµ%×/$€£]*", re.I)
_COUNT = re.compile(r"(\d{1,15}(?:\.\d{1,15})?(?:e\+?\d\d?)?) ?([km]?)", re.IGNORECASE | re.ASCII)


def parse_runs(text: str) -> int:
    """A count, from `12`, `12.0`, `2,430,000`, `2.430.000`, `2 430 000`, `2.43M` or `1e6`."""
    digits = _SPACES.sub("", text)
    if re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", digits):  # a count has no fraction, so these group digits
        digits = re.sub(r"[.,]", "", digits)
    match = _COUNT.fullmatch(_with_decimal_point(digits, decimal_comma=False))
    count = Decimal(match[1]) * {"": 1, "k": 1000, "m": 10**6}[match[2].lower()] if match else None
    if count is None or count > MAX_RUNS or count != int(count):
        raise InputError(f"{quote(text)} is not a count; write a whole number, such as 20")
    return int(count)


def parse_measure(text: str, *, decimal_comma: bool) -> float:
    """A number, with any unit after it dropped."""
    match = _MEASURE.fullmatch(_SPACES.sub("", text).replace("−", "-"))
    try:
        return float(_with_decimal_point(match[1], decimal_comma=decimal_comma) if match else "")
    except ValueError:
        raise InputError(
            f"{quote(text)} is not a number; write it like 0.0195, and put words under note"
        ) from None


def _with_decimal_point(number: str, *, decimal_comma: bool) -> str:
    if "," in number and "." in number:
        has_decimal_comma = number.rindex(",") > number.rindex(".")
    else:
        is_grouped = re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+", number)
        has_decimal_comma = number.count(",") == 1 and (decimal_comma or not is_grouped)
    return number.replace(".", "").replace(",", ".") if has_decimal_comma else number.replace(",", "")
