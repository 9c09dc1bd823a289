"""A draft from one environment that fails: the reporter's versions and their neighbours."""

from __future__ import annotations

from collections.abc import Sequence

from runner.axes.requirements import is_url, normal_name
from runner.catalog.numbers import minor
from runner.draft.common import NEXT_STEPS, explain_torch, fit_system, hold_packages
from runner.draft.neighbours import cuda_around, python_around, releases_around, torch_around
from runner.draft.paste import Paste
from runner.draft.roles import follows_torch, portable_versions, torch_value
from runner.draft.writer import Axis, Draft
from runner.errors import InputError
from runner.model import Site
from runner.wording import quote, suggestion

MOST_VARIED_PACKAGES = 4  # with three versions each, 81 cells

# In a long list with no traceback, these are the likeliest to matter: much else is compiled against them.
_FOUNDATIONS = ("numpy", "pandas", "scipy", "protobuf", "pydantic", "transformers", "tensorflow", "jax")


def from_one(paste: Paste, site: Site, vary: Sequence[str]) -> Draft:
    sheet = Draft([f"Drafted from {paste.source}: the reporter's versions and their neighbours.", NEXT_STEPS])
    _add_machine(sheet, paste.facts)
    _add_software(sheet, paste.facts)
    fit_system(sheet)
    explain_torch(sheet, paste)
    versions = portable_versions(paste)
    varied = {name: versions.pop(name) for name in _named(vary, paste) or _likely(paste)}
    for name, values in releases_around(varied, site).items():
        sheet.axes.append(Axis(f"pip.{name}", values, f"reported: {varied[name]}"))
    hold_packages(sheet, versions, [paste])
    if not sheet.axes:
        sheet.axes.append(Axis("python", ["3.11", "3.12"], "the paste does not say"))
    elif "python" not in paste.facts:
        sheet.ideas.append(Axis("python", ["3.11", "3.12"], "the paste does not say; ask the reporter"))
    return sheet


def _add_machine(sheet: Draft, facts: dict[str, str]) -> None:
    if (gpu := facts.get("gpu", "none")) != "none":
        sheet.axes.append(Axis("gpu", [gpu, "any"], "the reporter's, and whichever card a host has"))
    elif "gpu" not in facts and facts.get("cuda", "cpu") != "cpu":
        sheet.ideas.append(Axis("gpu", ["any"], "if the reproducer needs one"))
    if (system := facts.get("os")) in ("windows", "macos"):
        sheet.axes.append(Axis("os", [system, "linux"], f"{system} needs a native host"))
    elif system and gpu != "none":
        sheet.axes.append(Axis("os", [system], "the reporter's"))
    elif system:
        sheet.ideas.append(Axis("os", [system], "the reporter's; needs Docker, or a host that has it"))
    if "driver" in facts:
        sheet.ideas.append(Axis("driver", [facts["driver"]], "the reporter's; needs a host that has it"))
    if "toolkit" in facts:
        sheet.ideas.append(Axis("toolkit", [facts["toolkit"]], "their nvcc; to compile, add flavor: devel"))


def _add_software(sheet: Draft, facts: dict[str, str]) -> None:
    torch = torch_value(facts["torch"]) if "torch" in facts else None
    if torch:
        sheet.axes.append(Axis("torch", torch_around(torch), f"reported: {facts['torch']}"))
    if cuda := facts.get("cuda"):
        sheet.axes.append(Axis("cuda", cuda_around(cuda, torch, facts.get("gpu", "")), f"reported: {cuda}"))
    if python := facts.get("python"):
        sheet.axes.append(Axis("python", python_around(minor(python), torch), f"reported: {python}"))
    if torch and facts.get("cuda", "cpu") != "cpu":
        sheet.ideas.append(Axis("env.CUDA_LAUNCH_BLOCKING", ["unset", "1"], "tells a race between streams"))


def _named(vary: Sequence[str], paste: Paste) -> list[str]:
    versions = portable_versions(paste)
    names = dict.fromkeys(normal_name(name.strip()) for argument in vary for name in argument.split(","))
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
    if has_torch:
        return suspects[:1]
    if len(names) <= MOST_VARIED_PACKAGES:
        return names
    return (suspects or [name for name in _FOUNDATIONS if name in names] or names)[:MOST_VARIED_PACKAGES]
