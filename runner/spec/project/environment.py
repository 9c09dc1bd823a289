"""A conda environment file."""

import re

from runner.axes.conda import parse_channel, parse_spec, split_spec
from runner.axes.syntax import parse_variable_name
from runner.files import MIB, read_text
from runner.model import Conda
from runner.spec.project.draft import Draft
from runner.spec.project.requirements import read_lines
from runner.spec.yaml_tree import parse_document


def read_environment(draft: Draft, entry: str) -> str:
    """Adds the file, and spells it as the working folder has it."""
    entry = entry.strip().replace("\\", "/")
    root = parse_document(read_text(draft.collector.find(entry), 4 * MIB), entry)
    keys = root.value if isinstance(root.value, dict) else {}
    listed = {name.lower(): node for name, (_, node) in keys.items() if not node.is_null}
    if "dependencies" not in listed:
        raise root.error("this lists no dependencies; `conda env export` writes a file that does")
    specs = []
    for item in listed["dependencies"].items():
        if isinstance(item.value, dict) and item.value.keys() == {"pip"}:
            lines = item.value["pip"][1].items()
            read_lines(draft, ((line.line, line.text("pip").strip()) for line in lines), entry)
        else:
            specs.append(item.parse("dependencies", parse_spec))
    named = listed["channels"].items() if "channels" in listed else []
    channels = tuple(each.parse("channels", parse_channel) for each in named if each.value != "nodefaults")
    draft.conda = Conda(tuple(specs), channels or Conda.channels)
    for name, version in map(split_spec, specs):
        if name == "python" and re.fullmatch(r"([<>]=?[\d.]+,? *)+", version):
            draft.requires_python.append(version)
    for key, value in listed["variables"].entries("variables", "{A: 1}") if "variables" in listed else ():
        draft.env[key.parse("variables", parse_variable_name)] = value.text("variables")
    return draft.collector.add(entry)
