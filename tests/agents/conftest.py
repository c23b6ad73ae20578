import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.agents.model import MockModel
from tests.agents.programs import Tmux
from tests.harness import require


@pytest.fixture(autouse=True)
def scratch(monkeypatch):
    """A home in place of the real one, with a path short enough for sockets."""
    folder = Path(tempfile.mkdtemp(prefix="agent-", dir="/tmp")).resolve()
    for name in [
        name for name in os.environ if name.startswith(("CLAUDE", "CODEX", "PI_", "TMUX"))
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("TMUX_TMPDIR", str(folder))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def tmux(scratch):
    require(shutil.which("tmux"), "tmux")
    with Tmux(scratch) as own:
        yield own


@pytest.fixture
def model():
    with MockModel() as running:
        yield running
