"""A label is true: what a cell promises, held against what its environment really has."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from runner.catalog.systems import satisfies
from runner.model import Cell, Environment, Labels


def false_label(labels: Labels, environment: Environment) -> str | None:
    return next(_false_labels(labels, environment), None)


def resolved_values(cell: Cell, environment: Environment) -> dict[str, str]:
    found = {
        "python": environment.python,
        "os": environment.os,
        "glibc": environment.glibc,
        "torch": environment.packages.get("torch"),
        "cuda": environment.torch_cuda,
        "toolkit": environment.toolkit,
    }
    for axis in cell:
        if axis.startswith("pip."):
            found[axis] = environment.packages.get(canonicalize_name(axis.removeprefix("pip.")))
    return {axis: value for axis, value in found.items() if value}


def _false_labels(labels: Labels, environment: Environment) -> Iterator[str]:
    for name, specifier in labels.packages.items():
        installed = environment.packages.get(name)
        if installed is None and (name, specifier) == ("torch", ""):
            yield "no torch is installed; name an `image` with one, or use `--backend native` beside one"
        elif installed is None:
            yield f"the label says {name}{specifier}, but it is not installed"
        elif not _allows(installed, specifier):
            yield f"the label says {name}{specifier}, but {installed} is installed"
    for name in labels.absent:
        if name in environment.packages:
            yield f"the label says no {name}, but {environment.packages[name]} is installed"
    if labels.python and not _same_python(labels.python, environment.python or ""):
        yield f"the label says Python {labels.python}, but the environment has {environment.python or 'none'}"
    for what, promised, found in (
        ("torch with CUDA", labels.torch_cuda, environment.torch_cuda),
        ("CUDA", labels.cuda, environment.torch_cuda or environment.toolkit),
        ("CUDA toolkit", labels.toolkit, environment.toolkit),
    ):
        if promised and not _same_release(promised, found):
            yield f"the label says {what} {promised}, but the environment has {found or 'none'}"
    if labels.os and environment.os and not satisfies(environment.os, labels.os):
        yield f"the label says {labels.os}, but the environment is {environment.os}"


def _allows(installed: str, specifier: str) -> bool:
    try:
        return not specifier or SpecifierSet(specifier).contains(Version(installed), prereleases=True)
    except InvalidVersion:
        return specifier.lstrip("=") == installed


def _same_python(promised: str, found: str) -> bool:
    """3.14 takes in 3.14.0rc1, but not 3.14.0t."""
    same_variant = promised.endswith("t") == found.endswith("t")
    return same_variant and _same_release(promised.removesuffix("t"), found.removesuffix("t"))


def _same_release(promised: str, found: str | None) -> bool:
    """Equal in as many parts as both give: 11.8 and 11.8.0, but not 12.1 and 12.10."""
    return bool(found) and all(
        a == b for a, b in zip(promised.split("."), str(found).split("."), strict=False)
    )
