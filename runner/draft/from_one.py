"""Drafts a matrix from one environment that fails: the reporter's versions and their neighbours."""

from collections.abc import Iterable, Mapping, Sequence

from packaging.utils import canonicalize_name

from runner.axes.requirements import is_url
from runner.axes.space import is_feasible
from runner.catalog.compatibility import gpu_problem
from runner.catalog.gpus import capability
from runner.catalog.numbers import minor, numbers
from runner.catalog.torch import follows_torch, nearest_release, releases
from runner.draft.common import (
    NEXT_STEPS,
    explain_limits,
    fit_system,
    hold_packages,
    portable_versions,
    torch_value,
)
from runner.draft.paste import Paste
from runner.draft.writer import Axis, Draft
from runner.errors import InputError
from runner.index.client import Indexes
from runner.index.listings import Unreachable
from runner.index.sources import site_sources
from runner.model import Site
from runner.wording import quote, suggestion

MOST_VARIED_PACKAGES = 4  # with three versions each, 81 cells

# In a long list with no traceback, these are the likeliest to matter: much else is compiled against them.
_CORE_PACKAGES = (
    "numpy", "pandas", "scipy", "protobuf", "pydantic", "transformers", "accelerate", "tensorflow", "jax",
)  # fmt: skip

_OLDEST_PYTHON = (3, 8)  # uv has no older one to download


def from_one(paste: Paste, site: Site, vary: Sequence[str]) -> Draft:
    draft = Draft([f"Drafted from {paste.source}: the reporter's versions and their neighbours.", NEXT_STEPS])
    _add_machine(draft, paste.facts)
    _add_software(draft, paste.facts)
    fit_system(draft)
    explain_limits(draft, paste)
    versions = portable_versions(paste)
    varied = {name: versions.pop(name) for name in _named(vary, paste) or _likely(paste)}
    for name, values in _releases_around(varied, site).items():
        draft.axes.append(Axis(f"pip.{name}", values, f"reported: {varied[name]}"))
    hold_packages(draft, versions, [paste])
    if not draft.axes:
        draft.axes.append(Axis("python", ["3.11", "3.12"], "the paste does not say"))
    elif "python" not in paste.facts:
        draft.ideas.append(Axis("python", ["3.11", "3.12"], "the paste does not say; ask the reporter"))
    return draft


def _add_machine(draft: Draft, facts: dict[str, str]) -> None:
    if (gpu := facts.get("gpu", "none")) != "none":
        draft.axes.append(Axis("gpu", [gpu, "any"], "the reporter's, and whichever GPU a host has"))
    elif facts.get("cuda", "cpu") != "cpu":
        draft.ideas.append(Axis("gpu", ["none"], "`cuda` already asks for a GPU; this runs without one"))
    if (system := facts.get("os")) in ("windows", "macos"):
        draft.axes.append(Axis("os", [system, "linux"], f"{system} needs a native host"))
    elif system and gpu != "none":
        draft.axes.append(Axis("os", [system], "the reporter's"))
    elif system:
        draft.ideas.append(Axis("os", [system], "the reporter's; needs Docker, or a host that has it"))
    if "driver" in facts:
        draft.ideas.append(Axis("driver", [facts["driver"]], "the reporter's; needs a host that has it"))
    if "toolkit" in facts:
        draft.ideas.append(Axis("toolkit", [facts["toolkit"]], "their nvcc; to compile, add flavor: devel"))


def _add_software(draft: Draft, facts: dict[str, str]) -> None:
    torch = torch_value(facts["torch"]) if "torch" in facts else None
    if torch:
        draft.axes.append(Axis("torch", _torch_around(torch), f"reported: {facts['torch']}"))
    if cuda := facts.get("cuda"):
        draft.axes.append(Axis("cuda", _cuda_around(cuda, torch, facts.get("gpu", "")), f"reported: {cuda}"))
    if python := facts.get("python"):
        draft.axes.append(Axis("python", _python_around(minor(python), torch), f"reported: {python}"))
    if torch and facts.get("cuda", "cpu") != "cpu":
        draft.ideas.append(Axis("env.CUDA_LAUNCH_BLOCKING", ["unset", "1"], "tells a race between streams"))


def _named(vary: Sequence[str], paste: Paste) -> list[str]:
    versions = portable_versions(paste)
    names: dict[str, None] = dict.fromkeys(
        canonicalize_name(name.strip()) for argument in vary for name in argument.split(",")
    )
    if "torch" in paste.facts:
        names.pop("torch", None)  # it has its axis anyway
    for name in names:
        if name not in versions:
            advice = suggestion(name, versions) if versions else "paste `pip freeze` too"
            raise InputError(f"{paste.source} gives no version of {quote(name)}; {advice}", "--vary")
    return list(names)


def _likely(paste: Paste) -> list[str]:
    has_torch = "torch" in paste.facts
    names = [
        name
        for name, version in portable_versions(paste).items()
        if not is_url(version) and not (has_torch and follows_torch(name))
    ]
    suspects = [name for name in paste.suspects if name in names]
    labelled = [name for name in paste.packages.labelled if name in names]
    labelled[1:] = sorted(labelled[1:], key=lambda name: name not in _CORE_PACKAGES)
    if has_torch:
        return suspects[:1] or labelled[:2]
    if len(names) <= MOST_VARIED_PACKAGES:
        return names
    return (suspects or labelled or [name for name in _CORE_PACKAGES if name in names] or names)[
        :MOST_VARIED_PACKAGES
    ]


def _torch_around(torch: str) -> list[str]:
    """The version with its neighbours. A nightly lies between the last release and the next."""
    if ".dev" not in torch:
        return _around(torch, releases())
    earlier = [version for version in releases() if numbers(version) < numbers(torch)]
    later = [version for version in releases() if version not in earlier]
    return [*earlier[-1:], torch, *later[:1]]


def _cuda_around(cuda: str, torch: str | None, gpu: str) -> list[str]:
    """The version with its neighbours, and one that suits the reporter's GPU if none of them does."""
    if not torch or cuda == "cpu":
        return [cuda]
    release = nearest_release(torch)
    near = _around(cuda, release.cudas)
    if not is_feasible({"torch": release.version, "cuda": cuda}):
        near.remove(cuda)  # the reporter's torch was built elsewhere
    able = [
        each for each in (*near, *release.cudas) if not gpu_problem(each, capability(gpu), release.version)
    ]
    return list(dict.fromkeys([*near, *able[:1]]))


def _python_around(python: str, torch: str | None) -> list[str]:
    builds = [nearest_release(torch)] if torch else releases().values()
    known = {version for release in builds for version in release.pythons}
    return _around(python, (version for version in known if numbers(version) >= _OLDEST_PYTHON))


def _releases_around(versions: Mapping[str, str], site: Site) -> dict[str, list[str]]:
    """Each package's version with its neighbours, or with `latest` where the index cannot tell."""
    indexes = Indexes(site_sources(site))
    found = {}
    for name, version in versions.items():
        try:
            files = indexes.project(name)
        except Unreachable:
            files = ()
        published = {str(file.version) for file in files if not (file.yanked or file.version.is_prerelease)}
        found[name] = _around(version, published) if published and numbers(version) else [version, "latest"]
    return found


def _around(version: str, candidates: Iterable[str]) -> list[str]:
    """The version between the last of the series before and after it, or else of its own series."""
    ordered = sorted(candidates, key=lambda each: (numbers(each), each))
    below = [each for each in ordered if _padded(each) < _padded(version)]
    above = [each for each in ordered if _padded(each) > _padded(version)]
    earlier = [each for each in below if _series(each) != _series(version)] or below[:1]
    next_series = next((_series(each) for each in above if _series(each) != _series(version)), None)
    later = [each for each in above if _series(each) == next_series] or above
    return [*earlier[-1:], version, *later[-1:]]


def _padded(version: str) -> tuple[int, ...]:
    return (*numbers(version), 0, 0, 0)[:4]


def _series(version: str) -> tuple[int, ...]:
    return _padded(version)[:2]
