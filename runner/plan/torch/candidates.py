"""Finding torch's newest release candidate, in PyTorch's `test` channel.

A candidate has the version of the release that it is for, and the next one replaces it under that name.
So its files are named by address, and an environment that holds one is not reused by another run.
"""

from collections.abc import Iterable

from packaging.specifiers import SpecifierSet

from runner.errors import Unsupported
from runner.index.client import Indexes
from runner.index.listings import Distribution, Unreachable
from runner.plan.request import Package
from runner.plan.torch.wheels import Query, TorchBuild, builds_of, first_python, goes_with, no_wheel


def find_candidate(query: Query, indexes: Indexes) -> TorchBuild:
    cuda = query.cuda or "cpu"
    url = indexes.torch_url(cuda, channel="test")
    pins = {"torch": ""} | {str(each.name): each.specifier for each in query.request.companions}
    try:
        torch, python = _torch(query, indexes)
        files = {"torch": torch}
        for companion in query.request.companions:
            files[str(companion.name)] = _companion(companion, torch, python, query, indexes)
    except Unreachable as error:
        requirements = {name: name + specifier for name, specifier in pins.items()}
        unchecked = (f"torch rc was not looked up: {error}.",)
        return TorchBuild(None, cuda, query.pythons[0], requirements, pins, url, unchecked)
    pins = {name: f"=={file.version}" for name, file in files.items()}
    requirements = {name: f"{name} @ {file.url}" for name, file in files.items()}
    return TorchBuild(torch.version.public, cuda, python, requirements, pins, url)


def _torch(query: Query, indexes: Indexes) -> tuple[Distribution, str]:
    files = _newest_first(builds_of("torch", query, indexes))
    if not files:
        raise Unsupported(f"torch rc has no {query.build}")
    version = files[0].version.public
    # The channel keeps the last candidate of a CUDA version that was dropped.
    for other in _newest_first(indexes.torch_project("torch", "cpu", channel="test"))[:1]:
        if other.version.release > files[0].version.release:
            raise Unsupported(f"torch rc is {other.version.public}, which has no {query.build}")
    files = [file for file in files if file.version.public == version]
    python = first_python(query, files)
    if python is None:
        raise no_wheel(query, f"torch rc ({version})")
    return next(file for file in files if file.suits(python, query.target)), python


def _companion(
    companion: Package, torch: Distribution, python: str, query: Query, indexes: Indexes
) -> Distribution:
    wanted = SpecifierSet(companion.specifier)
    for file in _newest_first(builds_of(str(companion.name), query, indexes)):
        fits = file.version in wanted and file.suits(python, query.target)
        if fits and goes_with(file, torch.version, indexes):
            return file
    raise Unsupported(f"no {companion.requirement} for Python {python} goes with torch rc ({torch.version})")


def _newest_first(files: Iterable[Distribution]) -> list[Distribution]:
    return sorted(files, key=lambda file: file.version, reverse=True)
