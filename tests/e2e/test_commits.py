"""The `commit` axis through the command line, on real repositories with real builds."""

import json
import subprocess
from pathlib import Path

import pytest

from benchmarks.histories import Repository
from runner.api import load
from runner.app.commits import between_releases
from runner.errors import InputError
from runner.plan.commits import expand_commits
from tests.e2e.project import outcomes

# Like make, it goes by the times of files, and overlooks headers. It needs nothing from an index.
BACKEND = """
import os, pathlib, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    assert not os.path.exists("broken"), "this commit is broken"
    files = {"lib.py": pathlib.Path("lib.py").read_text()}
    for source in pathlib.Path().glob("**/*.in"):
        made = pathlib.Path(f"{source.stem}.o")
        if not made.exists() or made.stat().st_mtime_ns < source.stat().st_mtime_ns:
            print("compiling", source.name)
            made.write_text("".join(map(pathlib.Path.read_text, [*pathlib.Path().glob("*.h"), source])))
        files[f"{source.stem}.py"] = made.read_text()
    files["lib-1.dist-info/METADATA"] = "Metadata-Version: 2.1\\nName: lib\\nVersion: 1\\n"
    files["lib-1.dist-info/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files["lib-1.dist-info/RECORD"] = "".join(f"{name},,\\n" for name in [*files, "lib-1.dist-info/RECORD"])
    with zipfile.ZipFile(f"{folder}/lib-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "lib-1-py3-none-any.whl"
"""
PACKAGE = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BACKEND,
    "lib.py": "ok = True\n",
}
BUG = {"lib.py": "ok = False\n"}
RUN = "python -c 'import lib; assert lib.ok'"
builds = pytest.mark.index  # every environment gets pip


def history(folder, *changes, first=()):
    repository = Repository(folder / "lib")
    for each in ({**PACKAGE, **dict(first)}, *changes):
        repository.commit(each)
    repository.write().git("tag", "v1.0", repository.shas[0])
    return repository


def bisect(project, *arguments):
    shown = project.call("bisect", "bug.yaml", "--steady", "--out", project.out, *arguments).stdout
    return json.loads((project.out / "results.json").read_text()), shown


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


@builds
def test_a_commit_inside_a_merge_is_named_and_the_users_clone_is_untouched(anywhere):
    repository = history(anywhere.folder, {"broken": ""}, {"broken": None})
    culprit = repository.commit(BUG, parents=(0,))
    repository.commit(parents=(2, repository.commit()))
    repository.write().git("reset", "--quiet", "--hard")
    repository.git("remote", "add", "origin", "git@example.com:team/lib.git")
    (repository.path / "lib.py").write_text("not committed")
    before, sha = snapshot(repository.path), repository.shas[culprit]
    anywhere.matrix(RUN, {"commit": "v1.0..main"}, repo="lib")
    results, shown = bisect(anywhere)
    boundary = results["boundary"]
    assert (boundary["good"], boundary["bad"], boundary["commit"]["sha"]) == (repository.shas[0], sha, sha)
    assert (boundary["commit"]["subject"], boundary["commit"]["author"]) == ("Change 3", "Ada Byron")
    assert f"https://example.com/team/lib/commit/{sha}" in shown and str(anywhere.folder) not in shown
    assert snapshot(repository.path) == before

    made = len(anywhere.attempts())
    assert bisect(anywhere, "--resume")[0]["boundary"] == boundary
    assert len(anywhere.attempts()) == made


@builds
def test_the_tree_is_kept_and_clean_builds_catch_what_it_hides(anywhere):
    first = {"value.h": "ok = True\n", "compiled.in": ""}
    history(anywhere.folder, {}, {"value.h": "ok = False\n"}, {}, first=first)
    anywhere.matrix("python -c 'import compiled; assert compiled.ok'", {"commit": "v1.0..main"}, repo="lib")
    results, shown = bisect(anywhere, "--jobs", "1")
    assert results["boundary"]["commit"]["subject"] == "Change 2"
    assert "no incremental build counts" in shown
    assert "flaky" not in outcomes(results).values()


@builds
@pytest.mark.parametrize(
    ("keys", "direction"), [({"compare": "output"}, "changed"), ({"metric": r"is (\S+)"}, "fell")]
)
def test_outputs_and_numbers_are_followed_into_a_merge(project, keys, direction):
    repository = history(project.folder, {})
    repository.commit(BUG, parents=(0,))
    repository.commit(parents=(1, repository.commit()))
    repository.write()
    project.matrix(
        "python -c 'import lib; print(\"is\", 1 + lib.ok)'", {"commit": "v1.0..main"}, repo="lib", **keys
    )
    results, shown = bisect(project)
    assert (results["boundary"]["direction"], results["boundary"]["commit"]["subject"]) == (
        direction,
        "Change 2",
    )
    assert "Change 2" in shown.partition("\n")[0]


@builds
def test_kept_paths_and_submodules_are_in_the_checkout(project):
    inner = Repository(project.folder / "inner")
    inner.commit({"part.in": "ok = True\n"})
    inner.commit({"part.in": "ok = False\n"})
    repository = history(project.folder, first={".gitmodules": '[submodule "s"]\npath = s\nurl = ../inner\n'})
    repository.git("read-tree", "main")
    for number, sha in enumerate(inner.write().shas):
        repository.git("update-index", "--add", "--cacheinfo", f"160000,{sha},s")
        if number:
            blob = repository.git("hash-object", "-w", "--stdin", text="import part\nassert part.ok\n")
            repository.git("update-index", "--add", "--cacheinfo", f"100644,{blob},tests/new.py")
        repository.git(
            "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "--quiet", "-m", "Bump"
        )
    repo = {"path": "lib", "keep": {"tests": "main"}}
    project.matrix("python lib/tests/new.py", {"commit": ["main~1", "main"]}, repo=repo)
    assert outcomes(project.run("--steady")) == {"main~1": "pass", "main": "fail"}


@builds
def test_an_install_of_another_commit_is_no_evidence(project):
    history(project.folder, BUG)
    install = "cp -r . ../other\necho 'ok = 1' > ../other/lib.py\nuv build --wheel -o ../w ../other\n"
    repo = {"path": "lib", "install": f"{install}uv pip install --no-index -f ../w lib"}
    project.matrix(RUN, {"commit": ["main"]}, repo=repo)
    (cell,) = project.run(status=3)["cells"]
    assert cell["outcome"] == "error"
    assert "the installed lib.py is not that commit's" in cell["reason"]


@builds
def test_wheels_take_the_place_of_builds(project, index):
    repository = Repository(project.folder / "lib")
    for version in "123":
        repository.commit({"lib.py": f"version = {version!r}\n"})
    for version, sha in zip("123", repository.write().shas, strict=True):
        index.publish("lib", version)
        index.wheels[f"lib-0+{sha}-py3-none-any.whl"] = index.wheels[f"lib-{version}-py3-none-any.whl"]
    wheels = index.url.replace("simple", "files/lib-0+{commit}-py3-none-any.whl")
    run = "python -c 'import lib; assert lib.version < \"3\"'"
    project.matrix(run, {"commit": "main~2..main"}, repo={"path": "lib", "wheels": wheels})
    assert bisect(project)[0]["boundary"]["commit"]["subject"] == "Change 2"


@builds
def test_a_run_is_not_resumed_once_its_branch_has_moved(project):
    repository = history(project.folder)
    project.matrix(RUN, {"commit": ["main"]}, repo="lib")
    project.run()
    repository.commit(BUG)
    repository.write()
    refusal = project.call("run", "bug.yaml", "--out", project.out, "--resume", status=2).stderr
    assert f"main at {repository.shas[0][:8]}" in refusal


def opened(folder, repo, commit="main", **options):
    folder.mkdir(exist_ok=True)
    (folder / "bug.yaml").write_text(json.dumps({"run": "true", "repo": repo, "axes": {"commit": commit}}))
    return expand_commits(load(folder / "bug.yaml", **options), None)


@pytest.mark.parametrize("way", ["path", "link", "worktree", "shared"])
def test_a_matrix_reaches_a_repository_outside_its_folder_only_with_consent(tmp_path, way):
    repository, folder = history(tmp_path), tmp_path / "theirs"
    folder.mkdir()
    if way == "link":
        (folder / "near").symlink_to(repository.path)
    elif way == "worktree":
        repository.git("worktree", "add", "--quiet", "--detach", str(folder / "near"), "main")
    elif way == "shared":
        repository.git("clone", "--quiet", "--shared", ".", str(folder / "near"))
    place = "../lib" if way == "path" else "near"
    with pytest.raises(InputError, match="outside the matrix file's folder"):
        opened(folder, place, "HEAD")
    assert opened(folder, place, "HEAD", files_root=tmp_path).repo.commits == {"HEAD": repository.shas[0]}


def test_an_address_is_fetched_without_the_users_logins(tmp_path, index, monkeypatch):
    used = tmp_path / "used"
    (tmp_path / ".gitconfig").write_text(f'[credential]\nhelper = "!touch {used}; true"\n')
    monkeypatch.setenv("HOME", str(tmp_path))
    index.login = "a:b"
    subprocess.run(["git", "ls-remote", index.url], env={"HOME": tmp_path, "GIT_TERMINAL_PROMPT": "0"})
    used.unlink()  # so git by itself would have asked
    with pytest.raises(InputError, match="No login is used"):
        opened(tmp_path, index.url)
    assert not used.exists()


@pytest.mark.parametrize(
    ("repo", "commit", "message"),
    [
        ("lib", "1.0", 'did you mean "v1.0"'),
        ("lib", "main..v1.0", "runs backwards"),
        ("lib", "--all", "is not a commit"),
        (".", "main", "not the top folder of a git repository"),
        ("git@example.com:a/b.git", "main", "gets no login"),
        ({"path": "lib", "keep": {"tests": "main"}}, "main", 'main has no "tests"'),
        ({"path": "lib", "wheels": "https://example.com/whl"}, "main", "needs {commit}"),
    ],
)
def test_mistakes_are_named(tmp_path, repo, commit, message):
    history(tmp_path, BUG)
    with pytest.raises(InputError) as error:
        opened(tmp_path, repo, commit)
    assert message in str(error.value)


@pytest.mark.parametrize("style", ["2.{}.0", "v2.{}", "lib-2.{}.0", "rel_2_{}_0", "lib/v2.{}.0"])
def test_two_releases_become_the_commits_between_their_tags(tmp_path, style):
    repository = history(tmp_path, {}, {}, {}, {})
    for minor, number in ((1, 1), (2, 3)):
        repository.git("tag", style.format(minor), repository.shas[number])
        repository.git("tag", f"another-2.{minor}.0", repository.shas[4])
    (tmp_path / "repro.py").write_text("import lib")
    matrix = load(tmp_path / "repro.py", "lib=2.1.0,2.2.0", "six=1.16.0")
    found = between_releases(matrix, Path(repository.path), "lib", "2.1.0", "2.2.0")
    assert found.axes == {"pip.six": ("1.16.0",), "commit": tuple(repository.shas[1:4])}
