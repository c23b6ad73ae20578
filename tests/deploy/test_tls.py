import pytest

from dingbus import Bus
from tests.deploy.shipped import PASSWORDS, ShippedRedis
from tests.harness import free_port, json_lines


@pytest.fixture(scope="module")
def port(certificates):
    port = free_port()
    with ShippedRedis(
        *("--bind", "127.0.0.1", "--tls-port", port, "--tls-auth-clients", "no"),
        *("--tls-cert-file", certificates / "redis.crt"),
        *("--tls-key-file", certificates / "redis.key"),
    ):
        yield port


def test_a_native_worker_and_a_producer_join_over_tls(newcomer, port, certificates, tmp_path):
    admin, client = (
        f"rediss://{user}:{password}@localhost:{port}?ssl_ca_certs={certificates}/redis.crt"
        for user, password in PASSWORDS.items()
    )
    with Bus(admin) as bus:
        bus.add_recipient("ann", exec="cat >> dings")
    newcomer.start_worker(env={"DINGBUS_URL": admin})
    receipt = newcomer(
        *("emit", "ann", "--source", "s", "--event-id", 1, "--wait", "60s", "--json"),
        env={"DINGBUS_URL": client},
    ).json
    assert receipt["delivery"] == "delivered"
    assert [each["id"] for each in json_lines(tmp_path / "dings")] == [receipt["message_id"]]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("localhost:{port}", "self-signed"),
        ("127.0.0.1:{port}?ssl_ca_certs={folder}/redis.crt", "mismatch"),
        ("localhost:{port}?ssl_ca_certs={folder}/absent.crt", "No such file"),
    ],
)
def test_a_server_that_cannot_be_verified_is_not_used(newcomer, port, certificates, address, cause):
    address = address.format(port=port, folder=certificates)
    url = f"rediss://client:{PASSWORDS['client']}@{address}"
    refused = newcomer("ls", "postmaster", env={"DINGBUS_URL": url}, status=75)
    assert cause in refused.err
    assert PASSWORDS["client"] not in refused.err
