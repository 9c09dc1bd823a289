"""The model's dataclasses to JSON's types and back, guided by their annotations."""

from __future__ import annotations

import dataclasses
import math
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import cache
from pathlib import Path, PurePath
from typing import Any, Literal, TypeVar

from runner.errors import InputError
from runner.model import Cell

T = TypeVar("T")
_Reader = Callable[[Any], Any]

_SCALARS = {str: "text", int: "a whole number", bool: "true or false"}
_NOT_FINITE = ("nan", "inf", "-inf")  # JSON has no such numbers, so they travel as text


def to_plain(value: Any) -> Any:
    """`value` as dicts, lists and scalars. A field that has its default is left out."""
    if value is None or type(value) in _SCALARS:
        return value
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    if isinstance(value, (tuple, list)):
        return [to_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {
            name: to_plain(item)
            for name, default in _defaults(value.__class__).items()
            if (item := getattr(value, name)) != default
        }
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no plain form")


def from_plain(cls: type[T], data: Any, source: object = None) -> T:
    """The reverse of `to_plain`. Unknown keys are ignored; a wrong shape is an InputError."""
    try:
        return typing.cast(T, _reader(typing.cast(Any, cls))(data))
    except _Mismatch as mismatch:
        place = "".join(reversed(mismatch.path)).lstrip(".") or "the value"
        raise InputError(f"{place} {mismatch}", source) from None


class _Mismatch(Exception):
    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []  # innermost first


def _expected(what: str, data: Any) -> _Mismatch:
    found = "null" if data is None else repr(data)
    return _Mismatch(f"should be {what}, not {found if len(found) <= 40 else found[:39] + '…'}")


@cache
def _defaults(cls: Any) -> dict[str, Any]:
    return {
        field.name: field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        for field in dataclasses.fields(cls)
    }


@cache
def _reader(kind: Any) -> _Reader:
    """Annotations are read once per type, since a report may hold 10,000 values of it."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        (read,) = (_reader(argument) for argument in arguments if argument is not type(None))
        return lambda data: None if data is None else read(data)
    if origin is Literal:
        return _choice_reader({argument: argument for argument in arguments})
    if origin is tuple:
        return _tuple_reader(_reader(arguments[0]))
    if origin in (Mapping, dict):
        return _mapping_reader(_reader(arguments[1]), dict)
    if kind is Cell:
        return _mapping_reader(_reader(str), Cell)
    if kind is Path:
        return lambda data: Path(_reader(str)(data))
    if kind is float:
        return _read_float
    if kind in _SCALARS:
        return _scalar_reader(kind)
    if issubclass(kind, Enum):
        return _choice_reader({member.value: member for member in kind})
    return _dataclass_reader(kind)


def _scalar_reader(kind: type) -> _Reader:
    def read(data: Any) -> Any:
        if type(data) is not kind:
            raise _expected(_SCALARS[kind], data)
        return data

    return read


def _read_float(data: Any) -> float:
    if type(data) not in (int, float) and data not in _NOT_FINITE:
        raise _expected("a number", data)
    return float(data)


def _choice_reader(choices: Mapping[str, Any]) -> _Reader:
    def read(data: Any) -> Any:
        if not isinstance(data, str) or data not in choices:
            raise _expected(f"one of {', '.join(choices)}", data)
        return choices[data]

    return read


def _read_parts(parts: Iterable[tuple[Any, _Reader, Any]]) -> dict[Any, Any]:
    values = {}
    for key, read, data in parts:
        try:
            values[key] = read(data)
        except _Mismatch as mismatch:
            mismatch.path.append(f"[{key}]" if isinstance(key, int) else f".{key}")
            raise
    return values


def _tuple_reader(read_item: _Reader) -> _Reader:
    def read(data: Any) -> tuple[Any, ...]:
        if not isinstance(data, (list, tuple)):
            raise _expected("a list", data)
        return tuple(_read_parts((index, read_item, item) for index, item in enumerate(data)).values())

    return read


def _mapping_reader(read_item: _Reader, make: Callable[[dict[str, Any]], Any]) -> _Reader:
    def read(data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise _expected("an object", data)
        return make(_read_parts((key, read_item, item) for key, item in data.items()))

    return read


def _dataclass_reader(cls: type) -> _Reader:
    hints, defaults = typing.get_type_hints(cls), _defaults(cls)
    readers = {name: _reader(hints[name]) for name in defaults}
    required = [name for name, default in defaults.items() if default is dataclasses.MISSING]

    def read(data: Any) -> Any:
        if not isinstance(data, Mapping):
            raise _expected("an object", data)
        for name in required:
            if name not in data:
                raise _Mismatch(f'has no "{name}"')
        return cls(**_read_parts((key, readers[key], item) for key, item in data.items() if key in readers))

    return read
