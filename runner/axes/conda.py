"""conda's specs, such as `conda-forge::libblas=3.9=*mkl`. None can be read as an option or a local file."""

import re
from fnmatch import fnmatch

from runner.axes.values import matching, parse_url
from runner.errors import InputError
from runner.wording import quote

CONDA_PYTHON = ("python", "python_abi", "libpython", "cpython")  # these follow the `python` axis

_NAME = r"\w[\w.+-]*"
_CHANNEL = r"\w[\w-]*(?:/\w[\w.-]*)*"
_VERSION = r"(?:(?! -)[\w.*+!,|<>=~ -])"
_SPEC = re.compile(
    rf"(?:{_CHANNEL}::)?({_NAME})((?:[ *<>=!~]{_VERSION}*)?(?:\[[\w.*+!,|<>=~ '\"-]+\])?)", re.A
)
_FILE = re.compile(r"\.(conda|bz2|txt|ya?ml|lock|json)$")

parse_conda_value = matching(
    rf"(?:[0-9*<>=!]|~=){_VERSION}*", "a conda version such as 1.26, <2, 1.24..1.26, *=*mkl, latest or none"
)


def parse_conda_name(text: str) -> str:
    if not re.fullmatch(_NAME, text, re.A) or _FILE.search(text):
        raise InputError(f"{quote(text)} is not a conda package's name; write the axis like conda.numpy")
    if text.lower() == "python":
        raise InputError('write "python", which also sets the Python of a conda environment')
    return text.lower()


def parse_spec(text: str) -> str:
    if not _SPEC.fullmatch(spec := text.strip()) or _FILE.search(spec):
        raise InputError(f"{quote(text)} is not a conda package; write one like numpy=1.26 or libblas=*=*mkl")
    return spec


def parse_channel(text: str) -> str:
    if re.fullmatch(_CHANNEL, text.strip(), re.A):
        return text.strip()
    if "/t/" in text:
        raise InputError(
            "this channel's address holds a token, which would reach images and reports; remove it"
        )
    return parse_url(text, ("https", "http"))


def split_spec(spec: str) -> tuple[str, str]:
    """The package's name, and what is asked of its version and build."""
    match = _SPEC.fullmatch(spec)
    assert match is not None
    return match[1].lower(), match[2].strip()


def meets(value: str, installed: str) -> bool:
    """Whether a version and build, as `1.26.4 py310_0`, is what an axis value asks for."""
    version, _, build = installed.partition(" ")
    if (
        value == "latest"
        or not (plain := re.fullmatch(r"=*([\w.*+!]+)(?:[ =]([\w.*+]+))?", value))
        or value[0] == "!"
    ):
        return True  # the solver has held it to such a range, and pip has not replaced it
    wanted = plain[1].removesuffix(".*")
    is_version = any(
        fnmatch(each, pattern) for each in (version, f"{version}.0") for pattern in (wanted, f"{wanted}.*")
    )
    return is_version and fnmatch(build, plain[2] or "*")
