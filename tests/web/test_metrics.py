"""`/metrics` tells the truth about the whole bus."""

import re

from prometheus_client.parser import text_string_to_metric_families

from harness.user import start_web
from tests.harness import ROOT
from tests.staging import beat, ding
from tests.web.browser import fetch


def scrape(url):
    families = text_string_to_metric_families(fetch(f"{url}/metrics").data.decode())
    return {
        (sample.name.removeprefix("dingbus_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_the_figures_are_the_buss_own_from_any_host_and_none_while_redis_is_away(user, bus, server):
    odd_name = 'say "hi" \\ {x="1"} 2'
    bus.add_recipient("janitor", exec="x", host="far", max_attempts=1)
    bus.add_source(odd_name, to="janitor", cron="0 0 29 2 *", host="near")
    beat(bus, "worker", "near", version="1.2.3")
    bus.add_expectation("nightly", recipient="janitor", source="cron", every="1d", grace="1h")
    for event_id in "12233":
        bus.emit("janitor", source="cron", event_id=event_id)
    ding(bus, "janitor")
    ding(bus, "janitor", error="broken")
    server.client.config_set("maxmemory", 2**30)
    urls = [start_web(user, env={"DINGBUS_HOST": host}) for host in ("one", "two")]

    expected = {
        ("up",): 1,
        ("events_accepted_total",): 4,  # With the alert about the failed DING.
        ("events_deduplicated_total",): 2,
        ("dings_delivered_total",): 1,
        ("dings_failed_total",): 1,
        ("messages", "janitor", "unread"): 3,
        ("failed_messages", "janitor"): 1,
        ("listening", "janitor"): 0,
        ("worker_missing", "far"): 1,
        ("processes", "near", "worker"): 1,
        ("source_state", odd_name, "scheduled"): 1,
        ("expectation_state", "nightly", "met"): 1,
        ("host_version", "near", "1.2.3"): 1,
        ("memory_limit_bytes",): 2**30,
        ("faults", "scheduler"): 1,
    }
    for url in urls:
        figures = scrape(url)
        assert {key: figures[key] for key in expected} == expected
        assert figures["oldest_waiting_seconds", "janitor"] > 0

    rules = (ROOT / "docs" / "prometheus-alerts.yml").read_text()
    documented = (ROOT / "docs" / "dashboard.md").read_text()
    served = {name for name, *_ in figures}
    assert set(re.findall(r"dingbus_(\w+)", rules)) <= served
    # tests/replicated has those that only a replicated bus serves.
    assert set(re.findall(r"`dingbus_(?!replica|sentinels|server_)(\w+)", documented)) == served

    server.kill()
    assert scrape(urls[0]) == {("up",): 0}
    assert fetch(urls[0]).status == 503
