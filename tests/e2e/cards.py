"""A stand-in for nvidia-smi: the one part of a GPU host that cannot exist in CI."""

import json
import os
import sys
import uuid

_PROGRAM = """#!{python}
import json, sys
state = json.load(open({state!r}))
if state["error"]:
    sys.exit(state["error"])
option, _, fields = sys.argv[1].partition("=")
if option == "--query-compute-apps":
    for gpu, pid, name, _ in state["busy"]:
        print(gpu, pid, name, sep=", ")
elif option == "--query":
    for _, pid, name, kind in state["busy"]:
        print(f"        Process ID      : {{pid}}\\n            Type        : {{kind}}")
elif "compute_cap" in fields and state["cards"][0]["driver_version"] < "510":
    print('Field "compute_cap" is not a valid field to query.')
    sys.exit(2)
else:
    for card in state["cards"]:
        print(", ".join(card[field] for field in fields.split(",")))
"""


class Cards:
    def __init__(self, folder):
        folder.mkdir()
        self.path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        self._file = folder / "state.json"
        self._state = {"cards": [], "busy": [], "error": None}
        program = folder / "nvidia-smi"
        program.write_text(_PROGRAM.format(python=sys.executable, state=str(self._file)))
        program.chmod(0o755)

    def add(self, name, capability, driver="535.104.05"):
        card = {
            "index": str(len(self._state["cards"])),
            "uuid": f"GPU-{uuid.uuid4()}",
            "name": name,
            "compute_cap": capability,
            "driver_version": driver,
            "memory.total": "24576 MiB",
            "memory.used": "100",
        }
        self.set(cards=[*self._state["cards"], card])
        return card["uuid"]

    def set(self, **state):
        self._state |= state
        draft = self._file.with_suffix(".new")
        draft.write_text(json.dumps(self._state))
        draft.replace(self._file)
