"""Checks that a cell labelled with a cuDNN, cuBLAS, NCCL or Triton had that one, and no other copy."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from runner.catalog.components import component_of, library_of
from runner.model import Environment, Labels, Outcome, Verdict

_IN_A_WHEEL = re.compile(r"(.*-packages)/(?:nvidia|triton)/")
_NOT_FOUND = re.compile(r"(lib[\w.]+): cannot open shared object file")


def false_components(labels: Labels, environment: Environment) -> Iterator[str]:
    """Why a component that is installed would not be the one in use."""
    for component, package in labels.components.items():
        held = [name for name in environment.packages if component_of(name) == component]
        if others := [name for name in held if name != package]:
            found = f"{others[0]} {environment.packages[others[0]]}"
            yield f"the label says {package}, but {found} is installed too, and may replace its files"
        # From CUDA 13 on, torch asks for cuBLAS through an extra of another package.
        direct = environment.requires.get("torch", ())
        needed = {*direct, *(name for each in direct for name in environment.requires.get(each, ()))}
        if component != "triton" and "torch" in environment.packages and package not in needed:
            torch = f"torch {environment.packages['torch']}"
            yield f"the label says {component}, but {torch} does not take it from {package}"


def loaded_verdict(
    labels: Labels, environment: Environment, libraries: Sequence[str], wheels: Sequence[str], judged: Verdict
) -> Verdict | None:
    """The verdict if the run did not load a labelled library. `wheels` are .dist-info folders."""
    for component, package in labels.components.items():
        version = environment.packages.get(package)
        own, foreign = set(), {}
        for path in map(posixpath.normpath, libraries):
            if library := library_of(component, posixpath.basename(path)):
                if _wheels_of(component, path, wheels) == [(package, version)]:
                    own.add(library)
                else:
                    foreign[library] = path
        if stray := sorted(foreign.keys() - own):
            reason = f"the label says {component} {version}, but the run loaded {foreign[stray[0]]}"
            return Verdict(Outcome.ERROR, reason=reason)
        missing = [name for name in _NOT_FOUND.findall(judged.signature or "") if library_of(component, name)]
        if missing and not own:
            reason = f"the run needs {missing[0]}, and did not find it in {package} {version}"
            return Verdict(Outcome.UNSUPPORTED, reason=reason)
    return None


def _wheels_of(component: str, library: str, wheels: Sequence[str]) -> list[tuple[str, str]]:
    folder = _IN_A_WHEEL.match(library)
    names = (
        posixpath.basename(wheel).removesuffix(".dist-info").partition("-")
        for wheel in set(map(posixpath.normpath, wheels))
        if folder and posixpath.dirname(wheel) == folder[1]
    )
    found = [(str(canonicalize_name(name)), version) for name, _, version in names]
    return [each for each in found if component_of(each[0]) == component]
