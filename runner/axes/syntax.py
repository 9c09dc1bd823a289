"""How the values of particular axes are written: what is allowed, and which spellings mean the same.

The table in `kinds` says which of these functions applies to which axis.
"""

import re
from collections.abc import Callable

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import VERSION_PATTERN, InvalidVersion, Version

from runner.axes.days import last_moment, parse_time, standard_day
from runner.axes.requirements import is_package_name, is_url, parse_package_url
from runner.axes.values import matching
from runner.catalog.torch import likely_bases, nightly_day
from runner.errors import InputError
from runner.wording import quote

parse_variable_name = matching(
    r"[a-z_][a-z0-9_]*", "a variable's name: letters, digits and _, no digit first"
)
parse_image = matching(
    r"[a-z0-9][\w.-]*(:[0-9]+)?(/[a-z0-9][\w.-]*)*(:\w[\w.-]{0,127})?(@[a-z0-9]+:[0-9a-f]{32,})?",
    "an image reference such as python:3.12-slim or nvcr.io/nvidia/pytorch:24.01-py3",
)
parse_ref = matching(r"[\w@][\w./+@^~{}-]*", "a commit: a tag, a branch or a SHA")
parse_cuda = matching(
    r"cpu|none|cu[0-9]{2,3}|v?[0-9]{1,2}\.[0-9]{1,2}(\.[0-9]{1,4})?",
    "a CUDA version such as 11.8, cu118 or cpu",
)


def parse_package_name(text: str) -> str:
    if not is_package_name(text):
        raise InputError(f"{quote(text)} is not a package's name; write the axis like pip.numpy")
    return text


def parse_day(text: str) -> str:
    if moment := parse_time(text):
        return text if re.fullmatch(r".{10}T.{8}(Z|[+-]..:..)", text) else f"{moment:%Y-%m-%dT%H:%M:%SZ}"
    if day := standard_day(text):
        return day
    raise InputError(f"{quote(text)} is not a day; write it like 2022-03-28, or 2022-03-28T18:00:00Z")


def parse_torch(text: str) -> str:
    if day := standard_day(text):
        return day
    if re.match(r"v?[0-9]{1,2}\.[0-9]", text, re.IGNORECASE) and is_version(text):
        return text
    advice = "write a release such as 2.0.1, a nightly's day such as 2023-11-30, nightly, rc or installed"
    raise InputError(f"{quote(text)} names no build of torch; {advice}")


def parse_package_version(text: str) -> str:
    if is_url(text):
        return parse_package_url(text)
    if is_version(text) or _is_specifier(text) or (text.endswith(".*") and _is_specifier(f"=={text}")):
        return text
    raise InputError(
        f'{quote(text)} is not a version; write it like 1.26.4, "<2", 1.24..1.26, latest or none'
    )


def parse_component(text: str) -> str:
    """cuDNN's own number for a version, as torch prints it, becomes dotted."""
    value = _unpacked_cudnn(text)
    if (re.match(r"\d{1,2}(\.|$)", value) and is_version(value)) or _is_specifier(value):
        return value
    raise InputError(
        f'{quote(text)} is not a version; write it like 9.1, 9.1..9.5, "<9.3", latest or default'
    )


def parse_specifier(text: str) -> str:
    if not _is_specifier(text.strip()):
        raise InputError(f'{quote(text)} is not a version specifier; write it like ">=3.10" or "==3.11.*"')
    return text.strip()


def kept_as_typed(parser: Callable[[str], object]) -> Callable[[str], str]:
    """A parser that checks the text with `parser`, and returns the text itself."""

    def parse(text: str) -> str:
        parser(text)
        return text

    return parse


def is_version(text: str) -> bool:
    return re.fullmatch(VERSION_PATTERN, text, re.VERBOSE | re.IGNORECASE | re.ASCII) is not None


def _is_specifier(text: str) -> bool:
    try:
        return re.fullmatch(r"[\w .,*+!<>=~]+", text, re.ASCII) is not None and len(SpecifierSet(text)) > 0
    except InvalidSpecifier:
        return False


def plain(value: str) -> str:
    """In lower case, without what people put before a version."""
    # In "v2" the letter may well be part of a name; before a dotted number it never is.
    return re.sub(r"^(?:v|== ?)(?=\d+\.\d)", "", " ".join(value.lower().split()))


def canonical_version(value: str) -> str:
    """Without trailing zeros: 1.26 for 1.26.0."""
    return re.sub(r"^(\d+\.\d+(?:\.\d+)*?)(?:\.0)+$", r"\1", plain(value))


def canonical_build(value: str) -> str:
    """A nightly as its day. A release keeps its zeros, since 2.1 is the newest patch and so not 2.1.0."""
    text = plain(value)
    day = nightly_day(text)
    return day.isoformat() + "".join(text.partition("+")[1:]) if day else text


def canonical_python(value: str) -> str:
    return plain(re.sub(r"^(?:py|cp)(3)(\d+)$", r"\1.\2", re.sub(r"^c?python ?", "", plain(value))))


def canonical_cudnn(value: str) -> str:
    """8.9.2 for torch's 8902 and for the wheel's 8.9.2.26; 9.10.2 for 91002."""
    return canonical_version(re.sub(r"^(\d+\.\d+\.\d+)\.\d+$", r"\1", _unpacked_cudnn(plain(value))))


def _unpacked_cudnn(text: str) -> str:
    packed = re.fullmatch(r"([5-8])(\d)(\d\d)|(9|1\d)(\d\d)(\d\d)", text)
    return ".".join(str(int(part)) for part in packed.groups() if part) if packed else text


def cuda_version(value: str) -> str:
    """Dotted, with a patch only if one was given: 11.8 for cu118. `cpu` and unknown texts stay."""
    text = re.sub(r"^(cuda[ -]?|v(?=\d))", "", value.strip().lower())
    found = re.fullmatch(r"\+?cu(\d{1,2})\.?(\d)", text)
    return f"{found[1]}.{found[2]}" if found else "cpu" if text == "none" else text


def wheel_cuda(version: str) -> str | None:
    """What a version's suffix says: 11.8 for 2.0.1+cu118, cpu for 2.0.1+cpu."""
    found = re.search(r"\+(cu\d{2,3}|cpu)\b", version.lower())
    return cuda_version(found[1]) if found else None


def as_version(text: str) -> Version | None:
    """A version, a number or a day as a `Version`, which gives each of them its order."""
    if "-" in text and (moment := last_moment(text)):
        return Version(f"{moment:%Y.%m.%d.%H.%M.%S}")
    try:
        return Version(text.removesuffix(".x"))
    except InvalidVersion:
        return None


def torch_version(value: str) -> Version | None:
    """The version that a build has, or likely has. The CPU and CUDA builds of one version share it."""
    text = plain(value).partition("+")[0]
    if (day := nightly_day(text)) and ".dev" not in text:
        text = f"{likely_bases(day)[0]}.dev{day:%Y%m%d}"
    return as_version(text)
