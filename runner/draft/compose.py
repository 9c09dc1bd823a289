"""A commented matrix, from no paste, one or two."""

from collections.abc import Sequence
from pathlib import Path

from runner.draft.common import NEXT_STEPS
from runner.draft.from_one import from_one
from runner.draft.from_two import from_two
from runner.draft.paste import read_pastes
from runner.draft.writer import Axis, Draft, write_draft
from runner.errors import InputError
from runner.model import Site


def draft_matrix(paths: Sequence[Path], site: Site, vary: Sequence[str] = ()) -> str:
    """The draft as YAML. Of two environments the first works; `vary` picks the packages for one."""
    pastes = [paste for path in paths for paste in read_pastes(path)]
    if len(pastes) > 2:
        raise InputError(
            f"found {len(pastes)} environments; give the failing one, after at most one that works"
        )
    if vary and len(pastes) != 1:
        raise InputError("it needs exactly one pasted environment, whose packages it picks from", "--vary")
    if not pastes:
        return write_draft(_from_nothing())
    if len(pastes) == 1:
        return write_draft(from_one(pastes[0], site, vary))
    compared = from_two(*pastes)
    if any(len(axis.values) > 1 for axis in compared.axes):
        return write_draft(compared)
    draft = from_one(pastes[1], site, vary)
    draft.introduction.insert(0, "The two environments differ in nothing that an axis can set.")
    draft.remarks = list(dict.fromkeys([*compared.remarks, *draft.remarks]))
    return write_draft(draft)


def _from_nothing() -> Draft:
    return Draft(
        introduction=[
            "A draft: put your reproducer under `run`, and what you suspect under `axes`.",
            NEXT_STEPS,
        ],
        axes=[Axis("python", ["3.11", "3.12"])],
        ideas=[
            Axis("pip.numpy", ["1.26.4", "latest"], "any package; A..B is every release in between"),
            Axis("date", ["2024-06-01", "2024-07-01"], "unpinned packages as they were on that day"),
            Axis("torch", ["2.4.1", "2.5.1", "nightly"], "or a nightly's day, such as 2024-11-30"),
            Axis("cuda", ["11.8", "12.4"]),
            Axis("gpu", ["A100", "RTX 4090"], "or any, for whichever GPU a host has"),
            Axis("os", ["ubuntu22.04", "rockylinux9"]),
            Axis("extra", ["none", "tensorrt"], "installed last"),
            Axis("env.CUDA_LAUNCH_BLOCKING", ["unset", "1"], "any variable"),
        ],
    )
