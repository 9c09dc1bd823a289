"""Print, as one line of JSON, what is really installed around the Python that runs this file.

It stands alone and runs on Python 3.6 and later. It reads metadata and imports no installed package,
since a broken import may be the very bug under study.
"""

# pathlib would add a third to this script's run time.
# ruff: noqa: PTH100, PTH113, PTH118, PTH120, PTH123, PTH208

import json
import os
import re
import sys

TYPE_CHECKING = False  # `typing` would double this script's start-up time
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# The ids in os-release that differ from the names of the systems' images.
_IMAGE_NAMES = {"rocky": "rockylinux", "amzn": "amazonlinux", "ol": "oraclelinux"}
_KNOWN_BY_MAJOR = ("rocky", "almalinux", "centos", "rhel", "ol")
_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[([^\]]*)\])?")


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()


def _read(*parts: str) -> str:
    try:
        with open(os.path.join(*parts), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _first(pattern: str, text: str) -> "str | None":
    match = re.search(pattern, text, re.MULTILINE)
    return match.group(1) if match else None


def operating_system() -> "str | None":
    if sys.platform != "linux":
        return {"win32": "windows", "darwin": "macos"}.get(sys.platform)
    release = _read("/etc/os-release") or _read("/usr/lib/os-release")
    name = _first(r"^ID=[\"']?([\w.-]+)", release)
    version = _first(r"^VERSION_ID=[\"']?([\w.-]+)", release) or ""
    if name is None:
        return "linux"
    return _IMAGE_NAMES.get(name, name) + (version.split(".")[0] if name in _KNOWN_BY_MAJOR else version)


def _glibc() -> "str | None":
    try:
        return _first(r"glibc (\S+)", os.confstr("CS_GNU_LIBC_VERSION") or "")
    except (AttributeError, OSError, ValueError):  # Windows, macOS, musl
        return None


def _metadata(folders: "list[str]") -> "Iterator[str]":
    for folder in folders:
        try:
            entries = sorted(os.listdir(folder))
        except OSError:
            continue
        for entry in entries:
            if entry.endswith(".dist-info"):
                yield _read(folder, entry, "METADATA")
            elif entry.endswith(".egg-info") or entry == "EGG-INFO":
                yield _read(folder, entry, "PKG-INFO") or _read(folder, entry)


def installed(folders: "list[str]") -> "dict[str, tuple[str, list[str]]]":
    """Name → version and requirements. The first on the path wins, as it does for `import`."""
    found: dict[str, tuple[str, list[str]]] = {}
    for text in _metadata(folders):
        headers = text.partition("\n\n")[0]
        name, version = _first(r"^Name: *(\S+)", headers), _first(r"^Version: *(\S+)", headers)
        if name and version:
            requirements = re.findall(r"^Requires-Dist: *(.+)", text, re.MULTILINE)
            found.setdefault(normalise(name), (version, requirements))
    return found


def _urls(folders: "list[str]") -> "dict[str, str]":
    """Where the packages came from that no index supplied, as a requirement spells it."""
    urls = {}
    for folder in reversed(folders):
        for entry in os.listdir(folder) if os.path.isdir(folder) else ():  # noqa: PTH112
            text = _read(folder, entry, "direct_url.json") if entry.endswith(".dist-info") else ""
            if text:
                origin = json.loads(text)
                url, checkout = origin["url"], origin.get("vcs_info")
                if checkout:
                    url = checkout["vcs"] + "+" + url + "@" + checkout["commit_id"]
                if origin.get("subdirectory"):
                    url += "#subdirectory=" + origin["subdirectory"]
                # A folder's path differs from one build to the next.
                urls[normalise(entry.partition("-")[0])] = "file:" if url.startswith("file:") else url
    return urls


def _conda() -> "tuple[dict[str, str], dict[str, str]]":
    """conda's packages that pip has not replaced since, and "conda:" for each Python package in them."""
    packages, provided = {}, {}
    folder = os.path.join(sys.prefix, "conda-meta")
    for entry in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():  # noqa: PTH112
        if entry.endswith(".json"):
            record = json.loads(_read(folder, entry))
            pattern = r".*site-packages/([^/-]+)[^/]*\.(?:dist-info/METADATA|egg-info(?:/PKG-INFO)?)$"
            described = list(filter(None, (re.match(pattern, path) for path in record.get("files", ()))))
            if all(os.path.exists(os.path.join(sys.prefix, each.group(0))) for each in described):  # noqa: PTH110
                packages[record["name"]] = record["version"] + " " + record["build"]
                provided.update({normalise(each.group(1)): "conda:" for each in described})
    return packages, provided


def _requires(distributions: "dict[str, tuple[str, list[str]]]") -> "dict[str, list[tuple[str, str]]]":
    """What each package pulled in, by name and as asked for. An extra counts only if a package wants it."""
    edges = []
    asked_extras = set()
    for owner, (_, requirements) in distributions.items():
        for requirement in requirements:
            match = _REQUIREMENT.match(requirement)
            if match is None or normalise(match.group(1)) not in distributions:
                continue
            needed = normalise(match.group(1))
            extra = normalise(_first(r"extra\s*==\s*[\"']([^\"']+)", requirement) or "")
            edges.append((owner, extra, needed, requirement.strip()))
            if not extra:
                asked_extras |= {(needed, normalise(name)) for name in (match.group(2) or "").split(",")}
    requires: dict[str, list[tuple[str, str]]] = {}
    for owner, extra, needed, requirement in edges:
        if needed != owner and (not extra or (owner, extra) in asked_extras):
            requires.setdefault(owner, []).append((needed, requirement))
    return requires


def _torch_cuda(folders: "list[str]") -> "str | None":
    for folder in folders:
        text = _read(folder, "torch", "version.py")
        if text:
            rocm = _first(r"^hip\b.*= *[\"'](\d+\.\d+)", text)
            return "rocm" + rocm if rocm else _first(r"^cuda\b.*= *[\"'](\d+\.\d+)", text) or "cpu"
    return None


def _toolkit_folders() -> "Iterator[str]":
    for name in ("CUDA_HOME", "CUDA_PATH"):
        if os.environ.get(name):
            yield os.environ[name]
    for folder in os.environ.get("PATH", "").split(os.pathsep):
        for name in ("nvcc", "nvcc.exe"):
            compiler = os.path.join(folder, name)
            if os.path.isfile(compiler):
                yield os.path.dirname(os.path.dirname(os.path.realpath(compiler)))
    yield "/usr/local/cuda"


def _toolkit_in(folder: str) -> "str | None":
    header = _first(r"^#define CUDA_VERSION +(\d+)", _read(folder, "include", "cuda.h"))
    return (
        (header and f"{int(header) // 1000}.{int(header) % 1000 // 10}")
        or _first(r'"cuda" *: *\{[^}]*"version" *: *"(\d+\.\d+)', _read(folder, "version.json"))
        or _first(r"CUDA Version (\d+\.\d+)", _read(folder, "version.txt"))
        or _first(r"(?:cuda-|\\v)(\d+\.\d+)$", os.path.realpath(folder))
    )


def _toolkit() -> "str | None":
    """Major and minor as the files have them. Only NVIDIA's images tell the patch, in CUDA_VERSION."""
    found = next(filter(None, map(_toolkit_in, _toolkit_folders())), None)
    declared = _first(r"^(\d+\.\d+(?:\.\d+)?)", os.environ.get("CUDA_VERSION", ""))
    if declared and (found is None or (declared + ".").startswith(found + ".")):
        return declared
    return found


def _python() -> str:
    """As an axis value spells it: 3.12.4, 3.14.0rc1, and 3.13.1t without the GIL."""
    *numbers, level, serial = sys.version_info
    phase = {"alpha": "a", "beta": "b", "candidate": "rc"}.get(str(level))
    variant = "t" if "free-threading" in sys.version else ""
    return ".".join(map(str, numbers)) + (phase + str(serial) if phase else "") + variant


def describe(folders: "list[str]") -> "dict[str, Any]":
    distributions = installed(folders)
    requires = _requires(distributions)
    conda, provided = _conda()
    return {
        "python": _python(),
        "os": operating_system(),
        "glibc": _glibc(),
        "torch_cuda": _torch_cuda(folders),
        "toolkit": _toolkit(),
        "packages": {name: version for name, (version, _) in distributions.items()},
        "requires": {owner: sorted({name for name, _ in needs}) for owner, needs in requires.items()},
        "requirements": {owner: [text for _, text in needs] for owner, needs in requires.items()},
        "urls": {**_urls(folders), **provided},
        "conda": conda,
        **json.loads(_read(sys.prefix, "repromatrix-commit.json") or "{}"),  # from checkout.py
    }


if __name__ == "__main__":
    own_folder = os.path.dirname(os.path.abspath(sys.argv[0]))
    print(json.dumps(describe([folder for folder in sys.path if folder not in ("", own_folder)])))
