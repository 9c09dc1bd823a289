"""What a person without repromatrix types to get one environment, and to run the reproducer in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Instructions:
    run: str  # the script, as the matrix has it
    variables: Mapping[str, str] = field(default_factory=dict)  # for the run, less those of the axes
    first: tuple[str, ...] = ()  # commands that make the environment. Without any, it is a virtual one
    installs: tuple[str, ...] = ()  # calls of pip
    named: tuple[str, ...] = ()  # the packages that those name
    then: tuple[str, ...] = ()  # the commands that follow them
    image: str | None = None  # only where pip cannot give what the cell had
    apt: tuple[str, ...] = ()
    has_python: bool = False  # the image's or the host's own is used, with its packages
    needs: tuple[str, ...] = ()  # what else the reader must bring: "2 GiB of memory"
    is_windows: bool = False
