"""What the pages say and leave alone, as a script sees them."""

import html
import json
import re
from types import SimpleNamespace

import pytest

from dingbus.model import limits
from dingbus.store import keys
from dingbus.web import bodies
from harness.user import start_web
from tests.staging import ding
from tests.web.browser import fetch
from tests.web.realistic import stage


def text_of(site, path, status=200):
    answer = fetch(site.url + path)
    assert answer.status == status
    return " ".join(html.unescape(re.sub("<[^>]*>", "", answer.data.decode())).split())


def links_on(site, path):
    return list(map(html.unescape, re.findall('<a [^>]*href="(/[^"#]*)', page_of(site, path))))


def page_of(site, path):
    answer = fetch(site.url + path)
    assert answer.status == 200, path
    return answer.data.decode()


def listed(site, path):
    """The ids on a page of an inbox and on all the older ones."""
    page = page_of(site, path)
    older = re.search('rel="next" href="([^"]*)', page)
    ids = re.findall(r'href="/messages/(\w+)"', page)
    return ids + (listed(site, html.unescape(older[1])) if older else [])


def emit_all(bus, name, sources, **options):
    bus.add_recipient(name, **options)
    events = ({"recipient": name, "source": s, "event_id": str(n)} for n, s in enumerate(sources))
    return [receipt.message_id for receipt in bus.emit_many(events)]


def test_plain_links_reach_every_message_and_looking_changes_nothing(user, bus, server):
    stage(bus)
    emit_all(bus, "gone", ["cron"] * 55)
    user("recipient", "retire", "gone")
    site = SimpleNamespace(url=start_web(user))
    before = server.client.hgetall(keys.STATES)

    seen, to_visit = set(), {"/"}
    while to_visit:
        seen.add(path := to_visit.pop())
        to_visit |= set(links_on(site, path)) - seen
    assert {f"/messages/{each.decode()}" for each in before} <= seen
    assert server.client.hgetall(keys.STATES) == before


def test_an_inbox_pages_and_filters_by_state_and_source(site):
    ids = emit_all(site.bus, "busy", ["a", "b/&?"] * 60, exec="x", host="far", max_attempts=1)
    for each in ids[60:]:
        site.bus.archive(each)
    for _ in range(2):
        ding(site.bus, "busy", error="broken")

    assert listed(site, "/recipients/BUSY") == ids[::-1]
    assert listed(site, "/recipients/busy?state=archived") == ids[60:][::-1]
    assert listed(site, "/recipients/busy?source=b%2F%26%3F") == ids[1::2][::-1]
    assert listed(site, "/recipients/busy?state=unread&source=a") == ids[:60:2][::-1]
    assert listed(site, "/recipients/busy?state=failed") == [ids[1], ids[0]]
    assert listed(site, "/recipients/busy?state=failed&source=a") == [ids[0]]
    assert listed(site, "/recipients/busy?state=unread&event_id=100") == [ids[100]]


def test_a_replay_and_its_original_link_to_each_other(site):
    [original] = emit_all(site.bus, "redone", ["mended"])
    [copy] = site.bus.replay("redone", key="fix")
    assert f"/messages/{copy.message_id}" in links_on(site, f"/messages/{original}")
    assert f"/messages/{original}" in links_on(site, f"/messages/{copy.message_id}")


def test_the_overview_and_the_metrics_show_memory(site):
    assert re.search(r"Memory [\d.]+ MB in Redis, which has no limit", text_of(site, "/"))
    metrics = page_of(site, "/metrics")
    assert re.search(r"(?m)^dingbus_memory_used_bytes [1-9]", metrics)
    assert "dingbus_memory_limit_bytes" not in metrics


def test_a_rare_match_is_looked_for_in_steps_and_found(site):
    ids = emit_all(site.bus, "sparse", ["rare"] * 501 + ["common"] * 500)
    for each in ids[1:501]:
        site.bus.archive(each)

    path = "/recipients/sparse?state=unread&source=rare"
    assert "There may be older ones" in text_of(site, path)
    assert listed(site, path) == ids[:1]


def test_search_says_whether_an_event_arrived_even_after_a_purge(site):
    [found] = emit_all(site.bus, "tidy", ["nightly"])
    assert listed(site, "/search?source=nightly&event_id=+0+") == [found]
    assert fetch(f"{site.url}/search?event_id={found}").headers["location"] == f"/messages/{found}"
    assert "No event 1 from nightly was found" in text_of(site, "/search?source=nightly&event_id=1")

    site.bus.archive(found)
    site.bus.purge("tidy", older_than=0)
    assert "It arrived, and its message was purged" in text_of(
        site, "/search?source=nightly&event_id=0"
    )


def test_a_message_says_why_it_has_not_been_read(site):
    bus = site.bus

    def page(message_id):
        return text_of(site, f"/messages/{message_id}")

    [first, second, third] = emit_all(bus, "why", "abc", exec="x", host="nowhere")
    assert "No worker is alive on nowhere" in page(first)
    bus.add_recipient("why", host="dev2")
    ding(bus, "why", error="disk full")
    assert "the DING will be tried again disk full" in page(first)
    ding(bus, "why")
    assert "DING sent, not yet read" in page(first)
    bus.withdraw(second)
    assert "Its producer took it back" in page(second)
    bus.add_recipient("why", exec="")
    assert "why takes no DINGs" in page(third)
    site.user("recipient", "pause", "why")
    assert "dingbus recipient resume why" in page(third)
    assert "Re: Flaky test" in page(site.ids["mail"])


def test_a_long_thread_shows_its_start_and_the_messages_neighbours(site):
    for name in ("ping", "pong"):
        site.bus.add_recipient(name, max_mail_burst=99, max_thread_replies=99)
    ids = [site.bus.send("ping", "0", sender="pong", wait=0).message_id]
    for turn in range(1, 70):
        sender = "ping" if turn % 2 else "pong"
        ids.append(site.bus.reply(ids[-1], str(turn), sender=sender, wait=0).message_id)

    assert listed(site, f"/messages/{ids[0]}") == ids[:27]
    assert listed(site, f"/messages/{ids[40]}") == ids[:1] + ids[15:66]
    assert "52 shown of 70 messages" in text_of(site, f"/messages/{ids[40]}")


def test_a_body_that_was_not_approved_stays_withheld(site):
    site.bus.add_recipient("careful", inbound="ask")
    held, declined = (
        site.bus.emit("careful", "the secret", source="s", event_id=n).message_id for n in "12"
    )
    site.bus.decline(declined)
    for each in (held, declined):
        assert "the secret" not in text_of(site, f"/messages/{each}")
        assert "the secret" not in text_of(site, f"/messages/{each}/body", 403)

    site.bus.approve(held)
    assert "the secret" in text_of(site, f"/messages/{held}")


def test_a_result_is_shown_as_text_and_can_be_downloaded(site):
    failed, done, waiting = emit_all(site.bus, "worked", "sss")
    body = b"<script>no</script>".ljust(2 * bodies.BYTES_SHOWN, b"x")
    site.bus.fail(failed, body)
    site.bus.done(done)

    shown = text_of(site, f"/messages/{failed}")
    for words in ("The work failed", "result: failed", "<script>no</script>", "only its start"):
        assert words in shown
    assert fetch(f"{site.url}/messages/{failed}/result").data == body
    assert "Done" in text_of(site, f"/messages/{done}")
    assert "has no result" in text_of(site, f"/messages/{waiting}/result", 404)
    assert re.search("done .* failed ", text_of(site, "/recipients/worked?state=archived"))


def test_of_the_largest_body_only_the_start_leaves_redis_until_it_is_downloaded(site):
    body = b"<html>\xff".ljust(limits.BODY_BYTES, b"x")
    site.bus.add_recipient("big")
    path = "/messages/" + site.bus.emit("big", body, source="s", event_id="1").message_id

    sent_before = site.server.client.info()["total_net_output_bytes"]
    shown = text_of(site, path)
    assert site.server.client.info()["total_net_output_bytes"] - sent_before < 200_000
    assert r"<html>\xffxxx" in shown
    assert "only its start" in shown

    download = fetch(f"{site.url}{path}/body")
    assert download.data == body
    assert download.headers["content-type"] == "application/octet-stream"
    assert download.headers["content-disposition"].startswith("attachment")


@pytest.mark.parametrize(
    ("body", "start", "is_json"),
    [
        (b'{"a":["\\u00e9"]}', '{\n  "a": [\n    "é"', True),
        (json.dumps({"rows": ["é"] * 50_000}, ensure_ascii=False).encode(), '{\n  "rows"', True),
        (b'{"a":1}\n' * 50_000, '{"a":1}\n{"a":1}', False),
        (b'{"a": 1', '{"a": 1', False),
        (b"[" * 100_000, "[[[", False),
        (b"[" * 190 + b"1," * 50_000, "[[[", False),
        (b"1.50", "1.50", False),
    ],
    ids=["whole", "cut", "lines", "broken", "too deep", "mostly spaces", "a number"],
)
def test_only_json_is_indented(body, start, is_json):
    shown = bodies.show(body[: bodies.BYTES_SHOWN], len(body))
    assert (shown.text[: len(start)], shown.is_json) == (start, is_json)


def test_every_recipient_is_on_some_page_of_a_long_overview(site):
    names = {f"many{number}" for number in range(110)}
    for name in names:
        site.bus.add_recipient(name)
    first = links_on(site, "/")
    assert "/?recipients=2" in first
    assert {f"/recipients/{name}" for name in names} <= {*first, *links_on(site, "/?recipients=2")}


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("/recipients/reviwer", 404, "Did you mean reviewer?"),
        ("/recipients/%00", 404, "is not a name"),
        ("/recipients/ops?before=x", 404, "There is no message"),
        ("/recipients/ops?state=x&source=%ff", 200, "No messages from this source"),
        ("/recipients/reviewer?source=+&event_id=+", 200, "pull request #217"),
        ("/recipients/reviewer?source=+route:github%09", 200, "pull request #217"),
        ("/recipients/ops?source=a%00b", 400, "source: must not hold control characters"),
        ("/search?event_id=" + "x" * 513, 400, "event id: is over the limit of 512 bytes"),
        ("/messages/0000000000000/body", 404, "There is no message"),
        ("/source", 400, "must not be empty"),
        ("/source?name=standpu", 404, "Did you mean standup?"),
        ("/search", 200, "Did it arrive?"),
        ("/?recipients=" + "9" * 5000, 200, "Recipients"),
        ("/nothing", 404, "No such page"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_address_gets_a_page_that_explains(site, path, status, says):
    assert says in text_of(site, path, status)


def test_a_sources_standard_error_is_shown_as_text(site):
    site.bus.add_recipient("noted")
    command = "echo '<b>careful</b>' >&2"
    site.bus.add_source("noisy", to="noted", cron="@yearly", command=command)
    assert "Standard error" not in page_of(site, "/source?name=noisy")
    site.user("source", "run", "noisy")
    block = "<summary>Standard error</summary><pre>&lt;b&gt;careful&lt;/b&gt;</pre>"
    assert block in page_of(site, "/source?name=noisy")
