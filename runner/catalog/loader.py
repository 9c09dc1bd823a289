"""The catalog's data files, with the user's own laid over them."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import yaml

from runner.errors import InputError
from runner.paths import config_folder

Entry = TypeVar("Entry")

# A base loader keeps every scalar as typed, so that Python 3.10 is not 3.1.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DATA = Path(__file__).with_name("data")
_SECTION_FILES = {
    "gpus": "gpus",
    "architectures": "gpus",
    "systems": "systems",
    "cuda": "cuda",
    "torch": "torch",
    "nightly_bases": "nightlies",
    "nightly_variants": "nightlies",
}


def section(name: str, parse: Callable[[str, Any], Entry]) -> dict[str, Entry]:
    """A section's entries by key. A user's entry adds to the bundled one of the same key."""
    raw = dict(_read(_DATA / f"{_SECTION_FILES[name]}.yaml")[name])
    origins: dict[str, Path] = {}
    for path in _user_files():
        for key, entry in _read(path).get(name, {}).items():
            both_mappings = isinstance(entry, dict) and isinstance(raw.get(key), dict)
            raw[key] = raw[key] | entry if both_mappings else entry
            origins[key] = path
    entries = {}
    for key, entry in raw.items():
        try:
            entries[key] = parse(key, entry)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            problem = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({error})"
            raise InputError(
                f"{name}: the entry {key!r} {problem}; write it like those in {_DATA}", origins.get(key)
            ) from error
    return entries


def words(value: str | list[str]) -> tuple[str, ...]:
    """A list in a data file, where a scalar stands for a list of one."""
    return (value,) if isinstance(value, str) else tuple(value)


def _user_files() -> list[Path]:
    named = os.environ.get("REPROMATRIX_CATALOG")
    place = Path(named).expanduser() if named else config_folder() / "catalog"
    if named and not place.exists():
        raise InputError(f"$REPROMATRIX_CATALOG names {place}, which is neither a file nor a folder")
    return [place] if place.is_file() else sorted([*place.glob("*.yaml"), *place.glob("*.yml")])


@cache
def _read(path: Path) -> dict[str, dict[str, Any]]:
    try:
        document = yaml.load(path.read_bytes(), _LOADER) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot be read as a catalog: {' '.join(str(error).split())}", path) from error
    if not isinstance(document, dict) or not all(
        name in _SECTION_FILES and isinstance(entries, dict) for name, entries in document.items()
    ):
        raise InputError(f"a catalog holds mappings under these keys: {', '.join(_SECTION_FILES)}", path)
    return document
