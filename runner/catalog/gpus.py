"""GPU models, in the spellings of people, drivers and clusters."""

import re
from dataclasses import dataclass
from functools import cache

from runner.catalog.loader import section, words
from runner.catalog.numbers import dotted
from runner.model import Gpu

_NOISE = frozenset(
    {"nvidia", "geforce", "tesla", "quadro", "gpu", "generation", "edition", "lovelace", "jetson", "card"}
)
_BRANDS = frozenset({"amd", "radeon", "instinct", "intel", "apple"})
_OTHER_VENDORS = _BRANDS | {"rx", "arc"}
_OTHER_CHIP = frozenset({"ti", "super"})  # a 3090 Ti is no 3090, though both have one capability
_NO_GPU = frozenset({"none", "cpu", "no gpu", "cpu only"})
_STATED = re.compile(r"\b(?:sm|cc|compute[ _]capability|compute)[ _-]?(\d{1,2})\.?(\d)[af]?\b")
_REMARK = re.compile(r"\((?!ada\)|[^)]*\d ?gi?b)[^)]*\)")  # unless it tells two models apart
_HOW_MANY = re.compile(r"\b(\d{1,2}) ?[x×] ?(?=[a-z]|\d{4})|\b[x×] ?(\d{1,2})$")
_RESPELLINGS = (
    (_HOW_MANY, " "),
    (re.compile(r"[^a-z0-9]+"), " "),
    (re.compile(r"(?<=\d\d)(ti|super|d)\b"), r" \1"),
    (re.compile(r"\b(?:rtx|gtx) ?(?=a?\d|pro)"), ""),  # not in "Titan RTX", where it is the model
    (re.compile(r"\b(\d{1,3}) ?g(?:i?b)?\b"), r"\1gb"),
    (re.compile(r"\bsxm\d\b"), "sxm"),
    (re.compile(r"\b(titan|pro)(?=\w)"), r"\1 "),
)


@dataclass(frozen=True)
class _Model:
    name: str
    tokens: frozenset[str]
    capability: str


def means_no_gpu(value: str) -> bool:
    return value.strip().lower() in _NO_GPU


@cache
def canonical_gpu(name: str) -> str:
    """The model as the catalog spells it, then whatever else the name says, such as its memory."""
    several = _HOW_MANY.search(name.strip().lower())
    count = int(several[1] or several[2]) if several else 1
    return _one_card(name) + (f" x{count}" if count > 1 else "")


def _one_card(name: str) -> str:
    if means_no_gpu(name):
        return "none"
    model, stated = _identify(name), _stated_capability(name)
    if model is None and stated and not _tokens(name):
        return "sm" + stated.replace(".", "")
    if model is None:
        return " ".join(token for token in _tokens(name) if token not in _BRANDS) or name.strip().lower()
    return " ".join([model.name, *sorted(set(_tokens(name)) - model.tokens - set(_architectures()))])


def capabilities(name: str) -> tuple[str, ...]:
    """Every compute capability that the name can stand for: several for "Ampere", none if unknown."""
    if stated := _stated_capability(name):
        return (stated,)
    if model := _identify(name):
        return (model.capability,)
    return next((_architectures()[token] for token in _tokens(name) if token in _architectures()), ())


@cache
def capability(name: str) -> str | None:
    possible = capabilities(name)
    return possible[0] if len(possible) == 1 else None


def is_other_vendors(name: str) -> bool:
    return not _OTHER_VENDORS.isdisjoint(_tokens(name))


def representative_gpu(capability: str) -> str | None:
    """A GPU to suggest trying. Jetson modules are not: they fit no host that the other GPUs do."""
    models = (model for model in _models() if model.name not in ("Xavier", "Orin"))
    return next((model.name for model in models if model.capability == capability), None)


def matches(asked: str, gpu: Gpu) -> bool:
    """Whether the GPU is one that the `gpu` value asks for. Only whole tokens match: A10 is no A100."""
    if means_no_gpu(asked):
        return False
    if asked.strip().lower() == "any":
        return True
    # A MIG slice has a part of its GPU's memory and cores, so it must be asked for.
    if "mig" in _tokens(gpu.name) and "mig" not in _tokens(asked):
        return False
    wanted, model = set(_tokens(asked)), _identify(asked)
    if model is None and wanted <= set(_architectures()):
        return (gpu.capability or capability(gpu.name)) in capabilities(asked)
    found = set(_tokens(gpu.name))
    if model is None:
        return wanted <= found
    details = wanted - set(_architectures())
    return model == _identify(gpu.name) and details <= found and found & _OTHER_CHIP <= wanted


def _stated_capability(name: str) -> str | None:
    text = name.strip().lower()
    found = _STATED.search(text) or re.fullmatch(r"(\d{1,2})\.(\d)", text)
    return f"{found[1]}.{found[2]}" if found else None


@cache
def _tokens(name: str) -> tuple[str, ...]:
    text = name.strip().lower()
    # In "sm86 (A10G)" and "Ampere (A100)" the brackets hold the model.
    if not re.match(r"(sm|cc)[ _]?\d|[a-z]+ +\(", text):
        text = _REMARK.sub(" ", text)
    text = re.sub(r"^\d{1,2}\.\d$", "", _STATED.sub(" ", text))
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    return tuple(token for token in text.split() if token not in _NOISE)


@cache
def _identify(name: str) -> _Model | None:
    tokens = set(_tokens(name))
    if is_other_vendors(name):
        return None
    fitting = [model for model in _models() if model.tokens <= tokens]
    best = max(fitting, key=lambda model: len(model.tokens), default=None)
    # A name that lists two models, such as "A100 or H100", stands for neither.
    return best if best and all(model.tokens <= best.tokens for model in fitting) else None


@cache
def _models() -> tuple[_Model, ...]:
    models = section("gpus", lambda name, entry: _Model(name, frozenset(_tokens(name)), dotted(entry)))
    return tuple(model for model in models.values() if model.tokens)


@cache
def _architectures() -> dict[str, tuple[str, ...]]:
    return section("architectures", lambda _, entry: tuple(map(dotted, words(entry))))
