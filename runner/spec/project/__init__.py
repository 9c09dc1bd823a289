"""The keys `requirements`, `project` and `conda`: a project's own files, read into what they ask for."""

from functools import partial

from runner.spec.project.draft import Draft
from runner.spec.project.environment import read_environment
from runner.spec.project.folder import add_project
from runner.spec.project.requirements import read_requirements
from runner.spec.yaml_tree import Fields

__all__ = ["Draft", "read_project"]


def read_project(draft: Draft, fields: Fields) -> dict[str, list[str] | str]:
    """Adds what the keys name to the draft, and spells their paths as the working folder has them."""
    paths: dict[str, list[str] | str] = {}
    if "conda" in fields:
        paths["conda"] = draft.collector.read(fields["conda"], "conda", partial(read_environment, draft))
    for key, reader in (("requirements", read_requirements), ("project", add_project)):
        paths[key] = [
            draft.collector.read(item, key, partial(reader, draft)) for item in fields.items_of(key)
        ]
    return paths
