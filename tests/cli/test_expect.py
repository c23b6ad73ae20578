"""Expectations where users meet them."""

from urllib.request import urlopen

from harness.user import start_web
from tests.harness import until
from tests.ingress.helpers import Ingress
from tests.store.expectations.helpers import alerts, expect, reach_deadline, restate
from tests.test_docs import examples

PAGE = "docs/expectations.md"


def test_the_manuals_first_example_runs(user):
    shown = user("-ec", examples(PAGE, "sh")[0], program="sh").out
    assert "created backup (0 2 * * * Europe/Berlin, grace 2h)" in shown
    assert " met " in shown
    assert shown.endswith("removed backup\n")


def test_a_role_on_another_host_watches_one_that_has_only_curl(user, bus):
    [declarations] = examples(PAGE, "toml")
    quick = declarations.replace('cron = "0 2 * * *"', 'every = "1s"').replace('"2h"', '"0s"')
    (user.folder / "dingbus.toml").write_text(quick)
    user("apply")
    ingress = Ingress(user, None, env={"DB1_TOKEN": "t" * 32})
    bus.add_recipient("postmaster", exec="cat >> told", host="elsewhere")
    user.start_worker(env={"DINGBUS_HOST": "elsewhere"})
    told = user.folder / "told"
    # Only the file is watched, because any reader would raise the alert itself.
    until(lambda: told.exists() and "db1-backup is overdue: never emitted" in told.read_text())

    script = "backup() { true; }; " + examples(PAGE, "bash")[0]
    user("-ec", script, program="sh", env={"BUS": ingress.url, "DB1_TOKEN": "t" * 32})
    until(lambda: "db1-backup is met again" in told.read_text())


def test_an_overdue_one_shows_everywhere_with_no_role_alive(user, bus):
    bus.add_recipient("ops")
    expect(bus, source="<b>")
    findings = {each["check"]: each for each in user("doctor", "--json", status=None).lines}
    assert findings["deadlines"]["outcome"] == "warning"
    assert findings["expectations"]["outcome"] == "ok"

    reach_deadline(bus)
    findings = {each["check"]: each for each in user("doctor", "--json", status=1).lines}
    assert findings["expectations"]["command"] == "dingbus ls ops --all --source '<b>'"
    assert "never emitted" in user("status").out
    assert bus.status().to_json()["expectations"][0]["state"] == "overdue"
    url = start_web(user)
    page, metrics = (urlopen(url + path).read().decode() for path in ("/", "/metrics"))
    assert "overdue: never emitted" in page
    assert "<b>" not in page
    assert 'dingbus_expectation_state{expectation="backup",state="overdue"} 1' in metrics

    listed = user("expect", "ls", "--json").json
    assert (listed["name"], listed["state"], listed["grace"]) == ("backup", "overdue", 0)
    assert alerts(bus) == ["backup is overdue: never emitted"]


def test_a_file_declares_changes_and_prunes_them(user, bus):
    file = user.folder / "dingbus.toml"
    table = '[recipients.ops]\n[expectations.a]\nrecipient = "ops"\nsource = "s"\nevery = "1d"\n'
    file.write_text(table.replace('"ops"', '"opz"') + 'reach = "seen"')
    mistakes = [each["key"] for each in user("check", "--json", status=2).json["mistakes"]]
    assert sorted(mistakes) == [f"expectations.a.{key}" for key in ("grace", "reach", "recipient")]

    file.write_text(table + 'grace = "1h"')
    assert "created: expectation a" in user("apply").out
    expect(bus, "by-hand")
    restate(bus, "a", slot=4_000_000_000_000)
    file.write_text(table + 'grace = "2h"')
    assert user("apply", "--json").json["changes"] == {"grace": {"from": 3600, "to": 7200}}
    assert bus.expectations()[0].next_deadline.timestamp() == 4_000_007_200
    assert user("apply").out == "nothing to change\n"
    file.write_text("[recipients.ops]")
    assert user("apply", "--prune").out == "removed: expectation a\n"
    assert [each.name for each in bus.expectations()] == ["by-hand"]


def test_mistakes_are_refused_with_their_fix(user, bus):
    bus.add_recipient("ops")
    expect(bus)
    add = ("expect", "add", "e", "--source", "s", "--grace", "1h", "--recipient")
    assert "exactly one of cron and every" in user(*add, "ops", status=2).err
    assert "Did you mean ops?" in user(*add, "opz", "--every", "1d", status=3).err
    assert "Did you mean backup?" in user("expect", "remove", "bakup", status=3).err
