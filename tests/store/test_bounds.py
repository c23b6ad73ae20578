"""Every script at each limit that it could meet, and one past it. None does unbounded work."""

from functools import partial

import pytest

from dingbus import Bus
from dingbus.health import snapshot
from dingbus.model import limits
from dingbus.store import keys
from dingbus.store.agents.sessions import Session
from dingbus.store.backend.sockets import Sockets
from dingbus.store.delivery import delivery
from dingbus.store.inbox import browse, inbox
from dingbus.store.maintenance import sweep
from dingbus.store.recipients import recipients
from dingbus.store.stats import stats
from tests.harness import RedisServer, until
from tests.staging import ding, fill
from tests.store.backup import checks

# Lua's unpack takes 7,999 values, so 3,999 pairs.
PAST_UNPACK = 8_001
# Twice the budget of lua/base.lua, since a step is finished once it is begun.
MOST_COMMANDS = 6_000
SIZES = [50, 51, 52, 64, 65, keys.PAGE, keys.PAGE + 1, 250, 251, 4_000, PAST_UNPACK]


@pytest.fixture
def server(monkeypatch):
    """It fails a test in which any one script runs too many commands."""
    exchange, worst = Sockets.exchange, {}

    def measured(sockets, commands, meanwhile):
        before = running.client.info("stats")["total_commands_processed"]
        replies = exchange(sockets, commands, meanwhile)
        count = running.client.info("stats")["total_commands_processed"] - before
        if commands and commands[-1][0].startswith("EVAL"):
            script = commands[-1][1][:100]
            worst[script] = max(worst.get(script, 0), count)
        return replies

    monkeypatch.setattr(Sockets, "exchange", measured)
    with RedisServer(appendonly="no") as running:
        yield running
    assert max(worst.values()) > 3  # Commands inside scripts are counted.
    assert {name: count for name, count in worst.items() if count > MOST_COMMANDS} == {}


def tally(bus, name):
    return stats.counts(bus._store, [name])[0]


@pytest.mark.parametrize("size", SIZES)
def test_one_coalesced_ding_stands_for_any_backlog(bus, size):
    bus.add_recipient("ann", exec="true", mode="coalesced")
    ids = fill(bus, "ann", size)
    lease = ding(bus, "ann")
    assert (lease.unread, lease.messages[-1].id) == (size, ids[-1])

    while (turn := delivery.cycle(bus._store, "here", room=1)).next_due_in is not None:
        assert turn.leases == []
    assert {(each.delivery, each.attempts) for each in bus.ls("ann")} == {("delivered", 1)}
    assert stats.traffic(bus._store).totals["delivered"] == size


def test_not_now_rewrites_only_what_the_ding_lists(server, bus):
    bus.add_recipient("ann", exec="true", mode="coalesced")
    fill(bus, "ann", 4_000)
    before = server.client.hgetall(keys.STATES)
    ding(bus, "ann", not_now="busy")
    assert len(server.client.hgetall(keys.STATES).items() - before.items()) == 51


def test_a_policy_finds_high_priority_behind_any_that_had_their_ding(bus):
    bus.add_recipient("ann", exec="true", max_wakes="1/1h", debounce="1h", order="priority")
    fill(bus, "ann", PAST_UNPACK, priority="high", no_wake=True)
    fill(bus, "ann", 1, source="trifles")
    ids = fill(bus, "ann", 1, source="outages", priority="high")
    snapshot.take(bus._store)
    [lease] = until(lambda: delivery.cycle(bus._store, "here", room=1).leases)
    assert [each.id for each in lease.messages] == ids
    assert bus.wakes("ann").messages == 2


def test_many_coalesced_backlogs_at_once(bus):
    names = [f"agent{number}" for number in range(64)]
    for name in names:
        bus.add_recipient(name, exec="true", mode="coalesced")
        fill(bus, name, 120)
    leases = []
    until(lambda: leases.extend(delivery.cycle(bus._store, "here", room=64).leases) or leases[63:])
    reports = [delivery.Report(each, [m.id for m in each.messages]) for each in leases[:64]]
    assert delivery.cycle(bus._store, "here", room=0, reports=reports).lost == []
    assert {each.lease.recipient.name for each in reports} == set(names)


def test_a_group_is_found_behind_any_backlog_of_another(bus):
    bus.add_recipient("ann", exec="true", concurrency=2)
    ahead = fill(bus, "ann", PAST_UNPACK, group="long")
    [other] = fill(bus, "ann", 1, source="other", group="short")
    leases = []
    until(lambda: leases.extend(delivery.cycle(bus._store, "here", room=9).leases) or leases[1:])
    assert [each.messages[0].id for each in leases[:2]] == [ahead[0], other]


def test_the_most_dings_side_by_side(bus):
    bus.add_recipient("ann", exec="true", concurrency=limits.CONCURRENCY)
    fill(bus, "ann", 1_000)
    leases = []
    while taken := delivery.cycle(bus._store, "here", room=512).leases:
        leases += taken
    assert len(leases) == stats.progress(bus._store, ["ann"] * 100)[99].under_way == 256
    reports = [delivery.Report(each, [], [each.messages[0].id], "no") for each in leases]
    assert delivery.cycle(bus._store, "here", room=0, reports=reports).lost == []


def test_the_largest_batch_of_a_lease(bus):
    bus.add_recipient("ann", call="a:b", auto_archive=True)
    fill(bus, "ann", keys.MOST_IN_A_CYCLE + 2)
    reports, sizes = [], []
    while leases := delivery.cycle(bus._store, "here", room=1, reports=reports).leases:
        ids = [each.id for each in leases[0].messages]
        reports, sizes = [delivery.Report(leases[0], ids, next_batch=10**6)], [*sizes, len(ids)]
    assert max(sizes) <= keys.MOST_IN_A_CYCLE
    assert sum(sizes) == tally(bus, "ann").archived == keys.MOST_IN_A_CYCLE + 2


@pytest.mark.parametrize("size", [keys.PAGE, keys.PAGE + 1, PAST_UNPACK])
def test_the_waiting_hook_rings_once_for_any_backlog(bus, size):
    bus.add_recipient("ann", claude=True)
    fill(bus, "ann", size)
    session = Session(bus._store, "ann", "session")
    assert until(lambda: session.listen("first", "takes_over").unread) == size
    notices, more = session.prompt("turn", is_ding=True, is_one_shot=False, room=10**6, overhead=0)
    assert len(notices) + more == size
    session.report("finished", "turn")

    while (look := session.listen("second", "takes_over")).pause:
        pass
    assert not look.unread
    assert {each.delivery for each in bus.ls("ann")} == {"delivered"}


@pytest.mark.parametrize("size", [31, 32, 33, keys.PAGE, keys.PAGE + 1, PAST_UNPACK])
def test_listing_expiring_and_purging(server, bus, size):
    bus.add_recipient("ann")
    ids = fill(bus, "ann", size, expires=0.001)
    fill(bus, "ann", 1, source="other")
    until(lambda: sweep.finish(bus._store) or tally(bus, "ann").gone == size)
    assert [each.id for each in bus.ls("ann", all=True, source="s")] == ids
    look = partial(browse.page, bus._store, "ann", ["gone"], source="s", size=keys.PAGE)
    pages = [look(before="")]
    while pages[-1].older:
        pages.append(look(before=pages[-1].older))
    assert [each.id for page in pages for each in page.messages] == ids[::-1]
    assert [each.id for each in inbox.fetch(bus._store, ids)] == ids

    assert bus.purge("ann", older_than=0) == size
    assert server.client.hkeys(keys.SOURCES_OF + "ann") == [b"other"]
    assert server.client.keys(keys.FROM_SOURCE + "*") == []


def test_next_takes_as_many_as_it_is_asked_for_and_repeats_them(bus):
    bus.add_recipient("ann")
    ids = fill(bus, "ann", 4_001)
    for _ in range(2):
        taken = bus.next("ann", invocation="big", limit=4_000, max_chars=10**9)
        assert [each.id for each in taken] == ids[:4_000]
    assert [each.id for each in bus.next("ann", invocation="rest")] == ids[4_000:]


def test_wait_returns_a_bounded_number_and_size(bus):
    bus.add_recipient("many")
    ids = fill(bus, "many", 1_001)
    assert [each.id for each in bus.wait("many")] == ids[:1_000]
    bus.add_recipient("large")
    ids = fill(bus, "large", 3, body=bytes(limits.BODY_BYTES))
    assert [each.id for each in bus.wait("large")] == ids[:2]


def test_more_recipients_than_lua_can_unpack(server, bus):
    bus.add_recipient("r0")
    stored = server.client.hget(keys.RECIPIENTS, "r0")
    names = [f"r{number}" for number in range(PAST_UNPACK)]
    declarations = {name: stored.replace(b'"r0"', f'"{name}"'.encode()) for name in names}
    server.client.hset(keys.RECIPIENTS, mapping=declarations)
    envelopes = [{"recipient": name, "source": "s", "event_id": "1"} for name in names]
    assert [each.recipient for each in bus.emit_many(envelopes)] == names

    taken = snapshot.take(bus._store)
    assert sum(each.counts.unread for each in taken.inboxes) == len(names)


def test_many_sources_are_read_a_page_at_a_time(bus):
    bus.add_recipient("ann")
    for number in range(1_301):
        bus.add_source(f"s{number}", to="ann", every="1d", subject="now")
    assert len(snapshot.take(bus._store).sources) == 1_301


def test_a_reader_moves_little_of_a_retired_backlog_and_a_sweep_moves_all(bus):
    for name in ("old", "new", "other"):
        bus.add_recipient(name)
    fill(bus, "old", PAST_UNPACK)
    recipients.retire(bus._store, "old", "new")
    assert bus.wait("other", timeout=0) == []
    assert tally(bus, "new").unread <= 25

    sweep.finish(bus._store)
    assert [each.event_id for each in bus.ls("new")] == list(map(str, range(PAST_UNPACK)))


@pytest.mark.parametrize("successor", [None, "closed"])
def test_a_backlog_that_nobody_takes_over_makes_one_alert(bus, successor):
    bus.add_recipient("old")
    bus.add_recipient("closed", inbound="refuse")
    fill(bus, "old", 4_001)
    recipients.retire(bus._store, "old", successor)
    sweep.finish(bus._store)
    assert tally(bus, "old").gone == 4_001
    assert len(bus.ls("postmaster")) == 1


def test_finding_replaying_and_deleting_a_backlog(bus):
    bus.add_recipient("ann")
    fill(bus, "ann", 2_001, group="g")
    assert bus.ls(since="1h", group="other") == []
    assert len(bus.replay("ann", key="k", grep="x") + bus.replay("ann", key="k")) == 2_001
    bus.retire("ann")
    bus.restore("ann")
    bus.add_recipient("ann", retain="1ms")
    until(lambda: not bus.ls("ann", all=True, limit=1), pause=0)


def test_export_and_import_of_a_backlog(bus):
    bus.add_recipient("ann", exec="true")
    ids = fill(bus, "ann", PAST_UNPACK)
    lines = checks.exported(bus)
    bus._store.client.flushall()
    checks.import_lines(bus, lines)
    assert [each.id for each in bus.ls("ann")] == ids


def test_an_approved_message_stays_approved_however_long_its_history(bus):
    bus.add_recipient("ann", exec="true", inbound="ask", max_attempts=10**6)
    [message_id] = fill(bus, "ann", 1, body="secret")
    bus.approve(message_id)
    for _ in range(100):
        ding(bus, "ann", error="x" * 400)
    assert "approved" not in {fact.what for fact in bus.trace(message_id).history}
    assert bus.approve(message_id).state == "unread"
    assert bus.read(message_id).body == b"secret"


@pytest.mark.parametrize(
    ("glob", "allowed", "refused"),
    [
        ("*a" * 200 + "*b", "a" * 511 + "b", "a" * 512),
        ("a*a", "aa", "a"),
        ("^c?.*%[$]", "^CI.x%[$]", "^ci-x%[$]"),
        ("**é*", "café", "cafe"),
    ],
)
def test_an_allow_pattern_never_backtracks(bus, glob, allowed, refused):
    bus.add_recipient("ann", allow=[glob])
    envelopes = [
        {"recipient": "ann", "source": each, "event_id": "1"} for each in (allowed, refused)
    ]
    stored, refusal = bus.emit_many(envelopes)
    assert (stored.outcome, refusal.code) == ("created", "source_not_allowed")


def test_a_batch_for_a_misspelt_recipient_asks_and_compares_once(server, monkeypatch):
    compared = []
    monkeypatch.setattr(
        "dingbus.store.recipients.directory.nearest",
        lambda *given: compared.append(given) or ["ann"],
    )
    with Bus(server.url) as bus:
        bus.add_recipient("ann")
        batch = [{"recipient": "anne", "source": "s", "event_id": "1"}] * 1_000
        assert {each.details["suggestions"][0] for each in bus.emit_many(batch)} == {"ann"}
    assert len(compared) == 1
