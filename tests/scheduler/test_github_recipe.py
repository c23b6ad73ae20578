"""scheduler/github.toml, with the real `gh` and a mock of GitHub's API on loopback."""

import json
import shutil
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from tests.harness import ROOT, require


class OneIssueAPage(BaseHTTPRequestHandler):
    def do_GET(self):
        api, url = self.server, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        page = int(query.get("page", 1))
        api.asked.append((url.path, query["since"]))
        is_broken = page == api.broken_page
        self.send_response(502 if is_broken else 200)
        self.send_header("Content-Type", "application/json")
        if page < len(api.issues):
            following = urlencode({**query, "page": page + 1})
            self.send_header("Link", f'<https://{api.host}{url.path}?{following}>; rel="next"')
        answer = {"message": "Server Error"} if is_broken else api.issues[page - 1 : page]
        self.send_header("Content-Length", str(len(body := json.dumps(answer).encode())))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def github(user, tmp_path):
    require(shutil.which("gh"), "gh")
    user(
        "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out", "certificate",
        "-subj", "/CN=mock", "-addext", "subjectAltName=IP:127.0.0.1", program="openssl",
    )  # fmt: skip
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    with HTTPServer(("127.0.0.1", 0), OneIssueAPage) as api:
        api.socket = context.wrap_socket(api.socket, server_side=True)
        api.host, api.issues, api.asked = f"127.0.0.1:{api.server_port}", [], []
        user.env |= {
            "GH_HOST": api.host,
            "GH_REPO": "acme/shop",
            "GH_ENTERPRISE_TOKEN": "made-up",
            "GH_CONFIG_DIR": str(tmp_path / "gh"),
            "GH_NO_UPDATE_NOTIFIER": "1",
            "SSL_CERT_FILE": str(tmp_path / "certificate"),
        }
        threading.Thread(target=api.serve_forever, daemon=True).start()
        yield api
        api.shutdown()


def issue(number, state="open", day=1, body=None):
    return {
        "id": 4_000_000_000 + number,
        "number": number,
        "state": state,
        "title": 'Say "größer"',
        "body": body,
        "html_url": f"https://github.invalid/acme/shop/issues/{number}",
        "updated_at": f"2030-01-0{day}T00:00:00Z",
    }


def test_each_change_is_one_message_and_a_failed_page_is_asked_for_again(user, bus, github):
    def poll(*issues, broken_page=None):
        github.issues, github.broken_page = issues, broken_page
        github.asked.clear()
        ran = user("source", "run", "github-issues", "--json", status=1 if broken_page else 0)
        return ran.json["slot"]

    user("apply", "-f", ROOT / "scheduler/github.toml")
    start = poll()
    assert github.asked == [("/api/v3/repos/acme/shop/issues", start)]

    both = issue(2), issue(1, body="Two\r\nlines")
    poll(*both, broken_page=2)
    assert [each.subject for each in bus.ls("maintainer")] == [
        '#2 (open): Say "größer"',
        "github-issues (failed: exit 1)",
    ]
    poll(*both)
    assert {since for _, since in github.asked} == {start}
    poll(issue(2, "closed", day=2), both[1])

    failure, first, second = bus.wait("maintainer")
    assert b"HTTP 502" in failure.body
    assert first.body == b"https://github.invalid/acme/shop/issues/1\n\nTwo\r\nlines"
    assert (second.event_id, second.subject[:11]) == (
        "4000000002@2030-01-02T00:00:00Z",
        "#2 (closed)",
    )
