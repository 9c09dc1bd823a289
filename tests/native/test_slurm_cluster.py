"""Reading sinfo, and asking for what it shows."""

import pytest

from runner.backends.base import Job
from runner.backends.slurm import tracker
from runner.backends.slurm.cluster import Cluster
from runner.catalog.gpus import matches
from runner.errors import NoHost
from runner.model import Environment, Gpu, Host, Recipe

SINFO = """\
cpu*|(null)|skylake|idle|15:00
gpu|gpu:a100:4(S:0,1),shard:a100:16|ib|mixed|2-00:00:00
gpu|gpu:tesla:2|v100,ib|allocated|2-00:00:00
gpu|gpu:4|(null)|idle~|2-00:00:00
lab|gpu:h100:8(S:0-1)|(null)|drained*|infinite
"""


def cluster(**settings):
    return Cluster(Host("hpc", "slurm", "local", **settings), SINFO)


def options(name, count=1, **settings):
    site = cluster(**settings)
    gpu = next(gpu for gpu in site.gpu_types()[0] if gpu.name == name)
    job = Job("run", "name", Recipe(), Environment("key"), "", gpus=(gpu,) * count)
    return [
        option for option in site.options(job) if option.startswith(("--gres", "--constraint", "--partition"))
    ]


def test_cards_come_from_gres_types_and_from_features():
    gpus, problems = cluster().gpu_types()
    assert [(gpu.name, gpu.capability) for gpu in gpus] == [
        ("a100", "8.0"),
        ("v100", "7.0"),
        ("unnamed GPU", None),
    ]
    assert [problem.what for problem in problems] == ["every node with h100 is down or drained"]


def test_only_the_named_partition_counts():
    assert cluster(partition="cpu").gpu_types() == ((), ())
    assert not cluster(partition="none").has_nodes


@pytest.mark.parametrize(
    ("gpu", "settings", "expected"),
    [
        ("a100", {}, ["--partition=gpu", "--gres=gpu:a100:2"]),
        ("v100", {}, ["--partition=gpu", "--constraint=v100", "--gres=gpu:2"]),
        ("P100", {"gpus": {"P100": "gpu:tesla:1"}}, ["--partition=gpu", "--gres=gpu:tesla:2"]),
        ("a100", {"partition": "lab,gpu"}, ["--partition=lab,gpu", "--gres=gpu:a100:2"]),
    ],
)
def test_a_gpu_becomes_options(gpu, settings, expected):
    assert options(gpu, 2, **settings) == expected


def test_the_sites_constraint_adds_to_the_gpus():
    assert options("v100", options=("--constraint=ib|eth",))[-2] == "--constraint=v100&(ib|eth)"


@pytest.mark.parametrize(("minutes", "asked"), [(1, 11), (10, 15), (60, 70)])
def test_spare_time_gives_way_to_the_partitions_limit(minutes, asked):
    job = Job("run", "name", Recipe(), Environment("key"), "", timeout=minutes * 60)
    assert f"--time={asked}" in cluster().options(job)


@pytest.mark.parametrize(
    ("gres", "feature", "asked", "not_asked"),
    [
        ("a100l", "ib", "A100", "A10"),
        ("v100l", "ib", "V100", "V100S"),
        ("l40s", "ib", "L40S", "L40"),
        ("a100_3g.20gb", "a100", "A100 MIG 3g.20gb", "A100"),
        ("nvidia_h100_80gb_hbm3_1g.10gb", "ib", "H100 MIG", "H100"),
        ("1g.5gb", "a100", "A100 MIG", "A100"),
    ],
)
def test_a_gres_type_is_read_as_sites_spell_it(gres, feature, asked, not_asked):
    (gpu,), _ = Cluster(Host("hpc", "slurm", "local"), f"gpu*|gpu:{gres}:4|{feature}|idle|15:00").gpu_types()
    assert (gpu.id, matches(asked, gpu), matches(not_asked, gpu)) == (f"gpu:{gres}", True, False)


@pytest.mark.parametrize(
    "reason", ["ReqNodeNotAvail", "Nodes required for job are DOWN, DRAINED or reserved"]
)
def test_a_queued_job_is_given_up_only_if_its_nodes_are_down(monkeypatch, reason):
    monkeypatch.setattr(tracker, "_NODES_DOWN_SECONDS", 0)

    def follow(gres):
        job = Job("run", "name", Recipe(), Environment("key"), "", gpus=(Gpu(gres, gres),))
        status = {"state": "PENDING", "reason": reason, "over": False, "result": None}
        return tracker.JobTracker("1", lambda: cluster().is_down_for(job)).completion(status, 0)

    assert follow("gpu:a100") is None
    with pytest.raises(NoHost, match="down or drained"):
        follow("gpu:h100")
