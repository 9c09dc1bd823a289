"""What many cells stand on together: the cards, the base image, the Python and the torch build."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from runner.catalog.gpus import capabilities, capability
from runner.catalog.numbers import minor, numbers
from runner.catalog.releases import releases
from runner.catalog.systems import system_python
from runner.errors import NoHost, Unsupported
from runner.model import Gpu, HostInfo, Matrix, Site
from runner.plan.bases import Base, base_for
from runner.plan.choices import Choices, likely_release
from runner.plan.compatibility import card_problem, driver_problem, system_problem
from runner.plan.fit import has_system, platform_of, suitable_cards
from runner.plan.index import Indexes
from runner.plan.listings import Target
from runner.plan.torch_nightlies import find_nightly
from runner.plan.torch_releases import find_release
from runner.plan.wheels import Query, TorchBuild
from runner.plan.wishes import TorchWish, Wish

_OLDEST_USABLE_PYTHON = (3, 8)  # uv supports none before it
_RECENT_RELEASES = 4
_STAND_IN_PYTHON = "3.11"


@dataclass(frozen=True, eq=False)
class Foundation:
    wish: Wish
    target: Target
    indexes: Indexes
    base: Base
    cards: tuple[Gpu, ...]
    torch: TorchBuild | None
    python: str | None  # to install; None keeps the image's or the host's own
    likely_python: str | None  # what the cell will have either way, where that is known


class Foundations:
    def __init__(self, matrix: Matrix, indexes_for: Callable[[Site], Indexes]) -> None:
        self._matrix, self._indexes_for = matrix, indexes_for
        self._choices = Choices(matrix)

    def check(self, wish: Wish, site: Site) -> None:
        """Raises `Unsupported` for what no host could change."""
        self._torch(wish, Target(platform_of(wish)), self._indexes_for(site), None, ())

    def on(self, wish: Wish, info: HostInfo, site: Site, *, portable: bool = False) -> Foundation:
        """Raises `Unsupported` or `NoHost`."""
        base = Base()
        if platform_of(wish) == "linux" and (info.containers or not has_system(wish, info)):
            # Also for a host that cannot take the cell: that its image does not exist is the better reason.
            base = base_for(wish, None, site, self._choices)
        asked = replace(wish, gpu=None, gpu_count=0, driver=None, host=None) if portable else wish
        cards = suitable_cards(self._matrix, asked, info)
        lacks_torch = info.containers and wish.installed_torch and not self._may_hold_torch(wish, base, site)
        if lacks_torch and not portable:
            raise NoHost("no host has torch installed; name an `image` that has it, or use a native host")
        target, indexes = Target(info.platform, info.arch), self._indexes_for(site)
        own = system_python(base.os) if info.containers else info.python
        torch, cards = self._torch(wish, target, indexes, own, cards, info.queues)
        if info.containers and torch and wish.flavor:
            base = base_for(wish, _cuda_of(torch, target), site, self._choices)
        if problem := system_problem(torch.version if torch else None, base.os or info.os):
            raise Unsupported(problem)
        python = _python_to_install(wish, torch, own, info.containers)
        return Foundation(wish, target, indexes, base, cards, torch, python, wish.python or python or own)

    def _may_hold_torch(self, wish: Wish, base: Base, site: Site) -> bool:
        """The stock base images have none."""
        is_stock = not wish.image and base.image not in site.images.values()
        return not is_stock or bool(self._matrix.setup)

    def _torch(
        self,
        wish: Wish,
        target: Target,
        indexes: Indexes,
        own_python: str | None,
        cards: tuple[Gpu, ...],
        queues: bool = False,
    ) -> tuple[TorchBuild | None, tuple[Gpu, ...]]:
        """The first build that exists and runs on enough of the cards, with those cards."""
        needed = 1 if queues else wish.gpu_count
        if wish.torch is None:
            return None, _able_cards(wish, wish.cuda or wish.toolkit, None, target, cards, needed)
        if target.platform == "macos" and wish.cuda not in (None, "cpu"):
            raise Unsupported("torch has no CUDA build for macOS")
        pythons = self._pythons(wish, wish.torch, own_python)
        refusals = []
        for cuda in self._cudas(wish, wish.torch, target, indexes):
            query = Query(wish.torch, cuda, target, pythons)
            try:
                build = (find_nightly if wish.torch.nightly else find_release)(query, indexes)
                version = build.version or likely_release(wish.torch).version
                return build, _able_cards(wish, _cuda_of(build, target), version, target, cards, needed)
            except Unsupported as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _cudas(self, wish: Wish, torch: TorchWish, target: Target, indexes: Indexes) -> Sequence[str | None]:
        """The builds to try in turn. None is the one that a plain `pip install torch` gives."""
        if wish.cuda:
            return [minor(wish.cuda) or wish.cuda]
        default = likely_release(torch).default
        if not wish.gpu:
            if torch.nightly or indexes.has_torch_mirror:
                return ["cpu", *self._choices.cudas(wish), *([] if torch.nightly else [None])]
            return [None]
        builds: list[str | None] = [*self._choices.cudas(wish)]
        if wish.toolkit and minor(wish.toolkit) in builds:
            builds.sort(key=lambda cuda: cuda != minor(wish.toolkit or ""))
        if not torch.nightly and not indexes.has_torch_mirror and target == Target():
            builds = [None if cuda == default else cuda for cuda in builds]
        if torch.text in ("nightly", "latest"):
            # The newest build may not suit the driver, and a mirror may be years behind.
            recent = list(releases().values())[0 if indexes.has_torch_mirror else -_RECENT_RELEASES :]
            older = {cuda for release in recent for cuda in release.cudas} - {*builds, default}
            builds += sorted(older, key=numbers, reverse=True)
        return builds or [default]

    def _pythons(self, wish: Wish, torch: TorchWish, own: str | None) -> tuple[str, ...]:
        if wish.python or (wish.inherits and own):
            return (wish.python or minor(own or ""),)
        # Where `os` varies, following each system's own Python would make the two vary together.
        steady = len(self._matrix.axes.get("os", ())) < 2 and numbers(own or "") >= _OLDEST_USABLE_PYTHON
        return tuple(self._choices.pythons(torch, minor(own or "") if steady else None))


def _cuda_of(build: TorchBuild, target: Target) -> str | None:
    release = releases().get(build.version or "")
    return build.cuda or (release.default if release and target == Target() else None)


def _able_cards(
    wish: Wish, cuda: str | None, torch: str | None, target: Target, cards: tuple[Gpu, ...], needed: int
) -> tuple[Gpu, ...]:
    """Those that can run the build. Without cards at hand, the cell's own `gpu` and `driver` are judged."""
    if wish.gpu is None:
        return ()

    def problem(compute: str | None, driver: str | None) -> str | None:
        return card_problem(cuda, compute, torch) or driver_problem(cuda, driver, target.platform)

    if cards:
        problems = [problem(card.capability or capability(card.name), card.driver) for card in cards]
    else:
        problems, needed = [problem(compute, wish.driver) for compute in capabilities(wish.gpu) or [None]], 1
    if problems.count(None) < needed:
        raise Unsupported(next(filter(None, problems)))
    return tuple(card for card, found in zip(cards, problems, strict=False) if found is None)


def _python_to_install(wish: Wish, torch: TorchBuild | None, own: str | None, containers: bool) -> str | None:
    if wish.image or (wish.inherits and containers):
        return None
    if wish.python or wish.inherits:
        return wish.python
    if torch:
        return None if torch.python == minor(own or "") else torch.python
    return _STAND_IN_PYTHON if own and numbers(own) < _OLDEST_USABLE_PYTHON else None
