"""The instruments of `diagnose`. They run inside a cell's environment, from a zip on PYTHONPATH."""

ORDER = "REPROMATRIX_INSTRUMENT"  # a variable with JSON: `name`, `seconds`, `on_gpu`, and later `folder`
SCRIPT = "REPROMATRIX_INSTRUMENTED"  # a variable with the script to run
# Written to the working folder. A line of JSON on the run, then each process's name and records.
RESULT = "repromatrix-instrument.jsonl"
