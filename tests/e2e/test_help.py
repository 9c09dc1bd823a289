import re

from runner.cli import cli


def test_help_fits_one_screen_and_names_every_command(project):
    text = project.call("--help").stdout
    lines = text.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) < 80
    assert set(cli.list_commands(None)) <= set(re.findall(r"\w+", text))
