"""A build's inputs: the Dockerfile, the user's files, and tools so that a base image needs none."""

import base64
import contextlib
import io
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import IO

import uv
from filelock import FileLock

from runner import agent
from runner.build.dockerfile import render_dockerfile
from runner.build.installer import uv_options
from runner.build.script import exports
from runner.build.steps import TOOLS
from runner.errors import HostFault
from runner.model import InstallStep, Recipe, Sources
from runner.paths import bundled, cache_folder
from runner.repo.archive import archive_of

Context = dict[str, bytes | Path]


def build_context(recipe: Recipe, sources: Sources, arch: str = "x86_64") -> Context:
    """The Dockerfile and everything that it copies, by name."""
    context: Context = {"Dockerfile": render_dockerfile(recipe, sources).encode()}
    for script in sorted(filter(Path.is_file, (bundled("dockerfiles") / "scripts").iterdir())):
        # A checkout made on Windows may have changed the line ends.
        context[f"tools/{script.name}"] = script.read_bytes().replace(b"\r\n", b"\n")
    for name in ("probe.py", "wheels.py", "old_wheels.py", "checkout.py"):
        context[f"tools/{name}"] = Path(agent.__file__).with_name(name)
    context["tools/uv"] = _uv_for(arch, sources)
    if (recipe.python or recipe.conda) and (micromamba := _micromamba_for(arch)):
        context["tools/micromamba"] = micromamba
    if sources.ca_bundle:
        context["tools/ca-bundle.crt"] = sources.ca_bundle
    context |= {f"files/{file.name}": file.source for file in recipe.files}
    if recipe.setup is not None:
        start = exports(recipe.setup_variables) + f". {TOOLS}/setup/setup.sh\n"
        context |= {"setup/start.sh": start.encode(), "setup/setup.sh": recipe.setup.encode()}
    if checkout := recipe.checkout:
        archive, tool = archive_of(checkout), f"python -I {TOOLS}/checkout.py"
        name, install = shlex.quote(checkout.name), f"{TOOLS}/commit/install.sh"
        start = exports({**archive.variables, **recipe.setup_variables}) + (
            f"# {'Clean' if checkout.clean else 'May be incremental'}.\n"  # so the two are different images
            f"{tool} unpack {name} {TOOLS}/commit/commit.tar\n"
            f"(cd ./{name} && bash -eo pipefail {install})\n"
            f"{tool} check {name} {checkout.sha} {shlex.quote(checkout.package)}\n"
        )
        context |= {"commit/start.sh": start.encode(), "commit/install.sh": checkout.install.encode()}
        context["commit/commit.tar"] = archive.path
    return context


def file_mode(name: str, content: bytes | Path) -> int:
    """A file's mode, equal on every machine because it is part of Docker's cache key."""
    executable = name.startswith("tools/") or (isinstance(content, Path) and content.stat().st_mode & 0o100)
    return 0o755 if executable else 0o644


def write_context(context: Context, folder: Path) -> None:
    for name, content in context.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif name in ("tools/uv", "tools/micromamba") and _link(content, path):
            continue  # tens of megabytes, and the same in every context
        else:
            shutil.copyfile(content, path)
        path.chmod(file_mode(name, content))


@contextlib.contextmanager
def context_archive(context: Context) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for name, content in context.items():
                entry = tarfile.TarInfo(name)
                entry.mode = file_mode(name, content)
                entry.size = len(content) if isinstance(content, bytes) else content.stat().st_size
                entry.mtime = 1_000_000_000  # zip, and so wheel building, refuses dates before 1980
                with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as data:
                    archive.addfile(entry, data)
        file.seek(0)
        yield file


def private_settings(sources: Sources) -> str:
    """Shell assignments for `with-site`, which must stay out of every image."""
    return exports({**sources.tuning, **({"SITE_NETRC": sources.netrc} if sources.netrc else {})})


def private_build_arguments(sources: Sources) -> dict[str, str]:
    """Build arguments that Docker keeps out of the image. `with-site` unpacks `ftp_proxy`."""
    private = private_settings(sources)
    packed = "repromatrix:" + base64.b64encode(private.encode()).decode()
    return {**sources.proxies, **({"ftp_proxy": packed} if private else {})}


def _link(source: Path, target: Path) -> bool:
    try:
        os.link(source.resolve(), target)
    except OSError:
        return False
    return True


def _uv_for(arch: str, sources: Sources) -> Path:
    """A Linux uv for that processor: this machine's own where it fits, else the same release's wheel."""
    if _is_this_machine(arch):
        return Path(uv.find_uv_bin())
    binary = cache_folder() / "tools" / f"uv-{version('uv')}-{arch}"
    binary.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{binary}.lock"):
        if not binary.exists():
            _download_uv(arch, sources, binary)
    return binary


def _micromamba_for(arch: str) -> Path | None:
    """The user's micromamba, which gets Pythons that uv has no build of or cannot reach."""
    found = shutil.which("micromamba") if _is_this_machine(arch) else None
    return Path(found) if found else None


def _is_this_machine(arch: str) -> bool:
    return sys.platform == "linux" and platform.machine() == arch and platform.libc_ver()[0] == "glibc"


def _download_uv(arch: str, sources: Sources, binary: Path) -> None:
    with tempfile.TemporaryDirectory(dir=binary.parent) as scratch:
        netrc = Path(scratch, "netrc")
        netrc.write_text(sources.netrc)
        certificates = {"SSL_CERT_FILE": str(sources.ca_bundle)} if sources.ca_bundle else {}
        command = [
            uv.find_uv_bin(), "pip", "install", "--no-config", "--no-cache", f"--python={sys.executable}",
            f"--target={scratch}", f"--python-platform={arch}-manylinux_2_28",
            *uv_options(InstallStep("uv", ()), sources), f"uv=={version('uv')}",
        ]  # fmt: skip
        variables = {**os.environ, **sources.proxies, **certificates, "NETRC": str(netrc)}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        fetched = next(Path(scratch).glob("*/uv"), None)
        if done.returncode or fetched is None:
            raise HostFault(f"could not get uv for Linux on {arch}: {' '.join(done.stderr.split())}")
        fetched.chmod(0o755)
        fetched.replace(binary)
