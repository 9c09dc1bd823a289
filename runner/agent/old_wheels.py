"""Install the old wheels that uv rejects for a requirement such as `pytz (>=2011k)`, as pip did until 24.1.

Such a wheel is installed alone and its installed metadata is mended. uv then resolves around it.
The file stands alone and runs on Python 3.6 and later, on a host or in a container.
"""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Callable, Dict, Iterable, List, Tuple

Run = Callable[[List[str], Dict[str, str]], Tuple[int, str]]

_MOST_MENDED = 10
# Where an older release would do, uv takes that, and tells of it only in this log.
_LOG = "uv_resolver::resolver=warn"
_REJECTED = re.compile(
    r"`([\w.-]+)==(\S+)` has invalid metadata|Metadata for `(\S+)` \(v(\S+)\) could not be"
)
_FIELD = re.compile(
    rb"(?m)^(Requires-Python:|Requires-Dist: *[\w.-]+(?: *\[[^\]\n]*\])?)([ (]*[<>=!~][^;\r\n]*)"
)
_CLAUSE = re.compile(rb"([<>=!~]+) *([^\s,()<>=!~]+)")
_VERSION = re.compile(
    rb"(?i)v?\d+(\.\d+)*(\.\*|([-_.]?(a|b|c|rc|alpha|beta|pre|post|dev)[-_.]?\d*)*(\+[\w.]+)?)"
)


def install(argv: List[str], variables: Dict[str, str], folders: Iterable[Path], run: Run) -> Tuple[int, str]:
    """Run `uv pip install ... -- REQUIREMENTS` into these folders. Returns its exit code and output."""
    variables = {**variables, "RUST_LOG": ",".join(filter(None, [_LOG, variables.get("RUST_LOG")]))}
    end = argv.index("--") if "--" in argv else len(argv)
    options, requirements = argv[:end], argv[end:]
    mended: List[Tuple[str, str]] = []
    while True:
        code, output = run(argv, variables)
        if code and mended and "Failed to parse `METADATA`" in output:  # it has another flaw
            return run(
                [*options, *(f"--reinstall-package={name}" for name, _ in mended), *requirements], variables
            )
        found = _REJECTED.search(output)
        if found is None or len(mended) == _MOST_MENDED:
            return code, output
        name, version = filter(None, found.groups())
        if (name, version) in mended:
            return code, output
        mended.append((name, version))
        alone = [*(option for option in options if option != "--no-deps"), "--no-deps"]
        failure = run([*alone, "--", f"{name}=={version}"], variables)
        if failure[0]:
            return failure if code else (code, output)
        for path in (path for folder in folders for path in folder.glob("*.dist-info/METADATA")):
            if re.sub(r"[_.]+", "-", path.parent.name.partition("-")[0]).lower() == name:
                _mend(path)


def _mend(path: Path) -> None:
    """Drop each bound that is no version. pip took those to lie below every release."""

    def valid_part(field: "re.Match[bytes]") -> bytes:
        clauses = [sign + bound for sign, bound in _CLAUSE.findall(field[2]) if _VERSION.fullmatch(bound)]
        return field[1] + b" " + b",".join(clauses)

    text = _FIELD.sub(valid_part, path.read_bytes())
    path.unlink()  # it may be a link to uv's cache
    path.write_bytes(text)


def _run_aloud(argv: List[str], variables: Dict[str, str]) -> Tuple[int, str]:
    output = bytearray()
    with subprocess.Popen(argv, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in process.stdout or ():
            output += line
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
    code = process.returncode
    return 128 - code if code < 0 else code, output.decode(errors="replace")


if __name__ == "__main__":
    site_packages = {Path(sysconfig.get_path(name)) for name in ("purelib", "platlib")}
    sys.exit(install(sys.argv[1:], dict(os.environ), site_packages, _run_aloud)[0])
