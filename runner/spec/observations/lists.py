"""Results written as a list: on each line some versions and an outcome, in either order."""

import re
from collections.abc import Iterator
from itertools import product

from runner.axes.spellings import derived
from runner.spec.observations.outcomes import is_outcome
from runner.spec.observations.table import Row, Table

_BULLET = re.compile(r"^[>#\s]*(?:[-*+•]|\d+[.)])?\s+(?:\[[ x]\] )?")
_JOINT = r"(?:[\s,;:=>→–—\])]|-(?=[\s>])|(?<=\s)(?:on|with|in|for|is|are)\b)+"
_PARTS = re.compile(r" ?[,;&] ?(?:and )?| [+/] | (?:and|with|on) ")
_VALUE = r"v?\d+(?:[.-]\w+)*(?:\+[\w.]+)?|cu\d{2,3}"
_PAIR = re.compile(
    rf"(?:(?P<name>[^\W\d][\w.-]*?)(?: version)?(?: ?==? ?|:? |-?(?=\d+\.\d)))??(?P<value>{_VALUE})"
)
_SETTING = re.compile(r"(?P<name>\w+)=(?P<value>[\w.:-]+)")
_NO_NAME = re.compile(r"(?i)since|from|until|before|after|above|below|than|to|in|at|of|is|step|line|try|run")
_UNNAMED = "version"
_LONGEST = 300

Values = dict[str, list[str]]


def read_list(lines: list[str], source: str) -> Table | None:
    """`lines` are as a reader sees them. An outcome alone on a line is a heading for the versions below."""
    found: list[tuple[int, Values, str]] = []
    others: dict[int, str] = {}
    heading: str | None = None
    for number, line in enumerate((_BULLET.sub("", f" {line}").strip() for line in lines), 1):
        values = _values(line.rstrip(".")) if heading else None
        if heading and values:
            found.append((number, values, heading))
        elif row := next(_readings(line), None):
            found.append((number, *row))
            heading = None
        elif _is_heading(words := re.sub(r"(?: (?:on|with|in|for))?:?$", "", line)):
            heading = words
        elif line and not line.startswith("`"):
            others[number] = line
            heading = heading if _BULLET.match(lines[number - 1]) else None
    taken = {number for number, _, _ in found}
    unread = [n for n, line in others.items() if re.search(r"\d\.\d", line) or n - 1 in taken]
    names = {name.lower(): name for _, values, _ in reversed(found) for name in values if name != _UNNAMED}
    # After "torch 2.0 works", "2.1 fails" is about torch too.
    versioned = {
        name.lower() for _, values, _ in found for name in values if re.match(r"v?\d+\.", values[name][0])
    }
    named = versioned - {_UNNAMED}
    names[_UNNAMED] = names[named.pop()] if len(named) == 1 else _UNNAMED
    rows = [
        Row(
            number,
            {**dict(zip([names[name.lower()] for name in values], picked, strict=True)), "outcome": said},
        )
        for number, values, said in found
        for picked in product(*values.values())
    ]
    if len(rows) < 2:
        return None
    columns = tuple(dict.fromkeys(column for row in rows for column in row.texts))
    return Table(source, rows[0].line, columns, tuple(rows), unread=tuple(unread))


def _readings(line: str) -> Iterator[tuple[Values, str]]:
    """Each way to cut the line into versions and an outcome. A second version means a second claim."""
    for joint in re.finditer(_JOINT, line) if len(line) <= _LONGEST else ():
        left, right = line[: joint.start()].strip("[( "), line[joint.end() :].strip("[( ")
        if (values := _values(left)) and _is_one_outcome(right):
            yield values, right.rstrip(".")
        label, *remark = re.split(r":? [-–—] |: | (?=\()", right, maxsplit=1)
        said = " ".join([left, *remark])
        is_short = len(left.split()) <= 3 and not _NO_NAME.fullmatch(left.rpartition(" ")[2])
        if is_short and (values := _values(label.rstrip("."))) and _is_one_outcome(said):
            yield values, said


def _is_heading(text: str) -> bool:
    return 0 < len(text.split()) <= 3 and is_outcome(text) and not re.search(r"\d", text)


def _is_one_outcome(text: str) -> bool:
    is_quote = re.search(r"Error|Exception", text)
    return bool(text) and is_outcome(text) and bool(is_quote or not re.search(r"\d\.\d", text))


def _values(label: str) -> Values | None:
    """None unless all of the label is understood. In "cuda 11.8, 12.1" the name holds for both."""
    values: Values = {}
    name = _UNNAMED
    for part in _PARTS.split(label):
        pair = _SETTING.fullmatch(part) or _PAIR.fullmatch(part)
        is_number = re.fullmatch(_VALUE, part)
        if axis := next((each for each in ("gpu", "os") if not is_number and _names(each, part)), None):
            name, value = axis, part
        elif re.fullmatch(r"\d{4}-\d\d-\d\d", part) and name == _UNNAMED:
            name, value = "date", part
        elif pair and not _NO_NAME.fullmatch(pair["name"] or ""):
            name, value = pair["name"] or ("cuda" if part.startswith("cu") else name), pair["value"]
        else:
            return None
        values.setdefault(name, []).append(value)
    # "a 1, b 1, a 2, b 2" may be two pairs or four.
    return values if sum(len(each) > 1 for each in values.values()) <= 1 else None


def _names(axis: str, text: str) -> bool:
    """Whether the text is a GPU or a system, and says nothing more."""
    words = text.split()
    return (
        0 < len(words) <= 4
        and bool(derived(axis, text))
        and not any(map(is_outcome, words))
        and ":" not in text
    )
