import sys
import zipfile

import pytest

from runner.model import Host, Sources
from tests.contract.target import open_target


@pytest.fixture(autouse=True)
def _no_python_downloads(monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """A folder of small packages: base 1.0 and 2.0, and tool 1.0, which needs base and has a command."""
    folder = tmp_path_factory.mktemp("wheels")
    for version in ("1.0", "2.0"):
        _write_wheel(folder, "base", version, f"VERSION = '{version}'\n")
    source = "import base\ndef main():\n    print('tool on base', base.VERSION)\n"
    _write_wheel(
        folder, "tool", "1.0", source, "Requires-Dist: base\n", "[console_scripts]\ntool = tool:main\n"
    )
    return folder


@pytest.fixture
def sources(wheels, tmp_path):
    (tmp_path / "index").mkdir()
    return Sources(index_url=(tmp_path / "index").as_uri(), find_links=(str(wheels),))


@pytest.fixture
def open_here(cache, sources):
    """Opens this machine as an invocation would, with `wheels` as its only index."""
    return lambda python=sys.executable: open_target(
        Host("here", "native", "local", python=python), sources=sources
    )


@pytest.fixture
def here(open_here):
    with open_here() as target:
        yield target


def _write_wheel(folder, name, version, source, headers="", entry_points=""):
    record = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": source,
        f"{name}/large.bin": "V" * (1 << 20),
        f"{record}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{headers}",
        f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{record}/entry_points.txt": entry_points,
    }
    files[f"{record}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{record}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
