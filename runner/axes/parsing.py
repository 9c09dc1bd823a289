"""Which axes there are, and which values each of them takes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial

from runner.axes.days import standard_day
from runner.axes.kinds import PLAIN_AXES, PREFIXES
from runner.axes.requirements import is_package_name, is_url, normal_name, parse_package_url
from runner.axes.values import matching, one_of, parse_count, parse_date, parse_size, parse_time, split_range
from runner.errors import InputError
from runner.wording import listing, near_miss, quote

FLAVORS = ("base", "runtime", "devel", "cudnn-runtime", "cudnn-devel")
MAX_VALUE_LENGTH = 500  # but for env. and arg. values

_OTHER_NAMES = {
    "pytorch": "torch", "py": "python", "python-version": "python", "python_version": "python",
    "cuda-version": "cuda", "cuda_version": "cuda", "platform": "os", "distro": "os", "machine": "host",
    "device": "gpu", "sm": "gpu", "gpu.sm": "gpu", "os.family": "os", "nightly": "torch", "nvcc": "toolkit",
}  # fmt: skip
_RELEASE = re.compile(r"[0-9]{1,18}(\.[0-9]{1,18})*")

parse_variable_name = matching(
    r"[a-z_][a-z0-9_]*", "a variable's name: letters, digits and _, no digit first"
)
parse_host_name = matching(r"\w[\w.-]{0,62}", "a host's name: up to 63 letters, digits and . _ -")
parse_gpu_name = matching(r"\w[\w .,()+/-]*", "a GPU such as A100, RTX 4090, sm86, any or none")
parse_flavor = one_of(*FLAVORS)
parse_image = matching(
    r"[a-z0-9][\w.-]*(:[0-9]+)?(/[a-z0-9][\w.-]*)*(:\w[\w.-]{0,127})?(@[a-z0-9]+:[0-9a-f]{32,})?",
    "an image reference such as python:3.12-slim or nvcr.io/nvidia/pytorch:24.01-py3",
)
_parse_cuda = matching(
    r"cpu|none|cu[0-9]{2,3}|v?[0-9]{1,2}\.[0-9]{1,2}(\.[0-9]{1,4})?",
    "a CUDA version such as 11.8, cu118 or cpu",
)


def parse_axis_name(text: str) -> str:
    """The name as the rest of the product knows it: lower-case, but for what follows a prefix."""
    name = text.strip()
    if name.lower() in PLAIN_AXES:
        return name.lower()
    prefix, rest = name[:4].lower(), name[4:]
    if prefix not in PREFIXES:
        raise InputError(f"unknown axis {quote(name)}; {_axis_advice(name)}")
    if prefix != "pip.":
        return prefix + parse_variable_name(rest)
    if not is_package_name(rest):
        raise InputError(f"{quote(rest)} is not a package's name; write the axis like pip.numpy")
    return prefix + rest


def axis_identity(axis: str) -> str:
    """Equal for two names that would set the same package or the same variable."""
    if axis.startswith("pip."):
        return "torch" if axis.lower() == "pip.torch" else f"pip.{normal_name(axis[4:])}"
    return f"env.{axis[4:]}" if axis.startswith("arg.") else axis


def _axis_advice(name: str) -> str:
    if name.lower() in ("pip", "env", "arg"):
        return f"write one axis for each name, as in {name.lower()}.NAME: [...]"
    if not re.fullmatch(r"[\w.-]{1,60}", name):
        return f"the axes are {listing(PLAIN_AXES)}, pip.NAME, env.NAME and arg.NAME"
    if match := re.fullmatch(r"(pip|env|arg)(?:s?[-_]|s\.)(.+)", name):
        return f'did you mean "{match[1]}.{match[2]}"?'
    prefixed = f'"pip.{name}" for a package, or "env.{name}" for a variable'
    closest = _OTHER_NAMES.get(name.lower()) or near_miss(name, PLAIN_AXES)
    return f'did you mean "{closest}"? Otherwise write {prefixed}' if closest else f"write {prefixed}"


def parse_axis_value(axis: str, text: str, day_order: str | None = None) -> str:
    """The value as typed, but with keywords in lower case and unusual spellings of days made standard."""
    if axis.startswith(("env.", "arg.")):
        return text
    value = text.strip()
    if len(value) > MAX_VALUE_LENGTH:
        raise InputError(f"{quote(value)} is longer than the limit of {MAX_VALUE_LENGTH} characters")
    if axis == "date":
        parse: Callable[[str], str] = partial(_parse_day, order=day_order)
    elif axis == "torch":
        parse = partial(_parse_torch, order=day_order)
    else:
        parse = _parse_package_version if axis.startswith("pip.") else _PARSERS[axis]
    ends = split_range(axis, value)
    return _join_range(axis, [parse(end) for end in _two_ends(value, ends)]) if ends else parse(value)


def _two_ends(value: str, ends: tuple[str, str]) -> Iterable[str]:
    if not all(ends) or ends[1].startswith(".") or ".." in ends[1]:
        raise InputError(f"{quote(value)} is not a range; give both ends, with two dots between them")
    return ends


def _join_range(axis: str, ends: list[str]) -> str:
    from packaging.version import Version

    low, high = ends
    days = (None, None) if axis.startswith("pip.") else (parse_date(low), parse_date(high))
    if days[0] and days[1]:
        backwards = days[0] > days[1]
    elif not any(days) and _is_version(low) and _is_version(high):
        backwards = Version(low) > Version(high)
    else:
        kinds = {"date": "two days", "torch": "two versions or two days"}.get(axis, "two versions")
        raise InputError(f"{quote(f'{low}..{high}')} is not a range; its ends must be {kinds}")
    if backwards:
        raise InputError(f'the range {low}..{high} runs backwards; write "{high}..{low}"')
    return f"{low}..{high}"


def _is_version(text: str) -> bool:
    if _RELEASE.fullmatch(text):
        return True
    from packaging.version import VERSION_PATTERN

    return re.fullmatch(VERSION_PATTERN, text, re.VERBOSE | re.IGNORECASE | re.ASCII) is not None


def _is_specifier(text: str) -> bool:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return re.fullmatch(r"[\w .,*+!<>=~]+", text, re.ASCII) is not None and len(SpecifierSet(text)) > 0
    except InvalidSpecifier:
        return False


def _parse_day(text: str, order: str | None) -> str:
    if moment := parse_time(text):
        return text if re.fullmatch(r".{10}T.{8}(Z|[+-]..:..)", text) else f"{moment:%Y-%m-%dT%H:%M:%SZ}"
    if day := standard_day(text, order):
        return day
    raise InputError(f"{quote(text)} is not a day; write it like 2022-03-28, or 2022-03-28T18:00:00Z")


def _parse_torch(text: str, order: str | None) -> str:
    if text.lower() in ("nightly", "installed", "latest"):
        return text.lower()
    if day := standard_day(text, order):
        return day
    if re.match(r"v?[0-9]{1,2}\.[0-9]", text, re.IGNORECASE) and _is_version(text):
        return text
    advice = "write a release such as 2.0.1, a nightly's day such as 2023-11-30, nightly or installed"
    raise InputError(f"{quote(text)} names no build of torch; {advice}")


def _parse_package_version(text: str) -> str:
    if text.lower() in ("latest", "none"):
        return text.lower()
    if is_url(text):
        return parse_package_url(text)
    if _is_version(text) or _is_specifier(text) or (text.endswith(".*") and _is_specifier(f"=={text}")):
        return text
    raise InputError(
        f'{quote(text)} is not a version; write it like 1.26.4, "<2", 1.24..1.26, latest or none'
    )


def _parse_image_value(text: str) -> str:
    return "default" if text.lower() == "default" else parse_image(text)


def _kept_as_typed(parser: Callable[[str], object]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        parser(text)
        return text

    return parse


_PARSERS: dict[str, Callable[[str], str]] = {
    "gpu": parse_gpu_name,
    "driver": matching(r"[vr]?[0-9]{3,4}(\.[0-9]{1,4}){0,2}", "a driver version such as 535 or 535.104.05"),
    "host": parse_host_name,
    "cuda": _parse_cuda,
    "toolkit": _parse_cuda,
    "os": matching(
        r"[a-z][\w .:-]*", "a system such as ubuntu22.04, debian12, rockylinux9, windows or linux"
    ),
    "image": _parse_image_value,
    "python": matching(
        r"[23]\.[0-9]{1,2}(\.[0-9]{1,2}((a|b|rc)[0-9])?)?t?", "a Python version such as 3.10 or 3.12.4"
    ),
    "extra": lambda text: "none" if text.lower() == "none" else text,  # a label; `grid` checks the rest
    "flavor": parse_flavor,
    "gpus": _kept_as_typed(partial(parse_count, least=0)),
    "shm": _kept_as_typed(parse_size),
}
