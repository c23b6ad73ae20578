import pytest

from tests.deploy.shipped import ShippedRedis
from tests.harness import User, self_signed


@pytest.fixture
def shipped():
    with ShippedRedis() as server:
        yield server


@pytest.fixture
def admin(tmp_path, shipped):
    with User(tmp_path, DINGBUS_URL=shipped.url_of("admin")) as someone:
        yield someone


@pytest.fixture
def client(tmp_path, shipped):
    with User(tmp_path, DINGBUS_URL=shipped.url_of("client")) as someone:
        yield someone


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"), "DNS:localhost,DNS:redis")
