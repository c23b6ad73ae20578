"""The benchmarks still run, and their tables have a place in the manual. No figure is judged."""

import subprocess
import sys

import pytest

from benchmarks import page
from benchmarks.__main__ import TOPICS
from harness.release import is_in_history
from tests.harness import ROOT, require


def bench(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


# These lean most on the product's insides, and need none of the peers.
@pytest.mark.parametrize("topic", ["startup", "scripts", "migration"])
def test_a_topic_runs_with_tiny_sizes(topic):
    require(topic != "migration" or is_in_history(), "The git history of the release")
    done = bench(topic, "--quick")
    assert done.returncode == 0, done.stderr
    assert "| met |" in done.stdout or "| **missed** |" in done.stdout


@pytest.mark.parametrize("topic", TOPICS)
def test_new_figures_replace_those_of_their_topic_alone(topic):
    before = page.path_of(topic).read_text()
    after = page.with_figures(before, topic, "new \\1\n")
    head, tail = after.split(f"<!-- {topic} -->\nnew \\1\n<!-- /{topic} -->")
    assert before.startswith(head) and before.endswith(tail)
    assert after.count("<!--") == before.count("<!--")


def test_tiny_sizes_are_never_published():
    done = bench("emit", "--quick", "--write")
    assert done.returncode == 2
    assert "leave out --write" in done.stderr
