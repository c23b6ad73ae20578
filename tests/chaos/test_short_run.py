import json
import subprocess
import sys

import pytest

from tests.deploy.shipped import require_docker
from tests.harness import ROOT


def run(folder, options):
    """A busy machine recovers slowly, so only `make chaos` holds the bus to 15 s."""
    require_docker()
    options += " --rate 60 --longest-fault 3 --recovery-limit 120 --json"
    command = [sys.executable, "-m", "chaos", *options.split(), "--folder", folder]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True)
    verdict = json.loads(done.stdout)
    assert verdict["passed"]
    return verdict


@pytest.mark.timeout(900)
def test_a_short_run_does_no_damage(tmp_path):
    verdict = run(tmp_path, "--faults 12 --events 2000 --backlog 9000")
    assert verdict["events"] >= 2000
    assert verdict["faults"] == 12
    assert verdict["stalls"] > verdict["silent_stalls"] == 0


@pytest.mark.timeout(900)
def test_two_failovers_do_no_damage(tmp_path):
    verdict = run(tmp_path, "--failovers 2 --events 500 --backlog 500 --silence-limit 120")
    assert verdict["failovers"] == 2
    assert verdict["silences"]["kill primary"]["longest"] > 1
