from textwrap import dedent

import pytest

from runner.errors import InputError
from runner.spec.hosts import load_fleet
from runner.spec.matrix import load_matrix
from runner.spec.observations.reader import load_observations


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file in the current folder, so that messages name it without a path."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return path.relative_to(tmp_path)

    return write


@pytest.fixture
def matrix(save):
    return lambda text, **options: load_matrix(save("bug.yaml", text), **options)


@pytest.fixture
def fleet(save):
    return lambda text: load_fleet(save("hosts.yaml", text))


@pytest.fixture
def rows(save):
    return lambda name, text, **options: load_observations([save(name, text)], **options)


@pytest.fixture
def complaint():
    def message(reader, *arguments, **options):
        with pytest.raises(InputError) as raised:
            reader(*arguments, **options)
        assert "\n" not in str(raised.value)
        return str(raised.value)

    return message
