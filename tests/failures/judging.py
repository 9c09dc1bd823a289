"""Run real programs, or take a log, and judge the result as the executor would."""

import os
import re
import subprocess
import sys
import textwrap

from runner.judge.run import judge
from runner.model import Completion, Output


def judged(text, code=1, *, expect=None, metric=None, value=None, on_gpu=False, **ending):
    first = next((line for line in text.splitlines() if re.search(expect, line)), None) if expect else None
    output = Output(text, first, value)
    return judge(Completion(code, **ending), output, expect=expect, metric=metric, on_gpu=on_gpu)


def ran(*command, cwd=None):
    variables = {"PYTHONFAULTHANDLER": "1", "PYTHONUNBUFFERED": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return done.stdout.decode(errors="replace"), done.returncode


def python(folder, source, **options):
    (folder / "repro.py").write_text(textwrap.dedent(source))
    return judged(*ran(sys.executable, "repro.py", cwd=folder), **options)


def under_pytest(folder, source, *arguments, **options):
    (folder / "test_it.py").write_text("import pytest\n" + textwrap.dedent(source))
    return judged(*ran(sys.executable, "-m", "pytest", *arguments, cwd=folder), **options)


def traceback(error, line=7, source="run()"):
    return f'Traceback (most recent call last):\n  File "/w/a.py", line {line}, in f\n    {source}\n{error}\n'
