"""The agent's errors. They cross a link by name and arguments, and the back end translates them."""

from __future__ import annotations


class AgentError(Exception):
    """The host failed."""


class StepFailed(AgentError):
    """A build step failed. The arguments are the step's name and the end of its output."""


class NeverStarted(AgentError):
    """The shell or the container failed before the script began. What it printed tells why."""


class Unavailable(AgentError):
    """What the recipe asks for does not exist."""


class Refused(AgentError):
    """This host cannot do what the job asks for."""


class Stopped(AgentError):
    """The work was cancelled, and has cleaned up."""


class Stale(AgentError):
    """The environment is no longer as it was built. The job has not started."""


class Disturbed(AgentError):
    """The environment changed while the job ran, so its result means nothing."""


def by_name(name: str) -> type[AgentError]:
    return next((error for error in AgentError.__subclasses__() if error.__name__ == name), AgentError)
