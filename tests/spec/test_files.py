import os
import shutil
import subprocess
from pathlib import Path

import pytest

from runner.spec import files
from runner.spec.matrix import load_matrix


@pytest.fixture
def named(save):
    for name in ("a.py", "b[1].txt", ".hidden.py", "src/c.py", "src/deep/d.py", "src/__pycache__/c.pyc"):
        save(f"bug/{name}", "")
    save("secret/key", "")

    def load(entries, **options):
        return load_matrix(
            save("bug/m.yaml", f"run: x\naxes: {{python: 3.11}}\nfiles: {entries}"), **options
        ).files

    return load


@pytest.mark.parametrize(
    ("entries", "names"),
    [
        ("[./a.py, 'b[1].txt', a.py]", ["a.py", "b[1].txt"]),
        ("src/", ["src/c.py", "src/deep/d.py"]),
        (r"src\c.py", ["src/c.py"]),
        ("'*.py'", ["a.py"]),
        ("'**/*.py'", ["a.py", "src/c.py", "src/deep/d.py"]),
    ],
)
def test_files_folders_and_patterns(named, entries, names):
    assert list(named(entries)) == names


def test_a_folder_leaves_out_environments_and_stored_runs(named, save):
    for name in ("src/env/pyvenv.cfg", "src/results/bug/1/results.json", "src/.git/HEAD"):
        save(f"bug/{name}", "")
    assert list(named("src")) == ["src/c.py", "src/deep/d.py"]


@pytest.mark.parametrize(
    "entry", ["../secret/key", "../secret/*", "../missing", "link", "src", "'s*/out/k*'", "/"]
)
def test_nothing_outside_the_folder(named, complaint, tmp_path, entry):
    Path("bug/link").symlink_to(tmp_path / "secret/key")
    Path("bug/src/out").symlink_to(tmp_path / "secret")
    message = complaint(named, entry)
    assert message.startswith("bug/m.yaml:3: ")
    assert "--files-root" in message


def test_files_root_widens_the_folder_but_not_the_working_folder(named, tmp_path):
    assert named("../secret/key", files_root=Path()) == {"secret/key": tmp_path / "secret/key"}


def test_links_inside_the_folder_are_followed_but_not_in_circles(named, tmp_path):
    Path("bug/src/same.py").symlink_to("../a.py")
    Path("bug/src/deep/up").symlink_to("..")
    found = named("src")
    assert list(found) == ["src/c.py", "src/deep/d.py", "src/same.py"]
    assert found["src/same.py"] == tmp_path / "bug/a.py"


def test_mistakes(named, complaint, save, monkeypatch):
    assert 'did you mean "a.py"' in complaint(named, "aa.py")
    assert "found no" in complaint(named, "'*.cu'")
    os.mkfifo("bug/pipe")
    assert "leave it out" in complaint(named, "pipe")
    save("bug/odd/x\nRUN id", "")
    assert "control character" in complaint(named, "odd")
    save("a.py", "")
    assert "both be copied" in complaint(named, "[a.py, ../a.py]", files_root=Path())
    monkeypatch.setattr(files, "MAX_FILES", 2)
    assert "limit of 2 files" in complaint(named, "src")


def git(*words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.run(["git", *identity, *words], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("folder", ["lib", "lib.git"])
def test_a_repository_still_works_when_only_its_files_are_copied(matrix, save, folder):
    save("lib/a.py", "first")
    for words in (["init"], ["add", "."], ["commit", "-m", "one"], ["tag", "v1"], ["gc"]):
        git("-C", "lib", *words)
    git("clone", "--bare", "lib", "lib.git")
    git("-C", folder, "config", "remote.origin.url", "https://me:hunter2@example.org/lib")

    copied = matrix(f"run: x\nsetup: git status\nfiles: {folder}\naxes: {{arg.REF: v1}}").files
    for name, source in copied.items():
        shutil.copyfile(source, save(f"work/{name}", ""))

    assert git("-C", f"work/{folder}", "show", "v1:a.py") == "first"
    assert not any(b"hunter2" in source.read_bytes() for source in copied.values())
