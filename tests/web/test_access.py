"""Who gets to see the mail."""

import asyncio
import json
from subprocess import PIPE
from urllib.parse import urlsplit

from starlette.responses import Response
from urllib3 import make_headers

from dingbus.web.guard import Guard
from harness.user import start_web
from tests.web.browser import fetch


def test_without_a_password_it_answers_only_to_loopbacks_names(site):
    assert urlsplit(site.url).hostname == "127.0.0.1"
    for host in ("localhost:9000", "LOCALHOST", "[::1]:8788"):
        assert fetch(site.url, Host=host).status == 200
    for host in ("rebound.example", "localhost.example", "127.0.0.1.example", "[", ""):
        for path in ("/", "/metrics"):
            answer = fetch(site.url + path, Host=host)
            assert (answer.status, b"janitor" in answer.data) == (400, False)


def test_it_takes_no_writes_and_confines_the_browser(site):
    answer = fetch(f"{site.url}/messages/{site.ids['failed']}", "POST")
    assert answer.status == 405
    assert "default-src 'none'" in answer.headers["content-security-policy"]


def test_a_port_that_is_taken_is_a_clear_refusal(site):
    assert "--port" in site.user("web", "--port", urlsplit(site.url).port, status=2).err


def test_beyond_loopback_it_does_not_start_without_a_password(user):
    refusal = user(
        "web", "--bind", "0.0.0.0", "--json", status=2, env={"DINGBUS_WEB_PASSWORD": " "}
    )
    assert refusal.json["error"] == "password_required"


def test_with_a_password_everything_asks_for_it_and_loopback_still_checks_the_host(user):
    url = start_web(user, env={"DINGBUS_WEB_PASSWORD": "sé:same"})
    right = make_headers(basic_auth="anyone:sé:same", basic_auth_encoding="utf-8")
    wrong = [{}, make_headers(basic_auth="anyone:"), {"authorization": "Basic é"}]
    for path in ("/", "/metrics", "/static/style.css"):
        assert [fetch(url + path, **headers).status for headers in wrong] == [401] * 3
        assert fetch(url + path, **right).status == 200
        assert fetch(url + path, Host="dash.example", **right).status == 400


def test_beyond_loopback_the_password_is_enough_under_any_name():
    async def status_with(password):
        async def send(message):
            found.append(message.get("status"))

        login = make_headers(basic_auth=f"anyone:{password}")["authorization"].encode()
        scope = {"type": "http", "headers": [(b"host", b"dash.example"), (b"authorization", login)]}
        found = []
        await Guard(Response(), "sesame", on_loopback=False)(scope, None, send)
        return found[0]

    assert [asyncio.run(status_with(each)) for each in ("sesame", "guess")] == [200, 401]


def test_a_handler_does_not_inherit_the_password(user, bus):
    bus.add_recipient("janitor", exec="env > inherited")
    user.start_worker(env={"DINGBUS_WEB_PASSWORD": "sesame"})
    assert bus.emit("janitor", source="cron", event_id="1", wait="60s").delivery == "delivered"
    assert "sesame" not in (user.folder / "inherited").read_text()


def test_it_prints_its_address_as_json_and_stops_cleanly(user):
    process = user.start("web", "--port", 0, "--json", stdout=PIPE)
    with process.stdout:
        assert json.loads(process.stdout.readline())["url"].startswith("http://127.0.0.1:")
    process.terminate()
    assert process.wait() == 0


def test_with_no_bus_yet_it_shows_how_to_start_and_creates_none(newcomer):
    assert b"dingbus recipient add" in fetch(start_web(newcomer)).data
    assert not (newcomer.home / "redis").exists()
