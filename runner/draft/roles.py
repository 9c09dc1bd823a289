"""Which of the reporter's packages a draft should pin, and which it should leave to others."""

from __future__ import annotations

import re

from runner.axes.requirements import is_url
from runner.catalog.releases import COMPANIONS
from runner.draft.paste import Paste

# Each build of torch names the versions of these that it needs, so a pin would rule out its neighbours.
_BROUGHT_BY_TORCH = re.compile(
    r"nvidia-(cu|nccl|nv).*|(pytorch-|torch)?triton(-.*)?|sympy|cuda-(bindings|toolkit|pathfinder)"
)
_NOT_PORTABLE = re.compile(
    r"pip|pkg-resources|python-apt|pywin32|pywinpty|appnope|conda(-.*)?|mkl-(fft|random|service)"
)


def follows_torch(name: str) -> bool:
    return name in COMPANIONS or _BROUGHT_BY_TORCH.fullmatch(name) is not None


def portable_versions(paste: Paste) -> dict[str, str]:
    """The packages that an index can supply, without the `+build` that only the reporter's had."""
    return {
        name: version if is_url(version) else version.partition("+")[0]
        for name, version in paste.packages.versions.items()
        if not _NOT_PORTABLE.fullmatch(name)
    }


def pin(name: str, version: str) -> str:
    return f"{name} @ {version}" if is_url(version) else f"{name}=={version}"


def torch_value(version: str) -> str:
    """The `torch` value nearest to a reported version. A source build is numbered after the next release."""
    return re.sub(r"(?<=\d)(a|rc)\d.*|\.post\d+$", "", version.partition("+")[0])
