"""Wake policies as users declare them, try them and meet them."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.harness import json_lines, kill_tree, until
from tests.staging import fill

POLICY = {
    "debounce": 20, "max_delay": 300, "max_wakes": "6/1h", "quiet": "22:00-07:00",
    "tz": "Europe/Berlin", "order": "priority",
}  # fmt: skip
FLAGS = (
    "--debounce", "20s", "--max-delay", "5m", "--max-wakes", "6/60m", "--quiet", "22:00-7:00",
    "--tz", "europe/berlin", "--order", "priority",
)  # fmt: skip
RECORDS = ("--exec", "cat >> dings.jsonl")


def quiet_now():
    now = datetime.now(UTC)
    return f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}"


def test_every_surface_declares_the_same_policy(user, bus):
    user("recipient", "add", "flags", *RECORDS, *FLAGS)
    user("connect", "claude", "--as", "agent", *FLAGS)
    user("connect", "claude", "--as", "agent")
    bus.add_recipient("python", exec="true", **POLICY)
    table = "".join(f"{key} = {value!r}\n" for key, value in POLICY.items())
    (user.folder / "dingbus.toml").write_text(f"[recipients.file]\nexec = 'true'\n{table}")
    user("apply")
    for name in ("flags", "agent", "python", "file"):
        assert POLICY.items() <= user("recipient", "show", name, "--json").json.items()
    assert "5m" in user("recipient", "show", "flags").out
    without = user("recipient", "add", "flags", "--debounce", "0", "--quiet", "", "--json").json
    assert (without["debounce"], without["quiet"], without["max_wakes"]) == (None, None, "6/1h")


@pytest.mark.parametrize(
    ("flag", "value", "advice"),
    [
        ("--debounce", "20", "give it a unit"),
        ("--max-delay", "soon", "write it like 90s"),
        ("--max-wakes", "6", "write it like 6/1h"),
        ("--max-wakes", "0/1h", "from 1 to 10000"),
        ("--max-wakes", "6/0s", "longer than 0s"),
        ("--quiet", "22:00-25:00", "write it like 22:00-07:00"),
        ("--quiet", "07:00-07:00", "pause the recipient"),
        ("--tz", "Berlin", "Europe/Berlin"),
    ],
)
def test_what_cannot_be_read_is_refused_and_nothing_is_stored(user, flag, value, advice):
    assert advice in user("connect", "claude", "--as", "ann", flag, value, status=2).err
    assert user("recipient", "ls", "--json").out == ""
    assert not (user.folder / ".claude").exists()


def test_an_option_that_does_nothing_alone_gets_a_warning(user):
    warned = user("recipient", "add", "ann", "--max-delay", "1m", "--quiet", "22:00-07:00").err
    assert "max_delay has no effect while ann has no debounce" in warned
    assert "quiet has no effect while ann has no transport" in warned


def test_quiet_hours_are_explained_and_high_priority_ends_them(user, bus):
    user("recipient", "add", "ann", *RECORDS, "--quiet", quiet_now(), "--alert-after", "1s")
    user.start_worker()
    event = ("emit", "ann", "--source", "ci", "--event-id")
    waited = user(*event, 1, "--wait", "1.5s", "--json", status=None).json
    assert "waits for the end of quiet hours, until 20" in waited["warnings"][0]
    trifle = waited["message_id"]
    assert "Its DING waits for the end of quiet hours, until" in user("trace", trifle).out
    assert "The next DING to ann waits for the end of quiet hours" in user("status").out
    traced = user("trace", trifle, "--json").json
    [shown] = [each for each in bus.status().recipients if each["name"] == "ann"]
    assert (shown["waits_for"], shown["waits_until"]) == ("quiet", traced["waits_until"])
    assert [each for each in bus.status().findings if each.recipient] == []
    assert [each.id for each in bus.wait("ann", timeout=0)] == [trifle]

    outage = bus.emit("ann", source="ci", event_id="2", priority="high", wait=60).message_id
    assert [each["id"] for each in json_lines(user.folder / "dings.jsonl")] == [trifle, outage]


def test_status_explains_the_waits_of_recipients_that_its_table_leaves_out(user, bus):
    for number in range(22):
        bus.add_recipient(f"busy{number}")
        bus.emit(f"busy{number}", source="ci", event_id="1")
    for number in range(22):
        bus.add_recipient(f"quiet{number}", exec="true", quiet=quiet_now())
        bus.emit(f"quiet{number}", source="ci", event_id="1")
    shown = user("status").out
    assert shown.count("waits for the end of quiet hours") == 20
    assert "and 2 more with a DING that waits" in shown


def test_the_limit_holds_across_workers_and_their_restarts(user, bus, server):
    user("recipient", "add", "ann", *RECORDS, "--max-wakes", "2/1h")
    workers = [user.start_worker() for _ in range(2)]
    ids = fill(bus, "ann", 4)
    until(lambda: bus.trace(ids[2]).waits_for)
    for worker in workers:
        kill_tree(worker.pid)
    server.kill()
    server.start()
    bus.add_recipient("ann", max_wakes="3/1h")
    user.start_worker()
    until(lambda: bus.trace(ids[3]).waits_for)
    assert [each["id"] for each in json_lines(user.folder / "dings.jsonl")] == ids[:3]


def test_wakes_tries_a_policy_and_changes_nothing(user, bus, server):
    bus.add_recipient("ann", exec="true", debounce="1m")
    nothing = {"messages": 0, "wakes": 0, "median_delay": None, "longest_delay": None}
    assert user("wakes", "ann", "--json").json == nothing
    fill(bus, "ann", 30)
    fill(bus, "ann", 3, source="silent", no_wake=True)
    writes = server.client.info("persistence")["rdb_changes_since_last_save"]
    tried = user("wakes", "ann", "--since", "7d", "--debounce", "20s", "--json").json
    assert tried == {"messages": 30, "wakes": 1, "median_delay": 20, "longest_delay": 20}
    assert "30 messages would have made 1 wake. The median delay is 1m" in user("wakes", "ann").out
    assert bus.wakes("ann", since="2999-01-01").messages == 0
    assert "since: 'lately' is not" in user("wakes", "ann", "--since", "lately", status=2).err
    user("wakes", "nobody", status=3)
    assert server.client.info("persistence")["rdb_changes_since_last_save"] == writes
