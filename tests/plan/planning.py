"""Planning a matrix that is given as text, on hosts that are given as facts."""

from functools import cache

from runner.axes.space import Space
from runner.index.client import Indexes
from runner.model import Gpu, HostInfo, Site, Sources
from runner.plan.planner import Planner
from runner.spec.matrix import load_matrix

CLOSED = "http://127.0.0.1:9"
DOCKER = HostInfo("docker", "docker", containers=True)
NATIVE = HostInfo("native", "native", containers=False, os="debian12", python="3.11.7")


def with_cards(*names, driver="580.65.06"):
    cards = tuple(Gpu(f"GPU-{number}", name, driver=driver) for number, name in enumerate(names))
    return HostInfo(f"{names} {driver}", "docker", containers=True, gpus=cards)


def indexes_at(site):
    return Indexes(Sources(index_url=site.index_url or CLOSED, torch_index_url=site.torch_index_url))


class Plan:
    def __init__(self, folder, text, site=None, **options):
        path = folder / "bug.yaml"
        path.write_text(text if "run:" in text else f"run: python repro.py\n{text}")
        self.matrix, self.site = load_matrix(path, **options), site or Site()
        self.planner = Planner(self.matrix, cache_by_address(), self.site, "run-1")

    def all(self, host=DOCKER):
        return [self.planner.place(cell, host, self.site) for cell in Space(self.matrix).cells()]

    def one(self, host=DOCKER):
        (placed,) = self.all(host)
        return placed

    def check(self):
        (cell,) = Space(self.matrix).cells()
        return self.planner.check(cell)


def cache_by_address():
    at = cache(lambda index, torch: indexes_at(Site(index_url=index, torch_index_url=torch)))
    return lambda site: at(site.index_url, site.torch_index_url)


def step(placement, name):
    return next(each for each in placement.recipe.steps if each.name == name)
