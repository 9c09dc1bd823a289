"""The agent's errors. A back end raises each again as the class of the same name in `runner.errors`."""

from __future__ import annotations


class AgentError(Exception):
    """The base of the others. By itself it means that the host failed, and becomes a `HostFault`."""


class BuildFailed(AgentError):
    """A build step failed. The arguments are the step's name and the end of its output."""


class NeverStarted(AgentError):
    """The shell or the container failed before the script began. What it printed tells why."""


class Unsupported(AgentError):
    """What the recipe asks for does not exist."""


class NoHost(AgentError):
    """This host cannot do what the job asks for."""


class Cancelled(AgentError):
    """The work was cancelled, and has cleaned up."""


class StaleEnvironment(AgentError):
    """The environment is no longer as it was built. The job has not started."""


class Displaced(AgentError):
    """The environment changed or the machine paused while the job ran, so its result means nothing."""
