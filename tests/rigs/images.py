"""Debian base images, made from packages because tests cannot count on a container registry."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from filelock import FileLock

from tests.rigs import missing, program, rig_cache

# They come with Python 3.9, 3.11 and 3.13.
SUITES = {"debian11": "bullseye", "debian12": "bookworm", "debian13": "trixie"}
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def root_archive(system):
    """The system's files as a tar, made on first use in about a minute."""
    archive = rig_cache() / f"{system}.tar"
    with FileLock(archive.with_suffix(".lock")):
        if not archive.exists():
            _bootstrap(system, archive)
    return archive


def _bootstrap(system, archive):
    unfinished = archive.with_suffix(".part")
    options = ["--variant=minbase", "--format=tar", "--include=python3,python3-venv,ca-certificates"]
    made = subprocess.run(
        [program("mmdebstrap", "Debian base images"), *options, SUITES[system], unfinished],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if made.returncode:
        unfinished.unlink(missing_ok=True)
        missing(f"a {system} base image (mmdebstrap said: {' '.join(made.stderr.splitlines()[-3:])})")
    unfinished.replace(archive)


if __name__ == "__main__":  # ahead of the tests, where one would wait for all three in turn
    with ThreadPoolExecutor() as pool:
        list(pool.map(root_archive, SUITES))
