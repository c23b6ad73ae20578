"""Mending things from the page."""

import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import urllib3
from playwright.sync_api import expect

from dingbus import Bus
from harness.user import start_web
from tests.deploy.shipped import ShippedRedis
from tests.harness import User, until
from tests.staging import beat, ding
from tests.web.browser import fetch

ODD_NAME = 'a/b?c=d&e #"<é>'


@pytest.fixture
def page(browser):
    with browser.new_page(java_script_enabled=False) as opened:
        opened.set_default_timeout(60_000)
        yield opened


def press(page, label):
    with page.expect_navigation():
        page.get_by_role("button", name=label).click()
    return page.locator("main").inner_text()


def emit(bus, to, event_id):
    return bus.emit(to, source="ci", event_id=event_id).message_id


def post(url, body, **headers):
    return urllib3.request("POST", url, body=body, headers=headers, retries=False, timeout=60)


def token_on(url):
    return re.search(r'name="token" value="(.+?)"', fetch(url).data.decode())[1]


def test_every_button_works_without_javascript(user, bus, page):
    bus.add_recipient("careful", inbound="ask")
    bus.add_recipient("broken", exec="false", host="far", max_attempts=1)
    bus.add_source(ODD_NAME, to="careful", cron="0 0 29 2 *", command="echo ran")
    url = start_web(user, "--actions")
    for label, state in (("Approve", "unread"), ("Decline", "unavailable")):
        page.goto(f"{url}/messages/{(held := emit(bus, 'careful', label))}")
        expect(page.locator(".actions button")).to_have_text(["Approve", "Decline"])
        assert f"{label}d." in press(page, label)
        assert bus.trace(held).message.state == state

    failed = emit(bus, "broken", "1")
    for path, label in ((f"messages/{failed}", "Retry"), ("recipients/broken", "Retry 1 failed")):
        ding(bus, "broken", error="exit 1")
        page.goto(f"{url}/{path}")
        press(page, label)
        assert bus.trace(failed).message.delivery == "queued"
    for label, status in (("Pause", "paused"), ("Resume", "active")):
        press(page, label)
        assert [each["status"] for each in bus.status().recipients if each["name"] == "broken"] == [
            status
        ]
    page.goto(f"{url}/messages/{failed}")
    press(page, "Archive")
    assert bus.trace(failed).message.state == "archived"

    page.goto(url)
    page.get_by_role("link", name=ODD_NAME, exact=True).click()
    assert "No worker is alive on here" in press(page, "Run now")
    page.get_by_role("link", name="Go back").click()
    for label, state in (("Pause", "paused"), ("Resume", "scheduled")):
        press(page, label)
        assert bus.status().sources[0]["state"] == state
    user.start_worker()
    assert "asked to run it" in press(page, "Run now")
    until(lambda: bus.ls("careful", source=ODD_NAME))


def test_another_site_cannot_press_a_button(user, bus, page, tmp_path):
    bus.add_recipient("careful", inbound="ask")
    held = emit(bus, "careful", "1")
    url = f"{start_web(user, '--actions')}/messages/{held}"
    token = token_on(url)
    # Even with the token, and from another port of the same host.
    form = f'<form method="post" action="{url}/approve"><button name="token" value="{token}">Win'
    (tmp_path / "index.html").write_text(form)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        assert "Nothing was changed" in press(page, "Win")
        other.shutdown()

    for body in (b"", b"token=", b"token=\xff%ff", f"token={token[1:]}", f"token={token}&" * 99):
        assert post(f"{url}/approve", body).status == 403
    assert post(f"{url}/approve", f"token={token}", Host="rebound.example").status == 400
    assert fetch(f"{url}/approve?token={token}").status == 405
    assert bus.trace(held).message.state == "held"
    assert post(f"{url}/approve", f"token={token}").status == 303
    stale = post(f"{url}/decline", f"token={token}")
    assert (stale.status, b"Only a held message" in stale.data) == (409, True)


def test_without_the_flag_there_is_no_button_and_no_way_in(site):
    url = f"{site.url}/messages/{site.ids['failed']}"
    assert b"formaction" not in fetch(url).data
    for body in ("", "token=None"):
        answer = post(f"{url}/archive", body)
        assert (answer.status, b"--actions" in answer.data) == (405, True)


def test_what_a_client_may_not_do_is_said_plainly(tmp_path):
    with (
        ShippedRedis() as server,
        Bus(server.url_of("admin")) as bus,
        User(tmp_path, DINGBUS_URL=server.url_of("client")) as client,
    ):
        bus.add_recipient("ops", inbound="ask")
        bus.add_source("nightly", to="ops", cron="0 0 29 2 *")
        beat(bus, "worker", "here")
        url = start_web(client, "--actions")
        form = "token=" + token_on(f"{url}/recipients/ops")
        for path in ("recipients/ops/pause", "source/pause?name=nightly"):
            answer = post(f"{url}/{path}", form)
            assert (answer.status, b"Redis user may not do that" in answer.data) == (403, True)
        for path in (f"messages/{emit(bus, 'ops', '1')}/approve", "source/run?name=nightly"):
            assert post(f"{url}/{path}", form).status == 303
        assert bus.status().sources[0]["state"] != "paused"
