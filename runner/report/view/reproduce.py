"""How a stranger gets the result without repromatrix: the commands, and the files that they need."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from runner.analysis.packages import Suspicion, suspects
from runner.axes.kinds import kind_of, package_of, variable_of
from runner.build.instructions import as_argument, can_pin, command, here_document
from runner.catalog.numbers import minor
from runner.model import Boundary, Cell, Difference, Environment, Finding, Observation
from runner.model.instructions import Instructions
from runner.model.shrinking import FAILURE
from runner.report.text import distinct, listed
from runner.report.view.blocks import Block, Limits, Listing, Section, code, say
from runner.report.view.index import ReportIndex, shown
from runner.wording import counted, series

_MOST_COMMANDS = 3
_CAN_BE_WRAPPED = re.compile(r"[^$`\\#]*(?<!END)")
_FOLLOWS_TORCH = re.compile(r"nvidia-|cuda-|(?:pytorch-)?triton$")
_PACKAGE_LISTS = (".txt", ".in", ".yml", ".yaml")
_LANGUAGES = {".py": "python", ".sh": "sh", ".yml": "yaml", ".yaml": "yaml", ".cu": "cuda", ".cpp": "cpp"}


@dataclass(frozen=True)
class Example:
    """A cell that shows a result."""

    purpose: str  # "reproduce A"
    cell: Cell
    difference: Difference | None = None  # its packages matter, so they are pinned
    rivals: Sequence[str] = ()  # as do these axes' packages


def examples(index: ReportIndex) -> list[Example]:
    """One for each result. A new kind of result adds its own."""
    whole, boundary = index.whole, index.boundary
    if (found := index.shrinking) and found.causes:
        changed = found.cell(found.causes[0].changes)
        if found.symptom == FAILURE:
            return [Example("reproduce it", changed)]
        return [Example("see it before the change", found.good), Example("see it after the change", changed)]
    if index.shrinking:
        return [Example("reproduce it", cell) for one in whole.findings[:1] for cell in one.failing[:1]]
    failures = [
        Example(
            f"reproduce {letter or 'it'}", _at_boundary(one, boundary), one.difference, one.confounded_with
        )
        for letter, one in zip(index.letters, index.findings, strict=True)
        if one.failing
    ]
    compared = [one.difference for one in (*whole.shifts[:1], whole.comparison) if one and one.difference]
    return failures or [
        Example(f"see it with {index.name(cell)}", cell, difference)
        for difference in compared[:1]
        for cell in (difference.passing, difference.failing)
    ]


def _at_boundary(finding: Finding, boundary: Boundary | None) -> Cell:
    at = (cell for cell in finding.failing if boundary and cell.get(boundary.axis) == boundary.bad)
    return next(at, finding.failing[0])


def reproduce(index: ReportIndex, limits: Limits) -> list[Block]:
    blocks: list[Block] = []
    said = None
    for example, seen, environment, steps in list(_runs(index))[:_MOST_COMMANDS]:
        text = listed(_commands(example, seen, environment, steps))
        if len(text) > 20 * limits.width or not (limits.can_fold or _CAN_BE_WRAPPED.fullmatch(text)):
            where = "the HTML report" if limits.can_fold else "report.md"
            return [say(f"The commands that reproduce it are in {where}.")]
        needs = _files_needed(index, text, limits) + _needs(index, seen, environment, steps)
        lead = f"To {example.purpose}, {'likewise' if needs == said else needs}"
        blocks += [say(lead, ":"), Listing(text, "powershell" if steps.is_windows else "sh")]
        said = needs
    return blocks


def reproducer(index: ReportIndex, limits: Limits) -> Section:
    blocks = [*_files(index, limits), *_installed(index, limits)] if limits.can_fold else []
    return Section("Reproducer and matrix", blocks)


def _files(index: ReportIndex, limits: Limits) -> Iterator[Block]:
    """The text of the reproducer's files and of the matrix."""
    evidence = index.evidence
    texts = {
        name: (text, _LANGUAGES.get(PurePosixPath(name).suffix, "text"))
        for name, text in evidence.files.items()
    }
    for name, (text, language) in texts.items():
        yield say(code(name))
        if len(text) <= limits.log_lines * limits.width:
            yield Listing(listed(text), language)
        else:
            yield say("It is too long for this comment; results.json has it.")
    if evidence.files_not_shown:
        yield say(f"Not shown: {counted(evidence.files_not_shown, 'more file' if texts else 'file')}.")
    if evidence.matrix_text:
        yield say("The matrix:")
        yield Listing(listed(evidence.matrix_text), "yaml")


def _installed(index: ReportIndex, limits: Limits) -> Iterator[Block]:
    """Every package of the first example, for the day when what its command leaves open has moved on."""
    for example, _, environment, _ in list(_runs(index))[:1]:
        pins = [f"{name}=={version}" for name, version in sorted(environment.packages.items())]
        if 1 < len(pins) <= 10 * limits.rows:
            yield say(f"All packages that were installed to {example.purpose}:")
            yield Listing(listed(" ".join(pins)))


def _runs(index: ReportIndex) -> Iterator[tuple[Example, Observation, Environment, Instructions]]:
    """A run of each example. Only the first run in an environment is stored with its instructions."""
    results = {result.cell: result for result in index.whole.cells}
    known = {
        (seen.source, seen.host, seen.environment.key): seen.instructions
        for seen in index.whole.evidence.observations
        if seen.environment and seen.instructions
    }
    for example in examples(index):
        runs = results[example.cell].observations if example.cell in results else ()
        for seen in sorted((each for each in runs if each.runs), key=lambda each: not each.failures):
            environment = seen.environment or Environment("", python=seen.resolved.get("python"))
            if steps := seen.instructions or known.get((seen.source, seen.host, environment.key)):
                yield example, seen, environment, steps
                break


def _files_needed(index: ReportIndex, commands: str, limits: Limits) -> str:
    """A list of packages is not needed where the commands spell it out."""
    names = [name for name in index.evidence.files if name in commands or not name.endswith(_PACKAGE_LISTS)]
    return f"save {series(map(shown, names), most=3)} (below) and " if names and limits.can_fold else ""


def _needs(index: ReportIndex, seen: Observation, environment: Environment, steps: Instructions) -> str:
    """What the reader must bring, since no command can."""
    cell, facts, evidence = seen.cell, seen.resolved, index.evidence
    count = f"{cell['gpus']} × " if cell.get("gpus", "1") != "1" else ""
    system = environment.os if "os" in cell or steps.is_windows else None
    places = [
        f"{count}{facts['gpu']}" if facts.get("gpu", "none") != "none" else None,
        f"driver {facts.get('driver', cell['driver'])}" if "driver" in cell else None,
        None if steps.image else system,
        f"CUDA toolkit {environment.toolkit}"
        if "toolkit" in cell and environment.toolkit and not steps.image
        else None,
        *steps.needs,
        *(f"the system package {name}" for name in (() if steps.image else steps.apt)),
    ]
    version = environment.python if cell.get("python", "").count(".") > 1 else minor(environment.python or "")
    python = f"Python {version}" if version else "Python"
    if steps.has_python and not steps.image:
        torch = environment.packages.get("torch")
        places[:0] = [python, torch and f"torch {torch}"]
    elif not (steps.image or steps.first):
        is_asked = (steps.installs or steps.then) and not _makes_venv(cell, steps)
        places.insert(0, f"{python} in a new virtual environment" if is_asked else python)
    passed = [name for flag, name in zip(evidence.flags, evidence.flags[1:], strict=False) if flag == "--env"]
    places += [f"your own {name}" for name in passed if name not in map(variable_of, cell)]
    others = counted(evidence.files_not_shown, "file")
    aside = f" (it also uses {others} not shown here)" if evidence.files_not_shown else ""
    return (f"run this with {series(distinct(places), most=10)}" if any(places) else "run") + aside


def _makes_venv(cell: Cell, steps: Instructions) -> bool:
    return "python" in cell and not (steps.has_python or steps.image or steps.is_windows or steps.first)


def _commands(example: Example, seen: Observation, environment: Environment, steps: Instructions) -> str:
    cell, installs = example.cell, list(steps.installs)
    if installs and not steps.has_python:
        installs[-1] = " ".join([installs[-1], *_further_pins(example, seen, environment, steps)])
    variables: dict[str, str | None] = dict(steps.variables)
    for axis, value in cell.items():
        if name := variable_of(axis):
            variables[name] = None if value == kind_of(axis).unset else value
    lines = [*steps.first, *installs, *steps.then, command(steps.run, variables, is_windows=steps.is_windows)]
    if steps.image:
        return _in_docker(lines, seen, environment, steps)
    if _makes_venv(cell, steps):
        version = minor(cell["python"]) + "t" * cell["python"].endswith("t")
        lines.insert(0, f"python{version} -m venv venv && . venv/bin/activate")
    is_short = len(lines) == 2 and len(" && ".join(lines)) < 100 and not steps.is_windows
    return (" && " if is_short else "\n").join(lines)


def _further_pins(
    example: Example, seen: Observation, environment: Environment, steps: Instructions
) -> list[str]:
    """The packages that the commands pull in and that matter: with a `date`, all of them."""
    pulled_in: set[str] = set()
    names = set(steps.named)
    while names := {each for name in names for each in environment.requires.get(name, ())} - pulled_in:
        pulled_in |= names
    pointed_at = (axis for axis, level in suspects(None, seen, ()).items() if level >= Suspicion.IN_TRACEBACK)
    changes = example.difference.changes if example.difference else ()
    matter = {
        *(change.name for change in changes if change.passing and change.failing),
        *map(package_of, (*example.rivals, *pointed_at)),
        *(pulled_in if "date" in example.cell else ()),
    }
    return [
        shlex.quote(f"{name}=={version}")
        for name, version in sorted(environment.packages.items())
        if name in matter & pulled_in - set(steps.named)
        and can_pin(version)
        and not _FOLLOWS_TORCH.match(name)
    ]


def _in_docker(lines: Sequence[str], seen: Observation, environment: Environment, steps: Instructions) -> str:
    image, built = shlex.quote(steps.image or ""), ""
    is_debian = (environment.os or "debian").startswith(("debian", "ubuntu"))
    installer = "apt-get update && apt-get install -y" if is_debian else "dnf install -y"
    lines = [*([f"{installer} {shlex.join(steps.apt)}"] if steps.apt else []), *lines]
    if not steps.has_python:
        dockerfile = (
            f"FROM {steps.image}\nCOPY --from=ghcr.io/astral-sh/uv /uv /bin/\n"
            f"RUN uv venv --seed --python {environment.python} /env\nENV PATH=/env/bin:$PATH"
        )
        image, built = "repro", f"docker build -t repro - {here_document(dockerfile)}\n"
    on_gpu = seen.resolved.get("gpu", "none") != "none"
    shm = seen.cell.get("shm")
    options = [
        *["--gpus all"] * on_gpu,
        *([f"--shm-size {shlex.quote(shm)}"] if shm else ["--shm-size 8g"] * on_gpu),
    ]
    options += ["-e PIP_BREAK_SYSTEM_PACKAGES=1"] * bool(steps.has_python and steps.installs)
    start = " ".join(["docker run --rm", *options, '-v "$PWD":/repro -w /repro --entrypoint bash', image])
    # An argument, since a command that reads its input would swallow a script given there.
    return f"{built}{start} -ec {as_argument(chr(10).join(lines))}"
