"""A recipe as a Dockerfile with its build context."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import re
import shlex
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO

import jinja2

from runner import agent
from runner.axes.requirements import requirement_name
from runner.build.context import micromamba_for, uv_for
from runner.build.installer import pip_variables, uv_options, without_local_paths
from runner.errors import InputError
from runner.model import InstallStep, Recipe, Sources
from runner.paths import bundled

Context = dict[str, bytes | Path]

_IMAGE_REFERENCE = re.compile(r"[A-Za-z0-9\[][\w.:/@\[\]+-]*")


@dataclass(frozen=True)
class Instruction:
    step: str  # the part of the build that it belongs to: "base", "python", "torch", ...
    text: str


def render_dockerfile(recipe: Recipe, sources: Sources) -> str:
    sources = without_local_paths(sources)
    if not _IMAGE_REFERENCE.fullmatch(recipe.base_image or ""):
        raise InputError(f"{recipe.base_image!r} is not an image reference; one looks like `debian:12`")
    floating = next(filter(_floats, recipe.steps), None)
    pip = [InstallStep("python", ("pip",))] if recipe.needs_pip and not recipe.inherit else []
    steps = [
        {
            "name": step.name,
            "requirements": step.requirements,
            "constraints": step.constraints,
            # torch takes many seconds to import without bytecode, which a fresh container never keeps.
            "options": uv_options(step, sources) + (["--compile-bytecode"] if step.name == "torch" else []),
            "imports": _names(step) if step.name == "packages" else [],
            "freshness": recipe.freshness if step is floating else None,
        }
        for step in (*pip, *(layer for each in recipe.steps for layer in _layers(each)))
    ]
    return _template().render(
        recipe=recipe,
        base_image=recipe.base_image,
        python="own" if recipe.inherit else recipe.python or "any",
        kept_lines=[f"--expression=/^{name}==/p" for name in recipe.keep],
        steps=steps,
        pip_variables=pip_variables(sources),
    )


def build_context(recipe: Recipe, sources: Sources, arch: str = "x86_64") -> Context:
    """The Dockerfile and everything that it copies, by name."""
    context: Context = {"Dockerfile": render_dockerfile(recipe, sources).encode()}
    for script in sorted(filter(Path.is_file, (bundled("dockerfiles") / "scripts").iterdir())):
        # A checkout made on Windows may have changed the line ends.
        context[f"tools/{script.name}"] = script.read_bytes().replace(b"\r\n", b"\n")
    context["tools/probe.py"] = Path(agent.__file__).with_name("probe.py")
    context["tools/uv"] = uv_for(arch, sources)
    if recipe.python and (micromamba := micromamba_for(arch)):
        context["tools/micromamba"] = micromamba
    if sources.ca_bundle:
        context["tools/ca-bundle.crt"] = sources.ca_bundle
    context |= {f"files/{file.name}": file.source for file in recipe.files}
    if recipe.setup is not None:
        start = _exports(recipe.setup_variables) + ". /opt/repromatrix/setup/setup.sh\n"
        context |= {"setup/start.sh": start.encode(), "setup/setup.sh": recipe.setup.encode()}
    return context


def file_mode(name: str, content: bytes | Path) -> int:
    """The same on every machine, since the mode is part of Docker's cache key."""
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


def private_build_arguments(sources: Sources) -> dict[str, str]:
    """Build arguments that Docker keeps out of the image. `with-site` unpacks `ftp_proxy`."""
    private = {**sources.tuning, **({"SITE_NETRC": sources.netrc} if sources.netrc else {})}
    packed = "repromatrix:" + base64.b64encode(_exports(private).encode()).decode()
    return {**sources.proxies, **({"ftp_proxy": packed} if private else {})}


def instructions(dockerfile: str) -> list[Instruction]:
    """A rendered Dockerfile's instructions, as the builder counts them."""
    found, step = [], "base"
    for line in dockerfile.replace("\\\n", "").splitlines():
        if line.startswith("# step: "):
            step = line.removeprefix("# step: ")
        elif line and not line.startswith("#"):
            found.append(Instruction(step, line))
    return found


def _layers(step: InstallStep) -> list[InstallStep]:
    """Images share only whole layers, so the pins that many cells have get one of their own."""
    return [replace(step, requirements=step.common, no_deps=True), step] if step.common else [step]


def _names(step: InstallStep) -> list[str]:
    return [name for name in map(requirement_name, step.requirements) if name]


def _floats(step: InstallStep) -> bool:
    return bool(step.exclude_newer) or any("==" not in requirement for requirement in step.requirements)


def _link(source: Path, target: Path) -> bool:
    try:
        os.link(source.resolve(), target)
    except OSError:
        return False
    return True


def _exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in variables.items())


def _words(values: Iterable[str]) -> str:
    words = list(values)
    for word in words:
        if not word.isprintable():
            raise InputError(f"{word!r} cannot go into a Dockerfile; write it on one line, as plain text")
    return shlex.join(words)


def _assignments(variables: Mapping[str, str]) -> str:
    return "".join(f"{name}={_words([value])} " for name, value in variables.items())


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(bundled("dockerfiles")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(words=_words, assignments=_assignments)
    return templates.get_template("environment.Dockerfile.j2")
