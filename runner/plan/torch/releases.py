"""Finding a released torch. The catalog answers where it can; a mirror's listing overrules it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from runner.axes.syntax import wheel_cuda
from runner.catalog.cuda import variant
from runner.catalog.numbers import minor, numbers
from runner.catalog.torch import Release, has_suffix, nearest_release, releases
from runner.errors import Unsupported
from runner.index.client import Indexes
from runner.index.listings import Distribution, Unreachable, available
from runner.plan.request import Package, TorchRequest
from runner.plan.torch.wheels import Query, TorchBuild, first_python, no_wheel


def find_release(query: Query, indexes: Indexes) -> TorchBuild:
    if not (query.cuda and indexes.has_torch_mirror) and _catalog_is_enough(query):
        return _from_catalog(query, indexes)
    try:
        return _from_index(query, indexes)
    except Unreachable as error:
        build = _from_catalog(query, indexes) if _catalog_can_say(query) else _untried(query, indexes)
        return replace(build, unchecked=(f"torch {query.request.text} was not looked up: {error}.",))


@cache
def catalogued(request: TorchRequest) -> tuple[Release, ...]:
    """The releases that the wish may mean, newest first."""
    wanted = SpecifierSet(request.specifier)
    return tuple(
        release
        for release in reversed(releases().values())
        if wanted.contains(release.version) and _was_out(release.version, request)
    )


def pythons_of(release: Release, request: TorchRequest) -> tuple[str, ...]:
    return release.pythons + (() if request.companions else release.pythons_alone)


def _exact(request: TorchRequest) -> str | None:
    return request.specifier.lstrip("=") if Package("torch", request.specifier).is_pinned else None


def _was_out(version: str, request: TorchRequest) -> bool:
    # PyTorch's index has no upload times, only those of the last change.
    if request.before is None or _exact(request):
        return True
    return nearest_release(version).day <= request.before.date()


def _has_build(release: Release, cuda: str | None) -> bool:
    return cuda in (None, "cpu", *release.cudas)


def _catalog_is_enough(query: Query) -> bool:
    known = catalogued(query.request)
    if not known or (query.cuda is None and not query.request.specifier.startswith("==")):
        return False
    return not known[0].open or (_exact(query.request) is not None and _has_build(known[0], query.cuda))


def _catalog_can_say(query: Query) -> bool:
    """Whether it has the build, or is sure that there is none. CUDA versions once dropped never return."""
    known = catalogued(query.request)
    if not known or any(_has_build(release, query.cuda) for release in known):
        return bool(known)
    dropped = numbers(query.cuda or "")[:1] < numbers(known[0].cudas[0])[:1]
    return dropped or not known[0].open


def _from_catalog(query: Query, indexes: Indexes) -> TorchBuild:
    request, known = query.request, catalogued(query.request)
    built = [release for release in known if _has_build(release, query.cuda)]
    if not built:
        raise Unsupported(f"torch {request.text} has no {query.build} (it has {', '.join(known[0].cudas)})")
    for release in built:
        for python in query.pythons:
            if minor(python) in pythons_of(release, request):
                return _build(query, indexes, release.version, python)
    raise no_wheel(query, f"torch {request.text}", pythons_of(built[0], request))


def _from_index(query: Query, indexes: Indexes) -> TorchBuild:
    request, wanted = query.request, SpecifierSet(query.request.specifier)
    files = [
        file
        for file in _listed("torch", query, indexes)
        if wanted.contains(file.version, prereleases=bool(wanted.prereleases))
        and _was_out(file.version.public, request)
    ]
    if not files:
        raise Unsupported(
            f"torch {request.text} has no {query.build} on the index"
            if query.cuda
            else f"no torch {request.text} exists"
        )
    for version in sorted({file.version for file in files}, reverse=True):
        if python := first_python(query, (file for file in files if file.version == version)):
            return _build(query, indexes, version.public, python, listed=version)
    raise no_wheel(query, f"torch {request.text}")


def _listed(name: str, query: Query, indexes: Indexes) -> Sequence[Distribution]:
    if query.cuda is None:
        return available(indexes.project(name), None)
    files = indexes.torch_project(name, query.cuda)
    return [file for file in files if wheel_cuda(str(file.version)) in (None, query.cuda)]


def _untried(query: Query, indexes: Indexes) -> TorchBuild:
    """What neither the catalog nor an index could confirm is left to the installer."""
    if version := _exact(query.request):
        return _build(query, indexes, version, query.pythons[0])
    pins = {"torch": query.request.specifier} | {
        str(each.name): each.specifier for each in query.request.companions
    }
    index_url = indexes.torch_url(query.cuda) if query.cuda else None
    requirements = {name: name + specifier for name, specifier in pins.items()}
    return TorchBuild(None, query.cuda, query.pythons[0], requirements, pins, index_url)


def _build(
    query: Query, indexes: Indexes, version: str, python: str, listed: Version | None = None
) -> TorchBuild:
    release = releases().get(version)
    pins = {"torch": f"=={listed or version + _suffix(query, release)}"}
    for companion in query.request.companions:
        pins[str(companion.name)] = _companion_pin(companion, release, query, indexes, listed is not None)
    requirements = {name: name + specifier for name, specifier in pins.items()}
    index_url = indexes.torch_url(query.cuda) if query.cuda else None
    return TorchBuild(version, query.cuda, python, requirements, pins, index_url)


def _companion_pin(
    companion: Package, release: Release | None, query: Query, indexes: Indexes, is_listed: bool
) -> str:
    """With the build's suffix, since the site's own index has the same version for another CUDA."""
    name = str(companion.name)
    follower = release.companions.get(name) if release else None
    wanted = replace(companion, specifier=companion.specifier or (f"=={follower}" if follower else ""))
    if is_listed and wanted.specifier:
        versions = SpecifierSet(wanted.specifier).filter(
            file.version for file in _listed(name, query, indexes)
        )
        found = max(versions, default=None)
        # With a mirror's own numbering, the installer finds the one that goes with this torch.
        if found is None:
            return companion.specifier
        return f"=={found}" if wanted.is_pinned else wanted.specifier
    if wanted.is_pinned and "+" not in wanted.specifier and release and has_suffix(name, release):
        return wanted.specifier + _suffix(query, release)
    return wanted.specifier


def _suffix(query: Query, release: Release | None) -> str:
    """It keeps another build of the same version out. Wheels for Arm and macOS often have none."""
    if query.cuda is None or query.target.arch != "x86_64" or query.target.platform == "macos":
        return ""
    return "" if release and release.bare == query.cuda else f"+{variant(query.cuda)}"
