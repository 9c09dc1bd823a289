"""Small phrases that messages, findings and reports share."""

import re
from collections.abc import Iterable

_LONGEST_QUOTE = 80
_MOST_LISTED = 24

HIDDEN_ERRORS = "One error may hide another."


def quote(text: str) -> str:
    """Somebody's text on one short line, with nothing in it that a terminal would act on."""
    half = _LONGEST_QUOTE // 2  # both ends are kept, as a path's name comes last
    short = text if len(text) <= _LONGEST_QUOTE else f"{text[: half - 1]}…{text[-half:]}"
    return '"' + "".join(char if char.isprintable() else repr(char)[1:-1] for char in short) + '"'


def listing(names: Iterable[str]) -> str:
    shown = [
        name if name.isprintable() and 0 < len(name) <= _LONGEST_QUOTE else quote(name) for name in names
    ]
    return ", ".join(shown[:_MOST_LISTED]) + (", …" if len(shown) > _MOST_LISTED else "")


def near_miss(word: str, choices: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    by_folded = {choice.lower(): choice for choice in choices}
    closest = get_close_matches(word.lower()[:_LONGEST_QUOTE], by_folded, n=1, cutoff=0.7)
    return by_folded[closest[0]] if closest else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message: the near miss if there is one, or else all that would be right."""
    choices = list(choices)
    closest = near_miss(word, choices)
    return f"did you mean {quote(closest)}?" if closest else f"use one of: {listing(choices)}"


def series(items: Iterable[str], word: str = "and", most: int = 6) -> str:
    """Such as `a, b and c`, or `a, b and 5 more`."""
    listed = list(items)
    if len(listed) > most:
        listed[most - 1 :] = [f"{len(listed) - most + 1:,} more"]
    return "".join(listed) if len(listed) < 2 else f"{', '.join(listed[:-1])} {word} {listed[-1]}"


def short_shas(text: str) -> str:
    return re.sub(r"(?<![\w/@:=-])([0-9a-f]{8})[0-9a-f]{32}(?![\w/])", r"\1", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def byte_count(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.{0 if size >= 1e7 else 1}f} MB"
