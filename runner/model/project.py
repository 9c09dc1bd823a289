"""What a project's own files ask for: requirements files, locks, local packages and conda environments."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    """What pip is to install. Paths are those of the working folder."""

    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    local: tuple[str, ...] = ()  # folders and wheels, with their extras: "./lib[test]"
    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # as both pip and uv take them: "--pre", "--no-binary=lxml"
    editable: tuple[str, ...] = ()  # as `local`
    is_listed: bool = True  # `requirements` has all that the local ones need


@dataclass(frozen=True)
class Conda:
    """A conda environment."""

    specs: tuple[str, ...] = ()
    channels: tuple[str, ...] = ("conda-forge",)
    cuda: str | None = None  # what the solver is told of the driver, since a build sees no GPU

    @property
    def arguments(self) -> list[str]:
        """For `create` of micromamba, mamba or conda."""
        return ["--override-channels", *(f"--channel={channel}" for channel in self.channels), *self.specs]
