"""The matrix that a `.py` or `.sh` reproducer stands for."""

import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from runner.agent.orders import calls_an_installer
from runner.errors import InputError
from runner.files import MIB, parse_toml, read_text
from runner.spec.yaml_tree import Node

SUFFIXES = (".py", ".sh")

_LARGEST = 16 * MIB
# As PEP 723 has it, but for spaces at the end of a line.
_BLOCK = re.compile(r"(?m)^# /// script[ \t]*\n((?:#(?:[ \t].*)?\n)*)# ///[ \t]*$")
_IMPORT = re.compile(r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+\.?(\w+)|import[ \t]+([\w., \t]+))")


def reproducer_matrix(path: Path, installed: Collection[str]) -> tuple[Node, Path]:
    """The matrix without axes, and the folder where its paths start. No file hides an `installed` package."""
    folder = path.parent if path.is_absolute() or ".." in path.parts else Path()
    if path.is_symlink():
        path = path.resolve()
        folder = path.parent
    name, text = path.relative_to(folder).as_posix(), read_text(path, _LARGEST)
    argument = shlex.quote(f"./{name}" if name.startswith("-") else name)
    keys: dict[str, Any] = {"run": f"python {argument}", "files": _files(path, folder, installed)}
    if path.suffix.lower() == ".sh":
        if b"\r\n" in path.read_bytes():
            raise InputError("has Windows line ends, which bash cannot run; save it with LF", path)
        # What `run` says decides whether a cell gets pip, and an environment of its own.
        uses = "pip install" if calls_an_installer(text) else "pip" if re.search(r"\bpip3?\b", text) else None
        keys["run"] = {"linux": (f"# It calls {uses}.\n" if uses else "") + f"bash {argument}"}
    else:
        keys |= _metadata(text, path)
        if _holds_only_tests(path, text):
            keys |= {"run": f"python -m pytest {argument}", "packages": [*keys.get("packages", ()), "pytest"]}
    return _node(keys, str(path)), folder


def _holds_only_tests(path: Path, text: str) -> bool:
    """Run by `python`, such a file would pass everywhere."""
    tests = re.findall(r"(?m)^[ \t]*(?:async )?def (test\w*)\(", text)
    is_for_pytest = re.match(r"test_|.*_test$", path.stem) or re.search(r"(?m)^(import|from) pytest\b", text)
    is_called = any(len(re.findall(rf"\b{name}\b", text)) > tests.count(name) for name in tests)
    return bool(tests and is_for_pytest) and not is_called and not re.search(r"__main__|\.main\(", text)


def _metadata(text: str, path: Path) -> dict[str, Any]:
    """The keys that a PEP 723 block gives."""
    starts = [text.count("\n", 0, each.start()) + 1 for each in re.finditer(r"(?m)^# /// script\b", text)]
    if not starts:
        return {}
    if len(starts) > 1:
        raise InputError("a second `# /// script` block starts here; keep one", path, starts[1])
    if not (block := _BLOCK.search(text)):
        raise InputError(
            "this block has no end; start each line with #, and end with `# ///`", path, starts[0]
        )
    table = parse_toml("\n" * starts[0] + re.sub(r"(?m)^#[ \t]?", "", block[1]), path)
    keys = {"packages": table.get("dependencies"), "requires_python": table.get("requires-python")}
    return {key: value for key, value in keys.items() if value}


def _files(script: Path, folder: Path, installed: Collection[str]) -> list[str]:
    """The script, and the files near it that it imports or names, and that those do in turn."""
    found, root = [script], folder.resolve()
    for path in found:
        if path.suffix.lower() not in SUFFIXES or not path.is_file() or path.stat().st_size > _LARGEST:
            continue
        text = path.read_bytes().decode(errors="replace")
        imports = " ".join(map(" ".join, _IMPORT.findall(text)))
        modules = {each for each in re.findall(r"\w+", imports) if canonicalize_name(each) not in installed}
        names = {*re.findall(r"(?<![\w.-])\w[\w./-]{0,200}\.\w{1,12}\b", text)}
        near = [place / name for name in names for place in (script.parent, folder) if "/." not in name]
        near += [script.parent / f"{module}.py" for module in modules]
        packages = [
            script.parent / each for each in modules if (script.parent / each / "__init__.py").exists()
        ]
        for each in sorted({*filter(os.path.isfile, near), *packages} - {*found}):
            if each.resolve().is_relative_to(root):
                found.append(each)
    return [path.relative_to(folder).as_posix() for path in found]


def _node(value: Any, source: str) -> Node:
    if isinstance(value, dict):
        return Node({key: (Node(key, source), _node(item, source)) for key, item in value.items()}, source)
    return Node([_node(item, source) for item in value] if isinstance(value, list) else str(value), source)
