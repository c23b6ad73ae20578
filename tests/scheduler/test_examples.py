"""The files in scheduler/."""

import runpy

import pytest

from dingbus.store.sources import sources
from tests.harness import ROOT, until
from tests.scheduler.helpers import bodies, status, tick_here

EXAMPLES = ROOT / "scheduler"


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_a_script_declares_working_sources_and_can_run_again(
    server, user, store, monkeypatch, script
):
    monkeypatch.setenv("DINGBUS_URL", server.url)
    runpy.run_path(script)
    first = [(each.declaration, each.state) for each in sources.read(store)]
    runpy.run_path(script)
    assert [(each.declaration, each.state) for each in sources.read(store)] == first
    name = sources.declared(store)[0].name
    assert user("source", "run", name, "--json").json["outcome"] == "manual"


def test_the_timers_replacement_makes_up_for_the_latest_slot(server, bus, store, monkeypatch):
    monkeypatch.setenv("DINGBUS_URL", server.url)
    runpy.run_path(EXAMPLES / "replace_timer.py")
    tick_here(store)
    [message] = bus.wait("janitor", timeout=0)
    assert message.event_id == str(status(bus, message.source).last_slot.date())
    assert b"Mounted on" in message.body


def test_the_manifest(user, bus, tmp_path):
    def logged_error_arrives():
        with (tmp_path / "errors.log").open("a") as log:
            log.write("out of ink\n")
        return b"out of ink" in bodies(bus, "janitor")

    (tmp_path / "errors.log").touch()
    user("up", "--detach", "--concurrency", 1, "-f", EXAMPLES / "dingbus.toml")
    for name in ("disk-usage", "disk-nearly-full", "weekly-review"):
        user("source", "run", name)
    assert any(b"Mounted on" in body for body in bodies(bus, "janitor"))
    until(logged_error_arrives)
