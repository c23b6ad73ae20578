"""Mail that waits longer than `alert_after` raises an alert, and only one."""

from dingbus.store import keys
from tests.harness import until


def stranded_alerts(bus, name="postmaster"):
    return bus.ls(name, all=True, source="dingbus:stranded")


def let_pass(bus, millis):
    """Keep the bus settling until its clock has moved on that far."""
    end = bus._store.now() + millis
    until(lambda: bus._store.now() > end and bus.ls("postmaster") is not None)


def test_a_worker_elsewhere_raises_the_alert_for_a_dead_host(user, bus):
    bus.add_recipient("ops", exec="cat >> woken")
    bus.add_recipient("janitor", exec="true", host="dead", supervisor="ops", alert_after="1s")
    user.start_worker()
    waiting = bus.emit("janitor", source="cron", event_id="1").message_id

    # Only the file is watched, because any reader would raise the alert itself.
    woken = user.folder / "woken"
    until(lambda: woken.exists() and waiting in woken.read_text())

    [alert] = stranded_alerts(bus, "ops")
    assert alert.subject == "janitor has left a message unread for over 1s"
    assert [fact.what for fact in bus.trace(waiting).history] == ["stored", "stranded"]
    assert bus.trace(waiting).message.state == "unread"


def test_an_episode_has_one_alert_and_the_next_has_its_own(any_bus):
    bus = any_bus
    bus.add_recipient("janitor", alert_after="50ms")
    first = [bus.emit("janitor", source="cron", event_id=str(n)).message_id for n in range(20)]
    let_pass(bus, 200)
    first.append(bus.emit("janitor", source="cron", event_id="late", priority="high").message_id)
    let_pass(bus, 200)
    assert [alert.event_id for alert in stranded_alerts(bus)] == first[:1]

    for message_id in first:
        bus.archive(message_id)
    second = bus.emit("janitor", source="cron", event_id="again", priority="low").message_id
    let_pass(bus, 200)
    assert [alert.event_id for alert in stranded_alerts(bus)] == [first[0], second]


def test_an_unread_alert_raises_none_and_hides_nothing_behind_it(bus):
    bus.add_recipient("ops", alert_after="50ms")
    bus.add_recipient("janitor", alert_after="50ms", supervisor="ops")
    bus.emit("janitor", source="cron", event_id="1")
    until(lambda: stranded_alerts(bus, "ops"))
    let_pass(bus, 200)
    assert stranded_alerts(bus) == []

    behind = bus.emit("ops", source="cron", event_id="1", priority="high").message_id
    assert [alert.event_id for alert in until(lambda: stranded_alerts(bus))] == [behind]


def test_held_mail_is_stranded_too_and_its_sender_hears(bus):
    bus.add_recipient("alice")
    bus.add_recipient("bob", inbound="ask", alert_after="50ms")
    bus.send("bob", "may I?", sender="alice", wait=0)

    [alert] = until(lambda: stranded_alerts(bus, "alice"))
    assert "held" in alert.subject
    assert len(stranded_alerts(bus)) == 1


def test_shortening_alert_after_applies_to_what_already_waits(bus):
    bus.add_recipient("janitor")
    bus.emit("janitor", source="cron", event_id="1")
    let_pass(bus, 100)
    assert stranded_alerts(bus) == []

    bus.add_recipient("janitor", alert_after="50ms")
    assert len(stranded_alerts(bus)) == 1


def test_every_recipient_is_watched_even_after_the_watch_list_is_lost(bus, server):
    names = [f"agent{n}" for n in range(250)]
    for name in names:
        bus.add_recipient(name, alert_after="50ms")
    bus.emit_many({"recipient": name, "source": "cron", "event_id": "1"} for name in names)
    server.client.delete(keys.WATCH)

    until(lambda: len(stranded_alerts(bus)) == len(names))


def test_settling_writes_nothing_while_nothing_is_due(bus, server):
    bus.add_recipient("janitor")
    bus.ls("janitor")
    bus.emit("janitor", source="cron", event_id="1")

    before = server.client.info()["rdb_changes_since_last_save"]
    bus.ls("janitor")
    assert server.client.info()["rdb_changes_since_last_save"] == before
