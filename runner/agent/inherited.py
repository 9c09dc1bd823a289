"""Let a virtual environment see the host's own packages, without ever writing to them."""

from __future__ import annotations

import configparser
import re
import shlex
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator

from . import probe
from .files import children, remove
from .variables import WINDOWS


def link_packages(site_packages: Path, folders: list[str]) -> None:
    # Not --system-site-packages: that skips the packages of a host Python that is a venv itself.
    lines = [f"import site; site.addsitedir({folder!a})\n" for folder in folders]
    (site_packages / "host-packages.pth").write_text("".join(lines))


@contextmanager
def declared(site_packages: Path, folders: list[str]) -> Iterator[None]:
    """Show the host's packages to uv, which looks in the environment alone and would fetch torch anew.

    Each gets a record that owns no code, so a step that needs another version installs it on top.
    """
    records = []
    for name, (version, requirements) in probe.installed(folders).items():
        if not re.fullmatch(r"\d+(\.\d+)*(\.?(a|b|rc|post|dev)\d+)*(\+[\w.]+)?", version):
            continue  # some distributions' own spellings would stop uv
        record = site_packages / f"{name.replace('-', '_')}-{version}.dist-info"
        record.mkdir(exist_ok=True)
        headers = [
            f"Name: {name}",
            f"Version: {version}",
            *(f"Requires-Dist: {text}" for text in requirements),
        ]
        contents = {"METADATA": "\n".join(["Metadata-Version: 2.1", *headers, ""]), "HOST": "", "RECORD": ""}
        contents["RECORD"] = "".join(f"{record.name}/{file},,\n" for file in contents)
        for file, text in contents.items():
            (record / file).write_text(text, encoding="utf-8")
        records.append(record)
    yield
    for record in records:
        if (record / "HOST").exists():
            remove(record)


def add_commands(python: Path, folders: list[str]) -> None:
    """Copy the host's console scripts, such as `pytest`, so that they run the environment's Python."""
    for name, module, function in _console_scripts(folders):
        command = python.with_name(name)
        if command.exists() or python.with_name(f"{name}.exe").exists():
            continue
        body = (
            f"import sys\nimport {module}\n"
            f"if __name__ == '__main__':\n    sys.exit(sys.modules['{module}'].{function}())\n"
        )
        if WINDOWS:
            python.with_name(f"{name}-script.py").write_text(body)
            python.with_name(f"{name}.cmd").write_text(f'@"%~dp0python.exe" "%~dp0{name}-script.py" %*\n')
        else:
            # A line for both sh and Python, since `#!` cannot take a long path or one with spaces.
            command.write_text(f"#!/bin/sh\n'''exec' {shlex.quote(str(python))} \"$0\" \"$@\"\n' '''\n{body}")
            command.chmod(0o755)


def _console_scripts(folders: list[str]) -> Iterator[tuple[str, str, str]]:
    for folder in folders:
        for record in children(Path(folder)):
            if record.suffix not in (".dist-info", ".egg-info"):
                continue
            parser = configparser.RawConfigParser(delimiters="=", strict=False)
            parser.optionxform = str  # type: ignore[assignment, method-assign]
            with suppress(configparser.Error, UnicodeDecodeError):
                parser.read(record / "entry_points.txt", encoding="utf-8")
                for name, target in parser.items("console_scripts"):
                    match = re.match(r"([\w.]+)\s*:\s*([\w.]+)", target)
                    if match and re.fullmatch(r"\w[\w.+-]*", name):
                        yield name, match.group(1), match.group(2)
