"""Runs cells under the instruments of `diagnose`. The instrument is one more run-time axis of the cell."""

import base64
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import resources

from runner.agent.instruments import INSTRUMENT, ORDER, RESULT, SCRIPT, WINDOWS_SCRIPT
from runner.execute.hosts import ConnectedHost, Route, Router
from runner.model import Cell, Matrix, Observation, Script
from runner.plan.planner import Planner

_AXIS = f"env.{INSTRUMENT}"
_PACKAGE = "repromatrix_instruments"
_LAUNCHER = "REPROMATRIX_LAUNCHER"
# The same in bash and in PowerShell.
_COMMAND = f"""python -I -c "import os; exec(os.environ.pop('{_LAUNCHER}'))\""""
_UNPACK = f"""\
import base64, pathlib, sys, tempfile
archive = pathlib.Path(tempfile.mkdtemp(), "instruments.zip")
archive.write_bytes(base64.b64decode({{!r}}))
sys.path.insert(0, str(archive))
from {_PACKAGE}.launch import main
main(str(archive))
"""
_SITECUSTOMIZE = f"import os, {_PACKAGE}.startup\n{_PACKAGE}.startup.install(os.path.dirname(__file__))\n"
_SLOWDOWN = {"operators": 5, "kernels": 2, "sanitizer": 5, "blocking": 2, "backtrace": 1, "plain": 1}
_TO_FINISH = 300  # seconds, in which gdb reads symbols


def under(instrument: str, cell: Cell) -> Cell:
    return Cell({**cell, _AXIS: instrument})


def parts_of(cell: Cell) -> tuple[str, Cell]:
    """The reverse of `under`."""
    return cell.get(_AXIS, ""), Cell(item for item in cell.items() if item[0] != _AXIS)


def instrumented(matrix: Matrix, *, on_gpu: bool, keeps_numbers: bool) -> Matrix:
    """The matrix whose runs start their instrument and bring back its records. Never plan with it."""
    seconds = {name: factor * matrix.timeout for name, factor in _SLOWDOWN.items()}
    variables = {
        _LAUNCHER: _UNPACK.format(base64.b64encode(_archive())),
        ORDER: json.dumps({"seconds": seconds, "on_gpu": on_gpu}),
        SCRIPT: matrix.run.linux or "",
        WINDOWS_SCRIPT: matrix.run.windows or "",
    }
    is_timed = matrix.metric and matrix.metric.timed and keeps_numbers
    return replace(
        matrix,
        run=Script(_COMMAND, _COMMAND),
        env={**matrix.env, **variables},
        collect=(RESULT,),
        timeout=max(seconds.values()) + _TO_FINISH,
        measure=matrix.measure if keeps_numbers else (),
        metric=matrix.metric and replace(matrix.metric, timed=bool(is_timed)),
    )


def _archive() -> bytes:
    agent = resources.files("runner.agent")
    files = (file for file in (agent / "instruments").iterdir() if file.name.endswith(".py"))
    members = {f"{_PACKAGE}/{file.name}": file.read_bytes() for file in files}
    members |= {
        "sitecustomize.py": _SITECUSTOMIZE.encode(),
        "strict.ps1": (agent / "strict.ps1").read_bytes(),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(members.items()):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


class InstrumentRouter(Router):
    """Sends a cell to the host and the kind of GPU that it had before, and adds gdb to its container."""

    def __init__(
        self,
        matrix: Matrix,
        planner: Planner,
        hosts: Sequence[ConnectedHost],
        earlier: Sequence[Observation],
        examples: Mapping[Cell, Observation],
    ) -> None:
        super().__init__(matrix, planner, hosts, earlier)
        self._examples = examples
        self._narrowed: dict[Cell, Route] = {}

    def route(self, cell: Cell) -> Route:
        return self._narrowed.get(cell) or self._narrowed.setdefault(cell, self._narrow(*parts_of(cell)))

    def _narrow(self, instrument: str, cell: Cell) -> Route:
        route, example = super().route(cell), self._examples[cell]
        hosts = [host for host in route.placements if host.name == example.host] or route.placements
        placements = {}
        for host in hosts:
            placed = route.placements[host]
            same = tuple(gpu for gpu in placed.gpus if gpu.name == example.resolved.get("gpu"))
            if same and len(same) >= placed.gpu_count:
                placed = replace(placed, gpus=same)
            if instrument == "backtrace" and placed.recipe.base_image:
                placed = replace(placed, recipe=replace(placed.recipe, with_gdb=True))
            placements[host] = placed
        return replace(route, placements=placements)
