"""What drafts from one paste and from two have in common."""

from __future__ import annotations

from collections.abc import Sequence

from runner.catalog.cuda import toolkit
from runner.catalog.releases import COMPANIONS
from runner.catalog.systems import family
from runner.draft.paste import Paste
from runner.draft.roles import follows_torch, pin, torch_value
from runner.draft.writer import Axis, Draft

NEXT_STEPS = (
    "`repromatrix plan FILE` lists the cells and what cannot run. `repromatrix run FILE` runs them all, and "
    "`repromatrix search FILE` only as many as it takes."
)


def hold_packages(sheet: Draft, versions: dict[str, str], pastes: Sequence[Paste]) -> None:
    """Put the packages that do not vary into every cell."""
    has_torch = any(axis.name == "torch" for axis in sheet.axes)
    is_complete = all(paste.packages.complete for paste in pastes)
    wanted = {"numpy", *(name for paste in pastes for name in paste.suspects)}
    left_out = []
    for name, version in versions.items():
        if has_torch and follows_torch(name):
            sheet.packages += [name] if name in COMPANIONS else []
        elif is_complete or name in wanted:
            sheet.packages.append(pin(name, version))
        else:
            left_out.append(pin(name, version))
    if is_complete and sheet.packages:
        sheet.remarks.append("Builds get faster with each package that the reproducer can do without.")
    if left_out:
        sheet.remarks.append(f"Also installed; add any that the reproducer needs: {', '.join(left_out)}.")
    if local := dict.fromkeys(name for paste in pastes for name in paste.packages.local):
        sheet.remarks.append(f"Installed from the reporter's own disk, and left out: {', '.join(local)}.")


def fit_system(sheet: Draft) -> None:
    """People run torch's wheels on systems that have no image with that CUDA. The cells must still exist."""
    axes = {axis.name: axis for axis in sheet.axes}
    if "os" not in axes or "cuda" not in axes or "toolkit" in axes:
        return
    systems = {system for system in axes["os"].values if system != family(system)}
    if all(systems <= set(toolkit(cuda).systems) for cuda in axes["cuda"].values if cuda != "cpu"):
        return
    if len(axes["os"].values) > 1:
        sheet.axes.append(Axis("toolkit", ["cpu"], "plain base images; torch's wheels bring their own CUDA"))
    else:
        sheet.axes.remove(axes["os"])
        sheet.ideas.insert(
            0, Axis("os", axes["os"].values, "the reporter's, but not every CUDA has its image")
        )


def explain_torch(sheet: Draft, paste: Paste) -> None:
    """Say so where the reporter's torch is no build that a cell can have."""
    version = paste.facts.get("torch", "")
    if "ROCM used to build PyTorch" in paste.others or "+rocm" in version:
        sheet.remarks.append(f"torch {version} was a ROCm build. Cells get CUDA or CPU builds.")
    if torch_value(version) != version.partition("+")[0]:
        sheet.remarks.append(
            f"torch {version} was not a release from the index, so {torch_value(version)} stands in. If it "
            "came with an image, name that in an `image` axis, with `torch: installed`."
        )
