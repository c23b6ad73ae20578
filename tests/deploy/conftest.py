import subprocess

import pytest

from tests.deploy.shipped import ShippedRedis
from tests.harness import User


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
    """As in docs/deploy.md: a self-signed certificate, which the other hosts are told to trust."""
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 "
        "-subj /CN=dingbus -addext subjectAltName=DNS:localhost,DNS:redis "
        "-keyout redis.key -out redis.crt"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    # The container's user must read them.
    folder.chmod(0o755)
    (folder / "redis.key").chmod(0o644)
    return folder
