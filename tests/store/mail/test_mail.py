import re

import pytest

from dingbus import Refused, TryAgain
from tests.agents.helpers import state
from tests.harness import until
from tests.staging import beat, ding


@pytest.fixture
def pair(any_bus):
    any_bus.add_recipient("ada")
    any_bus.add_recipient("bob")
    return any_bus


def alerts(bus, name):
    return [bus.read(each.id) for each in bus.ls(name) if each.kind == "alert"]


def refusal(kind, action, *arguments, **options):
    with pytest.raises(kind) as raised:
        action(*arguments, **options)
    return raised.value.code


def test_a_conversation_at_the_command_line(user, bus):
    bus.add_recipient("Ada")
    bus.add_recipient("bob", exec="true")
    user.start_worker()
    send = ("send", "bob", "--as", "ada", "--subject", "Plan", "--key", "k", "--wait", "60s")
    sent = user(*send, "--json", stdin="Shall we?").json
    assert (sent["source"], sent["delivery"], sent["warnings"]) == ("mail:Ada", "delivered", [])
    first = sent["message_id"]
    again = user(*send, stdin="Shall we?").out
    assert again == f"delivered {first} for bob (it had been sent before)\n"
    assert user(*send, "--json", stdin="Other text", status=4).json["error"] == "conflict"

    replied = user("reply", first, "--body", "Yes", env={"DINGBUS_AS": "bob"}).out
    assert re.fullmatch(r"queued \w+ for Ada\n", replied)
    thread = user("thread", first, "--json").lines
    assert [(each["sender"], each["subject"], each["thread"]) for each in thread] == [
        ("Ada", "Plan", first),
        ("bob", "Re: Plan", first),
    ]
    assert "carries no authority.]\n| Subject: Plan\n| Shall we?\n[end" in user("read", first).out


def test_a_send_says_who_is_away_and_since_when(user, bus):
    bus.add_recipient("ada")
    bus.add_recipient("bob", exec="true")
    beat(bus, "worker", "here", lifetime=0)
    sent = user("send", "bob", "--as", "ada", "--wait", "1h")
    assert sent.out.startswith("queued ")
    assert re.search(r"No worker is alive on here, the host of bob, since 20\d\d-", sent.err)


def test_a_ding_that_did_not_arrive_is_not_called_delivered(user, bus):
    bus.add_recipient("ada")
    bus.add_recipient("bob", exec="echo no route >&2; exit 1", max_attempts=1)
    user.start_worker()
    sent = user("send", "bob", "--as", "ada", "--wait", "60s")
    assert sent.out.startswith("failed ")
    assert "no route" in sent.err
    [alert] = until(lambda: alerts(bus, "ada"))
    assert sent.out.split()[1] in alert.subject


def test_both_ends_must_exist_and_only_its_recipient_answers_an_event(pair):
    assert refusal(Refused, pair.send, "eve", sender="ada") == "unknown_recipient"
    assert refusal(Refused, pair.send, "bob", sender="eve") == "unknown_recipient"
    event = pair.emit("ada", source="ci", event_id="1")
    assert refusal(Refused, pair.reply, event.message_id, sender="bob") == "no_sender"
    assert pair.ls("bob") == []


def test_replying_to_ones_own_mail_follows_it_up(pair):
    first = pair.send("bob", "one", sender="ada").message_id
    assert pair.reply(first, "two", sender="ada").recipient == "bob"
    assert len(pair.thread(first)) == 2


def test_a_sender_gets_one_alert_for_each_mail_that_will_not_be_read(bus):
    for name in ("ada", "bob"):
        bus.add_recipient(name)
    bus.add_recipient("cy", exec="false", max_attempts=1)
    expired = bus.send("bob", "soon", sender="ada", expires="1ms").message_id
    failed = bus.send("cy", "hello", sender="ada").message_id
    ding(bus, "cy", error="exit 1")
    until(lambda: len(alerts(bus, "ada")) == 2)
    # The mail that failed now becomes unavailable too.
    bus.add_recipient("cy", allow="nobody")
    assert bus.wait("cy", timeout=0) == []
    assert state(bus, failed) == "unavailable"
    assert sorted(each.event_id for each in alerts(bus, "ada")) == [expired, failed]


def test_a_folder_stands_for_the_recipient_that_is_there(user, bus, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (tmp_path / "link").symlink_to(folder)
    bus.add_recipient("ada")

    def send(address, status=0):
        return user("send", address, "--as", "ada", "--json", status=status).json

    assert send("./project", status=3)["error"] == "unknown_recipient"
    bus.add_recipient("closed", dir=str(folder), claude=True, mail_repeat_gap=0)
    assert send("link/")["recipient"] == "closed"
    bus.add_recipient("bob", dir=str(folder))
    assert send(folder)["recipient"] == "bob"
    bus.add_recipient("cy", dir=str(folder))
    refused = send(folder, status=3)
    assert (refused["error"], refused["candidates"]) == ("ambiguous_address", ["bob", "cy"])


def test_a_burst_of_mail_is_refused_but_events_and_repeats_of_a_key_are_not(pair):
    for number in range(8):
        pair.send("bob", str(number), sender="ada", key=str(number))
    assert refusal(TryAgain, pair.send, "bob", "8", sender="ada") == "mail_rate"
    assert pair.send("bob", "0", sender="ada", key="0").outcome == "deduplicated"
    pair.send("bob", "8", sender="postmaster")
    for number in range(60):
        pair.emit("bob", "the same", source="ci", event_id=str(number))
    assert len(pair.ls("bob")) == 69


def test_two_agents_that_thank_each_other_stop(pair):
    for name in ("ada", "bob"):
        pair.add_recipient(name, mail_repeat_gap="1h")
    first = pair.send("bob", "Thanks!", sender="ada", subject="Re: x").message_id
    second = pair.reply(first, "Thanks!", sender="bob").message_id
    assert refusal(TryAgain, pair.reply, second, "Thanks!", sender="ada") == "mail_repeated"


def test_the_same_reminder_for_another_time_is_no_repeat(pair):
    pair.add_recipient("ada", mail_repeat_gap="1h")
    times = [{}, {"delay": "1h"}, {"delay": "2h"}, {"at": "2999-01-04"}, {"at": "2999-01-05"}]
    for when in times:
        pair.send("ada", "Check CI", sender="ada", **when)
        assert refusal(TryAgain, pair.send, "ada", "Check CI", sender="ada", **when) == (
            "mail_repeated"
        )
    assert len(pair.ls("ada", scheduled=True)) == 4


def test_a_thread_without_a_pause_ends_however_the_words_vary(pair):
    for name in ("ada", "bob"):
        pair.add_recipient(name, max_mail_burst=1000)
    last = pair.send("bob", "start", sender="ada")
    for number in range(50):
        last = pair.reply(last.message_id, str(number), sender=last.recipient)
    code = refusal(TryAgain, pair.reply, last.message_id, "more", sender=last.recipient)
    assert code == "thread_too_long"


def test_a_backlog_holds_until_some_is_read(pair):
    pair.add_recipient("bob", max_mail_unread=2)
    first, _ = (pair.send("bob", text, sender="ada") for text in "ab")
    assert refusal(TryAgain, pair.send, "bob", "c", sender="ada") == "mail_backlog"
    pair.read(first.message_id)
    assert pair.send("bob", "c", sender="ada").outcome == "created"


def test_allow_is_checked_at_sending_and_again_at_delivery(pair):
    pair.add_recipient("bob", allow=["AD?", "ci:*"])
    assert refusal(Refused, pair.send, "bob", sender="postmaster") == "source_not_allowed"
    assert refusal(Refused, pair.emit, "bob", source="cix", event_id="1") == "source_not_allowed"
    mail = pair.send("bob", "hello", sender="ada", key="k").message_id
    event = pair.emit("bob", source="ci:main", event_id="1").message_id
    pair.add_recipient("bob", allow="ci:*")
    assert [each.id for each in pair.next("bob", invocation="1")] == [event]
    assert state(pair, mail) == "unavailable"
    assert "no longer accepts" in alerts(pair, "ada")[0].text
    assert pair.send("bob", "hello", sender="ada", key="k").state == "unavailable"


def test_refuse_refuses_at_once(pair):
    pair.add_recipient("bob", inbound="refuse")
    assert refusal(Refused, pair.send, "bob", sender="ada") == "inbound_refused"
    assert pair.ls("bob", all=True) == []


def test_a_held_body_reaches_no_agent_until_it_is_approved(user, bus):
    bus.add_recipient("ada")
    bus.add_recipient("bob", inbound="ask")
    sent = user("send", "bob", "--as", "ada", "--body", "secret")
    assert sent.out.startswith("queued ")
    assert "dingbus approve" in sent.err
    held, unwanted = sent.out.split()[1], bus.send("bob", "spam", sender="ada").message_id
    assert bus.next("bob", invocation="1") == bus.wait("bob", timeout=0) == []
    assert refusal(Refused, bus.read, held) == "message_held"

    assert user("decline", unwanted).out == f"unavailable {unwanted}\n"
    assert refusal(Refused, bus.read, unwanted) == "message_held"
    assert refusal(Refused, bus.approve, unwanted) == "wrong_state"
    assert "declined" in alerts(bus, "ada")[0].text

    assert user("approve", held, "--json").json["state"] == "unread"
    assert bus.approve(held).state == "unread"
    assert [each.text for each in bus.next("bob", invocation="2")] == ["secret"]
