import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from runner.build.dockerfile import render_dockerfile
from runner.build.script import render_script
from runner.build.steps import Copy, ImageSetting, Run, SetFolder, SetVariables, Step
from runner.errors import InputError
from runner.model import File, InstallStep, Recipe, Sources

EVERYTHING = Recipe(
    base_image="nvidia/cuda:12.1.1-base-ubuntu22.04",
    python="3.11",
    keep=("numpy",),
    for_torch=True,
    apt=("git",),
    steps=(
        InstallStep("torch", ("torch==2.1.0",), index_url="https://torch.test/cu121"),
        InstallStep("packages", ("six==1.16.0", "attrs<24"), ("torch==2.1.0",)),
        InstallStep("extra", ("it's",), exclude_newer="2024-01-01T00:00:00Z"),
    ),
    remove=("triton",),
    needs_pip=True,
    files=(File("repro.py", Path("repro.py"), "digest"),),
    setup="make",
    freshness="1234",
)


def test_the_dockerfile_of_a_recipe_that_has_every_step():
    sources = Sources("https://index.test/simple", find_links=("/only/on/this/machine",))
    expected = Path(__file__).with_name("everything.Dockerfile").read_text()
    assert render_dockerfile(EVERYTHING, sources) == expected


@pytest.mark.parametrize("change", [{"apt": ("git\nRUN id",)}, {"base_image": "debian\nRUN id"}])
def test_a_value_cannot_become_a_line_of_the_dockerfile(change):
    with pytest.raises(InputError, match="RUN id"):
        render_dockerfile(replace(EVERYTHING, **change), Sources())


def test_a_script_applies_each_kind_of_action_and_names_the_step_that_fails(tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "input").write_text("copied\n")
    base = (ImageSetting("USER root"), SetVariables("A=set"), Copy("files/", "work/"), SetFolder("work"))
    steps = [
        Step("base", base),
        Step("system packages", (Run(("echo $A", "&& cat input", "&& false")), Run(("echo too far",)))),
    ]
    functions = 'build_step() { sh -c "$1"; }\nfailed() { echo "failed: $1"; exit 1; }\n'
    done = subprocess.run(
        ["bash", "-c", functions + render_script(steps, ".")], cwd=tmp_path, capture_output=True
    )
    assert done.stdout == b"# step: system packages\nset\ncopied\nfailed: system packages\n"


def test_a_new_field_changes_a_recipes_key_only_where_it_is_set():
    @dataclass(frozen=True)
    class LaterStep(InstallStep):
        locked: bool = False

    @dataclass(frozen=True)
    class LaterRecipe(Recipe):
        conda: dict = field(default_factory=dict)

    key = Recipe(steps=(InstallStep("packages", ("six",)),)).key
    step = LaterStep("packages", ("six",))
    assert LaterRecipe(steps=(step,)).key == key
    assert LaterRecipe(steps=(step,), conda={"mkl": "2024"}).key != key
    assert LaterRecipe(steps=(replace(step, locked=True),)).key != key


def test_a_recipes_key_follows_the_content_of_files_and_not_their_place():
    def key(source="a", digest="one"):
        steps = (InstallStep("packages", ("six==1.16.0",)),)
        return Recipe(steps=steps, files=(File("repro.py", Path(source), digest),)).key

    assert key() == key(source="b") != key(digest="two")
