"""Ranks the packages that moved with an axis, by how much a failure points at them."""

import re
from collections.abc import Sequence
from enum import IntEnum

from runner.axes.kinds import conda_package_of, is_plain_package, kind_of, package_of
from runner.axes.requirements import requirement_name
from runner.model import Observation

# They install or run the reproducer, and move with nearly every Python.
_TOOLS = frozenset({"pip", "setuptools", "wheel", "uv", "pytest", "pluggy", "iniconfig", "packaging"})
_CUDA_LIBRARIES = ("nvidia-", "cuda-")
# Where the module's name does not follow from the package's.
MODULES = {
    "scikit-learn": "sklearn", "scikit-image": "skimage", "pillow": "PIL", "beautifulsoup4": "bs4",
    "opencv-python": "cv2", "opencv-python-headless": "cv2", "attrs": "attr", "setuptools": "pkg_resources",
    "pytest": "_pytest",
}  # fmt: skip


class Suspicion(IntEnum):
    MOVED = 0
    NEEDED = 1  # by a package that the failure points at
    ASKED_FOR = 2  # by the reproducer itself
    IN_TRACEBACK = 3
    IN_ERROR = 4


def suspects(axis: str | None, failure: Observation, passed: Sequence[Observation]) -> dict[str, Suspicion]:
    """The packages whose version no label fixes, as `pip.NAME`, the most suspect first.

    What an axis such as `date` installs is part of that axis, and no rival to it.
    """
    named = [name for name in failure.cell if is_plain_package(name)]
    found = {
        name: max(pointed_at(str(package_of(name)), failure), Suspicion.ASKED_FOR)
        for name in named
        if axis != "date" and any(seen.cell.get(name) == failure.cell[name] for seen in passed)
    }
    if failure.environment and not kind_of(axis or "").brings_packages:
        packages, requires = failure.environment.packages, failure.environment.requires
        pointed = {name: pointed_at(name, failure) for name in packages}
        needed = {each for name in requires if pointed.get(name) for each in requires[name]}
        pulled_in = {each for name in requires for each in requires[name]}
        for_tools = pulled_in - {each for name in requires.keys() - _TOOLS for each in requires[name]}
        of_conda = {requirement_name(name) for name in map(conda_package_of, failure.cell) if name}
        for name in packages.keys() - {"torch", *map(package_of, named), *of_conda}:
            is_part_of_axis = axis in ("cuda", "toolkit") and name.startswith(_CUDA_LIBRARIES)
            if is_part_of_axis or (name in _TOOLS | for_tools and not pointed[name]):
                continue
            asked = Suspicion.MOVED if name in pulled_in else Suspicion.ASKED_FOR
            found[f"pip.{name}"] = max(pointed[name], asked, Suspicion(name in needed))
    return dict(sorted(found.items(), key=lambda item: (-item[1], item[0])))


def pointed_at(package: str, failure: Observation) -> Suspicion:
    spellings = {package, re.sub(r"^(?:python-|py)(?=\w{3})", "", package), MODULES.get(package, package)}
    module = "|".join(re.escape(name).replace(r"\-", "[-_.]") for name in spellings)
    # Errors advise `pip install` whatever their cause.
    if package != "pip" and re.search(rf"(?i)(?<![\w-])(?:{module})(?![\w-])", failure.signature or ""):
        return Suspicion.IN_ERROR
    in_frames = re.search(rf"(?i)-packages[/\\](?:{module})(?:[/\\]|\.py)", failure.excerpt or "")
    return Suspicion.IN_TRACEBACK if in_frames else Suspicion.MOVED
