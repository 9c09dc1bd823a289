"""Reads a cell's values into a request, in canonical spelling, before any host or index is consulted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cache, cached_property

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from runner.axes.days import last_moment
from runner.axes.kinds import Stage, bare_name, is_component, is_plain_package, kind_of, package_of
from runner.axes.spellings import canonical
from runner.axes.syntax import cuda_version, wheel_cuda
from runner.catalog.gpus import means_no_gpu
from runner.catalog.numbers import minor, numbers
from runner.catalog.torch import COMPANIONS, nightly_day, releases
from runner.errors import Unsupported
from runner.index.listings import Channel
from runner.model import Matrix
from runner.plan.project import conda_companions, conda_python, kept_pins

TORCH_FAMILY = ("torch", *COMPANIONS)
_CHANNELS: dict[str, Channel | None] = {"latest": None, "nightly": "nightly", "rc": "test"}


@dataclass(frozen=True)
class Package:
    name: str | None  # normalised; None for a bare URL
    specifier: str = ""
    extras: str = ""  # "[standard]"
    verbatim: str | None = None  # a URL, or a requirement with a marker: only the installer can judge it
    axis: str | None = None  # the pip.NAME that it comes from

    @cached_property
    def requirement(self) -> str:
        return self.verbatim or f"{self.name}{self.extras}{self.specifier}"

    @cached_property
    def is_pinned(self) -> bool:
        return self.specifier.startswith("==") and not {"*", ","} & set(self.specifier)


@dataclass(frozen=True)
class TorchRequest:
    """A release within `specifier`, the newest candidate, or a nightly: that of `day`, or the newest."""

    text: str  # as messages name it
    specifier: str = ""
    channel: Channel | None = None  # None for a release
    day: date | None = None
    base: str | None = None  # the release that a nightly's own version names
    cuda: str | None = None  # what its +cuNNN suffix says
    companions: tuple[Package, ...] = ()
    before: datetime | None = None

    @property
    def nightly(self) -> bool:
        return self.channel == "nightly"


@dataclass(frozen=True)
class CellRequest:
    """Everything about a cell that decides its host, base image, Python and torch."""

    gpu: str | None = None  # None: the cell needs no GPU
    gpu_count: int = 0
    driver: str | None = None
    host: str | None = None
    cuda: str | None = None  # "11.8", "12.1.0" or "cpu"
    toolkit: str | None = None
    os: str | None = None
    image: str | None = None
    flavor: str | None = None
    python: str | None = None
    torch: TorchRequest | None = None  # None: the planner installs no torch of its own choosing
    installed_torch: bool = False
    has_components: bool = False  # only a CUDA build of torch has any

    @property
    def inherits(self) -> bool:
        return self.image is not None or self.installed_torch


def decides_request(axis: str) -> bool:
    """Whether the axis has a say in a `CellRequest`. `date` has, since it limits torch's version."""
    kind = kind_of(axis)
    is_of_torch = is_component(axis) or package_of(axis) in TORCH_FAMILY
    return kind.stage in (Stage.HOST, Stage.BASE) or kind.has_days or is_of_torch


def request_of(matrix: Matrix, cell: Mapping[str, str]) -> CellRequest:
    """Raises `Unsupported` where the cell's values contradict each other."""
    image = cell.get("image", "default")
    own_base = image == "default"
    asked_cuda = cuda_version(cell["cuda"]) if "cuda" in cell else None
    toolkit = cuda_version(cell["toolkit"]) if own_base and "toolkit" in cell else None
    torch = _torch_request(matrix, cell, own_base)
    cuda = _agreed_cuda(asked_cuda, torch)
    gpu, count = _gpus(matrix, cell, uses_cuda=(cuda or toolkit or "cpu") != "cpu")
    if gpu and cuda == "cpu":
        raise Unsupported("a CPU build cannot use a GPU")
    return CellRequest(
        gpu=gpu,
        gpu_count=count,
        driver=canonical("driver", cell["driver"]) if "driver" in cell else None,
        host=cell.get("host"),
        cuda=cuda,
        toolkit=toolkit,
        os=canonical("os", cell["os"]) if own_base and "os" in cell else None,
        image=None if own_base else image,
        flavor=cell.get("flavor", matrix.flavor) if own_base else None,
        python=canonical("python", cell["python"]) if "python" in cell else conda_python(matrix),
        torch=torch,
        installed_torch=cell.get("torch") == "installed",
        has_components=any(map(is_component, cell)),
    )


def needs_gpu(matrix: Matrix, cell: Mapping[str, str]) -> bool:
    """Whether the cell is given a GPU. One whose values contradict each other is given nothing."""
    try:
        return request_of(matrix, cell).gpu is not None
    except Unsupported:
        return False


def packages_of(matrix: Matrix, cell: Mapping[str, str]) -> tuple[list[Package], tuple[str, ...]]:
    """`packages` with the cell's pip.NAME values laid over them, and the names that must be absent."""
    own = kept_pins(matrix.project.requirements, matrix, cell) if matrix.project else []
    listed = [package(text) for text in (*own, *conda_companions(matrix, cell), *matrix.packages)]
    values = {str(package_of(axis)): (axis, cell[axis]) for axis in cell if is_plain_package(axis)}
    extras = {each.name: each.extras for each in listed}
    varied = [
        _varied(axis, value, extras.get(name, ""))
        for name, (axis, value) in values.items()
        if value != "none"
    ]
    absent = tuple(name for name, (_, value) in values.items() if value == "none")
    return [each for each in listed if each.name not in values] + varied, absent


@cache
def package(text: str) -> Package:
    try:
        parsed = Requirement(text)
    except InvalidRequirement:
        return Package(None, verbatim=text)
    name = canonicalize_name(parsed.name)
    if parsed.url or parsed.marker:
        return Package(name, verbatim=text)
    return Package(
        name, str(parsed.specifier), f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
    )


@cache
def _varied(axis: str, value: str, extras: str) -> Package:
    name = bare_name(axis) + extras
    if "://" in value:
        return replace(package(f"{name} @ {value}"), axis=axis)
    specifier = "" if value == "latest" else value if value[0] in "<>=!~" else f"=={value}"
    return replace(package(name + specifier), axis=axis)


def _gpus(matrix: Matrix, cell: Mapping[str, str], uses_cuda: bool) -> tuple[str | None, int]:
    count = int(cell["gpus"]) if "gpus" in cell else matrix.gpus
    # Without a GPU, a cell labelled with a CUDA version would say nothing about that CUDA.
    implied = uses_cuda or count or ("driver" in cell and cell.get("cuda") != "cpu")
    gpu = cell.get("gpu", "any" if implied else "none")
    return (None, 0) if means_no_gpu(gpu) or count == 0 else (gpu, count or 1)


def _agreed_cuda(asked: str | None, torch: TorchRequest | None) -> str | None:
    if torch and torch.cuda and asked and torch.cuda != (minor(asked) or asked):
        raise Unsupported(f"torch {torch.text} is no {'CPU' if asked == 'cpu' else f'CUDA {asked}'} build")
    return asked or (torch.cuda if torch else None)


def _torch_request(matrix: Matrix, cell: Mapping[str, str], own_base: bool) -> TorchRequest | None:
    value = cell.get("torch")
    if value in ("installed", "none"):
        return None
    packages, absent = packages_of(matrix, cell)
    family = {each.name: each for each in packages if each.name in TORCH_FAMILY}
    named = family.pop("torch", None)
    companions = tuple(each for each in family.values() if not each.verbatim)
    if value is not None:
        request = _from_axis(value)
    elif "torch" in absent or (named and named.verbatim):
        return None
    elif named and named.is_pinned:
        request = _from_version(named.specifier.lstrip("="))
    elif own_base and (named or companions):
        request = _implied(named, companions)
        # Where nothing narrows it, torch is a package like any other.
        if not request.specifier and "cuda" not in cell and not any(map(is_component, cell)):
            return None
    else:
        return None
    return replace(request, companions=companions, before=last_moment(cell.get("date")))


def _from_axis(value: str) -> TorchRequest:
    version, cuda = value.partition("+")[0], wheel_cuda(value)
    if version in _CHANNELS:
        return TorchRequest(value, channel=_CHANNELS[version], cuda=cuda)
    if value[0] in "<>=!~":
        return TorchRequest(value, value)
    if version == minor(version) and nightly_day(version) is None:
        return TorchRequest(value, f"=={version}.*", cuda=cuda)
    return _from_version(value)


def _from_version(value: str) -> TorchRequest:
    version, cuda = value.partition("+")[0], wheel_cuda(value)
    if day := nightly_day(version):
        base = version.partition(".dev")[0].removeprefix("v") if ".dev" in version else None
        return TorchRequest(value, channel="nightly", day=day, base=base, cuda=cuda)
    try:
        return TorchRequest(value, f"=={Version(version if cuda else value)}", cuda=cuda)
    except InvalidVersion:
        raise Unsupported(f"{value} is no version of torch") from None


def _implied(named: Package | None, companions: tuple[Package, ...]) -> TorchRequest:
    """The torch that the packages would bring, so that its build, Python and NumPy can be made to fit."""
    specifier = named.specifier if named else ""
    limited = [each for each in companions if each.specifier]
    fitting = [
        release.version
        for release in releases().values()
        if all(_goes_with(release.companions.get(each.name or ""), each.specifier) for each in limited)
    ]
    if limited and fitting:
        specifier = ",".join(filter(None, [specifier, f">={fitting[0]}", f"<={fitting[-1]}"]))
    cuda = next(filter(None, (wheel_cuda(each.specifier) for each in companions)), None)
    return TorchRequest(specifier or "latest", specifier, cuda=cuda)


def _goes_with(version: str | None, specifier: str) -> bool:
    plain = ".".join(map(str, numbers(version or "")))
    return bool(plain) and SpecifierSet(specifier.partition("+")[0]).contains(plain)
