"""The harness as the tests use it: `harness/`, and what only a test needs."""

import os
import subprocess

import pytest

from harness import *  # noqa: F403
from harness import ROOT

SAMPLES = ROOT.parent / "shared" / "samples"


def require(found, what):
    """Skip where `what` is missing, but fail in CI, where it must be there."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")
    return found


def self_signed(folder, names):
    """As in docs/deploy.md: a certificate, which the other hosts are told to trust."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 "
        f"-subj /CN=dingbus -addext subjectAltName={names} -keyout redis.key -out redis.crt"
    )
    folder.mkdir(exist_ok=True)
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    # The container's user must read them.
    folder.chmod(0o755)
    (folder / "redis.key").chmod(0o644)
    return folder
