import signal

import fakeredis
import pytest

from dingbus import Bus
from tests.harness import RedisServer, User

# A shell's background job ignores Ctrl-C, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _scratch_environment(tmp_path, monkeypatch):
    """No test may reach the bus of whoever runs it."""
    for name in ("DINGBUS_URL", "DINGBUS_CLIENT_URL", "DINGBUS_AS", "DINGBUS_LOG_FORMAT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DINGBUS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DINGBUS_HOST", "here")


@pytest.fixture
def server():
    with RedisServer() as running:
        yield running


@pytest.fixture
def user(tmp_path, server):
    """Someone at a shell in `tmp_path`, whose DINGBUS_URL is the test's own server."""
    with User(tmp_path, DINGBUS_URL=server.url) as someone:
        yield someone


@pytest.fixture
def newcomer(tmp_path):
    """Someone at a shell in `tmp_path`, with no Redis configured."""
    with User(tmp_path) as someone:
        yield someone


@pytest.fixture
def bus(server):
    with Bus(server.url) as opened:
        yield opened


@pytest.fixture(params=["redis", "fakeredis"])
def any_bus(request):
    """For the store's suite, which runs on both."""
    if request.param == "redis":
        return request.getfixturevalue("bus")
    return Bus(fakeredis.FakeRedis(server=fakeredis.FakeServer()))
