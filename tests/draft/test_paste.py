import re

import pytest

from runner.draft.paste import read_pastes
from runner.errors import InputError
from tests.draft.pastes import NEW, OLD, changed, in_an_issue

FACTS = {
    OLD: {"gpu": "Quadro P5000", "driver": "446.14", "os": "windows", "python": "3.7", "torch": "1.6.0",
          "cuda": "10.2", "toolkit": "10.0"},
    NEW: {"gpu": "NVIDIA A100-SXM4-80GB", "driver": "535.104.05", "os": "ubuntu22.04", "python": "3.10.12",
          "torch": "2.5.1+cu121", "cuda": "12.1", "toolkit": "11.5", "env.CUDA_MODULE_LOADING": "LAZY"},
}  # fmt: skip
WAYS = {
    "as printed": lambda text: text,
    "in an issue": in_an_issue,
    "quoted": lambda text: re.sub(r"(?m)^", "> ", text),
    "on one line": lambda text: " ".join(text.split()),
    "aligned": lambda text: re.sub(r"(?m)^([^:\n]*version):", r"\1      :", text),
    "from a web page": lambda text: text.replace(" ", "\u00a0").replace("\n", "\r\n\r\n").replace("[", "\\["),
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "paste").write_bytes(text.encode(encoding))
        return read_pastes(tmp_path / "paste")

    return read


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("text", FACTS, ids=["old", "new"])
def test_collect_env(read, text, way):
    (paste,) = read(WAYS[way](text))
    assert paste.facts == FACTS[text]
    assert {"numpy", "torchvision"} <= paste.packages.versions.keys()
    assert not {"x", "mkl", "cudatoolkit"} & paste.packages.versions.keys()
    assert not paste.packages.complete


def test_placeholders_are_unknown_and_a_cpu_build_has_no_gpu(read):
    replacements = {"PyTorch: 10.2": "PyTorch: None", "446.14": "No CUDA", "available: Yes": "available: No"}
    (paste,) = read(changed(OLD, replacements))
    assert (paste.facts["cuda"], paste.facts["gpu"], paste.facts.get("driver")) == ("cpu", "none", None)


@pytest.mark.parametrize(
    ("text", "os"),
    [
        ("Debian GNU/Linux 12 (bookworm) (x86_64)", "debian12"),
        ("Rocky Linux 9.3 (Blue Onyx) (x86_64)", "rockylinux9"),
        ("CentOS Linux release 7.9.2009 (Core)", "centos7"),
        ("Arch Linux (x86_64)", "linux"),
        ("Microsoft Windows 11 Home (10.0.22631 64-bit)", "windows"),
        ("macOS 14.5 (arm64)", "macos"),
    ],
)
def test_systems(read, text, os):
    assert read(changed(OLD, {"Microsoft Windows 10 Pro": text}))[0].facts["os"] == os


@pytest.mark.parametrize(
    "text",
    [
        "$ pip freeze\nFlask==2.2.2\ntyping_extensions==4.8.0\n",
        "Package           Version\n----------------- -------\n"
        "Flask             2.2.2\ntyping_extensions 4.8.0\n",
        "# Name  Version  Build  Channel\n_mutex  0.1  main\nflask  2.2.2  pypi_0  pypi\nzlib  1.2  h5e_0\n"
        "typing_extensions  4.8.0  py311h06_0\n",
    ],
    ids=["pip freeze", "pip list", "conda list"],
)
def test_package_lists(read, text):
    (paste,) = read(text, "utf-16")  # as PowerShell redirects
    assert paste.packages.versions == {"flask": "2.2.2", "typing-extensions": "4.8.0"}
    assert paste.packages.complete


def test_a_freeze_with_torch_urls_and_local_packages(read):
    (paste,) = read(
        "torch==2.1.0\nnvidia-cuda-runtime-cu12==12.1.105\na @ git+https://example.org/a@1f\n"
        "b @ file:///build/b/work\n-e git+ssh://example.org/c#egg=c\n"
    )
    assert paste.facts == {"torch": "2.1.0", "cuda": "12.1"}
    assert paste.packages.versions["a"] == "git+https://example.org/a@1f"
    assert paste.packages.local == ["b", "c"]


def test_a_garbled_version_is_unknown(read):
    assert "python" not in read(changed(NEW, {"3.10.12": "3.1012"}))[0].facts


def test_two_outputs_in_one_file(read):
    assert [paste.facts for paste in read(f"Works:\n{OLD}\nFails:\n{NEW}\nAgain:\n{NEW}")] == list(
        FACTS.values()
    )


@pytest.mark.parametrize(
    "text",
    [
        "- `flask` version: 2.2.2\n- Typing_extensions version (optional?): 4.8.0 (True)",
        "flask       : 2.2.2\nLOCALE : en_US.UTF-8\ntyping_extensions: 4.8.0\ngcc: 11.4.0",
        "* **Flask**: v2.2.2\n* 🐍 typing-extensions 4.8.0",
        "### Flask version\n\n2.2.2\n\n### typing-extensions version\n\n4.8.0\n\nLog:\nloss: 0.25",
        "| name | version |\n|-|-|\n| flask | 2.2.2 |\n| typing_extensions | 4.8.0 |",
        "flask  2.2.2  pyhd8ed1ab_0\nzlib  1.2.13  h5eee18b_0\ntyping_extensions 4.8.0 pypi_0",
        "dependencies:\n  - zlib=1.2=h5e_0\n- flask=2.2.2=py311_0\n- pip:\n  - typing-extensions==4.8.0",
        '[[package]]\nname = "flask"\nversion = "2.2.2"\n[[package]]\nname = "typing-extensions"\n'
        'version = "4.8.0"\n[[package]]\nname = "mine"\nversion = "0.1.0"\nsource = { editable = "." }',
        "Name: Flask\nVersion: 2.2.2\n---\nName: typing_extensions\nVersion: 4.8.0",
        "flask: 2.2.2\nlr = 0.001\nHOST=10.0.0.1\ntyping_extensions: 4.8.0",
        "Firmware version: 1.2.3\n\nflask==2.2.2\ntyping_extensions==4.8.0",
        "Successfully installed Flask-2.2.2 typing-extensions-4.8.0",
    ],
)
def test_any_report_of_names_and_versions(read, text):
    assert read(text)[0].packages.versions == {"flask": "2.2.2", "typing-extensions": "4.8.0"}


def test_the_machine_from_other_tools(read):
    (paste,) = read(
        "- Platform: Linux-5.15.0-aarch64-with-glibc2.35\n- PyTorch version (GPU?): 2.6.0+cu124 (True)\n"
        "python : 3.11.9.final.0\n| NVIDIA-SMI 550.54.14  Driver Version: 550.54.14  CUDA Version: 12.6 |\n"
        "|   0  NVIDIA GH200 480GB    On  | 00000000:01:00.0 Off |"
    )
    assert paste.facts == {
        "gpu": "NVIDIA GH200 480GB", "driver": "550.54.14", "os": "linux", "python": "3.11.9",
        "torch": "2.6.0+cu124", "cuda": "12.4",
    }  # fmt: skip
    assert "aarch64" in paste.machine
    assert not paste.unread


def test_a_build_for_another_vendor_is_no_cpu_build(read):
    (paste,) = read(
        changed(NEW, {"version: 2.5.1+cu121": "version: 2.8.0+xpu", "PyTorch: 12.1": "PyTorch: None"})
    )
    assert (paste.build, paste.facts.get("cuda")) == ("Intel XPU", None)


def test_what_is_not_understood_is_listed_and_two_versions_are_not_guessed(read):
    assert read("It was fine on 1.26.4, I think.\nnumpy: 2.0.2")[0].unread == (
        "It was fine on 1.26.4, I think.",
    )
    with pytest.raises(InputError, match=r"several versions of numpy \(1.26.4, 2.0.2\)"):
        read("Works:\nnumpy: 1.26.4\nFails:\nnumpy: 2.0.2")


def test_text_without_versions(read):
    with pytest.raises(InputError, match="found no versions"):
        read("It crashes when x==1.")
