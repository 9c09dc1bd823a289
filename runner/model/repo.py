"""A git repository whose commits are an axis, and one commit of it as part of an environment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

COMMIT = "commit"  # the axis, and the build step


@dataclass(frozen=True)
class Repo:
    name: str  # of the checkout in the working folder
    path: Path | None = None  # with `url`: the copy in the cache, once it has been fetched
    url: str | None = None
    roots: tuple[Path, ...] | None = ()  # the local folders that git may read; None: any
    install: str | None = None
    install_on_windows: str | None = None
    wheels: str | None = None
    clean: bool = False  # no build starts from what an earlier one left
    keep: Mapping[str, str] = field(default_factory=dict)  # path → ref; a SHA once `commits` is filled
    commits: Mapping[str, str] = field(default_factory=dict)  # each value of the axis → its SHA
    package: str | None = None  # the name that the project is installed under
    ca_bundle: Path | None = None


@dataclass(frozen=True)
class Checkout:
    """The last step of a recipe: one commit's files in the working folder, and how to install them."""

    name: str
    sha: str
    install: str
    package: str
    repo: Repo = field(metadata={"keyed": False})
    keep: Mapping[str, str] = field(default_factory=dict)
    clean: bool = False  # else the back end may build it in the tree that it kept from another commit
    keeps_pip: bool = True  # else only the install needs it


@dataclass(frozen=True)
class Commit:
    sha: str
    subject: str
    author: str
    date: str  # the author's, ISO 8601
    url: str | None = None
    notes: tuple[str, ...] = ()  # sentences on its place in the history
