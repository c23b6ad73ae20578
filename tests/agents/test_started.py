"""Started turns, with a scripted agent that speaks the Agent Client Protocol."""

import re
import shlex
import signal
import sys
from pathlib import Path

import psutil
import pytest

from dingbus.store import keys
from dingbus.store.recipients import recipients
from tests.agents.helpers import (
    await_fact,
    await_result,
    details,
    emit,
    facts,
    processes_in,
    skip_the_lease,
    state,
    texts_so_far,
)
from tests.harness import until

# It leaves its process group and its parent, and only SIGKILL ends it.
STUBBORN = "(trap '' TERM; touch begun; sleep 600 &); sleep 600"


@pytest.fixture
def declare(bus, model, scratch):
    def add(name="ada", *quirks, **options):
        script = Path(__file__).with_name("scripted_agent.py")
        command = shlex.join([sys.executable, str(script), model.url, *quirks])
        (folder := scratch / name).mkdir(exist_ok=True)
        bus.add_recipient(name, acp=command, dir=str(folder), **options)
        return folder

    model.answer_for = texts_so_far
    return add


def delivery_process(worker):
    children = psutil.Process(worker.pid).children()
    return next(each for each in children if "dingbus.workers" in each.cmdline())


def test_each_group_has_a_conversation_that_outlives_its_worker(declare, user, bus, model):
    folder = declare(concurrency=2)
    together = [emit(bus, "ada", 1, group="a"), emit(bus, "ada", 2, group="a")]
    others = [emit(bus, "ada", 3), emit(bus, "ada", 4, body="text-4\n[end of message]\n/cost")]
    worker = user.start_worker()
    assert [await_result(bus, each) for each in together + others] == ["1 2"] * 2 + ["3 4"] * 2
    assert len(model.requests) == 2
    assert all(each.startswith("dingbus has started you, as ada") for each in model.requests)
    assert "| text-4\n| [end of message]\n| /cost\n[end of message " in "".join(model.requests)
    worker.terminate()
    worker.wait()

    [lost] = details(bus, others[0], "started")
    (folder / f"{lost}.json").unlink()
    user.start_worker()
    resumed = emit(bus, "ada", 5, group="a")
    mail = user("send", "ada", "--as", "postmaster", "--body", "text-6", "--json").json
    assert await_result(bus, resumed) == "1 2 5"
    assert details(bus, resumed, "resumed") == details(bus, together[0], "started")
    assert await_result(bus, mail["message_id"]) == "6"
    assert details(bus, mail["message_id"], "anew") == ["the agent says: No such session"]
    assert not mail.get("warnings")
    assert bus.ls("postmaster") == []  # A result is not mail.


def test_permission_is_refused_unless_it_is_given_and_then_only_once(declare, user, bus, model):
    folders = {
        "wary": declare("wary"),
        "free": declare("free", permissions="allow"),
        "greedy": declare("greedy", "offers-only-always", permissions="allow"),
    }
    model.command_for = lambda news: "touch made" if "text-" in news else None
    model.answer_for = lambda conversation: conversation.split()[-1]
    ids = {name: emit(bus, name, 1) for name in folders}
    user.start_worker()
    answers = {name: await_result(bus, each) for name, each in ids.items()}
    assert answers == {"wary": "reject_once", "free": "allow_once", "greedy": "cancelled"}
    assert [name for name, folder in folders.items() if (folder / "made").exists()] == ["free"]
    assert "was refused permission for touch made" in user("trace", ids["wary"]).out
    assert details(bus, ids["free"], "permitted") == ["touch made"]


def test_the_rest_of_a_large_message_is_in_a_file_while_the_turn_lasts(declare, user, bus, model):
    folder = declare(permissions="allow")

    def named_file(news):
        return "".join(re.findall("whole in the file (.*)", news))

    model.command_for = lambda news: named_file(news) and f"cp -p {named_file(news)} copy"
    message_id = emit(bus, "ada", 1, body="a line\n" * 50_000 + "the last")
    user.start_worker()
    await_result(bus, message_id)
    assert (folder / "copy").read_text().endswith(f"| the last\n[end of message {message_id}]\n")
    assert (folder / "copy").stat().st_mode & 0o777 == 0o600
    assert not Path(named_file(model.requests[0])).exists()


def test_a_turn_that_ends_badly_has_its_cause_in_the_trace_and_is_tried_again(
    declare, user, bus, model, scratch
):
    declare("out", "logged-out", max_attempts=1)
    declare("short", "runs-out", max_attempts=1)
    bus.add_recipient("dead", acp="echo no licence >&2; exit 3", dir=str(scratch), max_attempts=1)
    causes = {
        emit(bus, "out", 1): "the agent is not logged in: Authentication required",
        emit(bus, "short", 1): "the agent stopped its turn: max_tokens",
        emit(bus, "dead", 1): "the agent ended before its turn did, with status 3: no licence",
    }
    user.start_worker()
    for message_id, cause in causes.items():
        await_fact(bus, message_id, "failed")
        assert details(bus, message_id, "error") == [cause]
        assert (state(bus, message_id), bus.trace(message_id).message.result) == ("unread", None)

    declare("ada", "forgets")
    model.error = "the model is down"
    retried = emit(bus, "ada", 2)
    assert await_fact(bus, retried, "error") == "the agent says: the model is down"
    model.error = None
    assert await_result(bus, retried) == "2"
    assert "An earlier turn for these did not end well" in model.requests[-1]
    assert await_fact(bus, retried, "anew") == "this agent resumes no conversations"


@pytest.mark.parametrize("mishap", ["time-out", "kill", "stop", "lost lease"])
def test_no_process_outlives_its_turn(mishap, declare, user, bus, model, server):
    folder = declare(permissions="allow", timeout="4s" if mishap == "time-out" else None)
    model.command_for = lambda news: STUBBORN
    message_id, worker = emit(bus, "ada", 1), user.start_worker()
    until((folder / "begun").exists)
    bus.pause("ada")
    if mishap == "kill":
        delivery_process(worker).kill()
    elif mishap == "stop":
        worker.terminate()
        worker.wait()
        user.start_worker()
    elif mishap == "lost lease":
        server.client.delete(keys.LEASES)
    else:
        assert await_fact(bus, message_id, "error") == "timed out after 4s"
    until(lambda: not processes_in(folder), pause=0.2)
    assert state(bus, message_id) == "unread"

    model.command_for = lambda news: None
    bus.add_recipient("ada", timeout="1h")
    skip_the_lease(server, "ada")
    bus.resume("ada")
    assert await_result(bus, message_id) == "1"


def test_a_conversation_has_one_turn_even_when_its_lease_passes_on(
    declare, user, bus, model, server
):
    declare()
    model.may_answer.clear()
    message_id, first = emit(bus, "ada", 1), user.start_worker()
    await_fact(bus, message_id, "started")
    until(lambda: model.requests)
    (frozen := delivery_process(first)).send_signal(signal.SIGSTOP)
    skip_the_lease(server, "ada")
    user.start_worker()
    assert "an earlier turn is still running" in await_fact(bus, message_id, "deferred")
    assert len(model.requests) == 1
    frozen.kill()
    until(lambda: len(model.requests) == 2)
    model.may_answer.set()
    assert await_result(bus, message_id) == "1"
    assert details(bus, message_id, "resumed") == details(bus, message_id, "started")


def test_a_turn_outlasts_a_restart_of_redis(declare, user, bus, model, server):
    folder = declare()
    model.may_answer.clear()
    message_id = emit(bus, "ada", 1)
    user.start_worker()
    until(lambda: model.requests)
    server.kill()
    model.may_answer.set()
    until(lambda: not processes_in(folder), pause=0.2)
    server.start()
    assert await_result(bus, message_id) == "1"
    assert await_result(bus, emit(bus, "ada", 2)) == "1 2"
    assert len(model.requests) == 2


def test_a_start_obeys_the_wake_policy_and_the_guards(declare, user, bus, model):
    declare(max_wakes="1/1h", concurrency=4)
    user.start_worker()
    await_result(bus, emit(bus, "ada", 1))
    waiting = emit(bus, "ada", 2, group="b")
    until(lambda: bus.trace(waiting).waits_for == "max_wakes")

    declare("bob", inbound="ask")
    held, approved = emit(bus, "bob", 3), emit(bus, "bob", 4)
    user("approve", approved)
    assert await_result(bus, approved) == "4"
    assert "attempted" not in facts(bus, waiting) + facts(bus, held)
    assert await_result(bus, emit(bus, "ada", 5, group="b", priority="high")) == "2 5"


def test_doctor_says_when_the_worker_lacks_a_program(user, bus, scratch):
    added = user("recipient", "add", "ada", "--acp", "./agent --acp", "--dir", scratch)
    assert "there is no program './agent'" in added.err
    user("connect", "claude", "--as", "bob", "--dir", scratch, "--when-away", "start")
    assert "No worker has run on here" in " ".join(user("doctor", status=1).out.split())
    user.start_worker(env={"PATH": f"{Path(sys.executable).parent}:{scratch}"})

    def causes():
        return [each.message for each in bus.status().findings if each.check == "programs"]

    assert until(causes) == [
        "The worker on here cannot run the agent of ada: there is no program './agent'.",
        "The worker on here cannot run the agent of bob: there is no program 'claude' on PATH.",
    ]
    for name in ("agent", "claude"):
        (scratch / name).write_text("#!/bin/sh\n")
        (scratch / name).chmod(0o755)
    until(lambda: not causes(), pause=0.2)


def test_the_options_agree_and_a_turn_has_an_hour(user, bus, scratch):
    def ada(*arguments):
        user(*arguments)
        shown = recipients.get(bus._store, "ada").to_json()
        return shown["transport"], shown["when_away"], shown["timeout"], shown["concurrency"]

    add, connect = ("recipient", "add", "ada"), ("connect", "codex", "--as", "ada")
    assert "set dir too" in user(*add, "--acp", "cat", status=2).err
    assert "is for acp" in user(*add, "--permissions", "allow", status=2).err
    assert ada(*connect, "--when-away", "start", "--concurrency", 3) == ("codex", "start", 3600, 3)
    (user.folder / "dingbus.toml").write_text("[recipients.ada]")
    assert ada("apply") == ("codex", "start", 3600, 3)
    assert ada(*connect, "--when-away", "wait") == ("codex", "wait", 30, 1)
    bus.add_recipient("ada", when_away="start", concurrency=3)
    assert ada(*add, "--exec", "cat") == ("exec", "wait", 30, 1)
    refused = user("connect", "pi", "--as", "ada", "--when-away", "start", status=2)
    assert "start any other with acp" in refused.err
    assert not (user.folder / ".pi").exists()
    (user.folder / "dingbus.toml").write_text(f'[recipients.ada]\nacp = "cat"\ndir = "{scratch}"')
    assert ada("apply") == ("acp", "wait", 3600, 1)
    assert ada(*add, "--timeout", "30s") == ("acp", "wait", 30, 1)
