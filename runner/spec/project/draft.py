"""What the files read so far ask for."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from runner.axes.requirements import requirement_name
from runner.axes.values import parse_url
from runner.catalog.torch import COMPANIONS
from runner.model import Conda, Project
from runner.spec.files import Collector

_DEFAULT_INDEXES = ("pypi.org", "pypi.python.org")


@dataclass
class Draft:
    collector: Collector
    matrix_file: Path | None = None  # no part of a project, so that editing it changes no environment
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    extras: dict[str, set[str]] = field(default_factory=dict)  # of each local folder or wheel
    editable: set[str] = field(default_factory=set)
    index_url: str | None = None
    extra_index_urls: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    conda: Conda | None = None
    requires_python: list[str] = field(default_factory=list)
    apt: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    dependencies: list[str] = field(default_factory=list)  # of the local projects
    own_names: set[str] = field(default_factory=set)
    is_listed: bool = True  # no local project's dependencies show only in its build
    notes: list[str] = field(default_factory=list)

    def add_index(self, text: str, *, replaces: bool = False) -> None:
        """Naming the default index means the site's own copy of it."""
        url = parse_url(text, ("https", "http"))
        if urlsplit(url).hostname in _DEFAULT_INDEXES:
            return
        if replaces:
            self.index_url = url
        else:
            self.extra_index_urls.append(url)

    def project(self) -> Project | None:
        paths = {
            name: ("." if name == "." else f"./{name}") + (f"[{','.join(sorted(extras))}]" if extras else "")
            for name, extras in self.extras.items()
        }
        # Planning must know of torch in any case, and of the extras that an axis's version is to keep.
        needed = (
            text
            for text in self.dependencies
            if (name := requirement_name(text)) not in self.own_names
            and (self.is_listed or name in ("torch", *COMPANIONS) or "[" in text)
        )
        project = Project(
            tuple(dict.fromkeys([*needed, *self.requirements])),
            tuple(dict.fromkeys(self.constraints)),
            tuple(paths[name] for name in paths if name not in self.editable),
            self.index_url,
            tuple(dict.fromkeys(self.extra_index_urls)),
            tuple(dict.fromkeys(self.options)),
            tuple(paths[name] for name in paths if name in self.editable),
            self.is_listed,
        )
        return None if project == Project() else project
