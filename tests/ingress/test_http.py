"""The statuses of the server, its limits, and the HTTP API."""

import json
import select
import socket
from contextlib import ExitStack, suppress

import psutil
import pytest

from dingbus.model import limits
from tests.harness import until
from tests.ingress import helpers
from tests.ingress.helpers import BEARER, OLD_SECRET, event_ids, stored

DECLARATIONS = """
[routes.Plain]
to = "ops"

[tokens.all]
secret_env = "HOOK_SECRET"

[tokens.ci]
secret_env = "OLD_HOOK_SECRET"
recipients = "Dev"
sources = "ci:*"
"""
CHUNKED = b"POST /plain HTTP/1.1\r\nHost: here\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module")
def ingress(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    with helpers.shared_ingress(folder, DECLARATIONS, ["ops", "dev"]) as running:
        yield running


def send_until_closed(connection, opening, piece, most, server):
    """The reply, whether the server closed within `most` pieces, and how far its memory grew."""
    reply, before = b"", server.memory_info().rss
    growth = 0
    try:
        connection.sendall(opening)
        for _ in range(most):
            if select.select([connection], [], [], 0.02 if reply else 0)[0]:
                if not (data := connection.recv(4096)):
                    return reply, True, growth
                reply += data
            connection.sendall(piece)
            growth = max(growth, server.memory_info().rss - before)
    except ConnectionError:
        return reply, True, growth
    return reply, False, growth


def test_addresses_and_methods(ingress):
    assert ingress.post("/-/healthy", b"", method="GET").status == 200
    assert ingress.post("/plain/").receipts[0]["source"] == "route:Plain"
    for path in ("/", "/other", "/plain/more"):
        assert ingress.post(path).json["error"] == "unknown_route"
        assert ingress.post(path).status == 404
    for path in ("/plain", "/v1/events"):
        reply = ingress.post(path, b"", method="GET")
        assert (reply.status, reply.headers["Allow"]) == (405, "POST")


def test_a_web_page_cannot_post_to_a_route_without_a_secret(ingress):
    assert ingress.post("/plain", {}, {"Origin": "https://page.example"}).status == 403


def test_the_largest_body_is_taken_and_a_larger_one_is_refused_unread(ingress):
    reply = ingress.post("/plain", b"x" * limits.BODY_BYTES, {"Content-Type": "text/plain"})
    assert stored(ingress, reply)[0].size == limits.BODY_BYTES
    with ingress.connect() as connection:
        length = limits.BODY_BYTES + 1
        connection.sendall(b"POST /plain HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % length)
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_an_endless_body_is_refused_in_bounded_memory(ingress):
    server = psutil.Process(ingress.process.pid)
    with ingress.connect() as connection:
        piece = b"100000\r\n" + b"x" * 0x100000 + b"\r\n"
        reply, was_closed, growth = send_until_closed(connection, CHUNKED, piece, 2000, server)
    assert reply.startswith(b"HTTP/1.1 413")
    assert was_closed
    assert growth < 3 * limits.BODY_BYTES


def test_many_large_requests_at_once_are_told_to_try_again(ingress):
    head = b"POST /plain HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % limits.BODY_BYTES
    with ExitStack() as stack:
        connections = [stack.enter_context(ingress.connect()) for _ in range(9)]
        for piece in [head, *[b"x" * 2**20] * 24]:
            for connection in connections:
                with suppress(ConnectionError):
                    connection.sendall(piece)
        until(lambda: "server_busy" in ingress.log)
    until(lambda: ingress.post("/plain", ["x" * 2**20]).status == 202)


def test_endless_headers_are_refused(ingress):
    with ingress.connect() as connection:
        opening = b"POST /plain HTTP/1.1\r\nX-Long: "
        server = psutil.Process(ingress.process.pid)
        assert send_until_closed(connection, opening, b"x" * 65536, 1000, server)[1]
    assert "headers_too_large" in ingress.log


def test_slow_clients_are_let_go_and_hold_up_nobody(ingress):
    with ingress.connect() as trickling, ingress.connect() as silent, ingress.connect() as headless:
        trickling.sendall(CHUNKED)
        silent.sendall(CHUNKED + b"1\r\nx\r\n")
        headless.sendall(b"POST /plain HTTP/1.1\r\n")
        assert ingress.post("/plain").receipts

        def trickle():
            trickling.sendall(b"1\r\nx\r\n")
            return select.select([trickling], [], [], 0.2)[0]

        until(trickle)
        assert trickling.recv(4096).startswith(b"HTTP/1.1 408")
        assert silent.recv(4096).startswith(b"HTTP/1.1 408")
        with suppress(ConnectionResetError):
            assert headless.recv(4096) == b""


@pytest.mark.parametrize(("size", "connection"), [(5, "Upgrade"), (500_000, "close, Upgrade")])
def test_an_offer_to_upgrade_does_not_cost_a_request_its_body(ingress, size, connection):
    body = b'"%s"' % (b"x" * size)
    reply = ingress.post("/plain", body, {"Connection": connection, "Upgrade": "h2c"})
    assert [each.body for each in stored(ingress, reply)] == [body]


@pytest.mark.parametrize("start", [b"\x16\x03\x01", b"CONNECT here:1 HTTP/1.1\r\n\r\n"])
def test_what_is_not_plain_http_is_refused(ingress, start):
    with ingress.connect() as connection:
        connection.sendall(start)
        assert b"plain HTTP" in connection.recv(4096)


def test_a_request_that_is_cut_off_stores_nothing(ingress):
    with ingress.connect() as connection:
        head = b"POST /plain HTTP/1.1\r\nIdempotency-Key: cut\r\nContent-Length: 9\r\n\r\n"
        connection.sendall(head + b"{}")
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(4096) == b""
    assert stored(ingress, ingress.event("/plain", "cut", b"[1]"))[0].body == b"[1]"


@pytest.mark.parametrize("body", [b"[" * 10_000 + b"]" * 10_000, b'{"a":' * 10_000])
def test_deep_nesting_is_stored_by_a_route_and_refused_by_the_api(ingress, body):
    assert stored(ingress, ingress.post("/plain", body))[0].body == body
    reply = ingress.post("/v1/events", body, BEARER)
    assert reply.status == 400
    assert "200 levels" in reply.json["message"]


def envelope(event_id, **fields):
    return {"recipient": "dev", "source": "ci:build", "event_id": event_id, **fields}


def test_the_api_takes_an_object_an_array_or_lines(ingress):
    lines = f"\ufeff{json.dumps(envelope(3))}\r\n\r\n{json.dumps(envelope(1, body='one'))}"
    bodies = [json.dumps(envelope(1, body="one"), indent=2), [envelope(2)], lines]
    messages = [m for b in bodies for m in stored(ingress, ingress.post("/v1/events", b, BEARER))]
    assert [message.event_id for message in messages] == ["1", "2", "3", "1"]
    assert (messages[0].id, messages[0].text) == (messages[-1].id, "one")


def test_the_api_answers_each_line_and_a_bad_one_stops_no_other(ingress):
    lines = [envelope("a"), envelope("a", body="other"), envelope("b", recipient="nobody"), {}]
    body = "\n".join([*map(json.dumps, lines), "{oops", json.dumps(envelope("c"))])
    reply = ingress.post("/v1/events", body, BEARER)
    assert reply.status == 409
    assert reply.outcomes == [
        "created", "conflict", "unknown_recipient", "invalid_input", "invalid_json", "created"
    ]  # fmt: skip


def test_the_api_tells_a_producer_that_an_inbox_is_full(ingress):
    ingress.bus.add_recipient("small", max_unread=1)
    body = [envelope(n, recipient="small") for n in (1, 2)]
    reply = ingress.post("/v1/events", body, BEARER)
    assert (reply.status, reply.outcomes) == (429, ["created", "inbox_full"])
    assert reply.headers["Retry-After"]


def test_a_token_is_needed_and_keeps_to_its_limits(ingress):
    assert ingress.post("/v1/events", envelope("t")).status == 401
    assert ingress.post("/v1/events", envelope("t"), {"Authorization": "Bearer "}).status == 401
    body = [envelope("t"), envelope("t", recipient="ops"), envelope("t", source="other")]
    reply = ingress.post("/v1/events", body, {"Authorization": f"Bearer {OLD_SECRET}"})
    assert (reply.status, reply.outcomes[1:]) == (403, ["token_not_allowed"] * 2)
    until(lambda: event_ids(ingress.bus, "dev").count("t") == 1)
    assert "t" not in event_ids(ingress.bus, "ops")
    assert ingress.post("/v1/events", envelope("m", source="mail:ops"), BEARER).status == 400


def test_the_api_refuses_too_many_envelopes_or_none(ingress):
    assert ingress.post("/v1/events", b"{}\n" * 10_001, BEARER).status == 413
    assert ingress.post("/v1/events", b"\n", BEARER).status == 400
