"""Placing cells on cards. Only nvidia-smi is a stand-in."""

import json

import pytest

from runner.backends.nvidia import find_gpus
from tests.e2e.project import cell_of, finished, outcomes, picked
from tests.rigs import wait_until

pytestmark = pytest.mark.slow


def exclusive(folder):
    """Fails if another run holds the same card."""
    return f'mkdir "{folder}/$CUDA_VISIBLE_DEVICES"; sleep 0.3; rmdir "{folder}/$CUDA_VISIBLE_DEVICES"'


def test_each_cell_gets_the_card_on_its_label(project, cards):
    a100, _, _ = (
        cards.add("NVIDIA A100-SXM4-40GB", "8.0"),
        cards.add("NVIDIA A10G", "8.6"),
        cards.add("NVIDIA L4", "8.9"),
    )
    project.matrix(
        f'test "$CUDA_VISIBLE_DEVICES" = {a100}', {"gpu": ["A100", "A10G", "L4", "H100"]}, repeat=3
    )
    document = project.run()
    assert outcomes(document) == {"A100": "pass", "A10G": "fail", "L4": "fail", "H100": "no-host"}
    assert picked(document) == {"gpu.sm"}
    assert cell_of(document, "A10G")["resolved"]["gpu"] == "NVIDIA A10G"


def test_gpu_memory_is_the_rise_on_the_cells_own_card(project, cards):
    cards.add("NVIDIA L4", "8.9")
    cards.add("Tesla T4", "7.5")
    state = project.folder / "driver/state.json"
    # Both cards fill up, and the script ends once the meter has noted it.
    fill = f'sed -i \'s/"100"/"612"/g\' {state}; until grep -qs . $TMPDIR/*/gpu; do sleep 0.05; done'
    project.matrix(fill, {"gpu": ["L4"]}, measure="gpu-memory", repeat=1, timeout=60)
    assert project.run()["cells"][0]["observations"][0]["measured"] == {"gpu-memory": 512}


def test_two_invocations_never_share_a_card(project, cards):
    cards.add("Tesla T4", "7.5", driver="470.82.01")
    cards.add("Tesla T4", "7.5", driver="470.82.01")
    project.matrix(exclusive(project.folder), {"gpu": ["sm75"], "env.A": list("123456")})
    both = [project.start("run", "bug.yaml", "--jobs", "4", "--format", "json") for _ in range(2)]
    for process in both:
        assert set(outcomes(json.loads(finished(process).stdout)).values()) == {"pass"}


def test_a_cell_can_have_two_cards(project, cards):
    pair = {cards.add("NVIDIA L4", "8.9"), cards.add("NVIDIA L4", "8.9")}
    project.matrix('echo "$CUDA_VISIBLE_DEVICES"', {"gpu": ["L4"], "gpus": ["2", "3"]})
    assert outcomes(project.run()) == {"L4 2": "pass", "L4 3": "no-host"}
    assert all(card in project.logs() for card in pair)


def test_a_card_that_others_use_is_waited_for(project, cards):
    cards.set(busy=[(cards.add("NVIDIA L4", "8.9"), 41, "/opt/conda/bin/python3", "C")])
    project.matrix("true", {"gpu": ["L4"]})
    process = project.start_run()
    assert any("in use by python3 (pid 41); add `--share-gpu 1`" in line for line in process.stderr)
    assert project.attempts() == []
    cards.set(busy=[])
    assert outcomes(json.loads(finished(process).stdout)) == {"L4": "pass"}


def test_a_desktop_does_not_hold_its_gpu(project, cards):
    gpu = cards.add("NVIDIA GeForce RTX 4090", "8.9")
    desktop = [
        (gpu, 1, r"C:\Windows\explorer.exe", "C+G"),
        (gpu, 2, "/opt/browser/browser --type=gpu-process --features=A,B", "C+G"),
        (gpu, 3, "/usr/libexec/gnome-remote-desktop-daemon", "C"),
    ]
    cards.set(busy=desktop)
    assert "in use" not in project.call("hosts").stdout
    cards.set(busy=[*desktop, (gpu, 4, r"C:\env\python.exe", "C+G"), (gpu, 5, "[Not Found]", "C")])
    assert "in use by python.exe (pid 4) and a process (pid 5)" in project.call("hosts").stdout
    project.matrix("true", {"gpu": ["any"]})
    assert outcomes(project.run("--share-gpu", "1")) == {"any": "pass"}
    project.call("shell", "bug.yaml", "--share-gpu", "1", typed="exit 7", status=7)


def test_the_next_environment_is_built_while_the_card_works(project, cards, index):
    cards.add("NVIDIA L4", "8.9")
    index.publish("tiny", "1.0", "2.0")
    project.hosts({"here": {"native": "local"}}, index_url=index.url)
    project.matrix(
        f"until test -e {project.folder}/go; do sleep 0.1; done", {"gpu": ["L4"], "pip.tiny": ["1.0", "2.0"]}
    )
    process = project.start_run("--jobs", "1")
    wait_until(lambda: len(set(index.downloads)) == 2, "both builds")
    (project.folder / "go").touch()
    assert set(outcomes(json.loads(finished(process).stdout)).values()) == {"pass"}


def test_a_cell_that_cannot_see_its_card_is_never_a_pass(project, cards):
    cards.add("NVIDIA L4", "8.9")
    project.matrix("true", {"gpu": ["L4"], "env.CUDA_VISIBLE_DEVICES": ["-1"]})
    (cell,) = project.run(status=3)["cells"]
    assert (cell["outcome"], cell["reason"]) == ("error", "the GPU is not visible in the environment")


def test_a_broken_driver_is_an_error_with_its_fix(project, cards):
    cards.set(error="Failed to initialize NVML: Driver/library version mismatch")
    assert "reboot" in project.call("hosts", "--check", status=1).stdout
    project.matrix("true", {"gpu": ["A100", "none"]})
    assert outcomes(project.run()) == {"A100": "error", "none": "pass"}


def test_the_missions_example_without_its_gpus_says_what_to_do(project, cards):
    cards.add("Tesla T4", "7.5")
    project.hosts({"here": {"native": "local"}}, torch_index_url="http://127.0.0.1:9/whl")
    done = project.call("run", "vit_h_14.yaml", "--out", "out", status=3)
    assert set(outcomes(json.loads((project.out / "results.json").read_text())).values()) == {
        "no-host",
        "unsupported",
    }
    assert "hosts" in done.stdout


def two_models(cards):
    cards.add("NVIDIA A100-SXM4-40GB", "8.0")
    return cards.add("NVIDIA A10G", "8.6")


def test_runs_do_not_alternate_between_cards_in_step_with_an_axis(project, cards):
    script = f'sleep 0.3; test "$CUDA_VISIBLE_DEVICES" != {two_models(cards)}'
    project.matrix(script, {"env.N": list("1234"), "env.X": ["a", "b"]}, gpus=1, repeat=3)
    (finding,) = project.run("--jobs", "2")["findings"]
    assert (finding["status"], finding["confounded_with"][0]) == ("unexplained", "gpu")
    assert "--set 'gpu=[" in (project.out / "report.md").read_text()


def test_bisect_holds_the_card(project, cards):
    script = f'test "$CUDA_VISIBLE_DEVICES" != {two_models(cards)} || test $REF -lt 6'
    project.matrix(script, {"arg.REF": list("12345678")}, gpus=1)
    bisected = project.call("bisect", "bug.yaml", "--axis", "REF", "--steady", "--format", "json")
    document = json.loads(bisected.stdout)
    assert (document["boundary"]["bad"], document["boundary"]["held"]) == ("6", {"gpu": "NVIDIA A10G"})


def test_an_nvidia_smi_that_answers_fewer_fields_is_not_misread():
    (gpu,), _ = find_gpus(lambda query: (0, "0, GPU-1, NVIDIA A100, 8.0, 535.54.03"))
    assert (gpu.capability, gpu.driver) == ("8.0", "535.54.03")
