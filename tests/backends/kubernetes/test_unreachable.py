import pytest
import yaml

from runner.backends.kubernetes import KubernetesBackend, api
from runner.errors import HostFault
from runner.model import Host, Sources
from tests.rigs import free_port


@pytest.fixture
def _kubeconfig(tmp_path, monkeypatch):
    config = {
        "clusters": [{"name": "down", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        "users": [{"name": "me", "user": {"token": "none"}}],
        "contexts": [{"name": "down", "context": {"cluster": "down", "user": "me", "namespace": "mine"}}],
    }
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setattr(api, "_RETRY_PAUSES", ())


def discover(context):
    return KubernetesBackend(Host("ci", "kubernetes", context), Sources()).discover()


def test_no_kubeconfig():
    with pytest.raises(HostFault, match="cannot use the Kubernetes context prod"):
        discover("prod")


@pytest.mark.usefixtures("_kubeconfig")
@pytest.mark.parametrize(
    ("context", "message"), [("typo", "get-contexts"), ("down", "no answer from the cluster")]
)
def test_a_cluster_out_of_reach_is_a_host_fault(context, message):
    with pytest.raises(HostFault, match=message):
        discover(context)


@pytest.mark.usefixtures("_kubeconfig")
def test_the_namespace_is_the_contexts_unless_the_host_names_one():
    assert [api.Api("down", named).namespace for named in (None, "repro")] == ["mine", "repro"]
