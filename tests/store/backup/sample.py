"""A small bus with every state, kind of declaration and durable key, made without a worker."""

from dataclasses import replace

from dingbus.model.subscription import Subscription
from dingbus.model.times import from_millis
from dingbus.store.agents import conversations
from dingbus.store.agents.sessions import Session
from dingbus.store.delivery import delivery
from dingbus.store.gate import gate
from dingbus.store.maintenance import sweep
from dingbus.store.recipients import recipients
from dingbus.store.results import results
from dingbus.store.sources import declarations, leases
from dingbus.store.sources.state import Record
from dingbus.store.subscriptions import routes, subscriptions
from tests.harness import until
from tests.staging import let_failures_age

# The frozen copy must not change by growing old.
NEVER = "36500d"

RECIPIENTS = {
    "ops": {},
    "Handler": {"exec": "cat >> dings.jsonl", "supervisor": "ops", "max_attempts": 1},
    "hook": {"http": "https://user:pw@hooks.invalid/ding", "secret_env": "HOOK_SECRET"},
    "function": {"call": "package.module:handle", "auto_archive": True},
    "pane": {"tmux": "agents:1", "on_resume": "stage"},
    "codex": {"codex": "thread-1", "dir": "/srv/project"},
    "claude": {"claude": True},
    "pi": {"pi": True},
    "phone": {"notify_env": "PHONE_URLS", "retain": NEVER, "concurrency": 2},
    "started": {"acp": "vibe-acp", "dir": "/srv/project", "permissions": "allow"},
    "careful": {"inbound": "ask", "allow": ["ci*", "ops"], "max_unread": 500},
    "closed": {"inbound": "refuse"},
    "resting": {"exec": "true", "mode": "coalesced", "timeout": "5s"},
    "old": {},
    "gone": {},
    "leaving": {},
    "postmaster": {},
}


def fill(bus):
    for name, options in RECIPIENTS.items():
        host = "here" if name == "Handler" else "elsewhere"
        bus.add_recipient(name, host=host, alert_after=NEVER, **options)
    recipients.set_status(bus._store, "resting", "paused")
    _expectations(bus)
    for part in (_contents, _endings, _sources, _mail, _subscriptions, _dings, _unfinished_work):
        part(bus)


def emit(bus, to, event_id, body=None, source="ci", **options):
    body = f"about {event_id}" if body is None else body
    return bus.emit(to, body, source=source, event_id=event_id, **options).message_id


def emit_late(bus, to, event_id, **options):
    """As the spool does, for an envelope that was handed in long ago."""
    envelope = {"recipient": to, "source": "ci", "event_id": event_id, "subject": "", "body": b""}
    gate.accept(bus._store, {**envelope, "born": 1_600_000_000_000, **options})


def ding(bus, outcome):
    """Do what a worker on this host does with the first message in each line."""
    taken = delivery.cycle(bus._store, "here", room=64).leases
    reports = [
        delivery.Report(lease, **{outcome: [lease.messages[0].id]}, reason="exit status 1")
        for lease in taken
    ]
    delivery.cycle(bus._store, "here", room=0, reports=reports)


def run_slot(bus, name):
    """Do what a tick does with a source's next slot."""
    [lease] = leases.take(bus._store, "here", "recurring", room=1, only=name)
    source, slot = lease.source, lease.state.next_slot
    event_id = source.event_id_for(slot)
    message_id = emit(bus, source.to[0], event_id, source=name)
    record = Record(slot, "caught_up", lease.taken_at, event_id=event_id, message_ids=[message_id])
    fields = {"last_slot": slot, "next_slot": source.schedule.next(slot), **leases.RELEASED}
    fields["last_success"] = slot
    assert leases.advance(bus._store, lease, event_id, fields, record, unless_revised=True)


def _contents(bus):
    emit(bus, "ops", "empty", b"")
    emit(bus, "ops", "empty", b"")
    for number in range(65):  # Two full pages of the index by source, and an open one.
        emit(bus, "function", f"many-{number}", source="many")
    emit(bus, "ops", "binary", bytes(range(256)), priority="low")
    emit(bus, "ops", "large", "longer than what is attached. " * 40)
    emit(bus, "ops", "text", "größer\r\n\x1b[31m😀", subject="a\x1fb\n€", priority="high")
    emit(bus, "ops", "deadline", expires=NEVER, no_wake=True)
    emit(bus, "ops", "later", at="2999-01-01T00:00Z", group="far", supersede="later")
    for event_id in ("taken", "behind-it"):
        emit(bus, "function", event_id, group="pair", priority="high")
    bus.next("function", invocation="turn-1", limit=1, lease="7d")
    emit(bus, "resting", "while-paused")
    emit(bus, "hook", "other-host")
    emit(bus, "claude", "admitted")
    session = Session(bus._store, "claude", "session-1")
    session.listen("waiter-1", "opens")
    session.prompt("turn-1", is_ding=False, is_one_shot=False, room=8_000, overhead=0)
    for group in (None, "pr-7"):
        turn = [bus.trace(emit(bus, "started", f"about-{group}", group=group)).message]
        conversations.record(bus._store, turn, f"talk-{group}", [("started", f"talk-{group}")])
    emit_late(bus, "pane", "late", supersede="disk")


def _endings(bus):
    bus.archive(emit(bus, "ops", "purged"))
    bus.purge("ops", older_than=0)
    bus.read(emit(bus, "ops", "read"))
    bus.archive(emit(bus, "ops", "archived"))
    results.finish(bus._store, emit(bus, "ops", "done"), "done", "größer".encode())
    results.finish(bus._store, emit(bus, "ops", "done-silently"), "done")
    results.finish(bus._store, emit(bus, "ops", "work-failed"), "failed", bytes(range(256)))
    bus.replay("ops", key="again", event_id="done")
    bus.withdraw(emit(bus, "ops", "withdrawn"))
    emit(bus, "ops", "appeared", delay="1ms")
    until(lambda: bus.ls("ops", event_id="appeared"))
    emit_late(bus, "ops", "superseded", supersede="build")
    emit_late(bus, "ops", "superseding", supersede="build")
    emit_late(bus, "ops", "expired", expires=1)
    emit(bus, "careful", "held")
    bus.approve(emit(bus, "careful", "approved"))
    bus.decline(emit(bus, "careful", "declined"))
    emit(bus, "old", "forwarded")
    recipients.retire(bus._store, "old", "ops")
    emit(bus, "gone", "orphaned")
    recipients.retire(bus._store, "gone")
    sweep.finish(bus._store)


def _sources(bus):
    nightly = {"cron": "0 6 * * *", "tz": "Europe/Berlin", "event_id": "{date}", "command": "date"}
    bus.add_source(
        "nightly", to="ops", host="here", catch_up="all", since="2020-01-01T00:00Z", **nightly
    )
    run_slot(bus, "nightly")
    run_slot(bus, "nightly")
    bus.add_source("hourly", to=["ops", "pane"], every="1h", subject="Look", host="elsewhere")
    declarations.set_paused(bus._store, "hourly", True)
    bus.add_source("log", to="ops", follow=True, command=["tail", "-F", "log"], host="elsewhere")
    [lease] = leases.take(bus._store, "elsewhere", "followed", room=1)
    now = lease.taken_at
    parked = {"crashes": 5, "crashing_since": now, "parked": now, **leases.RELEASED}
    ending = Record(now, "failed", now, "exit 1: tail: cannot open 'log'", stderr="tail: …")
    leases.advance(bus._store, lease, "parks", parked, ending, unless_revised=True)
    once = {"follow": True, "restart": "on-failure", "command": "true", "host": "elsewhere"}
    bus.add_source("backfill", to="ops", **once)
    [lease] = leases.take(bus._store, "elsewhere", "followed", room=1)
    done = {"finished": now, "last_success": now, **leases.RELEASED}
    leases.advance(
        bus._store, lease, "ends", done, Record(now, "finished", now), unless_revised=True
    )
    options = {"supersede": "state", "priority": "low", "expires": "1d", "no_wake": True}
    options |= {"at": "2999-01-01T00:00Z", "group": "polls"}
    poller = {"every": "5m", "each_line": True, "command": "true", "host": "elsewhere"}
    poller |= {"dir": "/srv/project", "env": {"LANG": "C"}, "stderr": True}
    bus.add_source("poller", to="ops", **poller, **options)


def _expectations(bus):
    yearly = {"cron": "@yearly", "tz": "Asia/Tokyo", "grace": NEVER, "reach": "read"}
    bus.add_expectation("Backup", recipient="ops", source="backup", **yearly)
    bus.archive(emit(bus, "ops", "expected", source="backup"))


def _mail(bus):
    question = bus.send("pane", "Ready?", sender="ops", subject="Release", key="question", wait=0)
    bus.reply(question.message_id, "Yes.", sender="pane", key="answer", wait=0)


def _subscriptions(bus):
    routes.announce(bus._store, "here:/srv/dingbus.toml", {"GitHub": ["c*", "ops"], "closed": []})
    now = from_millis(bus._store.now())
    plain = Subscription("sub-000000000001", "GitHub", "ops", "true", None, None, now, None)
    subscriptions.add(bus._store, plain)
    options = {
        "until": 'event == "é"',
        "group": "{{payload.n}}",
        "expires_at": now.replace(2999, 1, 1),
    }
    subscriptions.add(bus._store, replace(plain, id="sub-000000000002", **options))


def _dings(bus):
    """Handler's line ends up as in-flight, queued, retried: not the order of their ids."""
    emit(bus, "Handler", "delivered")
    ding(bus, "delivered")
    retried = emit(bus, "Handler", "retried")
    ding(bus, "undelivered")
    emit(bus, "Handler", "delivered-again")
    ding(bus, "delivered")
    let_failures_age(bus, "handler")
    sweep.finish(bus._store)
    emit(bus, "Handler", "failed")
    ding(bus, "undelivered")
    emit(bus, "Handler", "in-flight")
    emit(bus, "Handler", "queued")
    emit(bus, "Handler", "quiet", no_wake=True)
    bus.retry(retried)
    delivery.cycle(bus._store, "here", room=1)


def _unfinished_work(bus):
    """Nothing settles after this, so the alert for the failed DING is still owed too."""
    emit(bus, "leaving", "to-forward")
    recipients.retire(bus._store, "leaving", "ops")
