import pytest

from tests.agents.conftest import model, scratch, tmux  # noqa: F401
from tests.manual.reader import Reader


@pytest.fixture
def reader(tmp_path):
    with Reader(tmp_path) as someone:
        yield someone
