"""Rules that every draft follows: which packages are pinned, and which systems and torch builds exist."""

import re
from collections.abc import Sequence

from runner.axes.requirements import is_url
from runner.catalog.cuda import toolkit
from runner.catalog.systems import family
from runner.catalog.torch import COMPANIONS, follows_torch
from runner.draft.paste import Paste
from runner.draft.writer import Axis, Draft
from runner.wording import series

_MOST_UNREAD = 6

NEXT_STEPS = (
    "`repromatrix plan FILE` lists the cells and what cannot run. `repromatrix run FILE` runs them all, and "
    "`repromatrix search FILE` only as many as it takes."
)

_NOT_PORTABLE = re.compile(
    r"pip|pkg-resources|python-apt|pywin32|pywinpty|appnope|conda(-.*)?|mkl-(fft|random|service)"
)


def hold_packages(draft: Draft, versions: dict[str, str], pastes: Sequence[Paste]) -> None:
    """Put the packages that do not vary into every cell."""
    has_torch = any(axis.name == "torch" for axis in draft.axes)
    is_complete = all(paste.packages.complete for paste in pastes)
    wanted = {"numpy", *(name for paste in pastes for name in paste.suspects)}
    left_out = []
    for name, version in versions.items():
        if has_torch and follows_torch(name):
            draft.packages += [name] if name in COMPANIONS else []
        elif is_complete or name in wanted:
            draft.packages.append(pin(name, version))
        else:
            left_out.append(pin(name, version))
    if is_complete and draft.packages:
        draft.remarks.append("Builds get faster with each package that the reproducer can do without.")
    if left_out:
        draft.remarks.append(f"Also installed; add any that the reproducer needs: {', '.join(left_out)}.")
    if local := dict.fromkeys(name for paste in pastes for name in paste.packages.local):
        draft.remarks.append(f"Installed from the reporter's own disk, and left out: {', '.join(local)}.")


def fit_system(draft: Draft) -> None:
    """Changes the `os` axis where it has no image for a CUDA, so that the cells can still be built."""
    axes = {axis.name: axis for axis in draft.axes}
    if "os" not in axes or "cuda" not in axes or "toolkit" in axes:
        return
    systems = {system for system in axes["os"].values if system != family(system)}
    if all(systems <= set(toolkit(cuda).systems) for cuda in axes["cuda"].values if cuda != "cpu"):
        return
    if len(axes["os"].values) > 1:
        draft.axes.append(Axis("toolkit", ["cpu"], "plain base images; torch's wheels bring their own CUDA"))
    else:
        draft.axes.remove(axes["os"])
        draft.ideas.insert(
            0, Axis("os", axes["os"].values, "the reporter's, but not every CUDA has its image")
        )


def explain_limits(draft: Draft, paste: Paste) -> None:
    """Says what the reporter had that no cell can have, and what was not understood."""
    version = paste.facts.get("torch", "")
    if paste.unread:
        lines = series([f"“{line}”" for line in paste.unread], most=_MOST_UNREAD)
        draft.remarks.append(f"Not understood in {paste.source}; add what matters by hand: {lines}.")
    if paste.drivers_cuda and "cuda" not in paste.facts:
        draft.remarks.append(
            f"nvidia-smi's CUDA {paste.drivers_cuda} is only the newest that the driver can run. Ask the "
            "reporter which CUDA their code uses."
        )
    if paste.machine:
        draft.remarks.append(
            f"The reporter has {paste.machine}. Cells get their host's own builds, so only a host like "
            "that can reproduce what is particular to it."
        )
    if paste.build:
        draft.remarks.append(
            f"torch {version} was built for {paste.build}, which cannot be reproduced: cells get CUDA or CPU "
            "builds. On a host that has it, use `torch: installed`."
        )
    if torch_value(version) != version.partition("+")[0]:
        draft.remarks.append(
            f"torch {version} was not a release from the index, so {torch_value(version)} stands in. If it "
            "came with an image, name that in an `image` axis, with `torch: installed`."
        )


def portable_versions(paste: Paste) -> dict[str, str]:
    """The packages that an index can supply, without the `+build` that only the reporter's had."""
    return {
        name: version if is_url(version) else version.partition("+")[0]
        for name, version in paste.packages.versions.items()
        if not _NOT_PORTABLE.fullmatch(name)
    }


def pin(name: str, version: str) -> str:
    return f"{name} @ {version}" if is_url(version) else f"{name}=={version}"


def torch_value(version: str) -> str:
    """The `torch` value nearest to a reported version. A source build is numbered after the next release."""
    return re.sub(r"(?<=\d)(a|rc)\d.*|\.post\d+$", "", version.partition("+")[0])
