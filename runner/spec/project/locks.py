"""`pylock.toml` and `uv.lock`, as the requirements that install the same packages."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import parse_qs, urlsplit

from runner.axes.requirements import parse_requirement
from runner.axes.syntax import parse_specifier
from runner.errors import InputError
from runner.files import parse_toml
from runner.spec.project.draft import Draft
from runner.spec.project.folder import add_project

Table = Mapping[str, Any]

_CHOICE = re.compile(r"""["']([^"']+)["'] +(not +)?in +(extras|dependency_groups)""")
_FOLDERS = ("editable", "directory", "virtual")


def read_lock(draft: Draft, text: str, entry: str) -> None:
    lock = parse_toml(text, entry)
    try:
        if str(lock.get("lock-version", lock.get("version"))).partition(".")[0] != "1":
            raise InputError(
                "this is no pylock.toml or uv.lock of version 1; export it as a requirements file"
            )
        if required := lock.get("requires-python"):
            draft.requires_python.append(parse_specifier(required))
        (_read_pylock if "lock-version" in lock else _read_uv_lock)(draft, lock, posixpath.dirname(entry))
    except InputError as error:
        raise InputError(str(error), entry) from None
    except (AttributeError, KeyError, TypeError, StopIteration):
        raise InputError("a package in it lacks its name, version or source; lock again", entry) from None


def _read_pylock(draft: Draft, lock: Table, folder: str) -> None:
    def decided(choice: re.Match[str]) -> str:
        """No extra is chosen, and the default groups are. Other installers know neither marker."""
        is_chosen = choice[3] != "extras" and choice[1] in lock.get("default-groups", ())
        return f"python_version {'>=' if is_chosen != bool(choice[2]) else '<'} '2'"

    for package in lock.get("packages", ()):
        source = package.get("directory") or package.get("archive") or package.get("vcs") or {}
        if "path" in source:
            place = posixpath.join(folder, source["path"], source.get("subdirectory", ""))
            add_project(draft, place, editable=source.get("editable", False))
            continue
        if "commit-id" in source:
            version = f" @ {source['type']}+{source['url']}@{source['commit-id']}"
        else:
            version = f" @ {source['url']}" if source else f"=={package['version']}"
        version += f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
        if "index" in package:
            draft.add_index(package["index"])
        marker = _CHOICE.sub(decided, package.get("marker", ""))
        draft.requirements.append(_requirement(package["name"] + version, marker))


def _read_uv_lock(draft: Draft, lock: Table, folder: str) -> None:
    """As `uv sync`. What every platform needs is asked for; the other pins hold if something needs them."""
    packages = lock.get("package", ())
    versions = Counter(package["name"] for package in packages)
    by_name = {package["name"]: package for package in packages}
    members = lock.get("manifest", {}).get("members", ())
    roots = [each for each in packages if "." in each["source"].values()] or [
        by_name[name] for name in members
    ]
    dev = [need for root in roots for need in root.get("dev-dependencies", {}).get("dev", ())]
    needs = [
        *({"name": root["name"]} for root in roots),
        *dev,
        *lock.get("manifest", {}).get("requirements", ()),
    ]
    done = set()
    for need in needs:
        name, extras = need["name"], need.get("extra", ())
        # `extra` markers tell conflicting extras apart, and none is chosen.
        marker = "" if "extra" in (written := need.get("marker", "")) and versions[name] == 1 else written
        if (key := (name, marker, *extras)) in done or "extra" in marker:
            continue
        done.add(key)
        package, asked = by_name[name], name + (f"[{','.join(extras)}]" if extras else "")
        if kind := next((kind for kind in (*_FOLDERS, "path") if kind in package["source"]), None):
            place = posixpath.join(folder, package["source"][kind])
            is_alone = package in roots and not (draft.collector.folder / place / "pyproject.toml").exists()
            if kind != "virtual" and not is_alone:
                add_project(draft, place, editable=kind == "editable")
        else:
            draft.requirements.append(_requirement(asked + _version(package) * (versions[name] == 1), marker))
        if not marker:
            optional = package.get("optional-dependencies", {})
            needs += [
                *package.get("dependencies", ()),
                *(each for x in extras for each in optional.get(x, ())),
            ]
    _constrain(draft, packages, versions)


def _constrain(draft: Draft, packages: Sequence[Table], versions: Mapping[str, int]) -> None:
    asked = set(draft.requirements)
    for package in packages:
        source, markers = package["source"], package.get("resolution-markers", ())
        if source.keys() & {*_FOLDERS, "path"} or (versions[package["name"]] > 1 and not markers):
            continue
        if "://" in source.get("registry", ""):
            draft.add_index(source["registry"])
        elif "registry" in source:
            raise InputError(
                f"{package['name']} was locked from a local folder of wheels; lock from an index"
            )
        marker = " or ".join(f"({each})" for each in markers)
        if (pin := _requirement(package["name"] + _version(package), marker)) not in asked:
            draft.constraints.append(pin)


def _version(package: Table) -> str:
    source = package["source"]
    if "git" in source:
        url = urlsplit(source["git"])
        inside = "".join(f"#subdirectory={each}" for each in parse_qs(url.query).get("subdirectory", ()))
        return f" @ git+{url.scheme}://{url.netloc}{url.path}@{url.fragment}{inside}"
    return f" @ {source['url']}" if "url" in source else f"=={package['version']}"


def _requirement(text: str, marker: str) -> str:
    return parse_requirement(f"{text} ; {marker}" if marker else text)
