"""What an axis value means however it is spelled: its identity, its order, and what follows from it."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from packaging.version import InvalidVersion, Version

from runner.catalog.gpus import canonical_gpu, capability, representative_gpu
from runner.catalog.nightlies import likely_bases, nightly_day
from runner.catalog.systems import canonical_os, family

__all__ = ["canonical", "cuda_version", "derived", "order_key", "representative_gpu", "wheel_cuda"]

OrderKey = tuple[Any, ...]

# Columns of rows gathered by hand have any name, and these are the usual ones for the product's axes.
_KINDS = {
    "pytorch": "torch", "pip.torch": "torch", "toolkit": "cuda", "cuda toolkit": "cuda", "card": "gpu",
    "operating system": "os", "platform": "os", "nvidia driver": "driver", "gpu driver": "driver",
}  # fmt: skip
_VERBATIM = frozenset({"image", "host", "extra"})
_UNORDERED = _VERBATIM | {"gpu", "os"}
_MOMENT = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?(?:Z|\+00:00)?)?")
_PHASES = {"a": 1, "b": 2, "rc": 3}


@cache
def canonical(axis: str, value: str) -> str:
    """One text for all spellings of a value. It is for comparing: reports show what the user typed."""
    kind = _kind(axis)
    if kind in _VERBATIM or axis.startswith(("env.", "arg.")):
        return value
    if kind == "gpu":
        return canonical_gpu(value)
    if kind == "os":
        return canonical_os(value)
    if kind == "gpu.sm":
        return capability(value) or value
    text = _plain(kind, value)
    if kind in ("torch", "date") and (day := nightly_day(text)):
        return day.isoformat() + "".join(text.partition("+")[1:])
    if kind in ("torch", "python"):
        return text  # 3.10 is the newest patch, and so not 3.10.0
    return re.sub(r"^(\d+\.\d+(?:\.\d+)*?)(?:\.0)+$", r"\1", text)


@cache
def order_key(axis: str, value: str) -> OrderKey | None:
    """The value's place on its axis, or None if it is no version. Builds of one torch share a place."""
    kind = _kind(axis)
    if kind in _UNORDERED:
        return None
    text = _plain(kind, value) if kind == "torch" else canonical(kind, value)
    if kind == "torch":
        text = text.partition("+")[0]
        if (day := nightly_day(text)) and ".dev" not in text:
            text = f"{likely_bases(day)[0]}.dev{day:%Y%m%d}"
    elif moment := _MOMENT.fullmatch(text.upper()):
        # A day stands for its end.
        text = ".".join(part for part in moment.groups() if part) + ("" if moment[4] else ".24")
    try:
        return _version_key(Version(text.removesuffix(".x")))
    except InvalidVersion:
        return None


def derived(axis: str, value: str) -> dict[str, str]:
    """Further axes whose values follow from this one."""
    kind = _kind(axis)
    facts: dict[str, str | None] = {}
    if kind == "gpu":
        facts["gpu.sm"] = capability(value)
    elif kind == "os":
        facts["os.family"] = family(value)
    elif kind == "torch":
        facts["cuda"] = wheel_cuda(value)
    return {name: fact for name, fact in facts.items() if fact}


def cuda_version(value: str) -> str:
    """Dotted, with a patch only if one was given: 11.8 for cu118. `cpu` and unknown texts stay."""
    text = re.sub(r"^(cuda[ -]?|v(?=\d))", "", value.strip().lower())
    found = re.fullmatch(r"\+?cu(\d{1,2})\.?(\d)", text)
    return f"{found[1]}.{found[2]}" if found else "cpu" if text == "none" else text


def wheel_cuda(version: str) -> str | None:
    """What a version's suffix says: 11.8 for 2.0.1+cu118, cpu for 2.0.1+cpu."""
    found = re.search(r"\+(cu\d{2,3}|cpu)\b", version.lower())
    return cuda_version(found[1]) if found else None


@cache
def _kind(axis: str) -> str:
    bare = re.sub(r"\s*\(.*\)$", "", axis.strip().lower())
    name = re.sub(r"[ _-]+(version|model|name)$", "", bare).replace("_", " ")
    return _KINDS.get(name, name)


def _plain(kind: str, value: str) -> str:
    text = " ".join(value.lower().split())
    if kind == "cuda":
        return cuda_version(text)
    if kind == "python":
        text = re.sub(r"^(?:py|cp)(3)(\d+)$", r"\1.\2", re.sub(r"^c?python ?", "", text))
    if kind == "cudnn":
        text = _cudnn_version(text)
    if kind == "driver":
        text = re.sub(r"^r(?=\d)", "", text)
    # In "v2" the letter may well be part of a name; before a dotted number it never is.
    return re.sub(r"^(?:v|== ?)(?=\d+\.\d)", "", text)


def _cudnn_version(text: str) -> str:
    """8.9.2 for torch's 8902 and for the wheel's 8.9.2.26; 9.10.2 for 91002."""
    if packed := re.fullmatch(r"([5-8])(\d)(\d\d)|(9|1\d)(\d\d)(\d\d)", text):
        return ".".join(str(int(part)) for part in packed.groups() if part)
    return re.sub(r"^(v?\d+\.\d+\.\d+)\.\d+$", r"\1", text)


def _version_key(version: Version) -> OrderKey:
    """PEP 440's order, as plain numbers and text."""
    release = list(version.release)
    while len(release) > 1 and release[-1] == 0:
        release.pop()
    if version.pre:
        phase = (_PHASES[version.pre[0]], version.pre[1])
    else:
        phase = (0 if version.dev is not None and version.post is None else 4, 0)
    post = -1 if version.post is None else version.post
    dev = (version.dev is None, version.dev or 0)
    return (version.epoch, tuple(release), phase, post, dev, version.local or "")
