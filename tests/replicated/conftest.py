import pytest

from dingbus import Bus
from tests.harness import ReplicatedRedis, User


@pytest.fixture
def servers():
    with ReplicatedRedis() as running:
        yield running


@pytest.fixture
def user(tmp_path, servers):
    with User(tmp_path, DINGBUS_URL=servers.url) as someone:
        yield someone


@pytest.fixture
def bus(servers):
    """As the client user, with a recipient `ann`."""
    with Bus(servers.url) as admin:
        admin.add_recipient("ann")
    with Bus(servers.url_of("client")) as opened:
        yield opened
