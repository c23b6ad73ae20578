"""Every check: the server and the clocks here, and the rest from `checks`."""

from collections.abc import Iterable, Iterator

from dingbus import settings
from dingbus.errors import DingbusError, InvalidInput, RedisAway
from dingbus.health import checks, host_checks, snapshot
from dingbus.health.snapshot import Snapshot
from dingbus.model.status import Finding
from dingbus.model.times import format_duration
from dingbus.store.backend import failures, server, steps
from dingbus.store.backend.disk import low_disk
from dingbus.store.backend.server import Server
from dingbus.store.backend.store import Store

_SECONDS_OF_SKEW_ALLOWED = 5
_SET_IN_REDIS = "Put this in Redis's configuration, and apply it now with redis-cli:"


def examine(store: Store) -> Iterator[Finding]:
    """At least one finding for each check, so that a healthy bus shows what was looked at."""
    try:
        yield from _examine(store)
    except RedisAway as error:
        if replicated := server.replicas(store):  # It may show why.
            yield from _each_or_ok(checks.of_replicas(replicated))
        elif error.code != failures.SERVER_FAULT:
            raise
        yield _fault("server", error)


def _examine(store: Store) -> Iterator[Finding]:
    found = server.describe(store)
    version = _version(found)
    yield version
    yield from (_eviction(found), _fsync(found))
    if version.outcome == "fault":
        return  # The scripts would not run.
    if server.may_fail_replay(store):
        yield Finding("fsync", "fault", f"{server.REPLAY_LOSS}.", _SET_IN_REDIS, server.REPLAY_FIX)
    yield from _disk_of_redis(store)
    server.require_writable(store, found)
    taken = snapshot.take(store)
    yield Finding("server", "ok", "Redis is a primary, and refuses no script.")
    yield from list(_clocks(store, taken)) or [Finding("clock", "ok", "The clocks agree.")]
    if found.has_replicas and not store.replication:
        yield Finding(
            "failover",
            "warning",
            "This Redis has replicas, and promoting one can lose events that have their receipts.",
            "Name the sentinels in DINGBUS_URL, as redis+sentinel://…, and receipts wait for them.",
        )
    yield from _each_or_ok(checks.outcomes(taken))


def _each_or_ok(outcomes: Iterable[checks.Outcome]) -> Iterator[Finding]:
    for name, findings, all_is_well in outcomes:
        yield from findings or [Finding(name, "ok", all_is_well)]


def _fault(check: str, error: DingbusError) -> Finding:
    cause, _, fix = error.message.partition(". ")
    return Finding(check, "fault", f"{cause}.", fix)


def _version(found: Server) -> Finding:
    try:
        server.require_supported(found)
    except InvalidInput as refusal:
        return _fault("version", refusal)
    return Finding("version", "ok", f"Redis {'.'.join(map(str, found.version))} is supported.")


def _eviction(found: Server) -> Finding:
    if not found.may_evict:
        return Finding("eviction", "ok", "Redis never evicts.")
    return Finding(
        "eviction",
        "fault",
        f"maxmemory-policy is {found.eviction_policy}: Redis may drop messages and receipts.",
        _SET_IN_REDIS,
        "CONFIG SET maxmemory-policy noeviction",
    )


def _fsync(found: Server) -> Finding:
    if not found.possible_loss:
        return Finding("fsync", "ok", "Every write is on disk before its receipt.")
    if found.append_only and found.fsync is None:
        fix = "Run doctor as the admin user, or ask whoever runs Redis for appendfsync always."
        return Finding("fsync", "warning", f"{found.possible_loss}.", fix)
    command = "CONFIG SET appendonly yes appendfsync always"
    return Finding("fsync", "fault", f"{found.possible_loss}.", _SET_IN_REDIS, command)


def _disk_of_redis(store: Store) -> Iterator[Finding]:
    """The home's disk has a check of its own."""
    folder, home = server.local_folder(store), settings.home()
    if not folder or (home.exists() and home.stat().st_dev == folder.stat().st_dev):
        return
    if disk := low_disk(folder):
        yield host_checks.disk_finding(f"Redis's folder {folder}", disk)


def _clocks(store: Store, taken: Snapshot) -> Iterator[Finding]:
    skews = {name: host.clock_skew or 0 for name, host in taken.hosts.items()}
    here = settings.host()
    skews[here] = max(skews.get(here, 0), -store.run(steps.skew()) / 1000, key=abs)
    for name, skew in skews.items():
        if abs(skew) > _SECONDS_OF_SKEW_ALLOWED:
            yield Finding(
                "clock",
                "fault",
                f"The clock of {name} is {format_duration(round(abs(skew)))} "
                f"{'ahead of' if skew > 0 else 'behind'} "
                "Redis's, which upsets signed timestamps and spooled deadlines.",
                f"Turn on time synchronisation on {name} and on Redis's host:",
                "timedatectl set-ntp true",
                host=name,
            )
