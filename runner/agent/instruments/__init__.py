"""The instruments of `diagnose`. They run inside a cell's environment, from a zip on PYTHONPATH."""

# Variables of the run.
INSTRUMENT = "REPROMATRIX_INSTRUMENT"  # the method of `Launch` to call
ORDER = "REPROMATRIX_ORDER"  # JSON: `seconds` for each instrument and `on_gpu`; later `name` and `folder`
SCRIPT, WINDOWS_SCRIPT = "REPROMATRIX_BASH", "REPROMATRIX_POWERSHELL"  # the reproducer's command

# Written to the working folder. A line of JSON on the run, then each process's name and records.
RESULT = "repromatrix-instrument.jsonl"
