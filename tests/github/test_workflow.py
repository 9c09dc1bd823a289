"""Takes the steps and variables from the workflow file itself, and moves folders as artifacts would."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from runner.errors import InputError
from runner.github.actions import Inputs
from runner.github.runners import make_shards, parse_runners
from tests.github.server import running_github
from tests.rigs import program

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
WORKFLOWS = sorted((ROOT / ".github/workflows").glob("*.yml"))
WORKFLOW = yaml.safe_load((ROOT / ".github/workflows/matrix.yml").read_text())

MATRIX = """
run: test "$MODE" != b
axes:
  gpu: [none, A100, T4]
  env.MODE: [a, b]
"""


class Run:
    def __init__(self, folder, matrix=MATRIX, **inputs):
        self.folder = folder
        self.inputs = {"matrix": "bug.yaml", "command": "run", "options": "--backend native"} | inputs
        self.outputs = {}
        (folder / "bug.yaml").write_text(matrix)

    def job(self, name, shard="", **variables):
        temp = self.folder / f"temp-{name}-{shard}"
        artifacts, own = self.folder / "artifacts", temp / "repromatrix"
        artifacts.mkdir(exist_ok=True)
        shutil.copytree(artifacts, own)
        context = {f"inputs.{key}": value for key, value in self.inputs.items()}
        context |= {"runner.temp": str(temp), "matrix.shard.id": shard, "github.token": "secret-of-workflow"}
        (step,) = [step for step in WORKFLOW["jobs"][name]["steps"] if "uvx" in step.get("run", "")]
        for key, value in (WORKFLOW["env"] | step["env"]).items():
            variables[key] = re.sub(r"\$\{\{ (\S+) }}", lambda match: context.get(match[1], ""), value)
        variables |= {
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary"),
        }
        variables |= {"GITHUB_ACTIONS": "true", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        script = step["run"].removeprefix("uvx --from ./.repromatrix ")
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        shutil.copytree(own, artifacts, dirs_exist_ok=True)
        if (temp / "output").exists():
            self.outputs |= dict(line.split("=", 1) for line in (temp / "output").read_text().splitlines())
        return done

    def succeed(self, *jobs):
        for job in jobs:
            done = self.job("shard", job) if job.startswith("shard") else self.job(job)
            assert done.returncode == 0, done.stderr

    def results(self):
        return json.loads((self.folder / "artifacts/results.json").read_text())


def test_a_dead_job_shows_in_the_grid_and_the_rest_is_posted(tmp_path):
    run = Run(
        tmp_path,
        runners='{"a100": ["self-hosted", "big"]}',
        overrides="env.MODE=[a, b, $(touch x)]",
        issue="7",
    )
    run.succeed("plan", "shard-1", "merge")
    assert [job["labels"] for job in json.loads(run.outputs["shards"])] == [
        ["ubuntu-latest"],
        ["self-hosted", "big"],
    ]
    cells = run.results()["cells"]
    assert [cell["outcome"] for cell in cells] == ["pass", "fail", "pass", *["error"] * 3, *["no-host"] * 3]
    assert cells[3]["reason"] == "the job for A100 died or never started"
    assert not (tmp_path / "x").exists()
    summary = (tmp_path / "summary").read_text()
    assert "sent no results" in summary
    with running_github() as github:
        run.job("comment", GITHUB_API_URL=github.url, GITHUB_REPOSITORY="o/r")
    assert [summary in comment["body"] for comment in github.comments] == [True]


def test_a_job_that_was_killed_keeps_what_it_finished(tmp_path):
    run = Run(tmp_path, "run: 'true'\naxes: {env.MODE: [a, b]}", options="--backend native --jobs 1 --check")
    run.succeed("plan", "shard-1")
    (records,) = (tmp_path / "artifacts/shard-1").glob("*.jsonl")
    lines = records.read_text().splitlines(keepends=True)
    last = max(number for number, line in enumerate(lines) if json.loads(line)["kind"] == "attempt")
    records.write_text("".join(lines[:last]) + lines[last][:20])
    assert run.job("merge").returncode == 1
    assert sorted(cell["outcome"] for cell in run.results()["cells"]) == ["error", "pass"]


def test_each_runner_stays_a_host_of_its_own(tmp_path):
    run = Run(tmp_path, overrides="gpu=[none, K80]", runners='{"default": "any-box"}')
    run.succeed("plan", "shard-1", "shard-2", "merge")
    assert [cell["outcome"] for cell in run.results()["cells"]] == ["pass", "fail", "no-host", "no-host"]
    summary = (tmp_path / "summary").read_text()
    assert "CPU runner" in summary and "K80 runner" in summary


def test_compared_files_reach_the_merge(tmp_path):
    matrix = (
        "run: seq 999 > out; echo $X >> out\ncompare: {file: out, rtol: 0.01}\naxes: {env.X: [1, 1.001, 2]}"
    )
    run = Run(tmp_path, matrix)
    run.succeed("plan", "shard-1", "merge")
    groups = [(group["cells"], group["first_difference"]) for group in run.results()["groups"]]
    assert groups == [(2, None), (1, 'line 1,000: "1" → "2"')]


def test_windows_cells_go_to_a_runner_of_their_own(tmp_path):
    matrix = "run: 'true'\naxes: {gpu: [none, T4], os: [linux, windows]}"
    run = Run(tmp_path, matrix, runners='{"none/windows": "windows-latest", "T4/linux": "t4"}')
    run.succeed("plan", "shard-1", "merge")
    assert {job["name"]: job["labels"] for job in json.loads(run.outputs["shards"])} == {
        "CPU with linux": ["ubuntu-latest"],
        "CPU with windows": ["windows-latest"],
        "T4 with linux": ["t4"],
    }
    cells = run.results()["cells"]
    assert [cell["outcome"] for cell in cells] == ["pass", "error", "error", "no-host"]
    assert cells[3]["reason"].endswith("no runner for T4 with windows")


def test_with_no_job_back_there_is_still_a_report(tmp_path):
    run = Run(tmp_path)
    run.succeed("plan")
    assert (run.job("merge").returncode, run.outputs["reported"]) == (3, "true")


def test_search(tmp_path):
    run = Run(
        tmp_path,
        command="search",
        options="--backend native --steady --from env.MODE=b",
        runners='{"T4": "t4"}',
    )
    run.succeed("plan", "shard-1", "merge")
    results = run.results()
    assert "MODE" in results["findings"][0]["explanations"][0]["text"]
    assert {cell["outcome"] for cell in results["cells"] if cell["values"]["gpu"] == "T4"} == {"error"}


@pytest.mark.index
def test_triage_keeps_what_its_steps_found(tmp_path):
    matrix = "run: python -c 'import six; six.ensure_str'\naxes: {pip.six: [1.11.0, 1.12.0]}"
    run = Run(tmp_path, matrix, command="triage", options="--backend native --steady --max-time 1h")
    run.succeed("plan", "shard-1", "merge")
    assert run.results()["culprits"] == [{"name": "six", "good": "1.12.0", "bad": "1.11.0"}]


@pytest.mark.index
def test_bisect_keeps_its_boundary(tmp_path):
    matrix = "run: python -c 'import six; six.ensure_str'\naxes: {pip.six: [1.10.0, 1.14.0]}"
    run = Run(tmp_path, matrix, command="bisect", options="--backend native --steady --axis six")
    run.succeed("plan", "shard-1", "merge")
    boundary = run.results()["boundary"]
    assert (boundary["bad"], boundary["good"]) == ("1.11.0", "1.12.0")


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"options": "--repaet 3"}, "--repeat"),
        ({"options": "--out x"}, "leave out --out"),
        ({"options": "'"}, "quote"),
        ({"command": "bisect"}, "--axis"),
        ({"runners": "A100: big"}, "not JSON"),
        ({"runners": '{"A100/win": "big"}'}, "/windows"),
    ],
)
def test_bad_inputs_stop_the_plan(tmp_path, inputs, words):
    done = Run(tmp_path, **inputs).job("plan")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert words in done.stderr


def test_overrides_are_split_but_markers_stay_whole():
    inputs = Inputs("-m", "run", "cuda=[11.8, 12.1]; extra=a; os_name=='nt'\n\npython=3.10", "")
    assert inputs.arguments() == [
        "--set=cuda=[11.8, 12.1]", "--set=extra=a; os_name=='nt'", "--set=python=3.10", "--", "-m",
    ]  # fmt: skip


def test_runners_are_found_by_any_spelling():
    runners = parse_runners('{"A100": "a", "GeForce RTX 3090": "r"}')
    shards = make_shards(["a100", "3090", "sm86", "A10", "any"], runners, together=False)
    assert {shard.name: shard.labels[0] for shard in shards} == {
        "a100": "a",
        "3090": "r",
        "sm86": "r",
        "any": "a",
    }


def test_the_job_limit_holds():
    gpus = [f"model{number}" for number in range(257)]
    assert [len(shard.gpus) for shard in make_shards(gpus, {"default": ("x",)}, together=False)] == [257]
    with pytest.raises(InputError, match="at most 256"):
        make_shards(gpus, {gpu: (gpu,) for gpu in gpus}, together=False)


def test_actionlint_finds_nothing():
    command = [program("actionlint"), "-shellcheck", program("shellcheck"), *WORKFLOWS]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_zizmor_finds_nothing():
    done = subprocess.run([program("zizmor"), "--offline", *WORKFLOWS], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
