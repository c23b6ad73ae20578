"""Someone who types the manual's examples."""

from tests.harness import User, until
from tests.test_docs import examples


def find(page, words):
    """The one shell example on a page that has these words."""
    [script] = [each for each in examples(f"docs/{page}.md", "sh") if words in each]
    return script


def fill_in(script, values):
    """Put local values in place of the made-up ones, each of which must be there."""
    for made_up, value in values.items():
        assert made_up in script
        script = script.replace(made_up, str(value))
    return script


def await_text(path):
    return until(lambda: path.exists() and path.read_text())


def await_output(process, text):
    until(lambda: text in process.log.read_text() or process.poll() is not None)
    assert process.poll() is None, process.log.read_text()


class Reader(User):
    """Has a private Redis, and a pip that can only confirm what is installed."""

    def __init__(self, folder):
        super().__init__(folder, PIP_NO_INDEX="1", no_proxy="127.0.0.1")
        self._programs = folder / "bin"
        self._programs.mkdir()
        self.env["PATH"] = f"{self._programs}:{self.env['PATH']}"

    def types(self, script, **options):
        return self("-ec", script, program="sh", **options)

    def leaves_running(self, script):
        return self.start("-ec", script, program="sh")

    def stand_in(self, program, script):
        path = self._programs / program
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
