"""An alert that fires again with the start that it had before."""

import pytest

from tests.harness import until
from tests.ingress.helpers import Ingress, event_ids

ROUTE = '[routes.alerts]\nkind = "alertmanager"\nto = "ops"\n'
FIRING = "0001-01-01T00:00:00Z"
FIRST_END, SECOND_END = "2026-07-31T05:00:00Z", "2026-07-31T06:00:00Z"


@pytest.fixture(autouse=True)
def _ops(bus):
    bus.add_recipient("ops")


def report(ingress, *ends):
    for end in ends:
        status = "firing" if end == FIRING else "resolved"
        alert = {"fingerprint": "f", "startsAt": "t", "status": status, "endsAt": end}
        assert ingress.post("/alerts", {"alerts": [alert]}).status == 202


def await_ids(bus, *endings):
    until(lambda: len(event_ids(bus, "ops")) >= len(endings))
    assert event_ids(bus, "ops") == [f"f/t/{ending}" for ending in endings]


def test_each_change_makes_a_message_and_no_repeat_does(user, bus):
    ingress = Ingress(user, ROUTE)
    report(ingress, FIRING, FIRING, FIRST_END, FIRST_END, FIRING, FIRING)
    report(ingress, FIRST_END, FIRING)  # The old resolution again, late.
    await_ids(bus, "firing", "resolved", "firing/2")
    report(ingress, SECOND_END, "2026-07-31T06:00:01Z", FIRING)  # A peer's clock differs.
    await_ids(bus, "firing", "resolved", "firing/2", "resolved/2", "firing/3")


@pytest.mark.parametrize(
    ("ending", "made"),
    [("{{ payload.status }}", ["firing", "resolved", "firing/2"]), ("once", ["once"])],
)
def test_an_id_template_gets_episodes_if_it_names_the_status(user, bus, ending, made):
    ingress = Ingress(user, ROUTE + 'event_id = "{{payload.fingerprint}}/t/' + ending + '"')
    report(ingress, FIRING, FIRST_END, FIRING, FIRING)
    await_ids(bus, *made)


def test_a_resolution_counts_though_no_rule_wants_it(user, bus):
    report(Ingress(user, ROUTE + 'event = "firing"'), FIRING, FIRST_END, FIRING, FIRING)
    await_ids(bus, "firing", "firing/2")


def test_it_holds_through_an_outage_and_a_restart(user, server, bus):
    ingress = Ingress(user, ROUTE)
    report(ingress, FIRING)
    server.kill()
    report(ingress, FIRST_END)
    ingress.process.kill()
    report(Ingress(user, None), FIRING, FIRING)
    server.start()
    await_ids(bus, "firing", "resolved", "firing/2")


def test_the_ingresses_of_a_bus_agree(user, bus, tmp_path):
    one = Ingress(user, ROUTE)
    other = Ingress(user, None, env={"DINGBUS_HOME": str(tmp_path / "other")})
    for end in (FIRING, FIRST_END, FIRING, SECOND_END):
        report(one, end)
    report(other, FIRING)
    report(one, FIRING)
    await_ids(bus, "firing", "resolved", "firing/2", "resolved/2", "firing/3")


def test_a_resolution_of_which_only_the_receipt_is_left_counts(user, bus):
    for status in ("firing", "resolved"):
        user("emit", "ops", "--source", "route:alerts", "--event-id", f"f/t/{status}", stdin="")
    report(Ingress(user, ROUTE), FIRST_END, FIRING)
    await_ids(bus, "firing", "resolved", "firing/2")
