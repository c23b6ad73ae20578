"""`dingbus source run`: one run outside the schedule, on the source's host."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from dingbus import logs, settings
from dingbus.errors import InvalidInput, Refused, TryAgain
from dingbus.model.slot_ids import manual_event_id
from dingbus.model.source import Source
from dingbus.scheduler.alarms import SECONDS_BETWEEN_PASSES, AlarmClock
from dingbus.scheduler.runner import Runner
from dingbus.store.backend.store import Store
from dingbus.store.sources import leases, sources
from dingbus.store.sources.state import Record
from dingbus.store.stats import heartbeats


def run_now(store: Store, name: str) -> Record:
    """The host's worker runs it, as it would a slot. With none on this host, this process does."""
    source = _recurring(store, name)
    if source.host == settings.host() and not heartbeats.is_alive(store, "worker", source.host):
        logs.configure()
        logs.info("no worker is alive on this host; running it here")
        runner = Runner(store, source.host)
        with runner.running():
            return _ask(store, name, partial(runner.start_due, "recurring", name))

    clock = AlarmClock(store, only_host=source.host)

    def ring() -> None:
        _require_worker(store, source)
        clock.make_pass()

    _require_worker(store, source)
    return _ask(store, name, ring)


def ask_worker(store: Store, name: str) -> None:
    """For a caller that neither waits for the run nor may run a command itself."""
    source = _recurring(store, name)
    _require_worker(store, source)
    leases.ask(store, name)
    with suppress(Refused):  # A client may not ring, and leaves that to the scheduler.
        AlarmClock(store, only_host=source.host).make_pass()


def _recurring(store: Store, name: str) -> Source:
    source = sources.get(store, name).source
    if source.follow:
        raise InvalidInput(
            "invalid_input",
            f"{name} is long-running, so it has no single run. "
            "`dingbus source resume` starts it if it is paused, parked or finished.",
        )
    return source


def _ask(store: Store, name: str, nudge: Callable[[], None]) -> Record:
    leases.review(store)  # No role may be there to do it.
    asked = leases.ask(store, name)
    has_said = False
    while (state := sources.get(store, name).state).asked == asked:
        if state.waiting and not has_said:
            logs.warning(f"{name} is blocked, and waits. {state.waiting}")
            has_said = True
        nudge()
        time.sleep(SECONDS_BETWEEN_PASSES)
    event_id = manual_event_id(asked)
    for record in sources.history(store, name):
        if record.event_id == event_id:
            return record
    raise TryAgain("source_changed", f"{name} was declared anew before it ran. Try again.")


def _require_worker(store: Store, source: Source) -> None:
    if not heartbeats.is_alive(store, "worker", source.host):
        raise TryAgain(
            "no_worker",
            f"No worker is alive on {source.host}, the host of {source.name}. "
            "Run `dingbus up` there, then try again.",
        )
