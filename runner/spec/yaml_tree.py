"""Parses YAML and JSON into nodes: text, lists and mappings that know where they were written.

The tree is built from the parser's events, so no scalar is ever converted, no tag is ever acted on,
and a file that is too deep or expands too far is refused before it has cost anything.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import yaml

from runner.errors import InputError
from runner.wording import quote, suggestion

T = TypeVar("T")

ARGUMENT = "the command line"  # the source of a node that the user typed there
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_IGNORED_KEYS = ("x-", "$schema")  # a place for anchors, and the editor's own key
MAX_DEPTH = 32
MAX_EXPANSION = 500_000  # values that aliases may stand for, in all
_CHARACTERS_PER_VALUE = 64  # a long text counts as several values

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HARMLESS_TAGS = frozenset(
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "timestamp", "seq", "map")
)
_SURROGATE_PAIR = re.compile(r"\\\\|\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
# What to tell the user, by what the offending line looks like.
_ADVICE = (
    (r"([\[{] *){32}", f"it is nested deeper than the limit of {MAX_DEPTH} levels"),
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"[\u00a0\u2000-\u200b\u3000]", "the line holds a no-break space; type a plain one in its place"),
    (r"^```", "remove the code fence and the text around it"),
    (r"[:\[,-]\s*(>=|>\d|[*@%`])", 'quote a value that starts with > * @ % or `, as in ">=2"'),
    (r'"[^"]*\\[^"\\nt]', "inside double quotes a backslash is special; use single quotes"),
    (r"[“”‘’]", "replace curly quotes with straight ones"),
    (r"\[[^\]]*\w\[", 'quote a value that holds brackets, as in "ray[tune]"'),
    (r": [^\[{]*: ", 'quote a value that holds ": ", or put it on the lines after a |'),
    (r"", "check the indentation, brackets and quotes"),
)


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


def parse_documents(text: str, source: str) -> list[Node]:
    """Every document in the text that holds something."""
    text = _without_fence(text)
    if re.match(r"(\s*//.*\n)*\s*[\[{]", text):
        text = _json_as_yaml(text)
    try:
        return _Builder(yaml.parse(text, Loader=_LOADER), source).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except yaml.YAMLError:
        odd = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, odd.start()) + 1 if odd else None
        raise InputError("holds a control character, which YAML forbids; remove it", source, line) from None


def parse_document(text: str, source: str) -> Node:
    documents = parse_documents(text, source)
    if len(documents) > 1:
        raise documents[1].error("a second YAML document starts here; remove the --- line above it")
    return documents[0] if documents else Node("", source, 1, bare=True)


def _without_fence(text: str) -> str:
    """A file copied from an issue together with its code fence. Line numbers stay as they were."""
    first, _, rest = text.lstrip().partition("\n")
    body, _, last = rest.rstrip().rpartition("\n")
    if not (first.startswith(("```", "~~~")) and last.strip() in ("```", "~~~")):
        return text
    return "\n" * (text[: text.index(first)].count("\n") + 1) + body + "\n"


def _json_as_yaml(text: str) -> str:
    """Rewrite what JSON files have and YAML lacks: leading tabs, // lines and escaped surrogate pairs."""

    def join(pair: re.Match[str]) -> str:
        return bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be") if pair[1] else pair[0]

    return re.sub(r"(?m)^[ \t]*//.*|^\t+", " ", _SURROGATE_PAIR.sub(join, text))


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> InputError:
    lines = text.rstrip("\n").split("\n")
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark is not None]
    numbers = [min(mark.line, len(lines) - 1) for mark in marks] or [0]
    # A key with a no-break space after its colon is read as text, and the parser trips on the next line.
    earlier = [number for number in range(numbers[0]) if re.match(r"[ -]*[\w.-]+:\u00a0", lines[number])]
    advice, number = next(
        (advice, number)
        for pattern, advice in _ADVICE
        for number in earlier[:1] or numbers
        if re.search(pattern, lines[number][:500])
    )
    start = f" {error.context} from line {numbers[-1] + 1}" if error.context and numbers[-1] != number else ""
    return InputError(f"not valid YAML ({error.problem}{start}); {advice}", source, number + 1)


class _Builder:
    def __init__(self, events: Iterator[Any], source: str) -> None:
        self._events = events
        self._source = source
        self._anchors: dict[str, tuple[Node, int]] = {}  # with the number of values in each
        self._values = 0
        self._expansion = 0

    def documents(self) -> list[Node]:
        roots = [
            self._node(next(self._events), 1)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        return [root for root in roots if not root.is_blank]

    def _node(self, event: Any, depth: int) -> Node:
        node = Node("", self._source, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            return self._expand(str(event.anchor), node)
        if event.tag and event.tag not in _HARMLESS_TAGS:
            raise node.error(f'YAML reads {quote(event.tag)} as a tag; quote such a value, as in "!=2.0"')
        if depth > MAX_DEPTH:
            raise node.error(f"nested deeper than the limit of {MAX_DEPTH} levels; flatten it")
        before = self._values
        self._values += 1
        if isinstance(event, yaml.ScalarEvent):
            node.value, node.bare = event.value, not event.style
            self._values += len(event.value) // _CHARACTERS_PER_VALUE
        elif isinstance(event, yaml.SequenceStartEvent):
            node.value = self._children(depth)
        else:
            node.value = _mapping(self._children(depth))
        if event.anchor:
            self._anchors[event.anchor] = (node, self._values - before)
        return node

    def _children(self, depth: int) -> list[Node]:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._node(event, depth + 1))
        return children

    def _expand(self, anchor: str, place: Node) -> Node:
        if anchor not in self._anchors:
            raise place.error(f"*{anchor} names no finished anchor above it; quote text that starts with *")
        node, values = self._anchors[anchor]
        self._values += values
        self._expansion += values
        if self._expansion > MAX_EXPANSION:
            raise place.error(f"aliases expand past the limit of {MAX_EXPANSION:,} values; use fewer")
        return Node(node.value, place.source, place.line, node.bare)


def _mapping(children: list[Node]) -> dict[str, tuple[Node, Node]]:
    entries: dict[str, tuple[Node, Node]] = {}
    own: dict[str, Node] = {}
    for key, value in zip(children[0::2], children[1::2], strict=True):
        name = key.text("a key")
        if name == "<<" and key.bare:
            for merged in value.items():
                for inherited in merged.entries("what << merges", "*anchor"):
                    entries.setdefault(inherited[0].text("a key"), inherited)
        elif name in own:
            raise duplicate("key", key, own[name])
        else:
            own[name] = key
            entries[name] = (key, value)
    return entries
