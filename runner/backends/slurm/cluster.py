"""What a Slurm cluster offers, read from sinfo, and the options that ask for a part of it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from runner.backends.base import Job
from runner.catalog.gpus import capability
from runner.model import Gpu, Host, Problem

NODE_QUERY = ["sinfo", "--noheader", "--Node", "--format=%P|%G|%f|%T|%l"]

_OUT_OF_SERVICE = re.compile(r"down|drain|fail|future|inval")
_GRES = re.compile(r"(?:^|,)gpu(?::(?!no_consume)([^:,]+))?(?::no_consume)?:\d+")
_MIG = re.compile(r"[_-]?(?:mig[_-]?)?(?<![a-z\d])(\dg[._-]\d+gb.*)", re.IGNORECASE)
_SPARE_MINUTES = 10  # for copying the working folder and starting the container
_AGENT_MIB = 128


@dataclass(frozen=True)
class _Node:
    partition: str
    is_default: bool
    gres: tuple[str, ...]  # "gpu:a100", or "gpu" where the site names no type
    features: tuple[str, ...]
    in_service: bool
    most_minutes: float

    def offers(self, request: str) -> bool:
        if request == "gpu":
            return bool(self.gres)
        if _is_gres(request):
            return request in self.gres
        return any(name in self.features for name in re.findall(r"[\w.-]+", request))

    def gpu_types(self) -> Iterator[tuple[str, str]]:
        """Each type of GPU, as its name and the gres or feature that requests it."""
        known_feature = next((feature for feature in self.features if capability(feature)), None)
        for gres in self.gres:
            kind = gres.partition(":")[2]
            if mig := _MIG.search(kind):
                # A feature would ask for any GPU of the node, so a slice keeps its gres.
                model = _model(kind[: mig.start()]) or known_feature or ""
                yield f"{model} MIG {mig[1]}".strip(), gres
            elif known_feature and not capability(_model(kind)):
                yield known_feature, known_feature
            else:
                yield _model(kind) or "unnamed GPU", gres


class Cluster:
    def __init__(self, host: Host, sinfo_output: str) -> None:
        self._host = host
        nodes = [_parse_node(line) for line in sinfo_output.splitlines() if line.count("|") == 4]
        named = host.partition.split(",") if host.partition else None
        self._nodes = [node for node in nodes if named is None or node.partition in named]

    @property
    def has_nodes(self) -> bool:
        return bool(self._nodes)

    def gpu_types(self) -> tuple[tuple[Gpu, ...], tuple[Problem, ...]]:
        """The GPU types in service, and problems with the others. Names from the hosts file win."""
        names = {_request(text): name for name, text in self._host.gpus.items()}
        for node in self._nodes:
            for name, request in node.gpu_types():
                names.setdefault(request, name)
        gpus, problems = [], []
        for request, name in names.items():
            nodes = [node for node in self._nodes if node.offers(request)]
            if nodes and not any(node.in_service for node in nodes):
                problems.append(Problem(f"every node with {name} is down or drained", "see `sinfo -R`"))
            else:
                gpus.append(Gpu(request, name, capability(name)))
        return tuple(gpus), tuple(problems)

    def is_down_for(self, job: Job) -> bool:
        """Whether no node that could take the job is in service."""
        if job.gpus:
            nodes = [node for node in self._nodes if node.offers(job.gpus[0].id)]
        else:
            nodes = [node for node in self._nodes if node.is_default] or self._nodes
        return not any(node.in_service for node in nodes)

    def options(self, job: Job) -> list[str]:
        """The options for sbatch or srun. The hosts file's own options come last, so that they win."""
        request = job.gpus[0].id if job.gpus else None
        partition = self._host.partition or (request and self._partition_for(request))
        options = ["--nodes=1", "--ntasks=1", f"--time={self._minutes_for(job, partition)}"]
        if job.memory:
            options.append(f"--mem={math.ceil(job.memory / 2**20) + _AGENT_MIB}M")
        if self._host.account:
            options.append(f"--account={self._host.account}")
        if partition:
            options.append(f"--partition={partition}")
        return options + (self._gpu_options(request, len(job.gpus)) if request else list(self._host.options))

    def _minutes_for(self, job: Job, partition: str | None) -> int:
        """The time limit to ask for. A partition's limit can shorten only the spare time."""
        needed = math.ceil(job.timeout / 60)
        nodes = [
            node
            for node in self._nodes
            if (node.partition in partition.split(",") if partition else node.is_default)
        ]
        limits = [node.most_minutes for node in nodes if node.most_minutes >= needed]
        return int(min([needed + _SPARE_MINUTES, *limits]))

    def _gpu_options(self, request: str, count: int) -> list[str]:
        if _is_gres(request):
            return [*self._host.options, f"--gres={request}:{count}"]
        # Slurm uses only the last --constraint, and the site's must not replace the one for the GPU.
        theirs = [
            option.partition("=")[2] for option in self._host.options if option.startswith("--constraint=")
        ]
        constraint = "&".join(f"({each})" if "|" in each and theirs else each for each in [request, *theirs])
        counted = (
            [f"--gres=gpu:{count}"] if any(node.gres for node in self._nodes if node.offers(request)) else []
        )
        return [*self._host.options, f"--constraint={constraint}", *counted]

    def _partition_for(self, request: str) -> str | None:
        """A partition that has these GPUs, or None if the default one does."""
        nodes = [node for node in self._nodes if node.in_service and node.offers(request)]
        return None if not nodes or any(node.is_default for node in nodes) else nodes[0].partition


def _model(kind: str) -> str:
    """The GPU that a gres type names. Sites add a letter to tell variants apart, as in `a100l`."""
    variant = re.fullmatch(r"(.*\d)([a-z])", kind, re.IGNORECASE)
    is_variant = variant and not capability(kind) and capability(variant[1])
    return f"{variant[1]} {variant[2]}" if variant and is_variant else kind


def _parse_node(line: str) -> _Node:
    partition, gres, features, state, limit = (field.strip() for field in line.split("|"))
    return _Node(
        partition=partition.rstrip("*"),
        is_default=partition.endswith("*"),
        gres=tuple(f"gpu:{kind}" if kind else "gpu" for kind in _GRES.findall(re.sub(r"\(.*?\)", "", gres))),
        features=tuple(features.split(",")),
        in_service=not _OUT_OF_SERVICE.match(state),
        most_minutes=_minutes(limit),
    )


def _minutes(limit: str) -> float:
    """From `[[DAYS-]HOURS:]MINUTES:SECONDS`, or a word such as `infinite`."""
    match = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):\d+", limit)
    if match is None:
        return math.inf
    days, hours, minutes = map(int, match.groups("0"))
    return (days * 24 + hours) * 60 + minutes


def _request(text: str) -> str:
    """A hosts file's value, without the option's name or a count."""
    text = re.sub(r"^(gres|constraint)=", "", text)
    return re.sub(r"^(gpu:[^:]+):\d+$", r"\1", text)


def _is_gres(request: str) -> bool:
    return request == "gpu" or request.startswith("gpu:")
