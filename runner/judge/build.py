"""Tell an environment that cannot exist from a build that the host or the network spoiled."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from runner.agent.checkout import NOT_THE_COMMIT
from runner.judge import faults
from runner.judge.signatures.excerpts import around, excerpt
from runner.judge.signatures.failure import stated_failure
from runner.judge.signatures.lines import Line, Role, read_lines, said
from runner.judge.signatures.normalise import normalise
from runner.model import Outcome, Verdict

_EXCERPT_LINES = 16
_LONGEST_REASON = 300

_SUCCESS = re.compile(r"Successfully installed |Installed \d+ packages? in |Setting up \S+ \(|Complete!$")
# uv draws a tree in some releases and writes `cause:` in others.
_UV_MARGIN = re.compile(r"^\s*(?:[×│]|[├╰]─▶|cause:|Caused by:)\s*")
_ENGINE_CHATTER = re.compile(r" ---> |Step \d+/\d+ |Removing intermediate|The command '.*|ERROR: process \"")
# These may quote what was asked for, which is not what went wrong.
_ABOUT_THE_BUILD = re.compile(rf"{_ENGINE_CHATTER.pattern}|DEBUG |#\d+ \[|\s*\d+ \| ")
_NO_INSTALL = ("base", "compiler", "python", "pip", "system packages", "files", "probe")
_NO_LOGIN = "401 Unauthorized"
_BACKEND_OUTPUT = ("[stdout]", "[stderr]")

_NOT_LISTED = re.compile(
    r"was not found in the (?:package registry|cache)|[Tt]here (?:is no version|are no versions) of"
    r"|No matching distribution|ResolutionImpossible|Unable to locate package|has no installation candidate"
    r"|Unable to find a match"
)
_UNLISTED = re.compile(
    r"(?:[Tt]here (?:is no version|are no versions) of|No matching distribution found for) ([\w.-]*\w)"
    r"|([\w.-]{1,100}) was not found in the package registry"
)
_SIGNALLED = re.compile(r"(?:exit|non-zero) code:? (137|143)\s*\Z")  # SIGKILL or SIGTERM
_CONFLICT = re.compile(
    r"No solution found when resolving.{0,200}?(Because .+?)(?:, we can conclude that your| hint:|$)"
)
_UNSOLVED_BY_CONDA = re.compile(r"Could not solve for environment specs (The following .+?)(?: critical |$)")
_CONCLUSION = re.compile(r", we can conclude that .+?\. And because")
_CLAUSE = r"(?:[\w.-]+==[\w.+!]+ depends on|you require) [\w.-]+[<>=!~][\w.+!<>=,*]+"
_PINNED_CLAUSES = re.compile(rf"Because {_CLAUSE}(?: and {_CLAUSE})+")
_SOURCE_BUILD = re.compile(r"Failed (?:to (?:download and )?build|building wheel for) [`']?([^\s`']+)")
_INSTALLER_ERROR = re.compile(
    r"(?:E|ERROR|[Ee]rror|fatal): (?!subprocess-exited|Ignored the following|\[notice)"
)

_TORCH = r"torch(?:vision|audio)?(?![\w-])"
_MISSING = {
    "base": re.compile(r"manifest unknown|manifest for \S+ not found|no matching manifest|exec format error"),
    "python": re.compile(r"No (?:download|interpreter) found for"),
    "torch": re.compile(
        rf"(?:no versions? of|No matching distribution found for) {_TORCH}"
        rf"|\b{_TORCH}[^ ]{{0,80}} (?:was not found in the|ha(?:s|ve) no (?:usable )?wheels)"
        rf"|40[34] (?:Forbidden|Not Found)\) for url \([^ ]{{0,300}}/torch(?:vision|audio)?[-/]"
        r"|wheel is (?:in|not )compatible with the current|dependency is incompatible with the current"
    ),
}
_HOST_FAULTS = (faults.DISK, faults.BUILD_KILLED, faults.MEMORY, faults.ENGINE)
_NETWORK_FAULTS = (faults.CERTIFICATE, faults.NETWORK, faults.INDEX_DOWN, faults.GARBLED)


def judge_build(step: str, output: str) -> Verdict:
    """The outcome of a cell whose build failed in `step`, from the end of the build's output."""
    lines = _since_last_success(read_lines(output))
    shown, prose = excerpt(lines[-_EXCERPT_LINES:]), _prose(lines)
    if false := next((line.text for line in lines[-2:] if line.text.startswith(NOT_THE_COMMIT)), None):
        return Verdict(Outcome.ERROR, reason=false.removeprefix("error: "), excerpt=shown)
    sighting = _spoiled(lines, prose)
    if not sighting and (signalled := _SIGNALLED.search(output[-100:])):
        sighting = faults.Sighting(faults.BUILD_KILLED, f"exit code {signalled[1]}")
    if not sighting and step in _MISSING and _MISSING[step].search(prose) and _NO_LOGIN not in prose:
        return Verdict(Outcome.UNSUPPORTED, reason=_reason(step, lines, prose), excerpt=shown)
    if sighting := sighting or _refused(lines, prose):
        reason = f"{step}: {sighting.reason}"
        return Verdict(Outcome.ERROR, reason=reason, excerpt=shown, host_fault=sighting.fault.retry)
    if step == "base":  # an image that exists can be pulled
        return Verdict(Outcome.ERROR, reason=_reason(step, lines, prose), excerpt=shown, host_fault=True)
    return Verdict(Outcome.UNBUILDABLE, reason=_reason(step, lines, prose), excerpt=shown)


def judge_install(built: Verdict, step: str, output: str, expect: str | None, *, is_tested: bool) -> Verdict:
    """`built`, the verdict on a failed build, as evidence if the install is under test.

    Otherwise it only gets a mark if `expect` matches, so that the report can point to `bug_in: install`.
    """
    if built.outcome is not Outcome.UNBUILDABLE or step in _NO_INSTALL:
        return built
    everything = [line for line in read_lines(output) if not _ABOUT_THE_BUILD.match(line.text)]
    lines = _since_last_success(everything)
    prose, shown = _prose(lines), built.excerpt
    from_source = _SOURCE_BUILD.search(prose)
    cause = (from_source and _error_line(_backend_output(lines))) or _explanation(lines, prose)
    texts = [
        _UV_MARGIN.sub("", line.text).strip() if line.role is not Role.QUOTED else "" for line in everything
    ]
    is_expected = False
    if expect is not None:
        pattern, text = re.compile(expect, re.MULTILINE), "\n".join(texts)
        found = pattern.search(text)
        is_expected = bool(found or pattern.search(cause) or pattern.search(prose))
        if found and not pattern.search(cause) and not _CONFLICT.search(prose):
            number = text.count("\n", 0, found.start())
            cause, shown = texts[number], around(everything, number)
    if not is_tested:
        return replace(built, is_expected=is_expected, excerpt=shown)
    signature = f"install failed: {normalise(cause)}"
    is_unresolved = not from_source and ("No solution found" in prose or _NOT_LISTED.search(prose))
    if is_expected or (expect is None and not is_unresolved):
        return Verdict(Outcome.FAIL, signature, excerpt=shown)
    if is_unresolved:
        return built
    return Verdict(Outcome.OTHER, signature, f"failed, but not as expected: {signature}", shown)


def is_conflict_of_pins(output: str) -> bool:
    """Whether exact releases contradict each other by their own metadata, which no new upload can mend."""
    conflict = _CONFLICT.search(_prose(_since_last_success(read_lines(output))))
    return bool(conflict and _PINNED_CLAUSES.fullmatch(_CONCLUSION.sub(" and", conflict[1])))


def unlisted_package(output: str) -> str | None:
    """The package that the installer did not find, as it also says when an index refuses or is garbled."""
    unlisted = _UNLISTED.search(_prose(_since_last_success(read_lines(output))))
    return (unlisted[1] or unlisted[2]) if unlisted else None


def _prose(lines: Sequence[Line]) -> str:
    return " ".join(_UV_MARGIN.sub("", line.text).strip() for line in lines[-200:] if line.text)


def _since_last_success(lines: Sequence[Line]) -> list[Line]:
    """The lines after the last step that worked: trouble that was overcome is not the cause."""
    last = max((number for number, line in enumerate(lines) if _SUCCESS.match(line.text)), default=-1)
    return [line for line in lines[last + 1 :] if not _ENGINE_CHATTER.match(line.text)]


def _spoiled(lines: Sequence[Line], prose: str) -> faults.Sighting | None:
    # pip and apt only warn of an index they could not reach, and then claim that the package is unknown.
    roles = (Role.SAID, Role.WARNING) if _NOT_LISTED.search(prose) else (Role.SAID,)
    # The last line of a chain of causes is the most specific.
    texts = [_UV_MARGIN.sub("", line.text) for line in reversed(lines) if line.role in roles]
    sighting = faults.find_fault(texts, (*_HOST_FAULTS, *_NETWORK_FAULTS, faults.DOWNLOAD, faults.CACHE))
    if sighting and sighting.fault is faults.DOWNLOAD:  # its advice is for runs
        return faults.Sighting(faults.INDEX_DOWN, sighting.line)
    return sighting


def _refused(lines: Sequence[Line], prose: str) -> faults.Sighting | None:
    """A refusal by an index, unless there is a conflict: PyTorch's index answers 403 for what it lacks."""
    if "No solution found" in prose and not _NOT_LISTED.search(prose):
        return None
    texts = [_UV_MARGIN.sub("", line.text) for line in lines if line.role is not Role.QUOTED]
    return faults.find_fault(texts, [faults.REFUSED])


def _reason(step: str, lines: Sequence[Line], prose: str) -> str:
    return f"{step}: {faults.quote(_explanation(lines, prose), _LONGEST_REASON)}"


def _explanation(lines: Sequence[Line], prose: str) -> str:
    if conflict := _CONFLICT.search(prose):
        return _CONCLUSION.sub(", and", conflict[1]).removeprefix("Because ")
    if unsolved := _UNSOLVED_BY_CONDA.search(prose):
        return " ".join(re.sub("[├└│─]", " ", unsolved[1]).split())
    if package := _SOURCE_BUILD.search(prose):
        said_by_build = _backend_output(lines)
        lacks = faults.find_fault([line.text for line in said_by_build], [faults.NO_COMPILER])
        cause = lacks.fault.name if lacks else _error_line(said_by_build)
        return f"{package[1]} does not build from source" + (f": {cause}" if cause else "")
    return _error_line(lines) or "failed without a message"


def _backend_output(lines: Sequence[Line]) -> list[Line]:
    """What the package's own build printed, which the installer shows indented."""
    start = next((number for number, line in enumerate(lines) if line.text.strip() in _BACKEND_OUTPUT), 0)
    indented = [line.text for line in lines[start:] if line.indent > 3]
    return read_lines(textwrap.dedent("\n".join(indented)))


def _error_line(lines: Sequence[Line]) -> str | None:
    texts = said(lines)
    failure = stated_failure(lines)
    if failure and failure.raised:
        return failure.words[0]
    errors = [text for text in texts if "fatal error: " in text] or [*filter(_INSTALLER_ERROR.match, texts)]
    if not errors:
        return texts[-1] if texts else None
    causes = [_UV_MARGIN.sub("", text) for text in texts if _UV_MARGIN.match(text)]
    return ": ".join([_INSTALLER_ERROR.sub("", errors[0], count=1), *causes[-1:]])
