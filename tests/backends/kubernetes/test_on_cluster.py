"""What only a cluster does to a job. tests/contract has what every back end must do."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from runner.backends.kubernetes import KubernetesBackend, status
from runner.errors import Displaced, HostFault, NoHost, Unsupported
from runner.model import Sources
from tests.contract.target import open_target
from tests.rigs import wait_until
from tests.rigs.kubernetes import NAMESPACE

pytestmark = pytest.mark.backends


@pytest.fixture(scope="module")
def target(cluster):
    with open_target(cluster.host()) as opened:
        opened.build()
        yield opened


@pytest.fixture(autouse=True)
def _nothing_left(cluster):
    yield
    wait_until(lambda: not cluster.remains(), "the cluster to drop the test's objects", seconds=30)


@contextlib.contextmanager
def running(target, cluster, script, **settings):
    """Yields the future of a run and the name of its pod, once that runs."""
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(target.run, script, **settings)
        yield run, wait_until(cluster.running_pods, "a pod to run")[0]


def test_the_nodes_gpus_are_found(target):
    assert {(gpu.name, gpu.capability, gpu.driver) for gpu in target.info.gpus} == {
        ("NVIDIA-A10G", "8.6", "535.104.05"),
        ("nvidia-tesla-t4", "7.5", None),
    }
    assert target.info.problems == ()


def test_missing_permissions_are_named(cluster):
    elsewhere = replace(cluster.host(), namespace="default")
    with contextlib.closing(KubernetesBackend(elsewhere, Sources())) as backend:
        info = backend.discover()
    assert not info.usable
    assert "in the namespace default you may not create jobs, get jobs" in info.problems[0].what


def test_waiting_for_a_busy_card_is_neither_a_timeout_nor_hopeless(target, cluster, monkeypatch):
    monkeypatch.setattr(status, "AUTOSCALER_TIMEOUT", 0.0)
    gpu = target.info.gpus[:1]
    with running(target, cluster, "sleep 8", gpus=gpu) as (first, _):
        second, _ = target.run("true", gpus=gpu, timeout=3)
    assert (second.exit_code, second.timed_out, second.node) == (0, False, first.result()[0].node)


def test_a_pod_too_big_for_every_node_says_why(target, monkeypatch):
    monkeypatch.setattr(status, "AUTOSCALER_TIMEOUT", 1.0)
    with pytest.raises(NoHost, match=r"no node can take the pod: .*Insufficient nvidia.com/gpu"):
        target.run("true", gpus=target.info.gpus[:1] * 2)


def test_the_hosts_pod_settings_reach_the_pod_and_a_misspelt_one_is_named(cluster):
    pod = {
        "hostAliases": [{"ip": "127.0.0.9", "hostnames": ["overlay.test"]}],
        "tolerations": [{"key": "sku", "value": "gpu", "effect": "NoSchedule"}],
        "containers": [{"env": [{"name": "SITE", "value": "ours"}]}],
        "metadata": {"labels": {"team": "vision"}},
    }
    with open_target(replace(cluster.host(), pod=pod)) as target:
        _, output = target.run("echo $SITE $NVIDIA_VISIBLE_DEVICES; grep -c overlay.test /etc/hosts")
    assert output.split() == [b"ours", b"void", b"1"]
    misspelt = replace(cluster.host(), pod={"runtimeClass": "nvidia"})
    with open_target(misspelt) as target, pytest.raises(HostFault, match=r"spec\.runtimeClass\b"):
        target.run("true")


def test_a_pod_that_admission_refuses_says_why(target, cluster):
    label = "pod-security.kubernetes.io/enforce"
    cluster.kubectl("label", "namespace", NAMESPACE, f"{label}=baseline")
    try:
        with pytest.raises(NoHost, match="violates PodSecurity"):
            target.run("true")
    finally:
        cluster.kubectl("label", "namespace", NAMESPACE, f"{label}-")


def evict(cluster, pod):
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})
    cluster.kubectl(
        "create", f"--raw=/api/v1/namespaces/{NAMESPACE}/pods/{pod}/eviction", "-f-", stdin=eviction
    )


def delete_at_once(cluster, pod):
    cluster.kubectl("delete", "pod", pod, "--force", "--grace-period=0")


def delete_job(cluster, _):
    cluster.kubectl("delete", "jobs", "--all", "--wait=false")


@pytest.mark.parametrize("take_away", [evict, delete_at_once, delete_job])
def test_a_pod_taken_away_is_no_failure(target, cluster, take_away):
    with running(target, cluster, "trap 'exit 1' TERM; sleep 100 & wait") as (run, pod):
        take_away(cluster, pod)
        with pytest.raises(Displaced):
            run.result()


def test_running_out_of_memory_is_told_from_killing_oneself(target):
    greedy, _ = target.run("python -c 'b\"x\" * (1 << 30)'", memory=100 << 20)
    suicidal, _ = target.run("kill -KILL 0", memory=100 << 20)
    assert [(each.exit_code, each.out_of_memory) for each in (greedy, suicidal)] == [
        (137, True),
        (137, False),
    ]


def test_an_offline_run_has_a_network_of_its_own_with_a_working_loopback(target):
    probe = "import socket as s; s.create_connection((l := s.create_server(('127.0.0.1', 0))).getsockname())"
    completion, output = target.run(f'python -c "{probe}"; readlink /proc/self/ns/net', offline=True)
    assert completion.exit_code == 0, output
    assert output.decode().strip() != str(Path("/proc/self/ns/net").readlink())


def test_the_end_of_a_very_long_output_is_kept(target):
    _, output = target.run('echo first; python -c \'print(("x" * 99 + "\\n") * 300_000)\'; echo last')
    assert output.startswith(b"first\n")
    assert output.endswith(b"\nlast\n")


def test_without_a_builder_a_missing_base_image_is_unsupported(cluster):
    with open_target(cluster.host(builder=False)) as target, pytest.raises(Unsupported, match="no image"):
        target.build(base_image=f"{cluster.base_image}-absent")


def test_without_a_builder_credentials_reach_the_install_but_not_the_run(cluster):
    sources = Sources(logins={"index.test": ("me", "hidden-word")})
    with open_target(cluster.host(builder=False), sources=sources) as target:
        built = target.build(setup='grep -q hidden-word "$NETRC"')
        completion, output = target.run("env; cat /proc/1/environ; ls /dev/shm /run/repromatrix/", built)
    assert completion.exit_code == 0
    assert b"run.sh" in output
    assert not any(word in output.lower() for word in (b"netrc", b"ftp_proxy", b"private"))


def test_without_a_builder_a_pod_that_installs_differently_gives_no_result(cluster):
    with open_target(cluster.host(builder=False)) as target:
        recipe, environment = target.build()
        with pytest.raises(HostFault, match=r"other versions .*: six"):
            target.run("true", (recipe, replace(environment, packages={**environment.packages, "six": "1"})))
