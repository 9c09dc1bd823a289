"""States that the test cluster cannot be brought into: autoscalers, node pressure, lost nodes."""

import pytest

from runner.backends.kubernetes import status
from runner.backends.kubernetes.status import Snapshot, pending_reason, termination
from runner.errors import Displaced, HostFault, NoHost

JOB = {"spec": {}, "status": {}}
SPEC = {
    "nodeSelector": {"card": "l4"},
    "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}],
    "containers": [{"resources": {"requests": {"nvidia.com/gpu": "2", "cpu": "500m"}}}],
}
FAILED = {"terminated": {"exitCode": 0, "message": '{"exit_code": 1}'}}


def pod(state=None, **fields):
    containers = [{"name": "cell", "state": state}] if state else []
    return {"metadata": {"name": "pod"}, "spec": SPEC, "status": {"containerStatuses": containers, **fields}}


def node(gpus=2, taint="nvidia.com/gpu"):
    return {
        "metadata": {"labels": {"card": "l4"}},
        "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}]},
        "status": {"allocatable": {"nvidia.com/gpu": str(gpus), "cpu": "8"}},
    }


@pytest.mark.parametrize(
    "taken",
    [
        pod(
            FAILED,
            conditions=[{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}],
        ),
        pod(FAILED, phase="Failed", reason="Evicted", message="The node was low on resource: memory"),
        pod(phase="Failed", reason="UnexpectedAdmissionError"),
        pod({"terminated": {"exitCode": 255, "reason": "Unknown"}}),
        pod({"terminated": {"exitCode": 137, "reason": "Error"}}),
    ],
)
def test_a_pod_that_the_cluster_ended_gives_no_result(taken):
    with pytest.raises(Displaced):
        termination(Snapshot(JOB, taken))


def test_a_supervisor_killed_for_memory_is_a_result():
    killed = pod({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}, phase="Failed")
    assert termination(Snapshot(JOB, killed)).out_of_memory


@pytest.mark.parametrize(
    ("nodes", "event", "timeout"),
    [
        ([node()], None, None),
        ([node(gpus=1)], None, status.AUTOSCALER_TIMEOUT),
        ([node(taint="team")], None, status.AUTOSCALER_TIMEOUT),
        ([node(taint="node.kubernetes.io/not-ready")], None, status.NEW_NODE_TIMEOUT),
        ([], "NotTriggerScaleUp", status.AUTOSCALER_TIMEOUT),
        ([], "TriggeredScaleUp", status.NEW_NODE_TIMEOUT),
        ([], "Nominated", status.NEW_NODE_TIMEOUT),
        (None, None, status.QUEUE_TIMEOUT),
    ],
)
def test_an_unplaced_pod_waits_as_long_as_a_node_may_come(nodes, event, timeout):
    reason = "0/3 nodes are available: 3 Insufficient nvidia.com/gpu."
    unplaced = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    waiting = pod(conditions=[{**unplaced, "message": f"{reason} preemption: 0/3 nodes are available"}])
    found = pending_reason(Snapshot(JOB, waiting, [{"reason": event}], nodes))
    assert (found and found.timeout) == timeout
    assert not found or (type(found.error), str(found.error).endswith(reason)) == (NoHost, True)


def test_a_quota_in_use_is_waited_for_and_one_too_small_is_not():
    def refused(wanted):
        message = f"pods is forbidden: exceeded quota: q, requested: memory={wanted}, used: memory=1Gi"
        event = {"reason": "FailedCreate", "message": f"{message}, limited: memory=1Gi"}
        return pending_reason(Snapshot(JOB, events=[event]))

    assert refused("900Mi") is None
    assert isinstance(refused("2Gi").error, NoHost)


def test_a_job_held_by_a_queue_waits():
    assert pending_reason(Snapshot({"spec": {"suspend": True}})) is None


def test_a_long_pull_is_waited_for_even_after_a_failed_mount():
    creating = pod({"waiting": {"reason": "ContainerCreating"}})
    failed = {"reason": "FailedMount", "message": "no such secret"}
    assert isinstance(pending_reason(Snapshot(JOB, creating, [failed])).error, HostFault)
    assert pending_reason(Snapshot(JOB, creating, [failed, {"reason": "Pulling"}])) is None


def test_a_registry_that_is_down_is_not_a_missing_image():
    waiting = {"reason": "ErrImagePull", "message": "failed to do request: i/o timeout"}
    assert isinstance(pending_reason(Snapshot(JOB, pod({"waiting": waiting}))).error, HostFault)
