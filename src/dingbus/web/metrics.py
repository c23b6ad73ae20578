"""`/metrics`. Every figure is read from Redis when scraped, so any host gives the same."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from dingbus.errors import DingbusError
from dingbus.health import checks, snapshot
from dingbus.health.hosts import ROLES
from dingbus.health.snapshot import Snapshot
from dingbus.model.selection import ALL_FOLDERS
from dingbus.store.backend import server
from dingbus.store.backend.store import Store
from dingbus.store.stats import stats

_COUNTERS = {
    "accepted": ("dingbus_events_accepted", "Events that made a new message."),
    "deduplicated": ("dingbus_events_deduplicated", "Replays of an event that was known."),
    "delivered": ("dingbus_dings_delivered", "Messages whose DING was sent."),
    "failed": ("dingbus_dings_failed", "Messages whose DING ran out of attempts."),
}
_LAGS = {
    "lag_bytes": "What a replica has yet to confirm.",
    "lag_seconds": "Since the primary last heard from a replica.",
}
_ON_DISK = ("spooled", "refused", "dropped")
_PER_RECIPIENT = (
    ("failed_messages", "Unread messages whose DING failed.", "counts.failed"),
    ("oldest_waiting_seconds", "Age of the oldest unread or held message, or 0.", "oldest_age"),
    ("alert_after_seconds", "The recipient's alert_after.", "recipient.alert_after"),
)


def page(store: Store, request: Request) -> Response:
    return Response(generate_latest(_BusCollector(store)), media_type=CONTENT_TYPE_LATEST)


@dataclass
class _BusCollector(Collector):
    store: Store

    def collect(self) -> Iterable[Metric]:
        try:
            taken = snapshot.take(self.store, with_own_disk=False)
            totals = self.store.run(server.glance(stats.traffic.steps())).totals
        except DingbusError:
            # Nothing else is known, and a zero would read as "no mail waits".
            return [_up(False)]
        counters = [
            CounterMetricFamily(name, meaning, totals[what])
            for what, (name, meaning) in _COUNTERS.items()
        ]
        return [
            _up(True),
            *counters,
            *_about_inboxes(taken),
            _source_states(taken),
            *_about_expectations(taken),
            *_about_hosts(taken),
            *_about_replicas(taken),
            *_about_memory(taken),
            _faults(taken),
        ]


def _up(is_up: bool) -> Metric:
    return GaugeMetricFamily("dingbus_up", "Whether the bus in Redis could be read.", is_up)


def _about_inboxes(taken: Snapshot) -> Iterator[Metric]:
    stored = {
        (each.name, folder): getattr(each.counts, folder)
        for each in taken.inboxes
        for folder in ALL_FOLDERS
    }
    yield _gauge("messages", "Messages stored.", ["recipient", "state"], stored)
    for name, meaning, attribute in _PER_RECIPIENT:
        values = {(each.name,): attrgetter(attribute)(each) or 0 for each in taken.inboxes}
        yield _gauge(name, meaning, ["recipient"], values)
    known = {(each.name,): each.listening for each in taken.inboxes if each.listening is not None}
    yield _gauge("listening", "Whether a new message would wake anybody.", ["recipient"], known)


def _source_states(taken: Snapshot) -> Metric:
    states = {(each.source.name, each.state): 1 for each in taken.sources}
    meaning = "1 for the state that a source is in."
    return _gauge("source_state", meaning, ["source", "state"], states)


def _about_expectations(taken: Snapshot) -> Iterator[Metric]:
    standings = taken.standings()
    states = {(each.name, each.state): 1 for each in standings}
    meaning = "1 for the state that an expectation is in."
    yield _gauge("expectation_state", meaning, ["expectation", "state"], states)
    met = {(each.name,): each.last_met.timestamp() for each in standings if each.last_met}
    meaning = "When the latest message that met it was stored."
    yield _gauge("expectation_last_met_timestamp_seconds", meaning, ["expectation"], met)


def _about_hosts(taken: Snapshot) -> Iterator[Metric]:
    hosts = taken.hosts.values()
    alive = {(host.name, role): host.count(role) for host in hosts for role in ROLES}
    yield _gauge("processes", "Live processes.", ["host", "role"], alive)
    versions = {(host.name, host.version): 1 for host in hosts if host.version}
    yield _gauge(
        "host_version", "1 for the version that a host runs.", ["host", "version"], versions
    )
    missing = {(host.name,): host.lacks_worker for host in hosts}
    yield _gauge("worker_missing", "Whether a host needs a worker and has none.", ["host"], missing)
    on_disk = {
        (host.name, kind): getattr(host.backlog, kind) for host in hosts for kind in _ON_DISK
    }
    yield _gauge("backlog", "Envelopes and files on a host's disk.", ["host", "kind"], on_disk)


def _about_replicas(taken: Snapshot) -> Iterator[Metric]:
    if not (bus := taken.replicated):
        return
    states = {(each.address, each.state): 1 for each in bus.servers}
    yield _gauge("server_state", "1 for the state of a Redis server.", ["server", "state"], states)
    for name, meaning in _LAGS.items():
        lags = {(each.address,): getattr(each, name) for each in bus.servers}
        known = {address: lag for address, lag in lags.items() if lag is not None}
        yield _gauge(f"replica_{name}", meaning, ["server"], known)
    for name, meaning, figure in (
        ("replicas_in_step", "Replicas that confirm writes.", bus.replicas_in_step),
        ("sentinels_up", "Sentinels that answer.", bus.sentinels_up),
        ("sentinels_quorum", "Sentinels that a failover needs.", bus.quorum),
    ):
        yield _gauge(name, meaning, [], {(): figure})


def _about_memory(taken: Snapshot) -> Iterator[Metric]:
    meanings = {"used": "The memory that Redis uses.", "limit": "Its maxmemory, if it has one."}
    for name, value in taken.memory.items():
        if value:
            yield GaugeMetricFamily(f"dingbus_memory_{name}_bytes", meanings[name], value)


def _faults(taken: Snapshot) -> Metric:
    counts = {
        (check,): sum(each.outcome == "fault" for each in findings)
        for check, findings, _ in checks.outcomes(taken)
    }
    return _gauge("faults", "Faults that the overview shows.", ["check"], counts)


def _gauge(name: str, meaning: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"dingbus_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family
