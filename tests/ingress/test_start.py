"""When `serve` starts, when it refuses to, and how it stops."""

import socket

import pytest

from dingbus.store.backend.store import Store
from dingbus.store.stats import heartbeats
from tests.harness import until
from tests.ingress.helpers import Ingress

ROUTE = '[routes.ci]\nto = "ops"\n'


@pytest.fixture(autouse=True)
def _ops(bus):
    bus.add_recipient("ops")


@pytest.mark.parametrize(
    ("declarations", "arguments", "code", "named"),
    [
        (ROUTE + 'secret_env = "NO_SUCH"', [], "secret_unset", "NO_SUCH"),
        ('[tokens.ci]\nsecret_env = "BLANK"', [], "secret_unset", "tokens.ci"),
        (ROUTE + 'kind = "standard"\nsecret_env = "WORDS"', [], "invalid_secret", "WORDS"),
        ('[routes.ci]\nto = "opss"', [], "unknown_recipient", "Did you mean ops"),
        (ROUTE, ["--bind", "0.0.0.0"], "route_unprotected", "open = true"),
        ("[recipients.ops]", [], "nothing_to_serve", "routes"),
    ],
)
def test_it_refuses_to_start(user, declarations, arguments, code, named):
    (user.folder / "dingbus.toml").write_text(declarations)
    env = {"BLANK": " ", "WORDS": "not base64!"}
    refusal = user("serve", "--port", 0, "--json", *arguments, env=env, status=2).json
    assert refusal["error"] == code
    assert named in refusal["message"]


def test_a_port_that_is_taken_is_named(user):
    (user.folder / "dingbus.toml").write_text(ROUTE)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in user("serve", "--port", port, status=2).err


def test_it_listens_on_loopback_shows_itself_and_stops_cleanly(user, server):
    ingress = Ingress(user, ROUTE)
    assert "url=http://127.0.0.1:" in ingress.log
    assert ingress.post("/v1/events").status == 404
    [role] = until(lambda: heartbeats.everyone(Store.open(server.url)))
    assert (role.role, role.details["url"], role.details["spooled"]) == ("ingress", ingress.url, 0)

    ingress.process.terminate()
    assert ingress.process.wait() == 0
    assert "Traceback" not in ingress.log
