"""What each column of a table is for, and the values in those that are axes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

from runner.axes.days import readings, shared_order, standard_day
from runner.axes.kinds import kind_of, variable_of
from runner.errors import InputError
from runner.spec.observations.outcomes import is_outcome
from runner.spec.observations.table import MAX_COLUMNS, ROLES, STAND_INS, UNKNOWN, Table, fold, names_outcome
from runner.wording import listing, near_miss, quote

_EXPORTED_GAP = re.compile(r"NaN|<NA>|#(?:REF!|VALUE!|DIV/0!|NUM!|NAME\?)")  # from pandas and spreadsheets
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as an East Asian keyboard types ASCII


@dataclass(frozen=True)
class Columns:
    axes: dict[str, Callable[[str], str | None]]  # each with what reads its values
    roles: dict[str, str]  # role → column
    yes_means: str | None = None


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
        yes_means = STAND_INS[fold(roles["outcome"])] or _meaning_of_remark(roles["outcome"])
        if yes_means and "runs" in roles:  # a 1 there could be a yes or a count
            raise _mistake(
                table, f'beside runs, {quote(roles["outcome"])} is unclear; give "failures" instead'
            )
    axes = {column: _value_reader(table, column) for column in table.columns if column not in roles.values()}
    if not axes:
        raise _mistake(table, "no column says where the results came from; add some, such as gpu or cuda")
    return Columns(axes, roles, yes_means)


def _meaning_of_remark(header: str) -> str | None:
    """Under `Result (passed)` or `Result (passed/total)`, 7/10 counts the passes."""
    remark = re.search(r"[(\[]\W*([\w ]+?)(?: ?/ ?(?:total|runs|all|n))?\W*[)\]]", header)
    return "pass" if remark and STAND_INS.get(fold(remark[1])) == "pass" else None


def _stand_in(table: Table) -> str:
    found = [column for column in table.columns if fold(column) in STAND_INS]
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
