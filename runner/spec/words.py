"""The words after MATRIX, such as `torch=2.0.1,2.1.0`. Each is short for a --set, of an axis or of a key."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from runner.axes.kinds import KINDS, MATRIX_KINDS, kind_of, named_kind, package_of, variable_of
from runner.axes.requirements import is_package_name, parse_requirement, requirement_name
from runner.axes.syntax import is_version
from runner.errors import InputError
from runner.spec.schema import MATRIX_KEYS
from runner.spec.selection import argument_items, find_axis
from runner.spec.yaml_tree import ARGUMENT, Fields, Node
from runner.wording import quote

# Well-known packages that would be taken for a slip.
_NO_SLIPS = ("bpython", "cudf", "cython", "distro", "gpy", "ipython", "sh", "tomlkit", "torchx")
_ASSIGNMENT = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)
_BETWEEN_ITEMS = re.compile(r",(?![^\[]*\])(?! *[<>=!~])")  # not in `ray[a,b]` or `numpy>1,<2`


def as_overrides(words: Iterable[str], axes: Collection[str]) -> Iterator[str]:
    """The arguments of --set that the words stand for. `axes` are those that the file has."""
    seen: set[str] = set()
    for word in words:
        if not (match := _ASSIGNMENT.fullmatch(word)):
            yield f"packages={_requirement(word)}"
            continue
        name, text = match.groups()
        if not (key := key_named(name, axes)):
            name = _axis_named(name, axes)
            text = _values(name, text)
        if name in seen and not (key and _takes(key, "array")):
            raise InputError(f"{name} is given twice; write it once, with commas between an axis's values")
        seen.add(name)
        yield f"{name}={text}"


def key_named(name: str, axes: Collection[str]) -> str | None:
    """The key of the matrix that an argument names. An axis of that name comes first."""
    key = name.strip().replace("-", "_")
    return key if key in MATRIX_KEYS and key not in KINDS and not find_axis(name, axes) else None


def set_key(fields: Fields, key: str, text: str) -> None:
    """Replaces the key's value, or adds to it if it is a list. A package replaces one of its name."""
    is_list = _takes(key, "array")
    if (text.startswith("[") and is_list) or (text.startswith("{") and _takes(key, "object")):
        items = argument_items(ARGUMENT, "extra", text)
    else:
        items = [Node(part, ARGUMENT) for part in (_BETWEEN_ITEMS.split(text) if is_list else [text])]
    if not is_list:
        fields[key] = items[0]
        return
    named = {requirement_name(item.text(key)) for item in items} - {None} if key == "packages" else set()
    kept = [item for item in fields.items_of(key) if requirement_name(str(item.value)) not in named]
    fields[key] = Node(kept + items, ARGUMENT)


def _takes(key: str, kind: str) -> bool:
    schema = MATRIX_KEYS[key]
    return any(each.get("type", "object") == kind for each in schema.get("anyOf", [schema]))


def _axis_named(name: str, axes: Collection[str]) -> str:
    head, dot, _ = name.lower().partition(".")
    if name.isupper() and (own := [axis for axis in axes if variable_of(axis) == name]):
        return own[0]
    if head + dot in (kind.name for kind in MATRIX_KINDS):
        return name
    if name.isupper():
        return f"env.{name}"
    if known := find_axis(name, [axis for axis in axes if variable_of(axis) in (None, name)]):
        return known
    if meant := _meant(name):
        raise InputError(
            f'unknown axis {quote(name)}; did you mean "{meant}"? For the package, write "pip.{name}"'
        )
    return f"pip.{name}"


def _meant(name: str) -> str | None:
    """The axis or key that the name is another word for, or one slip of the finger from."""
    if (folded := name.lower()) in _NO_SLIPS:
        return None
    head, dot, rest = name.partition(".")
    if dot:
        prefixes = (kind.name for kind in MATRIX_KINDS if kind.is_prefix)
        return next((each + rest for each in prefixes if _is_one_edit(head.lower(), each[:-1])), None)
    kinds = [kind for kind in MATRIX_KINDS if not kind.is_prefix]
    other_words = (kind.name for kind in kinds if kind is named_kind(name) or folded in kind.near_names)
    slips = (each for each in (*(kind.name for kind in kinds), *MATRIX_KEYS) if _is_one_edit(folded, each))
    return next(other_words, None) or next(slips, None)


def _is_one_edit(typed: str, name: str) -> bool:
    """Whether at most one letter is added, dropped or replaced, or two neighbours are swapped."""
    while typed[:1] == name[:1] != "":
        typed, name = typed[1:], name[1:]
    return name in (typed[1:], typed[1::-1] + typed[2:]) or name[1:] in (typed, typed[1:])


def _values(axis: str, text: str) -> str:
    if package_of(axis) and text[:1] == "=" and text[1:2].isdigit():
        return text[1:]  # as pip writes it
    is_whole_for_set = kind_of(axis).sets == "variable" or axis == "extra"
    if not is_whole_for_set or "," not in text or text.lstrip().startswith(("[", "{")):
        return text
    return json.dumps(_BETWEEN_ITEMS.split(text), ensure_ascii=False)


def _requirement(word: str) -> str:
    """A word that assigns nothing is a package for every cell."""
    if is_version(word.strip(",")) or "," in word[:1] + word[-1:]:
        raise InputError(f"{quote(word)} belongs to no axis; write AXIS=V1,V2 without spaces")
    requirement = Node(word, ARGUMENT).parse("packages", parse_requirement)
    if is_package_name(word) and "." in word and Path(word).is_file():
        raise InputError(f"{quote(word)} is a file; to copy it beside the reproducer, write files={word}")
    if is_package_name(word) and not package_of(word) and (meant := _meant(word)):
        raise InputError(
            f"{quote(word)} has no value; write {meant}=VALUES, or packages={word} for a package"
        )
    return requirement
