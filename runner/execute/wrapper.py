"""The script around a reproducer, which reports on it in the same way on every back end.

All that it has to tell follows the reproducer's output: first `repromatrix-fact KIND TEXT` lines, which
`Capture` takes out of the log, then the files to bring back, which `Returned` keeps from `Capture`.
"""

import base64
import binascii
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from runner.agent.orders import calls_an_installer
from runner.backends.base import Job, Write
from runner.backends.probe import probe_source
from runner.files import MIB
from runner.model import Platform

LARGEST_FILE = 16 * MIB
STANDARD_OUTPUT = ""  # in place of a file's name

_MARK = "repromatrix-returned-files"
_HEADER = re.compile(rb"^file (\d+) +(-?\d+)\r?$", re.MULTILINE)  # its position, and its size or -1

# Descriptor 3 is the log, and 4 the reproducer's standard output. The subshell has the reproducer as its only
# child, so what it has used is the reproducer's alone. The traps outlast the signal that ends a hang.
_BASH = """\
rm_script=$REPROMATRIX_SCRIPT rm_probe=$REPROMATRIX_PROBE rm_meter=$REPROMATRIX_METER
unset REPROMATRIX_SCRIPT REPROMATRIX_PROBE REPROMATRIX_METER
set +e
trap : ABRT
rm_notes=$(mktemp -d)
exec 3>&1 4>&1 2>/dev/null
{before}rm_taken=$(
  trap : ABRT
  TIMEFORMAT=%3R
  {{ time {{ {prefix}bash -eo pipefail -c "$rm_script" >&4 2>&3 3>&- 4>&-; }} 2>/dev/null; }} 2>&1
  echo $?
  {last}
)
set -- $rm_taken $? $?
exec 4>&-
{wait}echo
{afterwards}rm -rf "$rm_notes"
exit "$2"
"""
_METER = 'python -I -S -c "$rm_meter"'
_PRINT_ENVIRONMENT = 'echo "repromatrix-fact environment $(cd / && python -c "$rm_probe")"\n'
# The loader's own log names every library, dlopen's too, and survives a crash.
_TRACE_LIBRARIES = "LD_DEBUG=files LD_DEBUG_OUTPUT=$rm_notes/ld "
_PRINT_LIBRARIES = """\
cat "$rm_notes"/ld* | sed -n 's/.*calling init: /repromatrix-fact library /p' | sort -u |
  grep -E -e '/libcu(da|blas|dnn|fft|rand|solver|sparse|pti|file|tensor)[^/]*$' \\
    -e '/lib(nccl|nv(rtc|Jit|infer|shmem)|triton)[^/]*$'
cat "$rm_notes"/ld* | sed -n 's#.*calling init: \\(.*-packages\\)/.*#\\1#p' | sort -u |
while read -r rm_site; do
  printf 'repromatrix-fact wheel %s\\n' "$rm_site"/{nvidia_*,*triton-*}.dist-info
done
"""
_FOLLOW_GPUS = f'rm_sampler=$({_METER} gpu "$rm_notes/gpu" 3>&- 4>&-)\n'
_PRINT_MEASURED = {
    "time": 'echo "repromatrix-fact measured time $1"\n',
    "memory": '[ $# -lt 5 ] || echo "repromatrix-fact measured memory $3"\n',
    "gpu-memory": """kill "$rm_sampler"
echo "repromatrix-fact measured gpu-memory $(tail -n 1 "$rm_notes/gpu")"
""",
}
_COPY_OUTPUT = """exec 4> >(trap '' ABRT; tee "$rm_notes/output" >&3; : >"$rm_notes/copied")\n"""
# Not for ever: a process that the reproducer left behind holds the pipe open.
_AWAIT_COPY = 'for _ in {1..100}; do [ -e "$rm_notes/copied" ] || sleep 0.01; done\n'
_SEND_FILES = f"""\
printf 'repromatrix-fact place %s %s\\n' work "$PWD" work "$(pwd -P)" home "$HOME" tmp "${{TMPDIR:-/tmp}}" \\
  venv "$VIRTUAL_ENV" host "$HOSTNAME"
rm_send() {{
  rm_size=$([ -f "$2" ] && wc -c <"$2") || rm_size=-1
  echo "file $1 $rm_size"
  [ "$rm_size" -lt 0 ] || [ "$rm_size" -gt {LARGEST_FILE} ] || head -c "$rm_size" "$2" | base64
}}
printf '\\n%s\\n' {_MARK}
"""
# On one line with the script's first, so that line numbers stay true. What follows the script calls no
# command, since strict.ps1 would check its exit code.
_POWERSHELL = """\
$rmHere = $PWD.Path; $rmLines = [Collections.ArrayList]::new(); \
$rmClock = [Diagnostics.Stopwatch]::StartNew(); \
try {{ & {{ {script}
}}{copy} }} finally {{
$rmClock.Stop(); $rmOut = [Console]::Out; $rmOut.Write("`n")
{afterwards}}}
"""
_POWERSHELL_TIME = '$rmOut.Write("repromatrix-fact measured time $($rmClock.Elapsed.TotalSeconds)`n")\n'
_POWERSHELL_COPY = ' | Out-String -Stream | ForEach-Object { [void]$rmLines.Add("$_`n"); $_ }'
_POWERSHELL_PLACES = f"""\
foreach ($rmPlace in "work $rmHere", "home $env:USERPROFILE", "tmp $env:TEMP", "venv $env:VIRTUAL_ENV") {{
  $rmOut.Write("repromatrix-fact place $rmPlace`n")
}}
$rmOut.Write("`n{_MARK}`n")
"""
_POWERSHELL_SEND = """\
$rmSize = -1; {find}
$rmOut.Write("file {position} $rmSize`n")
if ($rmSize -ge 0 -and $rmSize -le {largest}) {{ $rmOut.Write([Convert]::ToBase64String({read}) + "`n") }}
"""


@dataclass(frozen=True)
class Wanted:
    """What to learn of a run, beyond its output and exit code."""

    libraries: bool = False  # the CUDA libraries that it loaded
    measure: Sequence[str] = ()
    files: Sequence[str] = ()  # POSIX paths in its working folder, or STANDARD_OUTPUT


def wrapped(job: Job, platform: Platform, wanted: Wanted) -> Job:
    """The job with the wrapper around its script, if there is anything to learn."""
    job = replace(job, returned_bytes=len(wanted.files) * LARGEST_FILE * 3 // 2)
    if platform == "windows":
        return replace(job, script=_powershell(job.script, wanted)) if wanted != Wanted() else job
    installs = calls_an_installer(job.script)
    if not installs and wanted == Wanted():
        return job
    measure = [name for name in wanted.measure if job.gpus or name != "gpu-memory"]
    copies = STANDARD_OUTPUT in wanted.files
    paths = (shlex.quote(f"./{name}") if name else '"$rm_notes/output"' for name in wanted.files)
    script = _BASH.format(
        before=_FOLLOW_GPUS * ("gpu-memory" in measure) + _COPY_OUTPUT * copies,
        prefix=_TRACE_LIBRARIES * wanted.libraries,
        last=f"exec {_METER} memory" if "memory" in measure else "",
        wait=_AWAIT_COPY * copies,
        afterwards="".join(
            [
                *(_PRINT_MEASURED[name] for name in measure),
                _PRINT_ENVIRONMENT * installs + _PRINT_LIBRARIES * wanted.libraries,
                _SEND_FILES * bool(wanted.files),
                *(f"rm_send {position} {path}\n" for position, path in enumerate(paths)),
            ]
        ),
    )
    sources = {
        "REPROMATRIX_SCRIPT": job.script,
        "REPROMATRIX_PROBE": probe_source("probe.py") if installs else "",
        "REPROMATRIX_METER": probe_source("meter.py") if measure else "",
    }
    return replace(job, script=script, variables={**job.variables, **sources})


def _powershell(script: str, wanted: Wanted) -> str:
    afterwards = _POWERSHELL_TIME * ("time" in wanted.measure) + _POWERSHELL_PLACES * bool(wanted.files)
    for position, name in enumerate(wanted.files):
        find, read = (
            "$rmData = [Text.Encoding]::UTF8.GetBytes(-join $rmLines); $rmSize = $rmData.Length",
            "$rmData",
        )
        if name:
            quoted = re.sub("['‘’‚‛]", r"\g<0>\g<0>", name)  # PowerShell takes each of these for a quote
            find = (
                f"$rmFile = [IO.FileInfo][IO.Path]::Combine($rmHere, '{quoted}'); "
                "if ($rmFile.Exists) { $rmSize = $rmFile.Length }"
            )
            read = "[IO.File]::ReadAllBytes($rmFile.FullName)"
        afterwards += _POWERSHELL_SEND.format(find=find, position=position, largest=LARGEST_FILE, read=read)
    copy = _POWERSHELL_COPY * (STANDARD_OUTPUT in wanted.files)
    return _POWERSHELL.format(script=script, copy=copy, afterwards=afterwards)


def measured(facts: Mapping[str, Sequence[str]], wanted: Wanted) -> dict[str, float]:
    """The numbers that the wrapper could take."""
    numbers = {}
    for name, _, text in (fact.partition(" ") for fact in facts.get("measured", ())):
        with suppress(ValueError):
            if name in wanted.measure and (number := float(text.replace(",", "."))) > 0:  # in any locale
                numbers[name] = round(number, 3)
    return numbers


class Returned:
    """Passes a run's output on, and keeps the files at its end."""

    def __init__(self, wanted: Wanted, write: Write) -> None:
        self._names, self._write = wanted.files, write
        self._held = bytearray()
        self._is_past_mark = False

    def write(self, data: bytes) -> None:
        if not self._names:
            self._write(data)
        elif self._is_past_mark:
            self._held += data[: max(2 * LARGEST_FILE * len(self._names) - len(self._held), 0)]
        else:
            output, mark, rest = (bytes(self._held) + data).partition(f"\n{_MARK}\n".encode())
            end = len(output) if mark else max(len(output) - len(_MARK) - 1, 0)  # the mark may come in pieces
            self._write(output[:end])
            self._held, self._is_past_mark = bytearray(output[end:] + rest), bool(mark)

    def close(self) -> None:
        if not self._is_past_mark:
            self._write(bytes(self._held))
            self._held.clear()

    def files(self) -> dict[str, bytes | str]:
        """Each file's content, or why there is none: words that follow its name."""
        _, *parts = _HEADER.split(self._held)
        sent = {int(at): (int(size), text) for at, size, text in zip(*[iter(parts)] * 3, strict=True)}
        return {name: _content(*sent.get(position, (1, b""))) for position, name in enumerate(self._names)}


def _content(size: int, encoded: bytes) -> bytes | str:
    if size < 0:
        return "was not written"
    if size > LARGEST_FILE:
        return f"is larger than the limit of {LARGEST_FILE // MIB} MiB"
    with suppress(binascii.Error):
        if len(content := base64.b64decode(encoded)) == size:
            return content
    return "did not come back whole"
