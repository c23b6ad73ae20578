"""Under auto_archive, what a handler gives back is the result."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dingbus.model.limits import OUTPUT_BYTES
from dingbus.store import keys
from tests.staging import fill

HANDLERS = """
import os

def output_for(number):
    return str(number) * (number % 7 * 300)

def echo(message):
    if message.event_id == "300" and not os.path.exists("crashed"):
        open("crashed", "w").close()
        os._exit(1)
    return output_for(int(message.event_id))

async def evaluate(message):
    return eval(message.text)

def name(message):
    return message.recipient
"""


def ask(bus, to, body):
    receipt = bus.emit(to, body, source="ci", event_id=body)
    return bus.result(receipt.message_id, timeout="60s")


def test_a_commands_output_is_the_result(user, bus, server):
    script = """case $(cat) in
        *long*) printf x; yes é | tr -d '\\n' | head -c 300000;;
        *hopeless*) dingbus fail $DINGBUS_MESSAGE_ID --body no; echo ignored;;
        *) echo fine;; esac"""
    bus.add_recipient("ada", exec=script, auto_archive=True)
    bus.add_recipient("plain", exec="echo unwanted")
    user.start_worker(env={"DINGBUS_CLIENT_URL": server.url})
    assert user("emit", "ada", "--source", "s", "--event-id", 1, "--await", "60s").out == "fine\n"
    assert ask(bus, "ada", "long").text == "x" + "é" * (OUTPUT_BYTES // 2 - 1)
    hopeless = ask(bus, "ada", "hopeless")
    assert (hopeless.status, hopeless.text) == ("failed", "no")
    plain = bus.emit("plain", source="s", event_id="1", wait="60s")
    assert (plain.delivery, bus.read(plain.message_id).result) == ("delivered", None)
    assert server.client.hlen(keys.RESULTS) == 3


def test_a_functions_return_value_is_the_result(user, bus):
    (user.folder / "handlers.py").write_text(HANDLERS)
    bus.add_recipient("ada", call="handlers:evaluate", auto_archive=True)
    bus.add_recipient("many", call="handlers:echo", auto_archive=True)
    backlog = fill(bus, "many", 400)
    sharing = {}
    for name in (f"r{number}" for number in range(20)):
        bus.add_recipient(name, call="handlers:name", auto_archive=True)
        [sharing[name]] = fill(bus, name, 1)
    user.start_worker()

    values = {
        "None": b"",
        "'é'": "é".encode(),
        "b'\\xff'": b"\xff",
        "0": b"0",
        "{'a': [1, int]}": b"""{"a":[1,"<class 'int'>"]}""",
        "(lambda ring: ring.append(ring) or ring)([])": b"[[...]]",
        "'x' * 10**6": b"x" * OUTPUT_BYTES,
    }
    assert {value: ask(bus, "ada", value).body for value in values} == values
    assert [bus.result(each, timeout="60s").text for each in sharing.values()] == list(sharing)
    # Batches, with outputs too long for the pipe and a crash among them.
    outputs = [bus.result(each, timeout="60s").text for each in backlog]
    assert outputs == [str(number) * (number % 7 * 300) for number in range(400)]
    assert [each.event_id for each in bus.ls("many", all=True) if each.attempts > 1] == ["300"]


def test_a_response_is_the_result(user, bus):
    release = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            request = self.rfile.read(int(self.headers["content-length"]))
            answer = b"x" * 100_000 if b"long" in request else b"charged"
            stalls = b"stall" in request
            self.send_response(200)
            self.send_header("content-length", len(answer) + stalls)
            self.end_headers()
            self.wfile.write(answer)
            if stalls:
                release.wait()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as endpoint:
        threading.Thread(target=endpoint.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{endpoint.server_port}"
        bus.add_recipient("ada", http=url, auto_archive=True)
        bus.add_recipient("hasty", http=url, auto_archive=True, timeout="1s")
        worker = user.start_worker()
        try:
            assert ask(bus, "ada", "long").body == b"x" * OUTPUT_BYTES
            assert ask(bus, "ada", "short").text == "charged"
            assert ask(bus, "hasty", "stall").text == "charged"
            assert "its result is cut" in worker.log.read_text()
        finally:
            release.set()
            endpoint.shutdown()
