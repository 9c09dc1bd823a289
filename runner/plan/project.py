"""A project's own pins, less those that a cell's values replace."""

import re
import shlex
from collections.abc import Iterable, Mapping

from runner.axes.conda import split_spec
from runner.axes.kinds import conda_package_of, package_of
from runner.axes.requirements import requirement_name
from runner.catalog.torch import COMPANIONS
from runner.model import Conda, Matrix

# torch pins these exactly, so they must follow it.
_TORCH_OWN = re.compile(r"nvidia-(?!ml-py|dali|modelopt).*|cuda-(bindings|toolkit)|(pytorch-)?triton|sympy")
_CONDA_TORCH = re.compile(r"(lib|py)torch(-(cuda|cpu|gpu|mutex))?|torchtriton|cpuonly")
_PYTHON_BUILD = re.compile(r"(?<=[\d*])[ =]\*?_?(py|cp)[23]\d+\S*$")
_SPECIFIER = re.compile(r"^([\w.-]+ *(?:\[[^\]]*\])?)[^;]*")


def kept_pins(pins: Iterable[str], matrix: Matrix, cell: Mapping[str, str]) -> list[str]:
    """Those that neither `packages` nor an axis replaces. One with extras stays, without its version."""
    extra = matrix.extras.get(cell.get("extra", "none"))
    varied = set(map(package_of, cell))
    replaced = {*map(requirement_name, (*matrix.packages, *(extra.packages if extra else ())))}
    replaced |= {requirement_name(name) for name in map(conda_package_of, cell) if name}
    named = [(requirement_name(text) or "", text) for text in pins]
    moves_torch = "torch" in varied or ("cuda" in cell and any(name == "torch" for name, _ in named))
    kept = []
    for name, text in named:
        if name in replaced or (moves_torch and _TORCH_OWN.fullmatch(name)):
            continue
        if name in varied or ("torch" in varied and name in COMPANIONS):
            kept += [_SPECIFIER.sub(r"\1 ", text).strip()] if "[" in text or name not in varied else []
        elif moves_torch and name in ("torch", *COMPANIONS):
            kept.append(re.sub(r"\+(cu\d+|cpu)\b", "", text))
        else:
            kept.append(text)
    return kept


def uses_conda(matrix: Matrix) -> bool:
    return matrix.conda is not None or any(map(conda_package_of, matrix.axes))


def conda_python(matrix: Matrix) -> str | None:
    """The Python that the environment file pins, as an axis value."""
    versions = (version for name, version in map(split_spec, _specs(matrix)) if name == "python")
    pinned = re.fullmatch(r"=*(3\.\d+(?:\.\d+)?)(?:\.?\*)?(?:[ =].*)?", next(versions, ""))
    return pinned[1] if pinned else None


def conda_companions(matrix: Matrix, cell: Mapping[str, str]) -> list[str]:
    """With a `torch` from pip, the file's torchvision and its kin must come from there too."""
    names = (name for name, _ in map(split_spec, _specs(matrix)))
    return [name for name in names if name in COMPANIONS] if _replaces_torch(cell) else []


def conda_of(matrix: Matrix, cell: Mapping[str, str], python: str | None, cuda: str | None) -> Conda | None:
    """The cell's environment. `python` is that of its axis, of the file, or of its torch."""
    if not uses_conda(matrix):
        return None
    asked = conda_values(cell)
    from_pip = set(map(package_of, cell))
    moves_python = python not in (None, conda_python(matrix))
    specs = []
    for spec in _specs(matrix):
        name = split_spec(spec)[0]
        is_torch = _replaces_torch(cell) and (_CONDA_TORCH.fullmatch(name) or name in COMPANIONS)
        is_python = moves_python and name in ("python", "python_abi")
        if not (name in asked or requirement_name(name) in from_pip or is_torch or is_python):
            specs.append(_PYTHON_BUILD.sub("", spec) if moves_python else spec)
    if python and moves_python:
        specs += [f"python={python.rstrip('t')}", *["python-freethreading"] * python.endswith("t")]
    elif all(split_spec(spec)[0] != "python" for spec in specs):
        specs.append("python" + matrix.requires_python.replace(" ", ""))
    specs += [name + _spec_of(value) for name, value in asked.items() if value != "none"]
    return Conda(tuple(specs), (matrix.conda or Conda()).channels, "" if cuda == "cpu" else cuda)


def activated(script: str, variables: Mapping[str, str | None]) -> str:
    """The bash script after what `conda activate` does, which must not change these variables."""
    kept = shlex.join(name for name, value in variables.items() if value is not None)
    unset = shlex.join(name for name, value in variables.items() if value is None)
    # On the script's first line, so that its line numbers stay true.
    return (
        f'rm_kept=$(declare -p {kept or "HOME"} || :); export CONDA_PREFIX="${{VIRTUAL_ENV:-/opt/env}}"; '
        'for rm_file in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; '
        'do [ ! -f "$rm_file" ] || . "$rm_file" >&2 || :; '
        f'done; eval "$rm_kept"; unset rm_kept rm_file {unset}; {script}'
    )


def conda_values(cell: Mapping[str, str]) -> dict[str, str]:
    return {name: cell[axis] for axis in cell if (name := conda_package_of(axis))}


def _spec_of(value: str) -> str:
    return "" if value == "latest" else value if value[0] in "<>=!~" else f"={value}"


def _specs(matrix: Matrix) -> tuple[str, ...]:
    return matrix.conda.specs if matrix.conda else ()


def _replaces_torch(cell: Mapping[str, str]) -> bool:
    return cell.get("torch", "installed") != "installed"
