"""Format 1: the keys and defaults of everything in records.jsonl, and of the evidence in results.json.

Stored runs must stay readable, so a key and its default never change. A key whose value is its default
is left out. To store a new field, add a line with a default. To rename a field in the code, keep its key
and name the field here: `"old_key": Key(default, field="new_name")`.
"""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from types import GenericAlias
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import cattrs
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from runner import model
from runner.errors import InputError
from runner.model import diagnosis
from runner.model.instructions import Instructions
from runner.store.records import Attempt, End, Start

T = TypeVar("T")

FORMAT = 1
REQUIRED = object()
_SCALARS = {str: "text", int: "a whole number", bool: "true or false"}


@dataclass(frozen=True)
class Key:
    default: object = REQUIRED  # as JSON
    field: str | None = None  # the field's name in the code, where it differs


# fmt: off
KEYS: dict[type, dict[str, Key]] = {
    Start: {
        "format": Key(), "run_id": Key(), "reproducer": Key(), "evidence": Key(), "extras": Key({}),
        "judge": Key(None),
    },
    Attempt: {
        "observation": Key(), "number": Key(None), "environment": Key(None), "completion": Key(None),
        "expected": Key(None), "on_gpu": Key(False),
    },
    End: {"interrupted": Key(False), "search": Key(None), "notes": Key([])},
    model.Evidence: {
        "name": Key(), "axes": Key(), "observations": Key([]), "cells": Key([]), "exclude": Key([]),
        "command": Key("run"), "matrix": Key(None), "flags": Key([]), "expect": Key(None),
        "metric": Key(None), "repeat": Key(1), "steady": Key(False), "hosts": Key([]), "notes": Key([]),
        "interrupted": Key(False), "search": Key(None), "started": Key(None), "version": Key(None),
        "gapless": Key([]), "reproducer": Key(None), "timeout": Key(None), "neighbours": Key([]),
        "diagnosis": Key(None),
        "matrix_text": Key(None), "files": Key({}), "files_not_shown": Key(0),
        "measure": Key([]), "compare": Key(None),
    },
    model.Observation: {
        "cell": Key(), "outcome": Key(), "runs": Key(0), "failures": Key(0), "reported": Key(False),
        "signature": Key(None), "reason": Key(None), "excerpt": Key(None), "metric": Key(None),
        "host": Key(None), "resolved": Key({}), "environment": Key(None), "libraries": Key([]),
        "seconds": Key(None), "log": Key(None), "log_tail": Key(None), "source": Key(None), "note": Key(None),
        "started": Key(None), "measured": Key({}), "files": Key({}), "content": Key(None),
        "instructions": Key(None),
        "is_expected": Key(False), "built_with": Key({}),
    },
    model.Completion: {
        "exit_code": Key(), "seconds": Key(0.0), "timed_out": Key(False), "out_of_memory": Key(False),
        "node": Key(None),
    },
    model.Environment: {
        "key": Key(), "python": Key(None), "os": Key(None), "glibc": Key(None), "torch_cuda": Key(None),
        "toolkit": Key(None), "packages": Key({}), "requires": Key({}), "requirements": Key({}),
        "conda": Key({}),
        "commit": Key(None), "incremental": Key(False, field="is_incremental"),
    },
    Instructions: {
        "run": Key(), "variables": Key({}), "first": Key([]), "installs": Key([]), "named": Key([]),
        "then": Key([]), "image": Key(None), "apt": Key([]), "has_python": Key(False), "needs": Key([]),
        "is_windows": Key(False),
    },
    model.Neighbours: {"axis": Key(), "low": Key(), "high": Key()},
    model.Metric: {"pattern": Key(), "min": Key(None), "max": Key(None), "timed": Key(True)},
    model.Content: {"digest": Key(None), "sample": Key(""), "problem": Key(None), "like": Key(None)},
    model.Compare: {"file": Key(None), "rtol": Key(0.0), "atol": Key(0.0)},
    model.SearchSummary: {
        "stopped": Key(), "runs": Key(), "grid_cells": Key(), "grid_runs": Key(), "notes": Key([]),
        "boundary": Key(None), "shrinking": Key(None), "triage": Key(None),
    },
    model.Triage: {"boundaries": Key([]), "culprits": Key([]), "on_culprits": Key([]), "notes": Key([])},
    model.Culprit: {"name": Key(), "good": Key(), "bad": Key(), "required_by": Key([])},
    model.Shrinking: {
        "good": Key(), "bad": Key(), "symptom": Key(None), "causes": Key([]), "suspects": Key([]),
        "undone": Key([]), "mended": Key([]), "confidence": Key(None), "further": Key([]),
    },
    model.Cause: {"parts": Key(), "required": Key([]), "unproven": Key([])},
    model.Boundary: {
        "axis": Key(), "good": Key(), "bad": Key(), "direction": Key(), "untestable": Key([]),
        "confidence": Key(None), "held": Key({}), "further": Key([]), "widest_missed": Key(None),
        "commit": Key(None), "source": Key(None), "metric": Key(None), "ratio": Key(None),
        "interval": Key(None),
    },
    model.SourceRange: {
        "text": Key(), "good": Key(None), "bad": Key(None), "url": Key(None), "other_url": Key(None),
    },
    model.Commit: {
        "sha": Key(), "subject": Key(), "author": Key(), "date": Key(), "url": Key(None), "notes": Key([]),
    },
    diagnosis.Diagnosis: {
        "symptom": Key(), "failing": Key(), "passing": Key(None), "backtrace": Key(None), "stacks": Key([]),
        "operator": Key(None), "errors": Key([]), "kernels": Key(None), "sanitizer": Key(None),
        "blocking": Key(None), "notes": Key({}), "hidden_by": Key([]), "reproduced": Key(True),
        "changed": Key([]),
    },
    diagnosis.Frame: {"function": Key(), "library": Key(), "package": Key(None), "source": Key(None)},
    diagnosis.Stack: {
        "process": Key(), "threads": Key(), "frames": Key(), "python": Key([]), "signal": Key(None),
    },
    diagnosis.Operator: {
        "kind": Key(), "name": Key(), "location": Key(), "shape": Key(), "dtype": Key(), "error": Key(),
        "index": Key(), "backward": Key(False), "input_error": Key(0.0), "input_shapes": Key([]),
        "noise": Key(None), "in_passing": Key(False), "other": Key(None), "arguments": Key(""),
    },
    diagnosis.Kernels: {"passing": Key(), "failing": Key(), "slower": Key([]), "on_gpu": Key(True)},
    diagnosis.KernelTime: {"name": Key(), "passing": Key(), "failing": Key()},
    diagnosis.SanitizerError: {
        "error": Key(), "kernel": Key(), "location": Key(), "launched_at": Key(), "text": Key(),
        "in_passing": Key(False),
    },
    model.HostInfo: {
        "name": Key(), "kind": Key(), "containers": Key(), "queues": Key(False), "platform": Key("linux"),
        "os": Key(None), "arch": Key("x86_64"), "python": Key(None), "cpus": Key(1), "gpus": Key([]),
        "engine": Key(None), "problems": Key([]), "usable": Key(True),
    },
    model.Gpu: {
        "id": Key(), "name": Key(), "capability": Key(None), "driver": Key(None), "index": Key(None),
        "memory_mib": Key(None),
    },
    model.Problem: {"what": Key(), "fix": Key()},
}
# fmt: on
# Fields that mean something only to the process that made them.
NOT_STORED = {model.Content: {"file"}, model.Evidence: {"folder"}, model.Environment: {"handle", "urls"}}


def to_plain(value: object) -> Any:
    """`value` as JSON's dicts, lists and scalars. A dataclass that is not in `KEYS` keeps its own names."""
    return _CONVERTER.unstructure(value)


def with_defaults(value: object) -> dict[str, Any]:
    """As `to_plain`, with every key of the value's own class."""
    return {name: key.default for name, key in KEYS[type(value)].items()} | dict(to_plain(value))


def from_plain(cls: type[T], data: object, source: object = None) -> T:
    """The reverse of `to_plain`. Unknown keys are ignored; a wrong shape is an InputError with its place."""
    try:
        return _CONVERTER.structure(data, cls)
    except (cattrs.BaseValidationError, ValueError) as error:
        problem, _, path = cattrs.transform_error(error, "\0", _describe)[0].partition(" @ \0")
        place = re.sub(r"\['(.*?)'\]", r".\1", path).lstrip(".") or "the value"
        raise InputError(f"{place} {problem}", source) from None


def _describe(error: BaseException, _: object) -> str:
    return "is missing" if isinstance(error, KeyError) else str(error)


def _wrong(expected: str, data: object) -> ValueError:
    found = "null" if data is None else repr(data)
    return ValueError(f"should be {expected}, not {found if len(found) <= 40 else found[:39] + '…'}")


def _checked(read: Callable[[Any, Any], T], expected: str, *types: type) -> Callable[[Any, Any], T]:
    def read_checked(data: Any, cls: Any) -> T:
        if type(data) not in types:
            raise _wrong(expected, data)
        return read(data, cls)

    return read_checked


def _read_scalar(data: Any, cls: Any) -> Any:
    """Strict, where cattrs would turn the version 3.10 into "3.1"."""
    if cls not in _SCALARS:
        return cls(_read_choice(data, cls))
    if type(data) is not cls:
        raise _wrong(_SCALARS[cls], data)
    return data


def _read_float(data: Any, _: object) -> float:
    # JSON has no such numbers, so they are stored as text.
    if type(data) not in (int, float) and data not in ("nan", "inf", "-inf"):
        raise _wrong("a number", data)
    return float(data)


def _read_choice(data: Any, cls: Any) -> Any:
    choices = get_args(cls) or [member.value for member in cls]
    if data not in choices:
        raise _wrong(f"one of {', '.join(choices)}", data)
    return data


def _tuple_reader(cls: Any, converter: cattrs.Converter) -> Callable[[Any, Any], tuple[Any, ...]]:
    items = GenericAlias(list, get_args(cls)[0])
    read = converter.get_structure_hook(items)
    return _checked(lambda data, _: tuple(read(data, items)), "a list", list, tuple)


def _renamed(cls: type) -> dict[str, Any]:
    """Tells cattrs each field's key, and to leave out the fields that have none."""
    names = {key.field or name: name for name, key in KEYS[cls].items()}
    if unplaced := get_type_hints(cls).keys() ^ {*names, *NOT_STORED.get(cls, ())}:
        raise TypeError(f"{cls.__name__} and the stored format disagree on {', '.join(sorted(unplaced))}")
    omitted = dict.fromkeys(NOT_STORED.get(cls, ()), override(omit=True))
    return {field: override(rename=name) for field, name in names.items()} | omitted


def _writer(cls: Any, converter: cattrs.Converter) -> Callable[[Any], dict[str, Any]]:
    if cls not in KEYS:
        return make_dict_unstructure_fn(cls, converter, _cattrs_omit_if_default=True)
    write = make_dict_unstructure_fn(cls, converter, **_renamed(cls))
    defaults = [(name, key.default) for name, key in KEYS[cls].items()]

    def write_without_defaults(value: object) -> dict[str, Any]:
        plain = write(value)
        return {name: plain[name] for name, default in defaults if plain[name] != default}

    return write_without_defaults


def _reader(cls: Any, converter: cattrs.Converter) -> Callable[[Any, Any], Any]:
    keys = KEYS.get(cls, {})
    read = make_dict_structure_fn(cls, converter, **(_renamed(cls) if keys else {}))
    defaults = {name: key.default for name, key in keys.items() if key.default is not REQUIRED}

    def read_with_defaults(data: dict[str, Any], _: object) -> Any:
        return read(defaults | data, cls)

    return _checked(read_with_defaults, "an object", dict)


def _is(origin: object) -> Callable[[Any], bool]:
    return lambda cls: get_origin(cls) is origin


def _converter() -> cattrs.Converter:
    converter = cattrs.Converter(unstruct_collection_overrides={tuple: list})
    for scalar in (*_SCALARS, Enum):
        converter.register_structure_hook(scalar, _read_scalar)
    converter.register_structure_hook(float, _read_float)
    converter.register_unstructure_hook(float, lambda n: float(n) if math.isfinite(n) else str(float(n)))
    converter.register_structure_hook_func(_is(Literal), _read_choice)
    converter.register_structure_hook_factory(_is(tuple), lambda cls: _tuple_reader(cls, converter))
    converter.register_structure_hook_factory(
        _is(Mapping),
        lambda cls: _checked(converter.gen_structure_mapping(cls), "an object", dict),
    )
    read_texts = converter.get_structure_hook(Mapping[str, str])
    converter.register_structure_hook(model.Cell, lambda data, _: model.Cell(read_texts(data, dict)))
    converter.register_unstructure_hook(model.Cell, lambda cell: dict(cell.items()))
    converter.register_structure_hook_factory(dataclasses.is_dataclass, _reader)
    converter.register_unstructure_hook_factory(dataclasses.is_dataclass, _writer)
    return converter


_CONVERTER = _converter()
