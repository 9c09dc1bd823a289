"""Follow a build order in an empty folder: `venv`, the working folder `work`, and `home`."""

from __future__ import annotations

import json
import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any

from . import inherited, old_wheels, probe, shells, variables
from .errors import BuildFailed, NoHost, Unsupported
from .files import locked
from .orders import BuildOrder
from .processes import Command, Write, ask, run_step
from .pythons import Python, find_conda
from .session import Scratch
from .variables import SCRIPTS, WINDOWS

# Found elsewhere on the host, these would run with another Python's packages, and nobody would notice.
_PYTHON_TOOLS = ("pip", "pip3", "pytest", "py.test", "torchrun")


def check_system_packages(names: list[str]) -> None:
    """Raise unless the host has these system packages, which a native build cannot install."""
    missing = [name for name in names if not _has_system_package(name.partition("=")[0])]
    if missing:
        raise NoHost(
            f"this host lacks the system packages {', '.join(missing)}; install them, or use containers"
        )


def _has_system_package(name: str) -> bool:
    return (
        "ok installed" in ask(["dpkg-query", "--show", "--showformat=${Status}", "--", name])[1]
        or ask(["rpm", "--query", "--whatprovides", "--", name])[0] == 0
        or shutil.which(name) is not None
    )


class Builder:
    def __init__(
        self,
        order: BuildOrder,
        python: Python,
        uv: list[str] | None,
        folder: Path,
        scratch: Scratch,
        log: Write,
        cancel: Event,
    ) -> None:
        self._order = order
        self._base = python
        self._uv = uv
        self._folder = folder
        self._scratch = scratch
        self._log = log
        self._cancel = cancel
        self._venv = folder / "venv"
        self._python = self._venv / SCRIPTS / ("python.exe" if WINDOWS else "python")
        self._variables = variables.controlled(self._venv, order.inherit, folder / "home", scratch.temporary)
        self._network = self._network_variables()

    def build(self) -> dict[str, Any]:
        """Make the environment, and return what the probe finds in it."""
        self._lay_out()
        if self._order.conda:
            self._create_conda(self._order.conda)
        else:
            self._create_venv()
        self._install()
        self._add_commands()
        if self._order.setup is not None:
            self._set_up(self._order.setup)
        return self.probe()

    def install_commit(self, cache: Path) -> None:
        """Put the order's commit into the environment that is in the folder, with pip's cache in `cache`."""
        checkout, helper = self._order.checkout, self._scratch.temporary / "checkout.py"
        assert checkout is not None
        helper.write_bytes(shells.resource("checkout.py"))
        python, name = [str(self._python), "-I", str(helper)], checkout["name"]
        self._step("commit", [*python, "unpack", name, checkout["archive"]])
        settings = {"PIP_CACHE_DIR": str(cache), "UV_LINK_MODE": "copy"}
        if self._uv:
            settings["UV_CACHE_DIR"] = self._uv[-1].partition("=")[2]
        given = variables.overlay({**self._variables, **self._network, **settings}, checkout["variables"])
        with shells.script_command(checkout["install"], self._scratch, shells.program()) as argv:
            command = Command(argv, self._folder / "work" / name, given, self._scratch.mark)
            run_step("commit", command, self._log, self._cancel)
        self._step("commit", [*python, "check", name, checkout["sha"], checkout["package"]])

    @property
    def site_packages(self) -> Path:
        version = ".".join(self._base.version.split(".")[:2])
        expected = self._venv / ("Lib" if WINDOWS else f"lib/python{version}") / "site-packages"
        return (
            max(self._venv.glob("lib/*/site-packages"), default=expected)
            if not expected.is_dir()
            else expected
        )

    def _network_variables(self) -> dict[str, str]:
        network = variables.overlay(variables.network(), self._order.network)
        if self._order.ca_bundle:
            network.update(dict.fromkeys(variables.CERTIFICATES, self._order.ca_bundle))
        if self._order.netrc:
            netrc = self._scratch.temporary / "netrc"
            netrc.touch(mode=0o600)
            netrc.write_text(self._order.netrc, encoding="utf-8")
            network["NETRC"] = str(netrc)
        return network

    def _lay_out(self) -> None:
        (self._folder / "work").mkdir(parents=True)
        for name in ("home/AppData/Local", "home/AppData/Roaming") if WINDOWS else ("home",):
            (self._folder / name).mkdir(parents=True)
        for file in self._order.files:
            target = self._folder / "work" / file["name"]
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file["source"], target)
            target.chmod(0o755 if file["executable"] else 0o644)

    def _create_venv(self) -> None:
        base, venv = self._base.executable, str(self._venv)
        if self._uv:
            try:
                self._step("python", [*self._uv, "venv", "--quiet", "--no-project", f"--python={base}", venv])
            except BuildFailed:
                self._uv = None  # it does not know this interpreter, or does not work on this host
        if not self._uv:
            self._step("python", [base, "-I", "-m", "venv", "--clear", "--without-pip", venv])
        if self._order.inherit:
            inherited.link_packages(self.site_packages, self._base.folders)

    def _create_conda(self, wanted: dict[str, Any]) -> None:
        conda = find_conda()
        if conda is None:
            raise NoHost("this host has no micromamba, mamba or conda; put one on its PATH")
        # The user's settings name their mirrors. The cache is ours, since its files are hard-linked.
        cache = self._folder.parent.parent / "conda"
        cache.mkdir(exist_ok=True)
        own = {"CONDA_PKGS_DIRS": str(cache), "CONDA_REGISTER_ENVS": "false", "MAMBA_REGISTER_ENVS": "false"}
        own.update({"CONDA_OVERRIDE_CUDA": wanted["cuda"]} if wanted["cuda"] is not None else {})
        if self._order.ca_bundle:
            own.update(dict.fromkeys(("CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY"), self._order.ca_bundle))
        argv = [conda, "create", "--yes", f"--prefix={self._venv}", *wanted["arguments"]]
        with locked(cache / "repromatrix.lock", self._cancel):
            self._step("conda", argv, {**os.environ, **self._network, **own})

    def _install(self) -> None:
        order = self._order
        of_host = probe.installed(self._base.folders) if order.inherit else {}
        for name in order.remove:
            if probe.normalise(name) in of_host:
                raise Unsupported(f"{name} belongs to the host's own Python, and cannot be removed from it")
        kept = [f"{name}=={of_host[name][0]}" for name in order.keep if name in of_host]
        steps = [{**step, "constraints": step["constraints"] + kept} for step in order.steps]
        if "pip" not in of_host:
            steps = self._provide_pip() + steps
        with ExitStack() as stack:
            if self._uv and order.inherit and steps:
                stack.enter_context(inherited.declared(self.site_packages, self._base.folders))
            for step in steps:
                try:
                    self._install_step(step)
                except BuildFailed as failure:
                    if step["optional"]:
                        continue
                    if step["name"] != "pip" or "not found in the package registry" not in str(failure.args):
                        raise
                    self._ensure_pip()  # a private index need not have it
        if order.remove and (self._uv or steps):
            self._step(
                "remove", [*self._pip("uninstall"), *([] if self._uv else ["--yes"]), "--", *order.remove]
            )

    def _provide_pip(self) -> list[dict[str, Any]]:
        """Put pip in if the cell or the install needs it. Returns any step that finishes that."""
        step = self._order.pip_step
        if self._uv or not (step or self._order.steps):
            return [step] if step else []
        try:
            self._ensure_pip()
        except BuildFailed as failure:
            raise NoHost(
                "this host has neither uv nor ensurepip; install uv or python3-venv there"
            ) from failure
        # The pip that older Pythons bring does not know today's wheels.
        return [{**step, "requirements": ["pip>=20.3"]}] if step and self._base.numbers < (3, 9) else []

    def _ensure_pip(self) -> None:
        self._step("pip", [str(self._python), "-I", "-m", "ensurepip", "--default-pip"])

    def _pip(self, verb: str) -> list[str]:
        if self._uv:
            return [*self._uv, "pip", verb, f"--python={self._python}"]
        return [str(self._python), "-I", "-m", "pip", verb]

    def _install_step(self, step: dict[str, Any]) -> None:
        options = step["uv_options" if self._uv else "pip_options"]
        if options is None:
            raise NoHost("resolving as of a date needs uv on this host; run `pip install uv` there")
        argv = self._pip("install") + options
        if self._uv:
            # An edit to a hard-linked file reaches the cache: ours can be mended, the user's cannot.
            may_link = self._order.setup is None and not os.environ.get("UV_CACHE_DIR")
            argv.append("--link-mode=" + ("hardlink" if may_link else "copy"))
        for kind in ("constraint", "override") if self._uv else ("constraint",):
            if step[f"{kind}s"]:
                file = self._scratch.temporary / f"{kind}s.txt"
                file.write_text("\n".join(step[f"{kind}s"]) + "\n", encoding="utf-8")
                # uv would split a path at its spaces: https://github.com/astral-sh/uv/issues/12639
                argv.append(f"--{kind}={file.as_uri()}")
        self._log(f"Installing {' '.join(step['requirements'])}\n".encode())
        given = variables.overlay(self._installer_variables(), step["variables"])
        install = self._uv_install if self._uv else self._step
        output = install(step["name"], [*argv, "--", *step["requirements"]], given)
        if step["overrides"] and not self._uv:  # pip has no overrides, and may have put the pins back
            self._step(step["name"], [*argv, "--no-deps", "--", *step["overrides"]], given)
        # uv reuses a wheel that it has built, whatever day's build tools went into it.
        is_dated = any(option.startswith("--exclude-newer=") for option in options)
        is_dated = is_dated and "--no-cache" not in options
        reused = self._reused_builds(self._uv, output) if self._uv and is_dated else []
        if reused:
            again = ["--no-cache", *(f"--reinstall-package={name}" for name in reused)]
            self._step(step["name"], [*argv, *again, "--", *step["requirements"]], given)

    def _uv_install(self, name: str, argv: list[str], given: dict[str, str]) -> str:
        def run(argv: list[str], given: dict[str, str]) -> tuple[int, str]:
            try:
                return 0, self._step(name, argv, given)
            except BuildFailed as failure:
                return 1, failure.args[1]

        code, output = old_wheels.install(argv, given, [self.site_packages], run)
        if code:
            raise BuildFailed(name, output)
        return output

    def _reused_builds(self, uv: list[str], output: str) -> list[str]:
        """The packages that an install took from wheels which an earlier one had built from source."""
        cache = Path(ask([*uv, "cache", "dir"])[1].strip())
        indexes = [*cache.glob("sdists-v*/pypi"), *cache.glob("sdists-v*/index/*")]
        return [
            name
            for name, version in re.findall(r"(?m)^ \+ (\S+)==(\S+)", output)
            if f"Built {name}==" not in output and any((each / name / version).is_dir() for each in indexes)
        ]

    def _add_commands(self) -> None:
        if self._order.inherit:
            inherited.add_commands(self._python, self._base.folders)
        if WINDOWS:
            # Scripts written on Linux say `python3`, which Windows would answer with its app store.
            if not self._python.with_name("python3.exe").exists():
                shutil.copy2(self._python, self._python.with_name("python3.exe"))
            return
        if self._uv and self._order.pip_step and not self._python.with_name("uv").exists():
            self._python.with_name("uv").symlink_to(self._uv[0])
        for name in _PYTHON_TOOLS:
            guard = self._python.with_name(name)
            if not guard.exists() and shutil.which(name, path=self._variables["PATH"]):
                guard.write_text(f"#!/bin/sh\necho '{name}: command not found' >&2\nexit 127\n")
                guard.chmod(0o755)

    def _set_up(self, script: str) -> None:
        # Every run copies `home`, so the installers' caches must stay out of it.
        caches = {
            "PIP_CACHE_DIR": str(self._scratch.temporary / "pip"),
            "UV_CACHE_DIR": str(self._scratch.temporary / "uv"),
        }
        given = variables.overlay({**self._variables, **self._network, **caches}, self._order.setup_variables)
        with shells.script_command(script, self._scratch, shells.program()) as argv:
            self._step("setup", argv, given)

    def probe(self) -> dict[str, Any]:
        script = self._scratch.temporary / "probe.py"
        script.write_bytes(shells.resource("probe.py"))
        command = Command(
            [str(self._python), "-I", str(script)], self._scratch.folder, self._variables, self._scratch.mark
        )
        output = bytearray()
        run_step("probe", command, output.extend, self._cancel)
        for line in reversed(output.splitlines()):
            if line.startswith(b'{"'):
                return dict(json.loads(line))
        raise BuildFailed("probe", output.decode(errors="replace"))

    def _installer_variables(self) -> dict[str, str]:
        return {**self._variables, **variables.own_home(), **self._network}

    def _step(self, name: str, argv: list[str], given: dict[str, str] | None = None) -> str:
        self._log(f"# step: {name}\n".encode())
        given = given or self._installer_variables()
        return run_step(
            name, Command(argv, self._folder / "work", given, self._scratch.mark), self._log, self._cancel
        )


def uv_command(uv: str, own_cache: Path) -> list[str]:
    """The command line for uv. It reads no config file: the order alone says what to install."""
    cache = Path(os.environ.get("UV_CACHE_DIR") or own_cache).absolute()
    return [uv, "--no-config", "--color=never", f"--cache-dir={cache}"]
