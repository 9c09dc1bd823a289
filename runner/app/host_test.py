"""`hosts --test`: one real cell on each host, and the fix for whatever fails."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner import agent
from runner.app.context import Options, RunContext
from runner.app.run import execute
from runner.judge import faults
from runner.model import Cell, HostInfo, Matrix, Observation, Outcome, Problem, Script
from runner.search.strategy import CostModel

_SCRIPT = "gpu_trial.py"
_STEP = re.compile(r"^step ([\w. ]+)(?:: (.*))?$", re.MULTILINE)
_INSTALL_TOOLKIT = "install the NVIDIA Container Toolkit and restart the engine"
_FIXES = {
    faults.HARDWARE: "reboot the host, then check the GPU with `nvidia-smi -q` and `dmesg`",
    faults.Fault("", ("forward compatibility",)): "take CUDA's `compat` folder off the library path",
    faults.DRIVER: "reboot the host, and check that `nvidia-smi` works there",
    faults.OLD_DRIVER: "upgrade the NVIDIA driver, or use a torch for an older CUDA",
    faults.Fault("", ("unresolvable CDI",)): "run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`",
    faults.Fault("", ("select device driver", "nvidia-container-cli", "GPU vendor")): _INSTALL_TOOLKIT,
    faults.ENGINE: "check that the engine can start any container, as with `docker run debian true`",
    faults.NO_COMPILER: "install g++ and Python's headers on the host, for torch.compile",
    faults.GPU_MEMORY: "end the other processes on the GPU; `nvidia-smi` lists them",
    faults.DISK: "make room on the host's disk; `repromatrix clean` removes what repromatrix made",
    faults.CERTIFICATE: "set `ca_bundle` in the hosts file",
    faults.REFUSED: "check the login for the index or registry",
    **dict.fromkeys(
        (faults.NETWORK, faults.INDEX_DOWN),
        "set `index_url`, `images` or `build_network` in the hosts file to what the host can reach, "
        "or install torch on the host and use `--backend native`",
    ),
    faults.Fault("", ("has no kernels", "no kernel image")): "install a torch that was built for this GPU",
}
_HIDDEN_GPU = faults.Fault("", ("GPU is not visible", "environment sees", *faults.NO_GPU.wordings))
_SHOW_GPU = {
    "docker": _INSTALL_TOOLKIT,
    "native": "check CUDA_VISIBLE_DEVICES, and that you may open /dev/nvidia*",
    "slurm": "check `gpus` and `partition` in the hosts file",
    "kubernetes": "try `pod: {runtimeClassName: nvidia}` in the hosts file",
}


@dataclass(frozen=True)
class HostTest:
    """What the test showed of one host."""

    on_gpu: bool
    resolved: Mapping[str, str] = field(default_factory=dict)
    steps: Mapping[str, str] = field(default_factory=dict)  # each that began → its result
    problem: Problem | None = None
    log: str | None = None


class _OneCellEach:
    """Tries a host's own torch, which needs no network, and where it has none, the latest."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._next = list(cells)
        self.results: dict[str, Observation] = {}

    def observe(self, observation: Observation) -> None:
        if observation.cell["torch"] == "installed" and _lacks_cuda_torch(observation):
            self._next.append(Cell({**observation.cell, "torch": "latest"}))
        else:
            self.results[observation.cell["host"]] = observation

    def propose(self, costs: CostModel, pending: Sequence[Cell]) -> Sequence[Cell]:
        cells, self._next = self._next, []
        return cells

    def runs_left(self) -> None:
        return None

    def summary(self) -> None:
        return None


def run_host_tests(hosts: Sequence[HostInfo], options: Options) -> dict[str, HostTest]:
    """Tests the hosts that can take a cell. One without a GPU runs a cell that needs none."""
    # With a broken driver a host shows no GPUs, and its problem says why.
    able = {info.name: info for info in hosts if info.usable and (info.gpus or not info.problems)}
    if not able:
        return {}
    cells = tuple(
        Cell({"host": name, "gpu": "any", "torch": "installed"})
        if info.gpus
        else Cell({"host": name, "gpu": "none", "torch": "none"})
        for name, info in able.items()
    )
    strategy, context = _OneCellEach(cells), RunContext.of(_matrix(tuple(able)), options.hosts)
    # The cell is small and our own: it need not wait for a free GPU, nor ask before it runs natively.
    options = replace(options, share_gpu=1, confirm=lambda _: True)
    evidence = execute(context, options, strategy, "run", cells=cells).evidence
    if evidence.interrupted:
        raise KeyboardInterrupt
    folder = Path(evidence.folder or "")
    return {name: _read(seen, able[name], folder) for name, seen in strategy.results.items()}


def _matrix(hosts: tuple[str, ...]) -> Matrix:
    return Matrix(
        name="host-test",
        run=Script(f"python {_SCRIPT}", f"python {_SCRIPT}"),
        axes={"host": hosts, "gpu": ("any", "none"), "torch": ("installed", "latest", "none")},
        files={_SCRIPT: Path(agent.__file__).with_name(_SCRIPT)},
    )


def _lacks_cuda_torch(seen: Observation) -> bool:
    if seen.environment:
        return "torch" not in seen.environment.packages or seen.environment.torch_cuda == "cpu"
    return seen.outcome is Outcome.NO_HOST and seen.host is None  # the planner knew that it has none


def _read(seen: Observation, info: HostInfo, folder: Path) -> HostTest:
    log = folder / seen.log if seen.log else None
    text = log.read_text(encoding="utf-8") if log else ""
    steps = {name: result or "failed" for name, result in _STEP.findall(text)}
    problem = None
    if seen.outcome is not Outcome.PASS:
        what = seen.signature or seen.reason or seen.outcome.value
        problem = Problem(what, _fix(what, text, info, seen.outcome))
    return HostTest(bool(info.gpus), seen.resolved, steps, problem, str(log) if log else None)


def _fix(what: str, log: str, info: HostInfo, outcome: Outcome) -> str:
    fixes = {**_FIXES, _HIDDEN_GPU: _SHOW_GPU[info.kind]}
    if sighting := faults.find_fault([what], fixes) or faults.find_fault(log.splitlines(), fixes):
        return fixes[sighting.fault]
    if outcome is Outcome.NO_HOST and info.queues:
        keys = "`pod` (such as its `tolerations`)" if info.kind == "kubernetes" else "`partition`, `options`"
        return f"set {keys} or `gpus` in the hosts file to what the cluster accepts"
    if outcome in (Outcome.UNSUPPORTED, Outcome.UNBUILDABLE):
        return "install a torch that suits the GPU and its driver on the host, and use `--backend native`"
    return "none is known; run `nvidia-smi` on the host" + (", and read the log" if log else "")
