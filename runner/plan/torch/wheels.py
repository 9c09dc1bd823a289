"""A torch build to look for, and one that was found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from runner.catalog.numbers import numbers
from runner.errors import Unsupported
from runner.index.listings import Distribution, Target
from runner.plan.request import TorchRequest


@dataclass(frozen=True)
class Query:
    request: TorchRequest
    cuda: str | None  # "11.8" or "cpu"; None takes what the site's own index has
    target: Target
    pythons: tuple[str, ...]  # any of these will do, the preferred first

    @property
    def build(self) -> str:
        return {None: "build", "cpu": "CPU build"}.get(self.cuda, f"CUDA {self.cuda} build")


@dataclass(frozen=True)
class TorchBuild:
    version: str | None  # without its suffix; None while it could not be looked up
    cuda: str | None
    python: str
    requirements: Mapping[str, str]  # project → requirement
    pins: Mapping[str, str] = field(default_factory=dict)  # project → the specifier that later steps keep
    index_url: str | None = None
    unchecked: tuple[str, ...] = ()


def first_python(query: Query, files: Iterable[Distribution]) -> str | None:
    files = tuple(files)
    return next(
        (python for python in query.pythons if any(file.suits(python, query.target) for file in files)), None
    )


def no_wheel(query: Query, what: str, pythons: Iterable[str] = ()) -> Unsupported:
    target, known = query.target, sorted(pythons, key=numbers)
    where = "" if target == Target() else f" on {target.platform} {target.arch}"
    if len(query.pythons) > 1:
        return Unsupported(f"{what} has no wheel{where or ' for Linux'}")
    others = f" (it has {known[0]} to {known[-1]})" if len(known) > 1 else ""
    return Unsupported(f"{what} has no wheel for Python {query.pythons[0]}{where}{others}")
