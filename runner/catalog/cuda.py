"""CUDA versions: their images, and the drivers and GPUs that can run them."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from runner.catalog.loader import section, words
from runner.catalog.numbers import dotted, minor, numbers
from runner.model import Platform


@dataclass(frozen=True)
class Toolkit:
    version: str  # "11.8"
    patch: str  # "11.8.0"
    systems: tuple[str, ...] = ()
    cudnn: str = "cudnn"
    without_cudnn: tuple[str, ...] = ()
    driver: str | None = None
    windows_driver: str | None = None
    oldest_gpu: str | None = None
    newest_gpu: str | None = None
    known: bool = True

    def systems_for(self, flavor: str) -> tuple[str, ...]:
        lacking = self.without_cudnn if flavor.startswith("cudnn") else ()
        return tuple(os for os in self.systems if os not in lacking)

    def oldest_driver(self, platform: Platform) -> str | None:
        return (self.windows_driver if platform == "windows" else None) or self.driver


@cache
def toolkit(version: str) -> Toolkit:
    """A version that the catalog lacks is taken to be like the nearest one below it."""
    series = minor(version)
    if known := toolkits().get(series):
        return known
    older = [each for each in toolkits().values() if each.systems and numbers(each.version) < numbers(series)]
    guess = Toolkit(series, f"{series}.0", known=False)
    if not older:
        return guess
    like = older[-1]
    return replace(guess, systems=like.systems, driver=like.driver, oldest_gpu=like.oldest_gpu)


def image(version: str, flavor: str, os: str) -> str:
    """The nvidia/cuda reference. A version without a patch takes the newest."""
    entry = toolkit(version)
    patch = version if len(numbers(version)) > 2 else entry.patch
    return f"nvidia/cuda:{patch}-{flavor.replace('cudnn', entry.cudnn)}-{os}"


def variant(cuda: str) -> str:
    """As torch's indexes and versions spell it: cu118, or cpu."""
    return cuda if cuda == "cpu" else "cu" + minor(cuda).replace(".", "")


@cache
def toolkits() -> dict[str, Toolkit]:
    """Oldest first."""
    return dict(sorted(section("cuda", _parse).items(), key=lambda item: numbers(item[0])))


def _parse(version: str, entry: dict[str, Any]) -> Toolkit:
    def number(key: str) -> str | None:
        return dotted(entry[key]) if entry.get(key) else None

    return Toolkit(
        version=dotted(version),
        patch=number("patch") or f"{version}.0",
        systems=words(entry["systems"]),
        cudnn=entry.get("cudnn", "cudnn"),
        without_cudnn=words(entry.get("without_cudnn", [])),
        driver=number("driver"),
        windows_driver=number("windows_driver"),
        oldest_gpu=number("oldest_gpu"),
        newest_gpu=number("newest_gpu"),
    )
