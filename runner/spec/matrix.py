"""Finding a matrix file and reading it."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PureWindowsPath

from packaging.utils import canonicalize_name

from runner.axes.kinds import MATRIX_KINDS, package_of
from runner.axes.parsing import parse_axis_value
from runner.axes.requirements import parse_requirement
from runner.axes.syntax import parse_specifier, parse_variable_name
from runner.axes.values import (
    matching,
    one_of,
    parse_count,
    parse_duration,
    parse_number,
    parse_pattern,
    parse_size,
    parse_switch,
)
from runner.errors import InputError
from runner.files import MIB, read_text, source_name
from runner.model import COMMIT, MEASURES, Compare, Matrix, Metric, Script
from runner.paths import bundled
from runner.spec import reproducer
from runner.spec.cells import read_cells
from runner.spec.files import Collector
from runner.spec.project import Draft, read_project
from runner.spec.repo import read_repo
from runner.spec.schema import BUG_PLACES, COMPARE_KEYS, MATRIX_KEYS, METRIC_KEYS
from runner.spec.selection import find_axis, split_assignment
from runner.spec.words import as_overrides, key_named, set_key
from runner.spec.writing import plain
from runner.spec.yaml_tree import ARGUMENT, Fields, Node, duplicate, parse_document
from runner.wording import listing, near_miss, quote

MAX_BYTES = 4 * MIB

# In a checkout, users keep their own and strangers' matrices in the same folder as these.
EXAMPLES = (
    "black_click", "custom_kernel", "fasterrcnn", "flask_werkzeug", "launch_failure", "stream_race", "tf32",
    "tf32_output", "tf32_time", "vit_h_14", "yolov3",
)  # fmt: skip

_SUFFIXES = (".yaml", ".yml")
_HINTS = {
    **{kind.name: f"{kind.name} is an axis, so put it under axes" for kind in MATRIX_KINDS},
    **dict.fromkeys(("hosts", "mounts", "volumes", "index_url", "images"), "that belongs in the hosts file"),
    **dict.fromkeys(("command", "cmd", "script", "commands"), 'did you mean "run"?'),
    **dict.fromkeys(("deps", "dependencies", "pip"), 'did you mean "packages"?'),
    **dict.fromkeys(("runs", "repetitions", "retries"), 'did you mean "repeat"?'),
    "matrix": 'did you mean "axes"?',
    "environment": 'did you mean "env"?',
}
_SMALLEST_MEMORY = 6 * MIB  # Docker refuses less

_parse_system_package = matching(
    r"[a-z0-9][\w.+-]*(:[a-z0-9]+)?(=[0-9][\w.+:~*-]*)?", "one system package, such as gdb or libgl1=1.6.0-1"
)


def find_matrix(argument: str) -> Path:
    """A path, or a name in `matrices/` or among the bundled examples, with or without `.yaml`."""
    folders = (Path(), Path("matrices"), bundled("matrices"))
    for folder in folders:
        for suffix in ("", *_SUFFIXES):
            if _can_be_read(path := folder / f"{argument}{suffix}"):
                return path
    if argument.endswith(reproducer.SUFFIXES):
        raise InputError(f"found no reproducer {quote(argument)}; give its path from the current folder")
    paths = [path for folder in folders for suffix in _SUFFIXES for path in folder.glob(f"*{suffix}")]
    closest = near_miss(Path(argument).stem, (path.stem for path in paths))
    examples = listing(sorted(path.stem for path in paths if path.parent == folders[-1]))
    advice = (
        f"did you mean {quote(closest)}?" if closest else f"give a file's path, or an example: {examples}"
    )
    raise InputError(f"found no matrix {quote(argument)}; {advice}")


def _can_be_read(path: Path) -> bool:
    try:
        return path.exists() and not path.is_dir()  # a pipe will do
    except OSError:
        return False


def is_bundled(path: Path) -> bool:
    """Whether the matrix is an example shipped with the product, which may run without a container."""
    real = path.resolve()
    return real.parent == bundled("matrices").resolve() and real.name in {f"{name}.yaml" for name in EXAMPLES}


def load_matrix(
    path: Path,
    *,
    only: Sequence[str] = (),
    overrides: Sequence[str] = (),
    repeat: int | None = None,
    files_root: Path | None = None,
    words: Sequence[str] = (),
) -> Matrix:
    """Read a matrix file or a reproducer. `only` and `overrides` are the arguments of --only and --set."""
    fields, folder, settings = _read_fields(path, words, overrides)
    try:
        cells = read_cells(fields, [f"{name}={text}" for name, text, is_key in settings if not is_key], only)
    except InputError as error:
        if error.source == "--set" and not overrides:
            raise InputError(str(error).removeprefix("--set: "), ARGUMENT) from None
        raise
    # An axis goes under its full name, so that a report's command can replace it.
    spelled = (f"{name if is_key else find_axis(name, cells.axes)}={text}" for name, text, is_key in settings)
    if repeat is not None:
        fields["repeat"] = Node(str(repeat), "--repeat")
    run = _read_script("run", fields["run"])
    setup = _read_script("setup", fields["setup"]) if "setup" in fields else None
    repo = read_repo(fields["repo"], folder, path, files_root, _read_script) if "repo" in fields else None
    if COMMIT in cells.axes and repo is None:
        raise fields["axes"].error("the commit axis needs a repository; add `repo: PATH`, or repo=PATH")
    collector = Collector(folder, files_root, with_history=_use_git(run, setup))
    fields.parse("folder", collector.start_at)
    paths = read_project(
        draft := Draft(collector, path.resolve() if path.suffix in _SUFFIXES else None), fields
    )
    paths["files"] = [collector.read(item, "files", collector.add) for item in fields.items_of("files")]
    document = {key: paths.get(key, plain(node)) for key, node in fields.items() if key != "folder"}
    return Matrix(
        name=fields.parse("name", _parse_name) or re.sub(r"^\W+", "", path.stem) or "matrix",
        run=run,
        axes=cells.axes,
        path=path,
        extras=cells.extras,
        exclude=cells.exclude,
        include=cells.include,
        only=cells.only,
        notes=(*cells.notes, *dict.fromkeys(draft.notes)),
        expect=fields.parse("expect", _parse_expect),
        bug_in=fields.parse("bug_in", one_of(*BUG_PLACES)) or Matrix.bug_in,
        metric=_read_metric(fields["metric"]) if "metric" in fields else None,
        measure=tuple(dict.fromkeys(fields.parse_each("measure", _parse_measure))),
        compare=_read_compare(fields["compare"]) if "compare" in fields else None,
        files=collector.files,
        document=document | {"axes": cells.axes},
        packages=fields.parse_each("packages", parse_requirement),
        project=draft.project(),
        conda=draft.conda,
        requires_python=fields.parse("requires_python", parse_specifier) or ",".join(draft.requires_python),
        override=fields.parse_each("override", _parse_package_name),
        flags=tuple(word for setting in spelled for word in ("--set", setting)),
        apt=(*fields.parse_each("apt", _parse_system_package), *draft.apt[:1]),
        setup=setup,
        repo=repo,
        env=draft.env | (_read_env(fields["env"]) if "env" in fields else {}),
        flavor=fields.parse("flavor", partial(parse_axis_value, "flavor")),
        gpus=fields.parse("gpus", partial(parse_count, least=0)),
        memory=fields.parse("memory", _parse_memory),
        shm=fields.parse("shm", parse_size),
        offline=bool(fields.parse("network", _parse_network)),
        repeat=fields.parse("repeat", parse_count) or Matrix.repeat,
        is_repeat_given="repeat" in fields,
        timeout=fields.parse("timeout", parse_duration) or Matrix.timeout,
    )


def _read_fields(
    path: Path, words: Sequence[str], overrides: Sequence[str]
) -> tuple[Fields, Path, list[tuple[str, str, bool]]]:
    """The keys, the folder where paths start, and each --set: its name, its text, and if it is a key's."""
    is_reproducer = path.suffix.lower() in reproducer.SUFFIXES
    if is_reproducer:
        names = [each.partition("=")[0].strip() for each in (*as_overrides(words, ()), *overrides)]
        root, folder = reproducer.reproducer_matrix(path, {*filter(None, map(package_of, names))})
        words = [*words, *["gpu=none"] * all(key_named(name, ()) for name in names)]  # a cell needs an axis
    else:
        root, folder = parse_document(read_text(path, MAX_BYTES), source_name(path)), path.parent
    if not isinstance(root.value, dict):
        raise root.error(
            "this is not a matrix, which has the keys run and axes; `repromatrix init` drafts one"
        )
    fields = root.fields("the matrix", MATRIX_KEYS, _HINTS)
    axes = list(listed) if "axes" in fields and isinstance(listed := fields["axes"].value, dict) else []
    settings = []
    for argument in (*as_overrides(words, axes), *overrides):
        name, text = split_assignment("--set", argument)
        if key := key_named(name, axes):
            set_key(fields, key, text)
        else:
            fields.setdefault("axes", Node({}, root.source))
        settings.append((name, text, bool(key)))
    if fields.parse("bug_in", one_of(*BUG_PLACES)) == "install":
        fields.setdefault("run", Node("exit 0", root.source))
    if "repo" in fields and not find_axis(COMMIT, [*axes, *(name for name, _, _ in settings)]):
        fields.setdefault("axes", Node({}, root.source))
        settings.append((COMMIT, "HEAD", False))
    for key, example in (("run", "run: python repro.py"), ("axes", "axes: {python: [3.11, 3.12]}")):
        if key not in fields:
            raise root.error(f"{key} is missing or empty; add a line such as `{example}`")
    for key in (kind.name for kind in MATRIX_KINDS):
        if key in fields and isinstance(fields[key].value, list):
            raise fields[key].error(f"{key} takes one value here; to vary it, put it under axes")
    return fields, folder, settings


def _parse_name(text: str) -> str:
    """The name becomes a folder's, under `results`."""
    name = text.strip()
    if not re.fullmatch(r"\w[^/\\\x00-\x1f\x7f-\x9f\u2028\u2029]{0,99}", name):
        advice = "use up to 100 characters, with a letter or digit first and no slash"
        raise InputError(f"{quote(text)} cannot name a folder; {advice}")
    return name


def _parse_package_name(text: str) -> str:
    try:
        return canonicalize_name(text, validate=True)
    except ValueError:
        raise InputError(f"{text!r} is no package name; give its version in `packages` or an axis") from None


def _parse_expect(text: str) -> str:
    return parse_pattern(text.rstrip("\n"))  # a YAML block ends with a line break that nobody means


def _parse_memory(text: str) -> int:
    size = parse_size(text)
    if size < _SMALLEST_MEMORY:
        raise InputError(f"{quote(text)} is too little to start a program; write it like 512m or 8g")
    return size


def _parse_network(text: str) -> bool:
    if text.strip().lower() != "none":
        raise InputError(f'a matrix can only ask for "none", not {quote(text)}; the hosts file sets networks')
    return True


def _use_git(*scripts: Script | None) -> bool:
    texts = (text for script in scripts if script for text in (script.linux, script.windows) if text)
    return any(re.search(r"\bgit\b", text) for text in texts)


def _read_script(key: str, node: Node) -> Script:
    if not isinstance(node.value, dict):
        text = _read_commands(key, node)
        return Script(linux=text, windows=text)
    if any(" " in name for name in node.value):
        node.text(key)  # a command with ": " in it, which YAML took for a mapping
    platforms = node.fields(key, ("linux", "windows"))
    if not platforms:
        raise node.error(f"{key} has no command; write one, or {{linux: ..., windows: ...}}")
    return Script(**{platform: _read_commands(key, script) for platform, script in platforms.items()})


def _read_commands(key: str, node: Node) -> str:
    if isinstance(node.value, list):
        raise node.error(f"{key} is a script, not a list; write `{key}: |` and then one command on each line")
    if not node.text(key).strip():
        raise node.error(f"{key} is empty; write a command, such as python repro.py")
    return node.text(key)


def _read_metric(node: Node) -> Metric:
    if isinstance(node.value, str):
        return Metric(node.parse("metric", _parse_expect))
    fields = node.fields("metric", METRIC_KEYS)
    pattern = fields.parse("pattern", _parse_expect)
    if pattern is None:
        raise node.error(r"metric needs a pattern, such as pattern: 'error: (\S+)'")
    low, high = fields.parse("min", parse_number), fields.parse("max", parse_number)
    if low is not None and high is not None and low > high:
        raise fields["min"].error(f"min ({low:g}) is above max ({high:g}), so nothing could pass; swap them")
    return Metric(pattern, min=low, max=high, timed=fields.parse("timed", parse_switch) is not False)


def _parse_measure(text: str) -> str:
    if "," in text:
        raise InputError("put several in brackets, as in [time, memory]")
    return one_of(*MEASURES)(text.replace("_", "-"))


def _read_compare(node: Node) -> Compare:
    if not isinstance(node.value, dict):
        if (text := node.text("compare").strip()).lower() != "output":
            raise node.error(f"compare takes `output` or `{{file: NAME}}`, not {quote(text)}")
        return Compare()
    fields = node.fields("compare", COMPARE_KEYS)
    rtol, atol = (fields.parse(key, _parse_tolerance) or 0.0 for key in ("rtol", "atol"))
    return Compare(fields.parse("file", _parse_written_file), rtol, atol)


def _parse_tolerance(text: str) -> float:
    if not 0 <= (tolerance := parse_number(text)) < float("inf"):
        raise InputError(f"{quote(text)} is no tolerance; write a number from 0 up, such as 1e-5")
    return tolerance


def _parse_written_file(text: str) -> str:
    path = PureWindowsPath(text.strip())  # takes both kinds of slash
    if path.anchor or ".." in path.parts or not path.name or not text.strip().isprintable():
        raise InputError(f"{quote(text)} is not in the working folder; write a name such as out.npy")
    return path.as_posix()


def _read_env(node: Node) -> dict[str, str]:
    variables: dict[str, str] = {}
    keys: dict[str, Node] = {}
    for key, value in node.entries("env", "{OMP_NUM_THREADS: 1}"):
        name = key.parse("env", parse_variable_name)
        if (first := keys.setdefault(name, key)) is not key:
            raise duplicate("key", key, first)
        if isinstance(value.value, list):
            raise value.error(f"{name} takes one value here; to vary it, put env.{name} under axes")
        variables[name] = value.text(name)
    return variables
