"""A local project: which of its files travel, and what its `pyproject.toml` tells before a build."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from runner.axes.requirements import parse_requirement, requirement_name
from runner.axes.syntax import parse_specifier
from runner.errors import InputError
from runner.files import MIB, parse_toml, read_text
from runner.spec.project.draft import Draft
from runner.wording import quote, suggestion

BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")

# No build needs these, and some hold logins.
_PRIVATE = re.compile(r"\.env(\..*|rc)?|\.netrc|\.pypirc|hosts\.ya?ml|\.[tn]ox|node_modules")
_VERSION_FROM_GIT = re.compile(
    r"setuptools[-_]scm|hatch-vcs|versioneer|versioningit|dynamic-versioning|\"scm\""
)


def add_project(draft: Draft, text: str, *, editable: bool = False) -> str:
    """Adds `PATH[EXTRA, ...]`, and spells it as the working folder has it."""
    if (typed := re.sub(r"^(-e|--editable)[ =]+", "", text.strip())) != text.strip():
        return "-e " + add_project(draft, typed, editable=True)
    match = re.fullmatch(r"(.*?) *(?:\[([\w ,.-]*)\])?", typed, re.DOTALL)
    assert match is not None
    place, extras = match[1] or ".", set(re.findall(r"[\w.-]+", match[2] or ""))
    path = draft.collector.find(place)
    if path.name in BUILD_FILES:
        place, path = str(Path(place).parent), path.parent
    if path.is_dir():
        name, wanted = _add_folder(draft, place, path, extras)
    elif path.name.endswith((".whl", ".tar.gz", ".zip")):
        name, wanted = draft.collector.add(place), extras
        draft.is_listed = False
    else:
        raise InputError(f"{quote(place)} is neither a project's folder, a wheel nor an sdist")
    draft.extras.setdefault(name, set()).update(wanted)
    if editable and path.is_dir():
        draft.editable.add(name)
    return name + (f"[{','.join(sorted(extras))}]" if extras else "")


def _add_folder(draft: Draft, place: str, folder: Path, extras: set[str]) -> tuple[str, set[str]]:
    """The folder's name, and those of the extras that are no dependency groups."""
    present = [draft.collector.find(f"{place}/{name}") for name in BUILD_FILES if (folder / name).exists()]
    if not (texts := {path.name: read_text(path, 4 * MIB) for path in present}):
        raise InputError(f"{quote(place)} has no pyproject.toml or setup.py; name the project's own folder")
    ignored = _ignored_by_git(folder)
    ignored |= {draft.matrix_file} if draft.matrix_file else set()
    name = draft.collector.add(place, skip=lambda path: _is_skipped(path, ignored))
    if (folder / ".git").is_dir() and _VERSION_FROM_GIT.search("".join(texts.values())):
        draft.collector.add(f"{place}/.git")
        draft.apt.append("git")
    source = f"{place}/pyproject.toml".removeprefix("./")
    try:
        return name, _read_pyproject(draft, parse_toml(texts.get("pyproject.toml", ""), source), extras)
    except (AttributeError, TypeError, KeyError, RecursionError):
        raise InputError("its project or dependency-groups table has a wrong shape", source) from None


def _is_skipped(path: Path, ignored: set[Path]) -> bool:
    is_history = path.name == ".git"
    return is_history or bool(_PRIVATE.fullmatch(path.name)) or path.parent.resolve() / path.name in ignored


def _ignored_by_git(folder: Path) -> set[Path]:
    """Data, builds and local settings, as a rule."""
    if not (git := shutil.which("git")):
        return set()
    listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    done = subprocess.run([git, "-c", "core.fsmonitor=", "-C", folder, *listing], capture_output=True)
    # A folder that is ignored as a whole was named on purpose.
    names = [os.fsdecode(name) for name in done.stdout.split(b"\0") if name]
    return set() if "./" in names else {folder / name for name in names}


def _read_pyproject(draft: Draft, table: Mapping[str, Any], extras: set[str]) -> set[str]:
    project = table.get("project", {})
    optional, groups = (
        {canonicalize_name(name): items for name, items in each.items()}
        for each in (project.get("optional-dependencies", {}), table.get("dependency-groups", {}))
    )
    lists_extras = project and "optional-dependencies" not in project.get("dynamic", ())
    if required := project.get("requires-python"):
        draft.requires_python.append(parse_specifier(required))
    asked, wanted = [*project.get("dependencies", ())], set()
    for extra in sorted(map(canonicalize_name, extras)):
        if extra in groups and extra not in optional:
            draft.requirements += map(parse_requirement, _group(groups, extra))
        elif lists_extras and extra not in optional:
            advice = suggestion(extra, [*optional, *groups]) if optional or groups else "it has none"
            raise InputError(f"the project has no extra {quote(extra)}; {advice}")
        else:
            asked += optional.get(extra, ())
            wanted.add(str(extra))
    draft.own_names.add(own := canonicalize_name(project.get("name", "")))
    draft.is_listed &= bool(lists_extras or (project and not wanted)) and "dependencies" not in project.get(
        "dynamic", ()
    )
    done = set(wanted)
    for text in asked:
        if requirement_name(text.strip()) == own:  # one extra may name others, as in `test = ["own[cli]"]`
            named = re.findall(r"[\w.-]+", text.partition("[")[2].partition("]")[0])
            asked += [
                each
                for extra in sorted({*map(canonicalize_name, named)} - done)
                for each in optional.get(extra, ())
            ]
            done.update(map(canonicalize_name, named))
            draft.is_listed &= ";" not in text
        elif re.search(r"@ *(file:|\{|\.|/)", text):  # only the build knows where that is
            draft.is_listed = False
        else:
            draft.dependencies.append(parse_requirement(text))
    return wanted


def _group(groups: Mapping[Any, Any], name: str) -> Iterator[str]:
    for item in groups[canonicalize_name(name)]:
        yield from [item] if isinstance(item, str) else _group(groups, item["include-group"])
