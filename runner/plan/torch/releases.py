"""Finding a released torch: on PyTorch's index, else on the site's own, else by the catalog alone."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from runner.catalog.cuda import variant
from runner.catalog.numbers import minor, numbers
from runner.catalog.torch import Release, has_suffix, nearest_release, releases
from runner.errors import Unsupported
from runner.index.client import Indexes
from runner.index.listings import Distribution, Target, Unreachable, available
from runner.plan.request import Package, TorchRequest
from runner.plan.torch.wheels import Query, TorchBuild, builds_of, first_python, goes_with, no_wheel

UNREACHABLE = "PyTorch's index could not be reached"
LACKS_A_FILE = "PyTorch's index lacks a file"


def find_release(query: Query, indexes: Indexes) -> TorchBuild:
    if query.cuda is None and _catalog_is_enough(query):
        return _from_catalog(query, indexes)
    try:
        return _from_index(query, indexes)
    except Unsupported:
        if same := _same_build_elsewhere(query, indexes):
            return replace(same, detour=LACKS_A_FILE)
        raise
    except Unreachable as error:
        if same := _same_build_elsewhere(query, indexes):
            return replace(same, detour=UNREACHABLE)
        build = _from_catalog(query, indexes) if _catalog_can_say(query) else _untried(query, indexes)
        setting = "torch_index_url" if query.cuda else "index_url"
        advice = f"`{setting}` in the hosts file names another index"
        return replace(build, unchecked=(f"torch was not looked up: {error}; {advice}.",))


def _same_build_elsewhere(query: Query, indexes: Indexes) -> TorchBuild | None:
    """The site's own index has one build of each release, which may be the very one asked for."""
    request = query.request
    known = [release for release in catalogued(request) if _has_build(release, query.cuda)]
    if query.cuda is None or not known or _ordinary_build(known[0], query.target) != query.cuda:
        return None
    if not known[0].open:
        request = replace(request, specifier=f"=={known[0].version}")
    companions = tuple(
        replace(each, specifier=each.specifier.removesuffix(f"+{variant(query.cuda)}"))
        for each in request.companions
    )
    ordinary = replace(query, cuda=None, request=replace(request, companions=companions))
    try:
        build = _from_index(ordinary, indexes)
    except (Unreachable, Unsupported):
        return None
    return replace(build, cuda=query.cuda) if build.version == known[0].version else None


def _ordinary_build(release: Release, target: Target) -> str | None:
    """The build that a plain `pip install torch` gives, where the catalog knows it."""
    if target.platform != "linux":
        return "cpu"
    return release.default if target == Target() else None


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
    if not known or not query.request.specifier.startswith("=="):
        return False
    return not known[0].open or _exact(query.request) is not None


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
        raise _no_build(query)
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
        raise _no_build(query)
    versions = sorted({file.version for file in files}, reverse=True)
    for version in versions:
        release = releases().get(version.public)
        lacking = release.pythons_alone if release and request.companions else ()
        usable = replace(query, pythons=tuple(each for each in query.pythons if minor(each) not in lacking))
        if python := first_python(usable, (file for file in files if file.version == version)):
            return _build(query, indexes, version.public, python, listed=version)
    newest = releases().get(versions[0].public)
    others = pythons_of(newest, request) if newest else ()
    raise no_wheel(query, f"torch {request.text}", () if minor(query.pythons[0]) in others else others)


def _no_build(query: Query) -> Unsupported:
    text, known = query.request.text, catalogued(query.request)
    if query.cuda is None:
        return Unsupported(f"no torch {text} exists")
    if known and not any(_has_build(release, query.cuda) for release in known):
        return Unsupported(f"torch {text} has no {query.build} (it has {', '.join(known[0].cudas)})")
    return Unsupported(f"torch {text} has no {query.build} on the index")


def _listed(name: str, query: Query, indexes: Indexes) -> Sequence[Distribution]:
    if query.cuda is None:
        return available(indexes.project(name), None)
    return builds_of(name, query, indexes)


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
        name = str(companion.name)
        follower = release.companions.get(name) if release else None
        wanted = replace(companion, specifier=companion.specifier or (f"=={follower}" if follower else ""))
        # The site's own index has the same version for another CUDA, so the pin names the build.
        if listed and query.cuda:
            pins[name] = _listed_pin(wanted, not companion.specifier, listed, python, query, indexes)
        elif listed and follower and not companion.specifier and not _versions(wanted, query, indexes):
            pins[name] = ""  # an index's own numbering: the installer finds the one that goes with this torch
        elif wanted.is_pinned and "+" not in wanted.specifier and release and has_suffix(name, release):
            pins[name] = wanted.specifier + _suffix(query, release)
        else:
            pins[name] = wanted.specifier
    requirements = {name: name + specifier for name, specifier in pins.items()}
    index_url = indexes.torch_url(query.cuda) if query.cuda else None
    return TorchBuild(version, query.cuda, python, requirements, pins, index_url)


def _listed_pin(
    wanted: Package, is_guess: bool, torch: Version, python: str, query: Query, indexes: Indexes
) -> str:
    """The companion's pin by PyTorch's index. Where the catalog's guess is missing, metadata decides."""
    name, release = str(wanted.name), releases().get(torch.public)
    if wanted.is_pinned and (versions := _versions(wanted, query, indexes)):
        return f"=={max(versions)}"
    allowed = SpecifierSet("" if is_guess else wanted.specifier)
    for file in sorted(builds_of(name, query, indexes), key=lambda file: file.version, reverse=True):
        is_build = file.version.local == torch.local and file.suits(python, query.target)
        if is_build and file.version in allowed and goes_with(file, torch, indexes):
            return f"=={file.version}"
    if torch.local and release and has_suffix(name, release):
        raise Unsupported(f"the index has no {query.build} of {wanted.requirement} for torch {torch.public}")
    return wanted.specifier


def _versions(wanted: Package, query: Query, indexes: Indexes) -> list[Version]:
    listed = (file.version for file in _listed(str(wanted.name), query, indexes))
    return list(SpecifierSet(wanted.specifier).filter(listed))


def _suffix(query: Query, release: Release | None) -> str:
    """It keeps another build of the same version out."""
    if query.cuda is None or not query.target_has_suffixes:
        return ""
    return "" if release and release.bare == query.cuda else f"+{variant(query.cuda)}"
