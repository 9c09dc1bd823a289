"""The first code that a remote Python runs: keep the agent's zip in the work folder, and start it.

It is sent as text, and must get as far as its version check on any Python 3.
"""

import base64
import os
import sys
from pathlib import Path


def start(name: str, archive: str, workdir: str, role: str) -> None:
    if sys.version_info < (3, 7):  # noqa: UP036
        sys.exit("Python " + sys.version.split()[0] + " is too old")
    root = Path.home() / Path(os.path.expandvars(workdir)).expanduser()
    target = root / "agents" / name
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix("." + os.urandom(4).hex())
        partial.write_bytes(base64.b64decode(archive))
        partial.replace(target)
    # In place of the home folder, whose files could hide modules of the standard library.
    sys.path[:] = [str(target), *filter(None, sys.path)]
    __import__("agent.main").main.serve_role(role, str(root))
