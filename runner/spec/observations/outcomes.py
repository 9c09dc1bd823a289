"""Reads an outcome, a count or a measurement as people write it. Ambiguous text is refused."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache

from runner.errors import InputError
from runner.model import Outcome
from runner.spec.observations.table import UNKNOWN
from runner.wording import near_miss, quote

MAX_RUNS = 10**12

_SPACES = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'’_](?=\d{3}\b)")
_MEASURE = re.compile(r"[~≈$€£]? ?([-+]?(?:[\d.,]*\d(?:e[-+]?\d+)?|nan|inf(?:inity)?)) ?[a-zµ%×/$€£]*", re.I)
_COUNT = re.compile(r"(\d{1,15}(?:\.\d{1,15})?(?:e\+?\d\d?)?) ?([km]?)", re.IGNORECASE | re.ASCII)
_MARKS = {
    Outcome.PASS: r"[✅✔✓☑🟢🟩💚👍🆗]|:(white_check_mark|heavy_check_mark|green_circle|\+1|ok):",
    Outcome.FAIL: r"[❌✖✗✘×❎🔴🟥💥👎🐛]|:(x|heavy_multiplication_x|red_circle|boom|-1|bug):",
    Outcome.SKIP: r"[⏭⏩]",
}
_NEGATED_VERB = r"(?:does|did|do|can|could|would|is|was) ?n[o'’]?t|can['’]t|won['’]t|unable to"
_NOT = rf"(?:no longer|not?|never|{_NEGATED_VERB})[ -]"
_FAILS = r"fail(?:s|ed|ing|ures?)?"
_SYMPTOM = r"crash(?:es|ed|ing)?|seg ?fault(?:s|ed)?|hang(?:s|ing)?|repro(?:s|duces?|duced|ducible)?"
_WRONG = (
    r"broken?|breaks|hung|stuck|time[sd]?[ -]?out|deadlock(?:s|ed)?|freezes|leak(?:s|ed)?|segmentation fault"
    r"|sig(?:segv|abrt|ill|bus|fpe)|abort(?:s|ed)?|core dump(?:ed)?|illegal (?:memory access|instruction)"
    r"|wrong|incorrect|garbage|mismatch|nans?|regress(?:ion|ed)|affected"
)
_WORKS = (
    r"pass(?:es|ed|ing)?|work(?:s|ed|ing)?|ok(?:ay)?|fine|good|clean|correct|succe(?:ss|ssful|eds?|eded)"
    r"|fixed"
)
_SOMETIMES = r"sometimes|occasional(?:ly)?|intermittent(?:ly)?|random(?:ly)?|rare(?:ly)?|sporadic(?:ally)?"
# The first phrase that starts the text decides, so the longer ones come first.
_PHRASES = {
    Outcome.UNBUILDABLE: rf"unbuildable|(?:build|install(?:ation)?|compil(?:e|ation)) (?:{_FAILS}|error)"
    rf"|(?:{_NOT}|{_FAILS} to )(?:build|install|compile)",
    Outcome.NOT_RUN: rf"(?:{_NOT}|have ?n[o'’]?t )(?:yet )?(?:tested|tried|checked)(?: yet)?"
    rf"|did ?n[o'’]?t (?:test|try)|{_NOT}(?:yet )?run$|not[ _-]run(?: yet)?"
    r"|untested|untried|pending|todo|n/a",
    Outcome.UNSUPPORTED: rf"unsupported|{_NOT}(?:supported|available|applicable)|unavailable",
    Outcome.NO_HOST: r"no[ _-]host",
    Outcome.SKIP: r"skip(?:s|ped)?|inconclusive|cancell?ed",
    Outcome.FLAKY: rf"flak(?:y|ey|es?)|(?:{_SOMETIMES})(?:$| (?:{_FAILS}|{_SYMPTOM}|{_WORKS}))"
    rf"|(?:{_FAILS}|{_SYMPTOM}|{_WORKS})[ ,(]+(?:only )?(?:{_SOMETIMES})",
    Outcome.PASS: rf"{_WORKS}|green|runs (?:fine|ok)|(?:{_NOT}|{_FAILS} to )"
    rf"(?:{_FAILS}|{_SYMPTOM}|{_WRONG}|errors?|issues?|problems?|bug)|exit (?:code )?0$",
    Outcome.FAIL: rf"{_FAILS}|{_SYMPTOM}|{_NOT}(?:{_WORKS})|{_WRONG}|bad|red|bug(?:gy)?|nok|ko|x$"
    r"|(?<=same )error|error(?:s|ed) out|cuda error$|exit (?:code )?1$",
    Outcome.ERROR: r"error(?:s|ed)?|(?:host|infra(?:structure)?) (?:fault|error|failure)|oom|out of memory",
    Outcome.OTHER: r"other$",
}
_PHRASE = [
    (outcome, re.compile(rf"(?:still |always |all |also |same )?(?:{words})(?!\w)", re.I))
    for outcome, words in _PHRASES.items()
]
_RATIO = re.compile(
    r"(?:in |on )?(\d[\d,]*) ?(?:/|of|out of|in) ?(\d[\d,]*(?:\.\d+)?[kM]?)(?![\w/.])"
    r"(?: (?:runs|times|tests|trials|tries|attempts))?"
)
# The words for a failure that say how it failed.
_TELLING = re.compile(
    rf"(?i)(?!broke|breaks|regress|affected)(?:seg ?fault|hang|{_WRONG})\w*"
    r"(?: (?:outputs?|results?|numbers))?"
)
_EXCEPTION = re.compile(r"(?<![\w.])[\w.]*[a-zA-Z](Error|Exception)|\b\w+ error: ")
_NAMED_ERROR = re.compile(r"(?:with )?(?:the |an? )?error:? +(?=\S)|with:? +(?=\S)", re.IGNORECASE)
_RESERVATION = re.compile(
    rf"\b(but|except|until|then|unless|{_SOMETIMES}|{_FAILS}|crash\w*|hangs?|seg ?faults?"
    r"|wrong|incorrect|garbage|nans?|on \w+ only|only on)\b",
    re.IGNORECASE,
)
# What takes back the word before it: "failures: 0", "success: false", "crash-free", "fail -> pass".
_DENIAL = re.compile(
    rf"[= ]*(?:0|no|none|false|free|(?:is |was )?(?:fixed|gone))$|[>→] ?(?:{_WORKS})", re.IGNORECASE
)
_ANSWERS = {
    "yes": True,
    "y": True,
    "true": True,
    "1": True,
    "no": False,
    "n": False,
    "false": False,
    "0": False,
}
_EXCUSES = (Outcome.UNBUILDABLE, Outcome.NOT_RUN, Outcome.SKIP)
_SEPARATORS = " ,;:.!-–—\ufe0f\ufe0e"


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


@dataclass(frozen=True)
class Reading:
    outcome: Outcome
    runs: int | None = None
    failures: int | None = None
    error: str | None = None  # an error text that the cell gives
    remark: str | None = None  # whatever else it says
    symptom: str | None = None  # the word for a failure, where it says how it failed: "segfault"
    counts_passes: bool = False  # it has a k/n whose k are passes
    assumption: str | None = None  # a sentence for the report, where the text has another likely meaning


def is_outcome(text: str) -> bool:
    try:
        read_outcome(text, counts="fail")
    except InputError:
        return False
    return True


@lru_cache(maxsize=4096)
def read_outcome(text: str, yes_means: str | None = None, counts: str | None = None) -> Reading:
    """`yes_means` is set under a header such as `works?`. `counts` is what the k of a bare k/n are."""
    if text.lower() in UNKNOWN:
        return Reading(Outcome.NOT_RUN)
    marks = [outcome for outcome, pattern in _MARKS.items() if re.search(pattern, text)]
    words = re.sub("|".join(_MARKS.values()) + "|[⚠🟡🟠🚧]", "", text).strip(_SEPARATORS)
    if yes_means and words.lower() in _ANSWERS:
        return Reading(Outcome.PASS if _ANSWERS[words.lower()] == (yes_means == "pass") else Outcome.FAIL)
    if len(marks) > 1 or (yes_means == "fail" and marks and not _read_phrase(words)):
        raise _unclear(text)
    reading = _read_words(words, marks[0] if marks else None, counts)
    if reading and reading.outcome is Outcome.ERROR and reading.assumption and Outcome.FAIL in marks:
        return Reading(Outcome.FAIL, remark=reading.remark)  # "❌ error" is the bug, not a broken host
    if reading and (excuse := _excuse(reading)):
        return excuse
    if reading is None or _contradicts(reading, marks):
        raise _unclear(text)
    told = _TELLING.match(words) or _TELLING.match(reading.remark or "")
    if told and told.string == words and reading.remark:
        reading = replace(reading, remark=words)  # "wrong output", and not just "output"
    return replace(reading, symptom=told[0].lower()) if told else reading


def _excuse(reading: Reading) -> Reading | None:
    """A remark that takes the evidence away: "❌ (does not build)", "passed (all tests skipped)"."""
    if not reading.outcome.is_evidence or reading.runs or not reading.remark:
        return None
    excuse = _read_phrase(re.sub(r"(?i)^(?:all |the )?tests? (?:was |were )?", "", reading.remark))
    if excuse is None or excuse.outcome not in _EXCUSES:
        return None
    # With more words it may well describe the bug, as "skips a batch" does.
    return excuse if excuse.outcome is Outcome.UNBUILDABLE or not excuse.remark else None


def _read_words(words: str, mark: Outcome | None, counts: str | None) -> Reading | None:
    if ratio := _RATIO.match(words.lstrip("(")):  # "3/10", "7 of 10 passed"
        rest = words.lstrip("(")[ratio.end() :].strip(_SEPARATORS + ")")
        subject = _read_phrase(rest)
        count, runs = parse_runs(ratio[1]), parse_runs(ratio[2])
        if subject or (counts == "pass" and mark is not Outcome.PASS):
            return _counted(subject or Reading(Outcome.PASS), count, runs)
        if not (mark or counts):
            raise InputError(
                f"cannot tell whether {quote(ratio[0])} counts passes or failures; add the word passed or "
                'failed to it, or head the column "Result (passed)" or "Result (failed)"'
            )
        return _ratio_after(mark, count, runs, rest)
    reading = _read_phrase(words) or _read_other(words, mark)
    if reading and reading.outcome.is_evidence and (ratio := _RATIO.match(reading.remark or "")):
        rest = (reading.remark or "")[ratio.end() :].strip(_SEPARATORS + ")")
        count, runs = parse_runs(ratio[1]), parse_runs(ratio[2])
        subject = _read_phrase(rest)
        return _counted(subject, count, runs) if subject else _ratio_after(reading.outcome, count, runs, rest)
    return reading


def _read_phrase(words: str) -> Reading | None:
    for outcome, pattern in _PHRASE:
        if match := pattern.match(words):
            rest = words[match.end() :].strip(_SEPARATORS)
            if outcome is Outcome.ERROR and match[0].lower().startswith("error"):
                return _read_error(rest)
            return _with_rest(outcome, rest)
    return None


def _read_error(rest: str) -> Reading:
    if _EXCEPTION.search(rest):
        return _with_rest(Outcome.FAIL, rest)
    assumption = (
        'The outcome "error" was read as a broken host, which is no evidence. Write "fail" for the bug.'
    )
    return Reading(Outcome.ERROR, remark=rest or None, assumption=assumption)


def _read_other(words: str, mark: Outcome | None) -> Reading | None:
    """Text that starts with no outcome's name: a mark with a remark, an exception, or pytest's summary."""
    if tests := {kind: count for count, kind in re.findall(r"(?:^|, )(\d+) (passed|failed)\b", words)}:
        failed, passed = (int(tests.get(kind, "0")[:9]) for kind in ("failed", "passed"))
        return Reading(Outcome.FAIL if failed else Outcome.PASS, remark=words) if failed or passed else None
    if mark:
        return _with_rest(mark, words)
    return Reading(Outcome.FAIL, error=words) if _EXCEPTION.match(words) else None


def _with_rest(outcome: Outcome, rest: str) -> Reading:
    rest = rest[1:-1] if rest.startswith("(") and rest.endswith(")") else rest.lstrip("(")
    if outcome in (Outcome.FAIL, Outcome.FLAKY) and not _RATIO.match(rest):
        named = _NAMED_ERROR.match(rest)
        if (named and "error" in named[0].lower()) or _EXCEPTION.search(rest):
            return Reading(outcome, error=rest[named.end() if named else 0 :].strip("`\"' "))
    return Reading(outcome, remark=rest or None)


def _ratio_after(outcome: Outcome | None, count: int, runs: int, rest: str) -> Reading:
    if outcome is Outcome.PASS:
        # "pass 10/10" counts the passes. "pass 0/10", as our older reports have it, the failures.
        reading = _counted(_with_rest(Outcome.PASS, rest), count or runs, runs)
        return replace(reading, counts_passes=count > 0)
    if outcome is Outcome.FAIL and not count:
        raise _unclear(f"{count}/{runs}")
    return _counted(_with_rest(Outcome.FAIL, rest), count, runs)


def _counted(subject: Reading, count: int, runs: int) -> Reading:
    """`count` of the runs had the subject's outcome."""
    if count > runs or not subject.outcome.is_evidence:
        raise _unclear(f"{count}/{runs}")
    subject = replace(subject, counts_passes=subject.outcome is Outcome.PASS)
    failures = runs - count if subject.counts_passes else count
    return replace(subject, outcome=Outcome.of(runs, failures), runs=runs, failures=failures)


def _contradicts(reading: Reading, marks: list[Outcome]) -> bool:
    if _DENIAL.match(reading.remark or ""):
        return True
    if reading.outcome is Outcome.PASS:
        remark = re.sub(rf"(?i)({_NOT}|without |\b0 |^n?or )\w+(?: n?or \w+)*", "", reading.remark or "")
        return Outcome.FAIL in marks or bool(_RESERVATION.search(remark))
    return reading.outcome is Outcome.FAIL and Outcome.PASS in marks


def _unclear(text: str) -> InputError:
    closest = near_miss(text, ("pass", "fail", "flaky", "skip"))
    advice = (
        f"did you mean {quote(closest)}?" if closest else 'write pass, fail, flaky, skip or "3/10 failed"'
    )
    return InputError(f"cannot tell what {quote(text)} means; {advice}")
