import contextlib

import pytest

from tests.e2e.cards import Cards
from tests.e2e.index import serving_index
from tests.e2e.project import Project


@pytest.fixture
def project(tmp_path):
    with contextlib.closing(Project(tmp_path)) as folder:
        yield folder


@pytest.fixture
def index():
    with serving_index() as server:
        yield server


@pytest.fixture
def cards(project):
    fake = Cards(project.folder / "driver")
    project.variables["PATH"] = fake.path
    return fake


@pytest.fixture(params=["native", pytest.param("docker", marks=pytest.mark.docker)])
def anywhere(request, project):
    """A project on each local back end. `site(...)` sets its site settings."""
    if request.param == "docker":
        engine = request.getfixturevalue("docker_engine")
        project.site = lambda **site: project.use(engine, **site)
    else:
        project.site = lambda **site: project.hosts({"here": {"native": "local"}}, **site)
    project.site()
    return project
