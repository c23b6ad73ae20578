import pytest

from dingbus import Bus
from tests.harness import RedisServer
from tests.store.backup import checks, sample


@pytest.fixture(scope="session")
def _sample_export():
    with RedisServer(appendfsync="no") as server, Bus(server.url) as bus:
        sample.fill(bus)
        return checks.as_file(checks.exported(bus))


@pytest.fixture
def export_file(_sample_export, tmp_path):
    """An export of the sample bus."""
    (path := tmp_path / "bus.jsonl").write_bytes(_sample_export)
    return path


@pytest.fixture
def other_server():
    with RedisServer() as running:
        yield running


@pytest.fixture
def other_bus(other_server):
    with Bus(other_server.url) as opened:
        yield opened
