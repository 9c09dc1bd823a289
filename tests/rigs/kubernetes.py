"""A Kubernetes cluster of real parts on this machine: etcd, the control plane, and two kubelets.

No cloud provider is configured, and every part listens on loopback. There is no pod network, so pods must
ask for the host's. The nodes' GPUs are labels and capacity only.
"""

import contextlib
import hashlib
import io
import json
import os
import secrets
import subprocess
import tarfile
import threading
import warnings
from functools import partial
from pathlib import Path

import yaml

from runner.spec.hosts import load_fleet
from tests.rigs import Service, free_port, listening, missing, program, require_root, scratch, wait_until
from tests.rigs.images import PATH, root_archive

CONTEXT = "rig"
NAMESPACE = "repro"
# The API server dials a kubelet by its node's name, so the names are addresses.
A10G_NODE, T4_NODE = "127.0.0.2", "127.0.0.3"
_GPU_LABELS = {
    A10G_NODE: ["nvidia.com/gpu.product=NVIDIA-A10G", "nvidia.com/cuda.driver-version.full=535.104.05"],
    T4_NODE: ["cloud.google.com/gke-accelerator=nvidia-tesla-t4"],
}
# Stands in for the driver. A pod's mounts lie in its node's folder, which tells it where it is.
_NVIDIA_SMI = f"""#!/bin/sh
if grep -qF /{A10G_NODE}/ /proc/self/mountinfo; then card="NVIDIA A10G"; else card="Tesla T4"; fi
echo "0, GPU-0, $card, 535.104.05"
"""
_GPU = "nvidia.com/gpu"
_HEALTH_CHECK_SECONDS = 10
_TAINTED = "jsonpath={.items[?(@.spec.taints)].metadata.name}"  # only those that are not ready are
_PAUSE_IMAGE = "repromatrix.test/pause:1"
_DOCS = Path(__file__).parents[2] / "docs" / "kubernetes.md"
# A kubelet changes these for the whole machine.
_KERNEL_SETTINGS = ("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops")

_program = partial(program, component="Kubernetes")


class Cluster:
    """`kubeconfig` is that of a user with the documented permissions; `kubectl` acts as administrator."""

    def __init__(self, folder, stack, builder, registry):
        self.kubeconfig = folder / "user.kubeconfig"
        self._admin = folder / "admin.kubeconfig"
        self._folder = folder
        self._stack = stack
        self._port = free_port()
        self._builder, self._registry = builder, registry
        self.base_image = f"{registry}/debian:12"
        self.nodes = {}  # each one's containerd and kubelet
        self.restarts = 0

    def entry(self, *, builder=True):
        """The cluster as a host in a hosts file."""
        return {
            "kubernetes": CONTEXT,
            "namespace": NAMESPACE,
            **({"builder": self._builder.url, "registry": self._registry} if builder else {}),
            **self._builder.settings,
            "images": {"debian12": self.base_image},
            "network": "host",
            "mounts": [f"{self._folder / 'nvidia-smi'}:/usr/local/bin/nvidia-smi"],
        }

    def host(self, *, builder=True):
        path = self._folder / "hosts.yaml"
        path.write_text(yaml.safe_dump({"hosts": {"cluster": self.entry(builder=builder)}}))
        return load_fleet(path).hosts[0]

    def kubectl(self, *arguments, stdin=None, check=True):
        argv = [_program("kubectl"), f"--kubeconfig={self._admin}", f"--cache-dir={self._folder / 'cache'}"]
        done = subprocess.run(
            [*argv, "-n", NAMESPACE, *arguments], input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    def objects(self, kinds, *options):
        return json.loads(self.kubectl("get", kinds, "-o", "json", *options))["items"]

    def running_pods(self):
        pods = (pod["metadata"] for pod in self.objects("pods", "--field-selector=status.phase=Running"))
        return [pod["name"] for pod in pods if "deletionTimestamp" not in pod]

    def remains(self):
        return [item["metadata"]["name"] for item in self.objects("jobs,pods,secrets")]

    def start(self):
        (self._folder / "nvidia-smi").write_text(_NVIDIA_SMI)
        (self._folder / "nvidia-smi").chmod(0o755)
        self._builder.client.api.tag(self._builder.images["debian12"], self.base_image)
        self._builder.client.api.push(self.base_image)
        self._start_api_server(self._start_etcd())
        self.kubectl("create", "namespace", NAMESPACE)
        self.kubectl("apply", "-f", "-", stdin=_documented_permissions())
        common = [f"--kubeconfig={self._admin}", "--leader-elect=false", "--secure-port=0"]
        controllers = "job,garbagecollector,serviceaccount,nodelifecycle,resourcequota,podgc"
        self._serve([_program("kube-controller-manager"), *common, f"--controllers={controllers}"])
        self._serve([_program("kube-scheduler"), *common])
        for name in _GPU_LABELS:
            self._start_node(name)
        for name in self.nodes:
            self._give_gpus(name)
        wait_until(lambda: self.objects("serviceaccounts"), "the default service account")
        stop = threading.Event()
        supervisor = threading.Thread(target=self._supervise, args=(stop,), daemon=True)
        supervisor.start()
        self._stack.callback(supervisor.join)
        self._stack.callback(stop.set)

    def _supervise(self, stop):
        """Restarts a node that has died or hangs, as a real one's init system and health check would."""
        while not stop.wait(_HEALTH_CHECK_SECONDS):
            tainted = self.kubectl("get", "nodes", "-o", _TAINTED, check=False).split()
            for name, services in self.nodes.items():
                if name in tainted or not all(service.running for service in services):
                    logs = "\n".join(service.log_tail() for service in services)
                    warnings.warn(f"node {name} was down, and is restarted:\n{logs}", stacklevel=1)
                    for service in services:
                        service.stop()
                        service.start()
                    self._give_gpus(name)
                    self.restarts += 1

    def _serve(self, argv, ready=lambda: True, folder=None):
        log = (folder or self._folder) / f"{Path(argv[0]).name}.log"
        env = {"PATH": PATH, "HOME": str(self._folder)}
        return self._stack.enter_context(Service(argv, log, ready, env))

    def _start_etcd(self):
        port = free_port()
        url, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
        argv = [
            _program("etcd"),
            f"--data-dir={self._folder / 'etcd'}",
            *(f"--listen-client-urls={url}", f"--advertise-client-urls={url}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        ]
        self._serve(argv, lambda: listening(port))
        return url

    def _start_api_server(self, etcd):
        key, tokens = self._folder / "accounts.key", self._folder / "tokens.csv"
        subprocess.run([_program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        admin, user = self._write_kubeconfig(self._admin), self._write_kubeconfig(self.kubeconfig)
        tokens.write_text(f"{admin},admin,1,system:masters\n{user},me,2\n")
        argv = [
            _program("kube-apiserver"),
            f"--etcd-servers={etcd}",
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={self._port}"),
            f"--cert-dir={self._folder / 'certificates'}",
            *(f"--token-auth-file={tokens}", "--authorization-mode=RBAC"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            "--service-account-issuer=repromatrix-rig",
            "--service-cluster-ip-range=10.96.0.0/24",  # only recorded: nothing routes it
            "--endpoint-reconciler-type=none",
            "--kubelet-preferred-address-types=Hostname",
            *self._kubelet_client_certificate(),
        ]
        self._serve(argv, lambda: listening(self._port) and self.kubectl("get", "--raw=/readyz", check=False))

    def _kubelet_client_certificate(self):
        """The kubelets run commands in pods for whoever holds this, and for no one else."""
        key, certificate = self._folder / "client.key", self._folder / "client.crt"
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=api-server"]
        argv = [_program("openssl"), *request, "-keyout", key, "-out", certificate]
        subprocess.run(argv, check=True, capture_output=True)
        return [f"--kubelet-client-key={key}", f"--kubelet-client-certificate={certificate}"]

    def _write_kubeconfig(self, path):
        token = secrets.token_hex(16)
        authority = self._folder / "certificates" / "apiserver.crt"
        server = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": str(authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "clusters": [{"name": CONTEXT, "cluster": server}],
            "users": [{"name": CONTEXT, "user": {"token": token}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        }
        path.write_text(yaml.safe_dump(config))
        return token

    def _start_node(self, name):
        folder = self._folder / name
        folder.mkdir()
        socket = folder / "containerd.sock"
        ctr = [_program("ctr"), "--address", socket, "--namespace", "k8s.io"]
        argv = [_program("containerd"), "--config", _containerd_config(folder)]
        containerd = self._serve(argv, partial(listening, socket), folder)
        self._stack.callback(_end_containers, ctr)
        subprocess.run([*ctr, "images", "import", self._pause_image()], check=True, capture_output=True)
        port = free_port()
        argv = [
            _program("kubelet"),
            f"--config={_kubelet_config(folder, name, port, self._folder / 'client.crt')}",
            f"--kubeconfig={self._admin}",
            f"--hostname-override={name}",
            f"--root-dir={folder / 'kubelet'}",
            f"--cert-dir={folder / 'certificates'}",
        ]
        self.nodes[name] = containerd, self._serve(argv, partial(listening, (name, port)), folder)

    def _pause_image(self):
        archive = self._folder / "pause.tar"
        if not archive.exists():
            _write_pause_image(archive)
        return archive

    def _give_gpus(self, name):
        """A kubelet that starts sets them to none, as it finds no device plugin."""

        def node():
            return next(iter(self.objects("nodes", f"--field-selector=metadata.name={name}")), None)

        wait_until(lambda: (found := node()) and not found["spec"].get("taints"), f"node {name} to be ready")
        self.kubectl("label", "--overwrite", "node", name, *_GPU_LABELS[name])
        patch = json.dumps({"status": {"capacity": {_GPU: "1"}, "allocatable": {_GPU: "0"}}})

        def has_gpu():
            status = node()["status"]
            if status["capacity"].get(_GPU) != "1":
                self.kubectl("patch", "node", name, "--subresource=status", "--type=merge", "-p", patch)
            return status["allocatable"].get(_GPU) == "1"

        self.kubectl("patch", "node", name, "--subresource=status", "--type=merge", "-p", patch)
        wait_until(has_gpu, f"node {name}'s GPU")


def _documented_permissions():
    """Taken from the manual, so that the tests show them to be enough."""
    blocks = (block.partition("```")[0] for block in _DOCS.read_text().split("```yaml\n")[1:])
    return next(block for block in blocks if "kind: Role" in block)


def _containerd_config(folder):
    (folder / "cni").mkdir()
    loopback = {"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "loopback"}]}
    (folder / "cni" / "none.conflist").write_text(json.dumps(loopback))
    path = folder / "containerd.toml"
    path.write_text(f"""
        version = 2
        root = "{folder}/data"
        state = "{folder}/state"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        grpc.address = "{folder}/containerd.sock"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{_PAUSE_IMAGE}"
        stream_server_address = "127.0.0.1"
        restrict_oom_score_adj = true
        disable_apparmor = true
        [plugins."io.containerd.grpc.v1.cri".cni]
        bin_dir = "/usr/lib/cni"
        conf_dir = "{folder}/cni"
    """)
    return path


def _kubelet_config(folder, address, port, client_authority):
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{folder}/containerd.sock",
        "address": address,
        "port": port,
        "healthzPort": 0,
        "authentication": {"x509": {"clientCAFile": str(client_authority)}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "podLogsDir": str(folder / "logs"),
        "volumePluginDir": str(folder / "plugins"),
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": False,
        # Without those cgroups, the kubelet panics when it takes a pod with a memory limit for resized.
        "featureGates": {"InPlacePodVerticalScaling": False},
        "enforceNodeAllocatable": [],
        "makeIPTablesUtilChains": False,
        "failSwapOn": False,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "nodeStatusUpdateFrequency": "2s",
    }
    path = folder / "kubelet.yaml"
    path.write_text(yaml.safe_dump(config))
    return path


def _write_pause_image(path):
    """A docker-archive of Debian that only sleeps, to hold each pod's namespaces."""
    layer = root_archive("debian12")
    digest = hashlib.sha256(layer.read_bytes()).hexdigest()
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
        "os": "linux",
        "config": {"Entrypoint": ["/bin/sleep", "infinity"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [_PAUSE_IMAGE], "Layers": ["layer.tar"]}]
    with tarfile.open(path, "w") as archive:
        archive.add(layer, "layer.tar")
        for name, content in (("config.json", config), ("manifest.json", manifest)):
            data = json.dumps(content).encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


def _end_containers(ctr):
    """Containers and their shims would outlive containerd."""
    tasks = subprocess.run([*ctr, "tasks", "list", "--quiet"], capture_output=True, text=True).stdout.split()
    if tasks:
        subprocess.run([*ctr, "tasks", "delete", "--force", *tasks], capture_output=True)


@contextlib.contextmanager
def _kernel_settings_restored():
    before = {path: path.read_text() for path in (Path("/proc/sys", name) for name in _KERNEL_SETTINGS)}
    try:
        yield
    finally:
        for path, value in before.items():
            if path.read_text() != value:
                path.write_text(value)


@contextlib.contextmanager
def running_cluster(builder, registry):
    require_root("Kubernetes")
    _program("kubelet")
    if Path("/var/lib/kubelet/pods").exists():
        missing("Kubernetes (a private kubelet would take over this machine's device-plugin socket)")
    with scratch("k8s") as folder, _kernel_settings_restored(), contextlib.ExitStack() as stack:
        cluster = Cluster(folder, stack, builder, registry)
        cluster.start()
        yield cluster
