"""The image that a cell's environment is built on."""

from __future__ import annotations

from dataclasses import dataclass, replace

from runner.catalog import cuda as cuda_catalog
from runner.catalog.numbers import numbers
from runner.catalog.systems import DEFAULT_OS, canonical_os, is_catalogued, satisfies, system
from runner.errors import Unsupported
from runner.model import Site
from runner.plan.choices import Choices
from runner.plan.wishes import Wish


@dataclass(frozen=True)
class Base:
    image: str | None = None  # None on a host without containers
    os: str | None = None
    toolkit: str | None = None  # the CUDA that the image is known to hold
    unchecked: tuple[str, ...] = ()


def base_for(wish: Wish, torch_cuda: str | None, site: Site, choices: Choices) -> Base:
    """`torch_cuda` is the build chosen where the cell names none. It counts only with a `flavor`."""
    if wish.image:
        return Base(site.images.get(wish.image, wish.image))
    cuda = wish.toolkit or wish.cuda or (torch_cuda if wish.flavor else None)
    if cuda is None or cuda == "cpu":
        return _plain(wish, site, choices)
    os = next(iter(choices.systems(wish, cuda)), wish.os)
    flavor = wish.flavor or ("base" if wish.torch else "runtime")  # torch's wheels bring their own libraries
    if os and (replacement := site.images.get(cuda_catalog.image(cuda, flavor, os))):
        return Base(replacement, os, cuda)
    if os and (replacement := _replacement(os, site)):
        return Base(replacement, os)
    entry = cuda_catalog.toolkit(cuda)
    if not entry.systems and wish.torch and not wish.toolkit and flavor == "base":
        note = f"No nvidia/cuda image is left for CUDA {entry.version}, so those cells have only torch's own."
        return replace(_plain(wish, site, choices), unchecked=(note,))
    return _nvidia(cuda, flavor, os)


def _nvidia(cuda: str, flavor: str, os: str | None) -> Base:
    entry = cuda_catalog.toolkit(cuda)
    offered = entry.systems_for(flavor)
    if os is None or not offered:
        raise Unsupported(f"there is no nvidia/cuda image for CUDA {entry.version}")
    if os not in offered and is_catalogued(os) and (entry.known or os.startswith("debian")):
        ubuntus = ", ".join(sorted(each for each in offered if each.startswith("ubuntu")))
        kind = "cuDNN " if os in entry.systems else ""
        raise Unsupported(f"CUDA {entry.version} has no {kind}image for {os} (it has {ubuntus} and others)")
    image = cuda_catalog.image(cuda, flavor, os)
    is_sure = entry.known and os in offered and (len(numbers(cuda)) < 3 or cuda == entry.patch)
    return Base(image, os, cuda, () if is_sure else (f"The catalog does not know whether {image} exists.",))


def _plain(wish: Wish, site: Site, choices: Choices) -> Base:
    asked = wish.os or "linux"
    usual = (choices.usual_system, DEFAULT_OS, "ubuntu22.04", "rockylinux9", "ubi9")
    os = next((each for each in usual if each and satisfies(each, asked)), asked)
    image = _replacement(asked, site) or _replacement(os, site) or system(os).image
    if image is None:
        raise Unsupported(f"no image is known for {os}; name one under `images` in the hosts file")
    is_guess = image == system(os).image and not is_catalogued(os) and image not in site.images
    unchecked = (f"The catalog does not know {os}, so the image {image} is tried.",) if is_guess else ()
    return Base(site.images.get(image, image), os, unchecked=unchecked)


def _replacement(os: str, site: Site) -> str | None:
    # A key with a colon or a slash is an image reference, though `debian:12` would read as an os value too.
    named = (
        image for key, image in site.images.items() if not {":", "/"} & set(key) and canonical_os(key) == os
    )
    return next(named, None)
