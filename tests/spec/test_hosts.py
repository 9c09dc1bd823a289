from dataclasses import replace

import pytest

from runner.errors import InputError
from runner.model import Fleet, Host, Mount, Site
from runner.paths import config_folder
from runner.spec.hosts import load_fleet


def test_every_key(fleet, save, tmp_path):
    save("tls/ca.pem", "")
    loaded = fleet(r"""
        images: {debian12: "local/debian:12"}
        build_network: Host
        network: lab
        mounts: [/data, "/scratch:/work:rw"]
        ca_bundle: tls/ca.pem
        index_url: https://me:p%40ss@example.org/simple
        torch_index_url: https://example.org/whl
        registry: localhost:5000/team/
        jobs: 4
        hosts:
          box:
            docker: tcp://box:2376
            tls: tls
            jobs: 1
            images: {debian13: other}
            mounts: {source: /big, target: /data, read_only: false}
          win: {native: "ssh://me@win:2222/", python: 'C:\Program Files\Python\python.exe', workdir: 'D:\w'}
          hpc:
            slurm: local
            partition: gpu,long
            account: lab
            runtime: apptainer
            gpus: {A100: "gpu:a100"}
            options: [--qos high, -N 1 --exclusive, "--comment='a b'"]
          ci: {kubernetes: "arn:aws:eks:x:1:cluster/a", namespace: repro, builder: none, gpus: {T4: {a/b: c}}}
    """)
    site = Site(
        images={"debian12": "local/debian:12"},
        build_network="host",
        network="lab",
        mounts=(Mount("/data", "/data"), Mount("/scratch", "/work", read_only=False)),
        ca_bundle=tmp_path / "tls/ca.pem",
        index_url="https://me:p%40ss@example.org/simple",
        torch_index_url="https://example.org/whl",
        registry="localhost:5000/team",
        jobs=4,
    )
    own = replace(
        site,
        jobs=1,
        images={"debian12": "local/debian:12", "debian13": "other"},
        mounts=(Mount("/big", "/data", read_only=False), site.mounts[1]),
    )
    assert loaded.site == site
    assert loaded.hosts == (
        Host("box", "docker", "tcp://box:2376", own, tls=tmp_path / "tls"),
        Host("win", "native", "ssh://me@win:2222", site, r"C:\Program Files\Python\python.exe", r"D:\w"),
        Host(
            "hpc",
            "slurm",
            "local",
            site,
            partition="gpu,long",
            account="lab",
            runtime="apptainer",
            gpus={"A100": "gpu:a100"},
            options=("--qos=high", "-N1", "--exclusive", "--comment=a b"),
        ),
        Host(
            "ci",
            "kubernetes",
            "arn:aws:eks:x:1:cluster/a",
            site,
            namespace="repro",
            builder="none",
            gpus={"T4": "a/b=c"},
        ),
    )


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ("{}", "has no address"),
        ("local", "must be a mapping"),
        ("{dokcer: local}", 'did you mean "docker"'),
        ("{docker: local, native: local}", "both docker and native"),
        ("{docker: local, partition: gpu}", "for slurm hosts"),
        ("{docker: me@box}", "ssh://[USER@]HOST"),
        ("{native: box}", "write local or ssh://"),
        ("{native: 'ssh://-oProxyCommand=id'}", "ssh://[USER@]HOST"),
        ("{native: 'ssh://me@-oX'}", "ssh://[USER@]HOST"),
        ("{native: 'ssh://box:99999'}", "ssh://[USER@]HOST"),
        ("{native: 'ssh://me:hunter2@box'}", "holds a password"),
        ("{native: local, python: -c}", "not a path"),
        ("{slurm: local, partition: 'gpu --wrap=id'}", "name of Slurm's"),
        ('{slurm: local, gpus: {A100: "a\\n#SBATCH -x"}}', "gres"),
        ("{slurm: local, options: [job.sh]}", "option of sbatch"),
        ('{slurm: local, options: ["--qos=a\\n--x"]}', "option of sbatch"),
        ("{kubernetes: c, namespace: a/b}", "namespace"),
        ("{docker: local, mounts: [./data:/data]}", "absolute path"),
        ("{docker: local, ca_bundle: missing.pem}", "found no file"),
        ("{docker: local, index_url: 'https://me:hunter2@x/ --pre'}", "percent-encode"),
        ('{docker: local, images: {debian12: "a\\nRUN id"}}', "image reference"),
    ],
)
def test_a_mistake_is_named_with_its_line(fleet, complaint, host, words):
    message = complaint(fleet, f"hosts:\n  fine: {{native: local}}\n  odd: {host}")
    assert message.startswith("hosts.yaml:3: ")
    assert words in message
    assert "hunter2" not in message


def test_where_the_file_is_looked_for(save, monkeypatch, tmp_path, complaint):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("REPROMATRIX_HOSTS", raising=False)
    assert load_fleet(None) == Fleet()
    save((config_folder() / "hosts.yaml").relative_to(tmp_path), "jobs: 1")
    assert load_fleet(None).site.jobs == 1
    monkeypatch.setenv("REPROMATRIX_HOSTS", "named.yaml")
    assert complaint(load_fleet, None).startswith("$REPROMATRIX_HOSTS: ")
    save("named.yaml", "jobs: 2")
    assert load_fleet(None).site.jobs == 2
    assert load_fleet(save("given.yaml", "jobs: 3")).site.jobs == 3


def test_a_pod_overlay_keeps_the_types_that_kubernetes_needs(fleet):
    (host,) = fleet("""
        hosts:
          k:
            kubernetes: c
            pod:
              hostIPC: true
              priority: 5
              nodeSelector: {a: true}
              containers: {resources: {limits: {cpu: 4}}}
    """).hosts
    assert host.pod == {
        "hostIPC": True,
        "priority": 5,
        "nodeSelector": {"a": "true"},
        "containers": [{"resources": {"limits": {"cpu": "4"}}}],
    }


@pytest.mark.parametrize(
    ("pod", "told"),
    [
        ("{spec: {hostIPC: true}}", "directly under `pod`"),
        ("{containers: [{image: other}]}", "image is set for each cell"),
        ("{nodeSelector: a=b}", "nodeSelector must be a mapping"),
    ],
)
def test_a_pod_overlay_that_cannot_work_is_refused(fleet, pod, told):
    with pytest.raises(InputError, match=told):
        fleet(f"hosts: {{k: {{kubernetes: c, pod: {pod}}}}}")
