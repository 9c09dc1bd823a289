"""A parsed file: text, lists and mappings that remember where they were written."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

from runner.errors import InputError
from runner.spec.messages import quote, suggestion

T = TypeVar("T")

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_IGNORED_KEYS = ("x-", "$schema")  # a place for anchors, and the editor's own key


@dataclass(slots=True)
class Node:
    value: str | list[Node] | dict[str, tuple[Node, Node]]  # a mapping keeps each key's node too
    source: str
    line: int | None = None
    bare: bool = False  # text written without quotes

    def error(self, message: str) -> InputError:
        return InputError(message, self.source, self.line)

    @property
    def is_blank(self) -> bool:
        """Whether nothing at all was written here."""
        return self.bare and self.value == ""

    @property
    def is_null(self) -> bool:
        return self.bare and self.value in _NULLS

    def text(self, what: str) -> str:
        if isinstance(self.value, list):
            raise self.error(f"{what} must be one value, not a list; quote text that starts with [")
        if isinstance(self.value, dict):
            raise self.error(f'{what} must be text, not a mapping; quote text that holds ": " or {{')
        if "\0" in self.value:
            raise self.error(f"{what} holds a NUL character, which no program can be given; remove it")
        return self.value

    def parse(self, what: str, parser: Callable[[str], T]) -> T:
        """The text as `parser` reads it, with this node's place added to any complaint."""
        text = self.text(what)
        try:
            return parser(text)
        except InputError as error:
            raise self.error(f"{what}: {error}") from None

    def items(self) -> list[Node]:
        """A list's items. Anything else stands for a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.is_blank else [self]

    def entries(self, what: str, example: str) -> list[tuple[Node, Node]]:
        if isinstance(self.value, dict):
            return list(self.value.values())
        if self.is_null:
            return []
        raise self.error(f"{what} must be a mapping, such as {example}")

    def fields(self, what: str, known: Collection[str], hints: Mapping[str, str] | None = None) -> Fields:
        """A mapping with a fixed set of keys, in any letter case and with `-` or `_`."""
        found: dict[str, tuple[Node, Node]] = {}
        for key, value in self.entries(what, f"{{{next(iter(known))}: ...}}"):
            typed = key.text("a key")
            if typed.lower().startswith(_IGNORED_KEYS):
                continue
            name = typed.strip().lower().replace("-", "_")
            if name not in known:
                advice = (hints or {}).get(name) or suggestion(name, known)
                raise key.error(f"unknown key {quote(typed)} in {what}; {advice}")
            if name in found:
                raise duplicate("key", key, found[name][0])
            found[name] = (key, value)
        return Fields({name: value for name, (_, value) in found.items() if not value.is_blank})


class Fields(dict[str, Node]):
    """The keys of a mapping that were given a value."""

    def parse(self, key: str, parser: Callable[[str], T]) -> T | None:
        return self[key].parse(key, parser) if key in self else None

    def parse_each(self, key: str, parser: Callable[[str], T]) -> tuple[T, ...]:
        return tuple(item.parse(key, parser) for item in self.items_of(key))

    def items_of(self, key: str) -> list[Node]:
        return self[key].items() if key in self and not self[key].is_null else []


def duplicate(what: str, again: Node, first: Node) -> InputError:
    spelling = "" if again.value == first.value else f" as {quote(str(first.value))}"
    place = "" if first.line is None else f" on line {first.line} and again on line {again.line}"
    return again.error(
        f"duplicate {what} {quote(str(again.value))}, given{spelling}{place or ' before'}; keep one"
    )
