import json
import subprocess
import sys

import pytest

from tests.deploy.shipped import require_docker
from tests.harness import ROOT


@pytest.mark.timeout(900)
def test_a_short_run_does_no_damage(tmp_path):
    require_docker()
    # A busy machine recovers slowly, so only `make chaos` holds the bus to 15 s.
    options = "--faults 12 --events 2000 --rate 60 --longest-fault 3 --recovery-limit 120 --json"
    options += " --backlog 9000"
    command = [sys.executable, "-m", "chaos", *options.split(), "--folder", tmp_path]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True)
    verdict = json.loads(done.stdout)
    assert verdict["passed"]
    assert verdict["events"] >= 2000
    assert verdict["faults"] == 12
    assert verdict["stalls"] > verdict["silent_stalls"] == 0
