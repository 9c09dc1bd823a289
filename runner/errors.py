"""Every error the product raises on purpose. A failing cell is a result, never an exception."""


class RepromatrixError(Exception):
    """An expected problem: the command line prints it on one line and exits with `exit_code`."""

    exit_code = 2


class InputError(RepromatrixError):
    """A mistake in a file or an argument. The message says what is wrong and what would be right."""

    def __init__(self, message: str, source: object = None, line: int | None = None) -> None:
        place = ":".join(str(part) for part in (source, line) if part is not None)
        super().__init__(f"{place}: {message}" if place else message)
        self.source = source
        self.line = line


class HostFault(RepromatrixError):
    """The host, or the way to it, failed. That says nothing about the bug: try elsewhere."""

    exit_code = 3


class Displaced(HostFault):
    """The job was taken away (preemption, eviction, node failure) or paused. The host itself is fine."""


class BuildFailed(RepromatrixError):
    """An environment could not be made. `output` is the end of the build log, which tells why."""

    def __init__(self, step: str, output: str) -> None:
        super().__init__(f"{step} failed")
        self.step = step
        self.output = output


class Unsupported(RepromatrixError):
    """What the cell asks for does not exist, such as its base image or its Python."""


class NoHost(RepromatrixError):
    """This host turns out never to be able to take the cell, such as a job no node can hold."""


class Cancelled(Exception):
    """Raised by work that saw its cancellation event, once it has cleaned up."""
