"""What each column of a table is for, and the values in those that are axes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

from runner.axes.days import readings, shared_order, standard_day
from runner.axes.kinds import kind_of, variable_of
from runner.errors import InputError
from runner.spec.observations.outcomes import is_outcome, read_outcome
from runner.spec.observations.table import MAX_COLUMNS, ROLES, STAND_INS, UNKNOWN, Table, fold, names_outcome
from runner.wording import listing, near_miss, quote

_EXPORTED_GAP = re.compile(r"NaN|<NA>|#(?:REF!|VALUE!|DIV/0!|NUM!|NAME\?)")  # from pandas and spreadsheets
_BARE_COUNT = re.compile(r"(\d+) ?(?:/|of|out of|in) ?(\d+)")
_ANSWER = re.compile(r"(?i)\W*(yes|no|true|false)")
_BUILDS = ("build", "version", "release", "tag", "nightly", "revision")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as an East Asian keyboard types ASCII


@dataclass(frozen=True)
class Columns:
    axes: dict[str, Callable[[str], str | None]]  # each with what reads its values
    roles: dict[str, str]  # role → column
    yes_means: str | None = None
    counts: str | None = None  # what the k of a bare k/n are: "pass" or "fail"
    notes: tuple[str, ...] = ()  # on how the table was read


def read_columns(table: Table) -> Columns:
    if len(table.columns) > MAX_COLUMNS:
        raise _mistake(table, f"has more than the limit of {MAX_COLUMNS} columns; keep those that vary")
    roles: dict[str, str] = {}
    for column in table.columns:
        if (role := ROLES.get(fold(column))) and (first := roles.setdefault(role, column)) != column:
            raise _mistake(table, f"{quote(first)} and {quote(column)} are both the {role}; --ignore one")
    yes_means = _meaning_of_remark(roles.get("outcome") or roles.get("result") or "")
    if not names_outcome(table.columns):
        roles["outcome"] = _stand_in(table)
        if roles.get("failures") == roles["outcome"]:
            del roles["failures"]
        yes_means = _meaning_of_remark(roles["outcome"]) or _question(roles["outcome"])
        if yes_means and "runs" in roles:  # a 1 there could be a yes or a count
            raise _mistake(
                table, f'beside runs, {quote(roles["outcome"])} is unclear; give "failures" instead'
            )
    axes = {column: _value_reader(table, column) for column in table.columns if column not in roles.values()}
    if not axes:
        raise _mistake(table, "no column says where the results came from; add some, such as gpu or cuda")
    notes = []
    for column, build in _hashes_of_builds(table, list(axes)):
        del axes[column]
        notes.append(f"{quote(column)} only repeats {quote(build)}, so it was left out.")
    stated = {row.texts.get(roles.get(role, ""), "") for row in table.rows for role in ("outcome", "result")}
    counts = yes_means or ("pass" if any(map(_counts_passes, stated)) else None)
    bare = [count for text in stated if (count := _BARE_COUNT.fullmatch(text))]
    # Under our own header k/n has a documented meaning, but whoever writes 55/55 may well not know it.
    is_ours = "outcome" in map(fold, table.columns) and all(each[1] != each[2] for each in bare)
    if bare and is_ours and not counts:
        counts = "fail"
        notes.append("An outcome k/n was read as k failures in n runs.")
    return Columns(axes, roles, yes_means, counts, tuple(notes))


def outcome_columns(table: Table) -> list[str]:
    """The columns that could stand for `outcome`: by their whole header, by its end, or by their words."""
    texts = {column: {row.texts.get(column, "") for row in table.rows} - UNKNOWN for column in table.columns}
    # A bare count of failures says nothing without its runs.
    columns = [
        column
        for column in table.columns
        if fold(column) not in ROLES
        or (fold(column) == "failures" and all(map(_BARE_COUNT.match, texts[column])))
    ]

    def is_asked(column: str) -> bool:
        is_named = _question(column) or fold(column).rpartition(" ")[2] in (*STAND_INS, "result", "outcome")
        return bool(is_named) and all(is_outcome(each) or _ANSWER.fullmatch(each) for each in texts[column])

    def is_told(column: str) -> bool:  # under an unknown header, a tick or a count may mean anything
        has_words = any(re.search(r"(?<!:)\b[a-zA-Z]{2}", text) for text in texts[column])
        return has_words and len(texts[column]) > 1 and all(map(is_outcome, texts[column]))

    named = [column for column in columns if fold(column) in STAND_INS]
    return named or list(filter(is_asked, columns)) or list(filter(is_told, columns))


def _question(header: str) -> str | None:
    """What yes means under a header that ends in an outcome: `Model works?`, `Does not hang`."""
    words = fold(header).split()
    for ending in (" ".join(words[start:]) for start in range(len(words))):
        if ending in STAND_INS:
            return STAND_INS[ending]
        reading = read_outcome(ending, counts="fail") if is_outcome(ending) else None
        if reading and reading.outcome.value in ("pass", "fail") and not reading.remark:
            return reading.outcome.value
    return None


def _counts_passes(text: str) -> bool:
    return is_outcome(text) and read_outcome(text, counts="fail").counts_passes


def _hashes_of_builds(table: Table, axes: list[str]) -> Iterator[tuple[str, str]]:
    """A build and its commit are one fact: they cannot be varied apart."""
    build = next((axis for axis in axes if fold(axis) in _BUILDS), None)
    for column in axes if build else ():
        pairs = {(row.texts.get(column, ""), row.texts.get(build or "", "")) for row in table.rows}
        hashes, builds = ({pair[side] for pair in pairs} for side in (0, 1))
        are_hashes = all(re.fullmatch(r"(?=.*[a-f])[0-9a-f]{7,40}", text) for text in hashes)
        if build and column != build and are_hashes and len(hashes) == len(builds) == len(pairs):
            yield column, build


def _meaning_of_remark(header: str) -> str | None:
    """Under `Result (passed)` or `Result (passed/total)`, 7/10 counts the passes."""
    remark = re.search(r"[(\[]\W*([\w ]+?)(?: ?/ ?(?:total|runs|all|n))?\W*[)\]]", header)
    return _question(remark[1]) if remark else None


def _stand_in(table: Table) -> str:
    found = outcome_columns(table)
    if len(found) == 1:
        return found[0]
    closest = near_miss("outcome", table.columns) or near_miss("result", table.columns)
    advice = f'rename {quote(closest)} to "outcome"' if closest else 'add "outcome", or "runs" and "failures"'
    if sum(all(is_outcome(row.texts.get(column, "")) for row in table.rows) for column in table.columns) > 1:
        advice = f"for a grid, name both axes in its corner, as in `{table.columns[0]} \\ cuda`"
    raise _mistake(table, f"found no outcome among the columns {listing(table.columns)}; {advice}")


def _value_reader(table: Table, column: str) -> Callable[[str], str | None]:
    """Values stay as typed, but for what spreadsheets do to them: decimal commas and local dates."""
    texts = {
        text for text in {row.texts.get(column, "") for row in table.rows} if text.lower() not in UNKNOWN
    }
    names_days = any(word in ("day", "nightly") or kind_of(word).has_days for word in fold(column).split())
    has_days = names_days or all(map(readings, texts))
    order = shared_order(texts) if has_days else None
    # In a variable such as CUDA_VISIBLE_DEVICES, 0,1 is a list.
    has_decimal_commas = table.decimal_comma and not (
        variable_of(column) or re.match(r"[A-Z]+_[A-Z]", column)
    )

    @cache
    def read(text: str) -> str | None:
        if _EXPORTED_GAP.fullmatch(text):
            return None
        text = text.translate(_FULL_WIDTH)
        if fold(column) == "date" and re.fullmatch(r"4\d{4}", text):
            return (_SPREADSHEET_EPOCH + timedelta(days=int(text))).isoformat()
        if has_decimal_commas and re.fullmatch(r"\d+,\d+", text):
            return text.replace(",", ".")
        return (standard_day(text, order) if has_days else None) or " ".join(text.split())

    return read


def _mistake(table: Table, message: str) -> InputError:
    return InputError(message, table.source, table.line)
