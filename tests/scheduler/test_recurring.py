"""Recurring sources under the installed commands."""

import json

from dingbus.runtime.rq_worker import queue
from dingbus.store.sources import leases
from tests.harness import is_running, json_lines, until
from tests.scheduler.helpers import (
    EPOCHAL,
    assert_every_second_has_one_event,
    bodies,
    history,
    outcomes,
    owing,
    status,
)

DUE = {"to": "ops", "every": EPOCHAL, "since": owing(1), "catch_up": "all"}


def test_add_ls_history_pause_resume_remove(user, bus):
    bus.add_recipient("dev")
    add = ("source", "add", "nightly", "--to", "ops", "dev", "--cron", "0 6 29 2 *")
    add += ("--tz", "Europe/Berlin", "--since", "2020-03-01", "--json")
    created = user(*add, "--", "echo", "--to").json
    assert (created["outcome"], created["to"]) == ("created", ["ops", "dev"])
    assert (created["command"], created["next_slot"]) == (["echo", "--to"], "2024-02-29T05:00:00Z")
    assert user(*add, "--", "echo", "--to").json["outcome"] == "unchanged"
    dropped = user(*add)
    assert dropped.json["changes"] == {"command": {"from": ["echo", "--to"], "to": None}}
    assert 'no longer has command = ["echo", "--to"]' in dropped.err

    listed = user("source", "ls", env={"TZ": "Asia/Tokyo"})
    assert all(word in listed.out for word in ("nightly", "late", "next 2024-02-29T14:00:00+09:00"))
    assert "No worker is alive on here" in listed.err

    assert user("source", "pause", "nightly", "--json").json["state"] == "paused"
    assert user("source", "resume", "nightly", "--json").json["state"] == "scheduled"
    record = user("source", "history", "nightly", "--json").json
    assert (record["slot"], record["outcome"]) == ("2024-02-29T05:00:00Z", "skipped")

    assert "Did you mean nightly" in user("source", "remove", "nihgtly", status=3).err
    user("source", "remove", "nightly")
    assert user("source", "ls", "--json").lines == []


def test_a_command_that_is_mistyped_is_not_taken_silently(user, bus):
    add = ("source", "add", "s", "--to=ops", "postmaster", "--every", "1h")
    assert "`--` before a command" in user(*add, "df", "-h", status=2).err
    assert "sh -c" in user(*add, "--", "df -h | tail -1").err
    assert status(bus, "s").source.to == ("ops", "postmaster")


def test_a_script_is_told_what_its_declaration_drops(bus, caplog):
    bus.add_source("s", to="ops", every="1h", command="true", timeout="1m")
    bus.add_source("s", to="ops", cron="@daily", command="false", timeout="1m")
    assert caplog.messages == []
    bus.add_source("s", to="ops", cron="@daily")
    assert 'no longer has command = "false", timeout = "1m"' in caplog.text


def test_a_mistake_leaves_no_bus_behind(newcomer):
    refused = newcomer("source", "add", "s", "--to", "x", "--cron", "soon", "--json", status=2)
    assert "five fields" in refused.json["message"]
    assert not newcomer.home.exists()


def test_two_schedulers_and_two_workers_make_one_event_per_slot(user, bus, tmp_path):
    command = "mkdir running || touch overlapped; echo $DINGBUS_SLOT >> runs; rmdir running"
    for _ in range(2):
        user.start("scheduler")
    workers = [user.start_worker() for _ in range(2)]
    bus.add_source("s", to="ops", every="1s", catch_up="all", command=command)
    until(lambda: all("role=sources" in each.log.read_text() for each in workers))
    until(lambda: len(bus.ls("ops")) >= 7 and ("on_time", 1) in outcomes(bus, "s"))
    assert_every_second_has_one_event(bus, "ops")
    runs = (tmp_path / "runs").read_text().split()
    assert len(runs) == len(set(runs))
    assert not (tmp_path / "overlapped").exists()


def test_a_slow_source_delays_nothing_and_never_runs_twice_at_once(up, user, bus, tmp_path):
    pids = tmp_path / "pids"
    bus.add_recipient("woken", exec="cat >> dings")
    bus.add_source("slow", to="ops", every="1s", command="echo $$ >> pids; exec sleep 600")
    up()
    until(lambda: json_lines(pids))
    bus.add_source("quick", to="woken", every="1s", catch_up="all")
    # For longer than a lease lasts.
    until(lambda: len(json_lines(tmp_path / "dings")) >= 10)
    [pid] = json_lines(pids)
    until(lambda: status(bus, "slow").state == "running")
    user("source", "remove", "slow")
    until(lambda: not is_running(pid))
    assert bus.ls("ops") == []


def test_a_source_waits_for_a_full_inbox_and_says_so(up, bus):
    bus.add_recipient("ops", max_unread=1)
    blocker = bus.emit("ops", source="other", event_id="1")
    bus.add_source("s", **DUE, command="echo news")
    up()
    until(lambda: status(bus, "s").state == "blocked")
    assert "--max-unread" in status(bus, "s").detail
    bus.archive(blocker.message_id)
    assert until(lambda: bodies(bus, "ops")) == [b"news\n"]


def test_run_uses_the_worker_if_there_is_one_and_moves_no_slot(user, bus):
    bus.add_source("s", to="ops", every=EPOCHAL, command="echo ${WHO-shell}; test -z $WHO")
    before = status(bus, "s").next_slot
    first = user("source", "run", "s", "--json").json
    user.start_worker(env={"WHO": "worker"})
    second = user("source", "run", "s", "--json", status=1).json
    assert (first["outcome"], second["outcome"]) == ("manual", "failed")
    assert [each.id for each in bus.ls("ops")] == first["message_ids"] + second["message_ids"]
    assert [body.split()[0] for body in bodies(bus, "ops")] == [b"shell", b"worker"]
    assert (status(bus, "s").last_slot, status(bus, "s").next_slot) == (None, before)


def test_run_is_refused_when_nothing_would_run_it(user, bus):
    bus.add_source("s", to="ops", every="1h", host="there")
    assert user("source", "run", "s", "--json", status=75).json["error"] == "no_worker"
    assert history(bus, "s") == []


def test_the_tick_queue_runs_no_foreign_job_or_command(up, bus, store, tmp_path):
    target = tmp_path / "made"
    job = queue(store, leases.queue_name("here")).enqueue("os.mkdir", str(target))
    bus.add_source("s", **DUE)
    process = up(DINGBUS_LOG_FORMAT="json")
    until(lambda: bus.ls("ops"))
    assert (job.get_status(), target.exists()) == ("failed", False)
    assert store.client.pubsub_channels("rq:*") == []
    facts = [json.loads(line)["fact"] for line in process.log.read_text().split("\n")[:-1]]
    assert "refused a foreign job" in facts
