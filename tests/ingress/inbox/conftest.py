import pytest

from dingbus import Bus
from tests.deploy.shipped import ShippedRedis
from tests.harness import User
from tests.ingress.helpers import Ingress

# Each token's secret is its name.
TOKENS = {
    "con": 'as = "con"\nrecipients = ["ada", "picky", "full"]',
    "free": 'as = "free"\nsources = "app:*"',
    "released": "",
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A server that has only the client's rights, and the admin's bus."""
    folder = tmp_path_factory.mktemp("inbox")
    with (
        ShippedRedis() as server,
        Bus(server.url_of("admin")) as bus,
        User(folder, DINGBUS_URL=server.url_of("client"), DINGBUS_LOG_FORMAT="") as user,
    ):
        for name in ("con", "free", "ada", "secret-bob", "picky", "full"):
            bus.add_recipient(name, host="here")
        tables = (f'[tokens.{n}]\nsecret_env = "{n.upper()}"\n{t}\n' for n, t in TOKENS.items())
        ingress = Ingress(user, "".join(tables), env={name.upper(): name for name in TOKENS})
        ingress.bus = bus
        yield ingress
        assert "Traceback" not in ingress.log
        assert "Exception" not in ingress.log
        assert server.connect("admin").acl_log() == []


@pytest.fixture
def api(shared):
    yield shared
    for name in ("con", "free", "ada", "secret-bob"):
        shared.bus.add_recipient(name, inbound="accept", alert_after="1h")
        for each in shared.bus.ls(name):
            (shared.bus.withdraw if each.state == "held" else shared.bus.archive)(each.id)
