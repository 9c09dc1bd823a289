"""A small driver for any back end."""

import contextlib
import hashlib
import json
import secrets
from dataclasses import replace
from pathlib import Path
from threading import Event

from runner.backends import open_backend
from runner.backends.base import Job
from runner.execute.capture import Capture
from runner.execute.wrapper import Returned, measured, wrapped
from runner.index.sources import site_sources
from runner.model import File, Recipe


class Target:
    def __init__(self, host, backend, remains):
        self.backend = backend
        self.remains = remains  # what the engine or cluster itself still holds
        self.info = backend.discover()
        assert self.info.usable, self.info.problems
        self.run_id = secrets.token_hex(4)
        image = host.site.images["debian12"] if self.info.containers else None
        subject = self.file("subject.py", Path(__file__).with_name("subject.py"))
        self.recipe = Recipe(base_image=image, os=image and "debian12", files=(subject,))

    @staticmethod
    def file(name, source, executable=False):
        return File(name, source, hashlib.sha256(source.read_bytes()).hexdigest(), executable)

    def build(self, cancel=None, **changes):
        recipe = replace(self.recipe, **changes)
        return recipe, self.backend.build(recipe, lambda _: None, cancel or Event())

    def run(self, script, built=None, cancel=None, **settings):
        """Returns the completion and the output."""
        job = Job(self.run_id, f"rm-{secrets.token_hex(6)}", *(built or self.build()), script, **settings)
        output = bytearray()
        return self.backend.run(job, output.extend, cancel or Event()), bytes(output)

    def watch(self, script, wanted, **settings):
        """Runs the script in the wrapper. Returns the completion, the log, the numbers and the files."""
        job = Job(self.run_id, f"rm-{secrets.token_hex(6)}", *self.build(), script, **settings)
        capture = Capture()
        with contextlib.closing(Returned(wanted, capture.write)) as returned:
            completion = self.backend.run(wrapped(job, self.info.platform, wanted), returned.write, Event())
        return completion, capture.finish().text, measured(capture.facts, wanted), returned.files()

    def report(self, script, built=None, **settings):
        """What the subject reported, in a run that must pass."""
        completion, output = self.run(script, built, **settings)
        assert completion.exit_code == 0, output
        return json.loads(output.partition(b"report ")[2].splitlines()[0])


@contextlib.contextmanager
def open_target(host, remains=list, sources=None):
    with contextlib.closing(open_backend(host, sources or site_sources(host.site))) as backend:
        yield Target(host, backend, remains)
