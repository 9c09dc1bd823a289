"""Build steps as a shell script, for a container that starts from the base image."""

import shlex
from collections.abc import Iterable, Mapping

from runner.build.steps import Action, Copy, ImageSetting, Run, SetFolder, SetVariables, Step

STEP_HEADING = "# step: "  # printed before each command's output


def render_script(steps: Iterable[Step], context_folder: str) -> str:
    """The caller defines the shell functions `build_step COMMAND` and `failed STEP_NAME`."""
    return "".join(
        f"{_command(action, step.name, context_folder)} || failed {shlex.quote(step.name)}\n"
        for step in steps
        for action in step.actions
    )


def exports(variables: Mapping[str, str | None]) -> str:
    """Shell lines that set the variables, and unset those that are None."""
    return "".join(
        f"unset {shlex.quote(name)}\n" if value is None else f"export {shlex.quote(f'{name}={value}')}\n"
        for name, value in variables.items()
    )


def _command(action: Action, step_name: str, context_folder: str) -> str:
    match action:
        case Run(lines):
            return (
                f"echo {shlex.quote(STEP_HEADING + step_name)} && build_step {shlex.quote(' '.join(lines))}"
            )
        case Copy(folder, target):
            return f"mkdir -p {target} && cp -a {context_folder}/{folder}. {target}"
        case SetVariables(assignments):
            return f"export {assignments}"
        case SetFolder(path):
            return f"mkdir -p {path} && cd {path}"
        case ImageSetting():
            return "true"
