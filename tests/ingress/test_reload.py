"""A running server follows its file."""

import pytest

from tests.harness import until
from tests.ingress.helpers import BEARER, Ingress, event_ids

OLD = '[routes.old]\nto = "ops"\n'
NEW = '[routes.new]\nto = "ops"\n'


@pytest.fixture
def file(user, bus):
    bus.add_recipient("ops")
    return user.folder / "dingbus.toml"


def finding(user):
    lines = user("doctor", "--json", status=None).lines
    return next(each for each in lines if each["check"] == "routes")


def test_routes_tokens_and_drop_folders_change_with_the_file(user, bus, file):
    ingress = Ingress(user, OLD)
    (user.home / "inbox/new").mkdir()
    (user.home / "inbox/new/early.json").write_text("{}")
    saved = file.with_suffix(".new")
    saved.write_text(NEW + '[tokens.ci]\nsecret_env = "HOOK_SECRET"', "utf-8-sig", newline="\r\n")
    saved.replace(file)

    until(lambda: ingress.post("/old").status == 404)
    assert ingress.post("/new").receipts
    envelope = {"recipient": "ops", "source": "ci", "event_id": "1"}
    assert ingress.post("/v1/events", envelope, BEARER).receipts
    until(lambda: "early.json" in event_ids(bus, "ops"))


def test_a_mistake_keeps_the_old_routes_and_is_a_fault_until_it_is_mended(user, bus, file):
    ingress = Ingress(user, OLD)
    for content, cause in [
        (NEW + "fliter = 1", "did you mean filter"),
        ("[routes", "not valid TOML"),
        ("", "declares no"),
        (NEW + 'secret_env = "NO_SUCH"', "NO_SUCH"),
        (None, "cannot be read"),
        (NEW.replace("ops", "newcomer"), "newcomer"),
    ]:
        file.unlink() if content is None else file.write_text(content)
        until(lambda cause=cause: cause in ingress.log)
        assert (ingress.post("/old").status, ingress.post("/new").status) == (202, 404)
    until(lambda: "newcomer" in finding(user)["message"])
    assert finding(user)["outcome"] == "fault"
    assert str(file) in finding(user)["fix"]

    bus.add_recipient("newcomer")
    until(lambda: ingress.post("/new").status == 202)
    until(lambda: finding(user)["outcome"] == "ok")


def test_a_secret_that_was_unset_before_holds_up_no_change(user, file):
    lacking = '[tokens.later]\nsecret_env = "NO_SUCH"\n'
    ingress = Ingress(user, lacking + OLD)
    file.write_text(lacking + NEW)
    until(lambda: ingress.post("/old").status == 404)
    assert ingress.post("/new").receipts


def test_a_change_cannot_expose_a_route_without_a_secret(user, file):
    ingress = Ingress(user, OLD + 'secret_env = "HOOK_SECRET"', "--bind", "0.0.0.0")
    file.write_text(OLD)
    until(lambda: "route_unprotected" in ingress.log)
    assert ingress.post("/old").status == 401


def test_the_file_is_followed_while_redis_is_away(user, server, file):
    ingress = Ingress(user, OLD)
    server.kill()
    file.write_text(NEW)
    until(lambda: ingress.post("/new").status == 202)
