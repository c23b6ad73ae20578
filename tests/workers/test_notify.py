"""Telling a person, with a mock of their service on loopback."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest

from dingbus import NotNow
from dingbus.manifest import runnable
from dingbus.store.recipients import recipients
from dingbus.workers.ding import Ding, Failed
from dingbus.workers.transports import apprise_process, notify
from tests.harness import until
from tests.store.expectations.helpers import expect, reach_deadline

SECRET = "s3cr3t"


@pytest.fixture
def service(monkeypatch):
    """`/ok` takes a notification, `/hang` never answers, and a number is the status to give."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    is_over = Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, asked = self.rfile.read(int(self.headers["content-length"])), self.path[1:4]
            if asked == "han":
                is_over.wait()
                return
            if asked == "ok/":
                mock.got.append(json.loads(body))
            self.send_response(200 if asked == "ok/" else int(asked))
            self.end_headers()
            self.wfile.write(self.path.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.got = []
        mock.url = lambda path: f"json://me:{SECRET}@127.0.0.1:{mock.server_port}/{path}/{SECRET}"
        Thread(target=mock.serve_forever, args=[0.01], daemon=True).start()
        yield mock
        is_over.set()
        mock.shutdown()


@pytest.fixture
def tell(bus, monkeypatch):
    """Makes one DING in this process."""

    def deliver(urls, body="", subject="", **options):
        monkeypatch.setenv("URLS", urls)
        bus.add_recipient("ann", notify_env="URLS", **options)
        event_id = str(len(bus.ls("ann")))
        receipt = bus.emit("ann", body, source="ci", event_id=event_id, subject=subject)
        message, to = bus.read(receipt.message_id), recipients.get(bus._store, "ann")
        notify.deliver(Ding(bus._store, to, message, 1, 7, [message]))

    return deliver


def test_an_alert_reaches_a_person_and_the_urls_reach_nobody(user, bus, service):
    added = user(
        "recipient", "add", "postmaster", "--notify-env", "URLS", "--auto-archive", "--json"
    )
    assert (added.json["transport"], "URLS is not set here" in added.err) == ("notify", True)
    bus.add_recipient("refused", notify_env="BAD_URLS", max_attempts=1)
    bus.add_recipient("ops", exec="env > inherited")
    bus.add_recipient("app", call="shows:handle", auto_archive=True)
    (user.folder / "shows.py").write_text("import os\ndef handle(_): return dict(os.environ)")
    worker = user.start_worker(env={"URLS": service.url("ok"), "BAD_URLS": service.url(403)})
    expect(bus)
    reach_deadline(bus)
    [alert] = until(lambda: service.got)
    assert alert["title"] == "backup is overdue: never emitted"
    assert "From dingbus:overdue: dingbus read " in alert["message"]

    failed = bus.emit("refused", source="s", event_id="1", wait="60s")
    assert "JSON (URL 1): HTTP 403" in user("trace", failed.message_id).out
    assert bus.emit("ops", source="s", event_id="1", wait="60s").delivery == "delivered"
    of_function = bus.result(bus.emit("app", source="s", event_id="1").message_id, timeout=60).text
    assert '"DINGBUS_URL"' in of_function
    for text in (
        of_function,
        user("export").out,
        worker.log.read_text(),
        (user.folder / "inherited").read_text(),
    ):
        assert text
        assert SECRET not in text


def test_text_stays_text(tell, service):
    urls = f"{service.url('ok')}, {service.url('ok')}?format=html"
    tell(urls, b"<b>@here</b> \\n\x1b[2J\xff\r\n" + b"x" * 10**6, subject="$(id)\n`x`")
    html, plain = sorted(service.got, key=lambda each: each["message"])
    assert plain["title"] == "$(id)\\n`x`"
    assert plain["message"].startswith("<b>@here</b> \\n\\x1b[2J\\xff\nxxx")
    assert len(plain["message"]) < 1600
    assert html["message"].startswith("&lt;b&gt;")


@pytest.mark.filterwarnings("ignore:.imghdr. is deprecated")
def test_a_chat_gets_no_mention(service):
    chat = apprise_process.apprise.Apprise.instantiate(service.url("ok"))
    chat.service_name = "Discord"
    assert not apprise_process._send(chat, "@everyone", "<!channel> <@7> ann@example.org")
    [got] = service.got
    assert got["title"] == "@\u200beveryone"
    assert got["message"] == "<\u200b!channel> <@\u200b7> ann@example.org"


def test_one_service_is_enough_and_the_others_make_one_alert_a_day(bus, tell, service):
    urls = " ".join([service.url(500), service.url("ok"), f"nothing://{SECRET}"])
    tell(urls)
    tell(urls, subject="Disk", mode="coalesced")
    assert [each["title"] for each in service.got] == [
        "A message from ci",
        "ann has 7 unread messages",
    ]
    [alert] = bus.ls("postmaster")
    assert "JSON (URL 1): HTTP 500; one is no URL" in bus.read(alert.id).text


def test_a_service_that_hangs_is_given_up_at_the_time_out(tell, service):
    with pytest.raises(Failed, match="timed out"):
        tell(service.url("hang"), timeout="2s")


def test_what_the_worker_lacks_is_named_and_uses_up_no_attempt(bus, tell, monkeypatch):
    with pytest.raises(NotNow, match="URLS is not set on here"):
        tell(" ")
    with pytest.raises(NotNow, match=r"^URLS holds no URL that Apprise knows on here$"):
        tell(f"nothing://{SECRET}")
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(NotNow, match=r"pip install 'dingbus\[notify\]'"):
        tell("json://127.0.0.1")
    [warning] = runnable.warnings("recipients", "ann", recipients.get(bus._store, "ann"))
    assert "dingbus[notify]" in warning
    assert len(bus.ls("postmaster", source="dingbus:secret")) == 3


def test_a_url_in_place_of_the_name_is_refused_and_not_repeated(user):
    refusal = user("recipient", "add", "ann", "--notify-env", f"ntfy://{SECRET}", status=2).err
    assert "name of an environment variable" in refusal
    assert SECRET not in refusal
