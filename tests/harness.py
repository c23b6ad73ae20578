"""The harness as the tests use it: `harness/`, and what only a test needs."""

import os

import pytest

from harness import *  # noqa: F403
from harness import ROOT

SAMPLES = ROOT.parent / "shared" / "samples"


def require(found, what):
    """Skip where `what` is missing, but fail in CI, where it must be there."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")
    return found
