import pytest

from harness.release import Release, is_in_history
from tests.harness import require


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    require(is_in_history(), "The git history of the release")
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def old(release, tmp_path, server):
    """The release, on the test's server and in the same home as `user`."""
    with release.user(tmp_path, DINGBUS_URL=server.url) as someone:
        yield someone
