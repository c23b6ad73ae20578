"""One recipient's failure stays its own, makes one alert, and shows in `doctor`."""

import json
from datetime import timedelta

import pytest

from dingbus.store import keys
from dingbus.store.agents.sessions import Session
from dingbus.store.delivery import delivery
from dingbus.store.inbox import inbox
from dingbus.store.maintenance import sweep
from dingbus.store.recipients import recipients
from tests.harness import json_lines, until
from tests.staging import beat, ding, fill, let_failures_age, rewrite

HOUR = 3_600_000


def findings(user, check):
    return [each for each in user("doctor", "--json", status=None).lines if each["check"] == check]


def alerts(bus, kind, to="postmaster"):
    return [bus.read(each.id) for each in bus.ls(to, source=f"dingbus:{kind}")]


def leased(bus):
    return [
        m.id for each in delivery.cycle(bus._store, "here", room=9).leases for m in each.messages
    ]


def test_a_coalesced_backlog_makes_one_ding_and_holds_up_nobody(user, bus, tmp_path):
    bus.add_recipient("ann", exec="cat >> ann.jsonl", mode="coalesced")
    bus.add_recipient("bob", exec="cat >> bob.jsonl")
    fill(bus, "ann", 4_000)
    fill(bus, "bob", 1)
    user.start_worker()
    until(lambda: {each.delivery for each in bus.ls("ann") + bus.ls("bob")} == {"delivered"})
    [only] = json_lines(tmp_path / "ann.jsonl")
    assert (only["unread"], len(only["messages"])) == (4_000, 50)
    assert bus.ls("postmaster") == []


def test_a_broken_handler_makes_one_alert_and_one_when_it_recovers(user, bus, tmp_path):
    bus.add_recipient("ann", exec="test -e mended", max_attempts=1, auto_archive=True)
    fill(bus, "ann", 500)
    user.start_worker()
    until(lambda: {each.delivery for each in bus.ls("ann")} == {"failed"})
    [alert] = until(lambda: alerts(bus, "failed"))
    assert "500 messages" in alert.subject
    assert "dingbus retry --failed ann" in alert.text
    assert findings(user, "dings")[0]["command"] == "dingbus retry --failed ann"
    assert "last DING to ann failed" in user("emit", "ann", "--source=s", "--event-id=x").err

    until(lambda: {each.delivery for each in bus.ls("ann")} == {"failed"})
    (tmp_path / "mended").touch()
    assert user("retry", "--failed", "ann").out == "queued 501 messages\n"
    until(lambda: not bus.ls("ann"))
    let_failures_age(bus, "ann")
    until(lambda: alerts(bus, "recovered"))
    assert [each.source for each in bus.ls("postmaster")] == ["dingbus:failed", "dingbus:recovered"]
    assert user("emit", "ann", "--source=s", "--event-id=y").err == ""


@pytest.mark.parametrize("ending", [{"supersede": "key"}, {"expires": "1h"}])
def test_failures_raise_an_alert_though_no_message_runs_out_of_attempts(user, server, bus, ending):
    bus.add_recipient("ann", exec="true", max_attempts=3)
    for number in range(3 if "supersede" in ending else 1):
        assert alerts(bus, "failed") == []
        [message_id] = fill(bus, "ann", 1, source="s", event_id=str(number), **ending)
        ding(bus, "ann", error="exit 9", wait=300)
    if "expires" in ending:
        record = inbox.record(bus._store, message_id)
        record.message.expires_at = record.message.created_at
        rewrite(bus, record)
        assert bus.trace(message_id).message.state == "expired"
    [alert] = alerts(bus, "failed")
    assert "exit 9" in alert.text
    [finding] = findings(user, "attempts")
    assert finding["outcome"] == ("fault" if "supersede" in ending else "warning")


def test_not_now_for_long_is_a_warning_though_each_message_is_new(user, server, bus):
    bus.add_recipient("ann", exec="true")
    fill(bus, "ann", 1, supersede="key")
    ding(bus, "ann", not_now="busy")
    episode = json.loads(server.client.hget(keys.FAILING, "ann"))
    episode["deferred_since"] -= HOUR
    server.client.hset(keys.FAILING, "ann", json.dumps(episode))
    fill(bus, "ann", 1, event_id="new", supersede="key")
    ding(bus, "ann", not_now="busy")
    assert "put off for 1h" in findings(user, "attempts")[0]["message"]


def test_a_broken_supervisors_alerts_go_to_postmaster(server, bus):
    bus.add_recipient("boss")
    bus.add_recipient("ann", exec="true", max_attempts=1, supervisor="boss")
    server.client.set(keys.FOLDER + "unread:boss", "rubbish")
    fill(bus, "ann", 1)
    ding(bus, "ann", error="bad")
    until(lambda: alerts(bus, "failed"))
    assert server.client.xlen(keys.QUEUE + "boss") == 0


def test_a_generator_is_no_handler(user, bus, tmp_path):
    (tmp_path / "lazy.py").write_text("def handle(message):\n    yield message\n")
    bus.add_recipient("ann", call="lazy:handle", max_attempts=1, auto_archive=True)
    user.start_worker()
    sent = bus.emit("ann", source="s", event_id="1", wait=60)
    assert (sent.state, sent.delivery) == ("unread", "failed")
    assert "generator" in user("trace", sent.message_id).out


def test_good_and_bad_messages_in_turn_are_one_episode(bus):
    bus.add_recipient("ann", exec="true", max_attempts=1)
    for number in range(20):
        fill(bus, "ann", 1, event_id=str(number))
        ding(bus, "ann", error=None if number % 2 else "bad")
    assert len(alerts(bus, "failed")) == 1
    let_failures_age(bus, "ann")
    [recovered] = alerts(bus, "recovered")
    assert "10 unread messages" in recovered.text


def test_each_sender_still_hears_of_its_own_mail(bus):
    for name in ("ann", "bob"):
        bus.add_recipient(name, exec="true", max_attempts=1)
    for text in ("one", "two"):
        bus.send("ann", text, sender="bob", wait=0)
        ding(bus, "ann", error="bad")
    assert (len(alerts(bus, "undelivered", "bob")), len(alerts(bus, "failed"))) == (2, 1)


def test_retry_needs_ids_or_an_inbox(user, bus):
    bus.add_recipient("ann")
    assert "--failed NAME" in user("retry", status=2).err
    assert "Did you mean ann" in user("retry", "--failed", "anne", status=3).err
    assert user("retry", "--failed", "ann", "--json").out == ""


@pytest.mark.parametrize("how", ["withdraw", "read", "archive", "supersede"])
@pytest.mark.parametrize("next_is_there", [True, False])
def test_a_back_off_ends_with_its_message(bus, how, next_is_there):
    bus.add_recipient("ann", exec="true")
    [first] = fill(bus, "ann", 1, supersede="key")
    ding(bus, "ann", error="bad", wait=300)
    later = fill(bus, "ann", 1, source="early") if next_is_there else []
    assert leased(bus) == []
    if how == "supersede":
        later.append(bus.emit("ann", source="s", event_id="new", supersede="key").message_id)
    else:
        getattr(bus, how)(first)
    later += fill(bus, "ann", 1, source="late")
    assert leased(bus) == later[:1]


def test_a_back_off_outlasts_the_messages_behind_it(bus):
    bus.add_recipient("ann", exec="true")
    _, second = fill(bus, "ann", 2)
    ding(bus, "ann", error="bad", wait=300)
    bus.withdraw(second)
    delivery.ring_if_due(bus._store, "here")
    assert leased(bus) == []


@pytest.mark.parametrize("damage", ["record", "line"])
def test_a_scripts_error_is_one_recipients_fault(user, server, bus, damage):
    for name in ("ann", "bob"):
        bus.add_recipient(name, exec="true")
    [broken], [healthy] = fill(bus, "ann", 1), fill(bus, "bob", 1)
    if damage == "record":
        server.client.hset(keys.STATES, broken, "rubbish")
    else:
        server.client.set(keys.QUEUE + "ann", "rubbish")
        both = [{"recipient": name, "source": "s", "event_id": "2"} for name in ("ann", "bob")]
        refusal, stored = bus.emit_many(both)
        assert (refusal.code, stored.outcome) == ("recipient_broken", "created")
        refused = user("emit", "bob", "ann", "--source=s", "--event-id=3", "--json", status=75)
        assert (refused.json["recipient"], len(bus.ls("bob"))) == ("ann", 2)
        assert server.client.hlen(keys.CONTENTS) == server.client.hlen(keys.STATES)

    assert leased(bus) == [healthy]
    [fault] = findings(user, "inboxes")
    assert (fault["outcome"], fault["recipient"]) == ("fault", "ann")
    assert len(alerts(bus, "broken")) == 1


def test_a_deleted_line_comes_back(server, bus):
    bus.add_recipient("ann", exec="true")
    server.client.delete(keys.QUEUE + "ann")
    assert fill(bus, "ann", 1) == leased(bus)


@pytest.mark.parametrize("cause", ["not taken", "lost its place", "never ends"])
def test_a_ding_that_is_late_is_a_fault_whatever_the_cause(user, server, bus, cause):
    bus.add_recipient("ann", exec="true")
    beat(bus, "worker", "here")
    [message_id] = fill(bus, "ann", 1)
    if cause == "not taken":
        server.client.zadd(keys.DUE + "here", {"ann": bus._store.now() - 11_000})
    elif cause == "lost its place":
        server.client.delete(keys.DUE + "here", keys.QUEUE + "ann")
        server.client.xadd(keys.QUEUE + "ann", {"id": message_id}, id=bus._store.now() - 11_000)
    else:
        leased(bus)
        server.client.zadd(keys.DUE + "here", {"ann": bus._store.now() + HOUR})
        assert findings(user, "late")[0]["outcome"] == "ok"
        state = server.client.hget(keys.STATES, message_id).rpartition(b"\x1f")[0]
        server.client.hset(keys.STATES, message_id, state + b"\x1fA -41000 here")
    [fault] = findings(user, "late")
    assert (fault["outcome"], fault["recipient"], fault["host"]) == ("fault", "ann", "here")


def test_a_back_off_is_a_warning_and_not_late(user, bus):
    bus.add_recipient("ann", exec="true")
    beat(bus, "worker", "here")
    fill(bus, "ann", 3)
    ding(bus, "ann", error="exit 9", wait=300)
    assert findings(user, "late")[0]["outcome"] == "ok"
    [warning] = findings(user, "attempts")
    assert (warning["outcome"], warning["message"][-6:]) == ("warning", "exit 9")


def test_a_retirement_that_nobody_finishes_is_a_fault_with_its_command(user, bus):
    for name in ("old", "new"):
        bus.add_recipient(name)
    fill(bus, "old", 300)
    recipients.retire(bus._store, "old", "new")
    [fault] = findings(user, "retiring")
    assert fault["outcome"] == "fault"
    user(*fault["command"].split()[1:])
    assert len(bus.ls("new")) == 300


def test_a_sender_is_warned_of_a_stranded_inbox(user, bus):
    bus.add_recipient("ann", alert_after="1h")
    [old] = fill(bus, "ann", 1)
    assert user("emit", "ann", "--source=s", "--event-id=a").err == ""
    bus.add_recipient("ann", alert_after=0.001)
    assert "alert_after" in user("emit", "ann", "--source=s", "--event-id=b").err
    assert old in until(lambda: alerts(bus, "stranded"))[0].text


def test_held_messages_ask_the_supervisor_once_for_a_burst(bus):
    bus.add_recipient("boss")
    bus.add_recipient("ann", inbound="ask", supervisor="boss")
    ids = fill(bus, "ann", 300, subject="not for the alert")
    [alert] = alerts(bus, "held", "boss")
    assert "300 messages" in alert.subject
    assert "dingbus approve" in alert.text
    assert "not for the alert" not in alert.text

    for each in ids:
        bus.approve(each)
    fill(bus, "ann", 1, source="later")
    assert len(alerts(bus, "held", "boss")) == 2


def test_approving_supersedes_as_arriving_would_have(bus):
    bus.add_recipient("ann", inbound="ask")
    old = bus.emit("ann", source="s", event_id="1", supersede="key").message_id
    bus.approve(old)
    declined = bus.emit("ann", source="s", event_id="2", supersede="key").message_id
    bus.decline(declined)
    new = bus.emit("ann", source="s", event_id="3", supersede="key").message_id
    assert [each.state for each in bus.ls("ann")] == ["unread", "held"]
    bus.approve(new)
    assert [each.state for each in bus.ls("ann", all=True)] == [
        "superseded",
        "unavailable",
        "unread",
    ]


def test_trace_shows_each_new_reason_and_the_replays(user, bus):
    bus.add_recipient("ann", exec="true")
    [message_id] = fill(bus, "ann", 1)
    for reason in ("busy", "busy", "asleep", "asleep"):
        ding(bus, "ann", not_now=reason)
    fill(bus, "ann", 1)
    user("emit", "ann", "--source=s", "--event-id=0", "--", "true")
    history = user("trace", message_id, "--json").json["history"]
    assert [(fact["what"], fact["detail"]) for fact in history] == [
        ("stored", ""), ("deferred", "busy"), ("deferred", "asleep"), ("replayed", "2"),
    ]  # fmt: skip


def test_a_waiter_that_an_outage_held_up_does_not_wake_a_running_turn_again(bus):
    bus.add_recipient("ann", claude=True)
    fill(bus, "ann", 1)
    session = Session(bus._store, "ann", "session")
    until(lambda: session.listen("later", "takes_over").unread)
    session.prompt("turn", is_ding=True, is_one_shot=False, room=8_000, overhead=0)
    session.report("shown", "turn")
    session.listen("first", "opens", age=600)
    assert bus._store.client.xlen(keys.QUEUE + "ann") == 0
    session.report("finished", "turn")
    assert [each.state for each in bus.ls("ann")] == ["read"]


class TestAfterTheClockWasSetBack:
    """Each stages what was written while Redis's clock was an hour ahead."""

    @pytest.mark.parametrize("has_failed", [False, True])
    def test_dings_go_on(self, server, bus, has_failed):
        bus.add_recipient("ann", exec="true")
        ids, ahead = fill(bus, "ann", 1), bus._store.now() + HOUR
        server.client.zadd(keys.DUE + "here", {"ann": ahead})
        if has_failed:
            episode = {"since": ahead, "failed_at": ahead, "retry_at": ahead}
            server.client.hset(keys.FAILING, "ann", json.dumps(episode))
        delivery.ring_if_due(bus._store, "here")
        assert leased(bus) == ids

    def test_a_taken_message_is_free(self, server, bus):
        bus.add_recipient("ann")
        ids = fill(bus, "ann", 1)
        bus.next("ann", invocation="first")
        server.client.hset(keys.TAKEN + "ann", ids[0], bus._store.now() + HOUR)
        assert [each.id for each in bus.next("ann", invocation="second")] == ids

    def test_an_agent_is_woken(self, server, bus):
        bus.add_recipient("ann", claude=True)
        ahead = bus._store.now() + HOUR
        server.client.xadd(keys.QUEUE + "ann", {"id": "gone"}, id=ahead)
        dead = {"active_at": ahead, "open_until": ahead}
        server.client.hset(keys.AGENTS, "ann", json.dumps({"sessions": {"dead": dead}}))
        fill(bus, "ann", 1)
        assert until(lambda: Session(bus._store, "ann", "live").listen("w", "takes_over").unread)

    def test_stranded_mail_is_noticed(self, server, bus):
        bus.add_recipient("ann", alert_after=0.001)
        fill(bus, "ann", 1)
        server.client.zadd(keys.WATCH, {"ann": bus._store.now() + HOUR})
        until(lambda: sweep.finish(bus._store) or alerts(bus, "stranded"))

    def test_what_was_stored_meanwhile_is_taken_superseded_and_stranded(self, server, bus):
        bus.add_recipient("ann", alert_after=0.001)
        [old] = fill(bus, "ann", 1, supersede="key")
        record = inbox.record(bus._store, old)
        record.message.created_at += timedelta(hours=1)
        rewrite(bus, record)
        [field] = server.client.hkeys(keys.SUPERSEDE + "ann")
        server.client.hset(keys.SUPERSEDE + "ann", field, f"{old}{bus._store.now() + HOUR}")

        assert [each.id for each in bus.next("ann", invocation="1")] == [old]
        until(lambda: alerts(bus, "stranded"))
        fill(bus, "ann", 1, event_id="new", supersede="key")
        assert [each.event_id for each in bus.ls("ann")] == ["new"]

    def test_mail_is_not_taken_for_a_repeat(self, server, bus):
        for name in ("ann", "bob"):
            bus.add_recipient(name)
        bus.send("ann", "same", sender="bob", wait=0)
        server.client.pexpire(*server.client.keys(keys.MAIL_TEXT + "*"), HOUR)
        assert bus.send("ann", "same", sender="bob", wait=0).outcome == "created"
