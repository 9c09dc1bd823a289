"""Finding a torch nightly and the companions that were built against it.

The index lists about two months of nightlies. It hides older files without deleting them at once,
so those are probed for under the names that they would have.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from urllib.parse import quote

from packaging.specifiers import SpecifierSet

from runner.catalog.components import TRITONS
from runner.catalog.cuda import variant
from runner.catalog.numbers import minor, numbers
from runner.catalog.torch import (
    COMPANIONS,
    likely_bases,
    nearest_release,
    nightly_day,
    nightly_variants,
    releases,
    variant_days,
)
from runner.errors import Unsupported
from runner.index.client import Indexes
from runner.index.listings import Distribution, Target, Unreachable, distribution
from runner.plan.torch.wheels import Query, TorchBuild, first_python, goes_with, no_wheel

_NEARBY_DAYS = 7
_PROBED_PYTHONS = 4
_NEWEST_DAYS_TRIED = 5
_MOST_DAYS_BEHIND = 5
# A companion is built after torch, against the newest torch there is: that day's, or an earlier one.
_COMPANION_DELAYS = (0, 1, 2)


def find_nightly(query: Query, indexes: Indexes) -> TorchBuild:
    finder = _Finder(query, indexes)
    try:
        return finder.of_day(query.request.day) if query.request.day else finder.newest()
    except Unreachable as error:
        return finder.untried(str(error))


def days_of(files: Iterable[Distribution]) -> list[date]:
    return sorted({day for file in files if (day := _day(file))})


def _day(file: Distribution) -> date | None:
    return nightly_day(str(file.version.dev))


class _Finder:
    def __init__(self, query: Query, indexes: Indexes) -> None:
        self._query, self._indexes = query, indexes
        self._cuda = query.cuda or "cpu"
        self._url = indexes.torch_url(self._cuda, channel="nightly")

    def newest(self) -> TorchBuild:
        """The newest that is complete: for some hours each day, torch is out and its companions are not."""
        before = self._query.request.before
        usable = [file for file in self._listed("torch") if first_python(self._query, [file])]
        days = [day for day in days_of(usable) if before is None or day <= before.date()]
        if before and not days:
            return self.of_day(before.date())
        if days and (lag := self._lag(days[-1])):
            raise Unsupported(lag)
        refusals = []
        for day in days[::-1][:_NEWEST_DAYS_TRIED]:
            try:
                return self.of_day(day)
            except Unsupported as refusal:
                refusals.append(refusal)
        if self._listed("torch"):
            raise refusals[0] if refusals else no_wheel(self._query, "torch nightly")
        raise Unsupported(f"torch nightly has no {self._query.build}")

    def _lag(self, last: date) -> str | None:
        """Why `last` is too old to be the nightly: the page of a build that was dropped stays as it was."""
        before = self._query.request.before
        days = days_of(self._indexes.torch_project("torch", "cpu", channel="nightly"))
        current = max((day for day in days if before is None or day <= before.date()), default=last)
        if (current - last).days <= _MOST_DAYS_BEHIND:
            return None
        return (
            f"the torch nightly of {current} has no {self._query.build} for this cell; "
            f"the last that has one is `torch: {last}`"
        )

    def of_day(self, day: date) -> TorchBuild:
        base = self._query.request.base
        listed = [
            file
            for file in self._listed("torch")
            if _day(file) == day
            and (base is None or SpecifierSet(f"=={base}").contains(file.version.base_version))
        ]
        files = listed or self._unlisted_torch(day)
        python = first_python(self._query, files)
        if python is None:
            raise no_wheel(self._query, f"the torch nightly of {day}")
        torch = max(
            (file for file in files if file.suits(python, self._query.target)), key=lambda f: f.version
        )
        found = {"torch": torch} | dict(self._unlisted_tritons(torch, python))
        for companion in self._query.request.companions:
            if not companion.specifier:
                found[str(companion.name)] = self._companion(str(companion.name), torch, day, python)
        pins = self._asked_companions() | {name: f"=={file.version}" for name, file in found.items()}
        direct = {
            name: f"{name} @ {file.url}" for name, file in found.items() if file not in self._listed(name)
        }
        requirements = {name: name + specifier for name, specifier in pins.items()} | direct
        return TorchBuild(torch.version.public, self._cuda, python, requirements, pins, self._url)

    def untried(self, why: str) -> TorchBuild:
        request, version = self._query.request, None
        pins = {"torch": ">=0.dev0"} | self._asked_companions()
        if request.day:
            if variant_days(self._cuda) and self._cuda not in nightly_variants(request.day):
                raise Unsupported(f"the torch nightly of {request.day} has no {self._query.build}")
            version = f"{request.base or likely_bases(request.day)[0]}.dev{request.day:%Y%m%d}"
            pins["torch"] = f"=={version}" + ("" if self._query.target.platform == "macos" else self._suffix)
        requirements = {name: name + specifier for name, specifier in pins.items()}
        unchecked = (
            f"torch {request.text} was not looked up: {why}. Nightlies older than two months may be gone.",
        )
        return TorchBuild(
            version, self._cuda, self._query.pythons[0], requirements, pins, self._url, unchecked
        )

    @property
    def _suffix(self) -> str:
        return f"+{variant(self._cuda)}"

    def _asked_companions(self) -> dict[str, str]:
        return {str(each.name): each.specifier for each in self._query.request.companions}

    def _listed(self, name: str) -> tuple[Distribution, ...]:
        return self._indexes.torch_project(name, self._cuda, channel="nightly")

    def _unlisted_torch(self, day: date) -> list[Distribution]:
        base, pythons = self._query.request.base, self._query.pythons
        bases = [base] if base else self._bases("torch", day, likely_bases(day))
        for python in pythons[:_PROBED_PYTHONS]:
            if found := self._probe("torch", [(each, day) for each in bases], python):
                return [found]
        # The nightly may be there for another Python, and then it would be wrong to call it gone.
        others = [each for each in nearest_release(bases[0]).pythons if each not in pythons[:_PROBED_PYTHONS]]
        for python in others:
            if found := self._probe("torch", [(bases[0], day)], python):
                return [found]
        raise Unsupported(self._gone(day))

    def _gone(self, day: date) -> str:
        offsets = sorted(range(-_NEARBY_DAYS, _NEARBY_DAYS + 1), key=abs)[1:]
        nearby = [day + timedelta(offset) for offset in offsets]
        listed = days_of(self._listed("torch"))
        closest = min((abs(each - day) for each in listed if each != day), default=timedelta.max)
        names = [(likely_bases(each)[0], each) for each in nearby if abs(each - day) < closest]
        hidden = self._probe("torch", names, self._query.pythons[0])
        nearest = _day(hidden) if hidden else min(listed, key=lambda each: abs(each - day), default=None)
        missing = self._query.request.text if self._query.request.base else day
        reason = f"the index has no {self._query.build} of the torch nightly {missing}"
        if nearest:
            reason += f"; the nearest is {nearest}"
        if self._cuda in nightly_variants(day) and day <= date.today():
            reason += f"; `image: {_nightly_image(day, self._cuda)}` with `torch: installed` may stand in"
        return reason

    def _companion(self, name: str, torch: Distribution, day: date, python: str) -> Distribution:
        days = [day + timedelta(delay) for delay in _COMPANION_DELAYS]
        for file in self._companion_candidates(name, torch.version.base_version, days, python):
            if goes_with(file, torch.version, self._indexes):
                return file
        raise Unsupported(f"no {name} nightly for Python {python} goes with torch {torch.version}")

    def _companion_candidates(
        self, name: str, torch_base: str, days: Sequence[date], python: str
    ) -> Iterator[Distribution]:
        for day in days:
            listed = [file for file in self._listed(name) if _day(file) == day]
            yield from (file for file in listed if file.suits(python, self._query.target))
            if not listed:
                bases = self._bases(name, day, _companion_bases(name, torch_base))
                if found := self._probe(name, [(base, day) for base in bases], python):
                    yield found

    def _unlisted_tritons(self, torch: Distribution, python: str) -> Iterator[tuple[str, Distribution]]:
        """An old nightly pins a Triton build that has dropped out of the listing with it."""
        if self._query.target.platform != "linux" or torch in self._listed("torch"):
            return
        for need in self._indexes.requirements(torch.url):
            pins = [each.version for each in need.specifier if each.operator == "=="]
            name = need.name.replace("_", "-")
            if name not in TRITONS or not pins:
                continue
            if any(need.specifier.contains(file.version, prereleases=True) for file in self._listed(name)):
                continue
            folders = (self._indexes.torch_url(None, channel="nightly"), self._url)
            urls = [url for each in folders for url in _urls(each, name, pins[0], python, self._query.target)]
            if (url := self._indexes.first_existing(urls)) and (file := distribution(url)):
                yield name, file

    def _bases(self, name: str, day: date, guesses: Sequence[str]) -> list[str]:
        """The guesses, and the base of the listed nightly that is nearest in time."""
        dated = [(abs(when - day), file.version) for file in self._listed(name) if (when := _day(file))]
        return list(dict.fromkeys([*guesses, *([min(dated)[1].base_version] if dated else [])]))

    def _probe(self, name: str, names: Sequence[tuple[str, date]], python: str) -> Distribution | None:
        target = self._query.target
        suffixes = [self._suffix] if self._query.target_has_suffixes else [self._suffix, ""]
        versions = [f"{base}.dev{day:%Y%m%d}{suffix}" for base, day in names for suffix in suffixes]
        urls = [url for version in versions for url in _urls(self._url, name, version, python, target)]
        found = self._indexes.first_existing(urls)
        return distribution(found) if found else None


def _urls(folder: str, name: str, version: str, python: str, target: Target) -> list[str]:
    interpreter = "cp" + minor(python).replace(".", "")
    abi = interpreter + ("m" if numbers(python) < (3, 8) else "t" if python.endswith("t") else "")
    platforms = {
        "linux": [f"linux_{target.arch}", f"manylinux_2_28_{target.arch}"],
        "windows": ["win_amd64"],
        "macos": ["macosx_11_0_arm64"],
    }[target.platform]
    if name in TRITONS:
        platforms.append(f"manylinux_2_27_{target.arch}.manylinux_2_28_{target.arch}")
    # Since 2026, one wheel of a companion serves every Python.
    tags = [f"{interpreter}-{abi}", *(["py3-none", "cp310-abi3"] if name in COMPANIONS else [])]
    stem = f"{folder}/{name.replace('-', '_')}-{quote(version)}"
    return [f"{stem}-{tag}-{platform}.whl" for tag in tags for platform in platforms]


def _companion_bases(name: str, torch_base: str) -> list[str]:
    """A companion's numbering can lag torch's by two releases, or run one ahead."""
    series = {minor(each.version): each.companions.get(name) for each in releases().values()}
    at = sum(numbers(each) < numbers(torch_base)[:2] for each in series)
    versions = list(series.values())
    nearby = [versions[index] for index in (at, at - 1, at + 1, at - 2) if 0 <= index < len(versions)]
    bases = [f"{minor(version)}.0" for version in nearby if version]
    if bases:
        major, last = numbers(max(bases, key=numbers))[:2]
        bases.append(f"{major}.{last + 1}.0")
    return bases


def _nightly_image(day: date, cuda: str) -> str:
    cudnn = 9 if day >= date(2024, 6, 7) else 8
    version = f"{likely_bases(day)[0]}.dev{day:%Y%m%d}"
    return f"ghcr.io/pytorch/pytorch-nightly:{version}-cuda{cuda}-cudnn{cudnn}-runtime"
