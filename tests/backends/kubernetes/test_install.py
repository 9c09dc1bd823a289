import base64
import json
import subprocess
from pathlib import Path

from runner.backends.base import Job
from runner.backends.kubernetes.install import Install
from runner.backends.kubernetes.manifests import Workload, job_manifest, secret_manifest
from runner.model import Environment, File, InstallStep, Recipe, Site, Sources
from tests.rigs import program

EVERYTHING = Recipe(
    base_image="debian:12",
    python="3.11",
    apt=("git",),
    steps=(InstallStep("torch", ("torch",)), InstallStep("extra", ("it's<2",), constraints=("torch==2",))),
    remove=("six",),
    files=(File("repro.py", Path(__file__), "digest"),),
    setup="make",
    freshness="now",
)


def test_a_pods_install_script_is_valid_bash():
    script = Install(EVERYTHING, Sources(), "x86_64").script()
    assert subprocess.run([program("bash"), "-n"], input=script, text=True).returncode == 0


def test_private_text_is_in_the_secret_and_credentials_are_not_among_its_mounted_files():
    sources = Sources(proxies={"HTTPS_PROXY": "http://me:proxy-word@proxy.test"})
    job = Job("run", "name", EVERYTHING, Environment("key"), "the-script", secrets={"TOKEN": "token-word"})
    workload = Workload(job, Site(), "amd64", Install(EVERYTHING, sources, "x86_64"))
    manifest = job_manifest(workload, "owner")
    manifest["metadata"]["uid"] = "uid"
    secret = {
        key: base64.b64decode(data).decode()
        for key, data in secret_manifest(workload, manifest)["data"].items()
    }
    mounted = manifest["spec"]["template"]["spec"]["volumes"][0]["secret"]["items"]
    for word in ("the-script", "token-word", "proxy-word"):
        assert word in "".join(secret.values())
        assert word not in json.dumps(manifest)
    assert not any("proxy-word" in secret[item["key"]] for item in mounted)
