"""A torch build to look for, and one that was found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from packaging.version import Version

from runner.catalog.cuda import variant
from runner.catalog.numbers import numbers
from runner.catalog.torch import releases
from runner.errors import Unsupported
from runner.index.client import Indexes
from runner.index.listings import Distribution, Target
from runner.plan.request import TorchRequest


@dataclass(frozen=True)
class Query:
    request: TorchRequest
    cuda: str | None  # "11.8" or "cpu"; None takes what the site's own index has
    target: Target
    pythons: tuple[str, ...]  # any of these will do, the preferred first

    @property
    def target_has_suffixes(self) -> bool:
        """Wheels for Arm and macOS often do not name their build."""
        return self.target.arch == "x86_64" and self.target.platform != "macos"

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
    detour: str | None = None  # why it comes from the site's own index and not from PyTorch's


def builds_of(name: str, query: Query, indexes: Indexes) -> list[Distribution]:
    """The project's files on PyTorch's index that are the build asked for."""
    cuda = query.cuda or "cpu"

    def is_that_build(file: Distribution) -> bool:
        if file.version.local:
            return file.version.local == variant(cuda)  # and not cu117.with.pypi.cudnn
        # Every page also lists the files that have no suffix, whichever build they are.
        release = releases().get(file.version.public) if name == "torch" else None
        if not release or indexes.has_torch_mirror:
            return True
        return release.bare == cuda if query.target_has_suffixes else cuda in ("cpu", *release.cudas)

    return list(filter(is_that_build, indexes.torch_project(name, cuda, channel=query.request.channel)))


def goes_with(companion: Distribution, torch: Version, indexes: Indexes) -> bool:
    """Whether the companion's own requirements admit this torch."""
    needs = (each for each in indexes.requirements(companion.url, small=True) if each.name == "torch")
    return all(each.specifier.contains(torch, prereleases=True) for each in needs)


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
