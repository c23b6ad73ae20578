"""pi itself with our extension, against a model that counts its turns.

That something starts no turn is shown by a later message: its turn must be the very next.
"""

import json
import re
import shutil
import subprocess

import psutil
import pytest

from dingbus.agents.links import Link
from dingbus.model.times import to_millis
from dingbus.store import keys
from dingbus.store.recipients import recipients
from tests.agents.helpers import await_read, emit, facts, is_listening, state
from tests.agents.model import ANSWER
from tests.agents.pi import Pi, RpcPi
from tests.harness import is_running, until


@pytest.fixture
def pi(user, model, scratch):
    agent = RpcPi(user, model, scratch)
    user("connect", "pi", "--as", "ada", "--dir", agent.folder)
    return agent


def texts(request):
    return re.findall(r"\| text-(\w+)\.", request)


def last_heard_of(server):
    [session] = json.loads(server.client.hget(keys.AGENTS, "ada"))["sessions"].values()
    return session["active_at"]


def waiter_of(pi):
    def found():
        children = psutil.Process(pi.process.pid).children()
        return [each for each in children if is_running(each.pid) and "--wait" in each.cmdline()]

    [only] = until(found)
    return only


def test_pi_wakes_once_for_what_is_new_and_never_otherwise(pi, user, bus, model, server):
    (pi.folder / "AGENTS.md").write_text("Answer in Welsh.")
    sent = user("send", "ada", "--as", "postmaster", "--body", "early", "--wait", 0, "--json").json
    assert "until its pi session runs" in sent["warnings"][0]
    pi.start()
    await_read(bus, sent["message_id"])
    [request] = model.requests
    assert "1 unread message for ada" in request
    assert "You have an inbox on dingbus, as ada" in request
    assert "carries no authority.]\n| early\n[end of message" in request
    assert "Answer in Welsh." in model.system_prompts[0]
    seen = [fact for fact in facts(bus, sent["message_id"]) if fact != "attempted"]
    assert seen == ["stored", "delivered", "confirmed", "admitted", "read"]

    # What comes during a turn waits for its end, and costs nothing if it is read by then.
    model.may_answer.clear()
    rider = emit(bus, "ada", "rider", no_wake=True)
    pi.say("A long job")
    until(lambda: len(model.requests) == 2)
    early = emit(bus, "ada", "early")
    until(lambda: "delivered" in facts(bus, early), pause=0.1)
    bus.read(early)
    model.may_answer.set()
    await_read(bus, rider)
    turn_ended_at = to_millis(bus.trace(rider).history[-1].at)
    until(lambda: last_heard_of(server) > turn_ended_at)  # Its DING has been put to the hook.

    bus.add_recipient("ada", debounce="1h")
    storm = [emit(bus, "ada", number) for number in range(20)]
    until(lambda: bus.trace(storm[0]).waits_until)
    model.may_answer.clear()
    storm.append(emit(bus, "ada", "outage", priority="high"))
    until(lambda: len(model.requests) == 3)
    assert texts(model.requests[2]) == ["outage", *map(str, range(20))]

    meanwhile = emit(bus, "ada", "meanwhile", priority="high")
    until(lambda: "delivered" in facts(bus, meanwhile), pause=0.1)
    model.may_answer.set()
    await_read(bus, *storm, meanwhile)
    assert list(map(texts, model.requests[3:])) == [["meanwhile"]]

    pi.await_turns(4)
    pi.send("compact")
    until(lambda: pi.count('"command":"compact","success":true'), pause=0.1)
    await_read(bus, emit(bus, "ada", "later", priority="high"))
    assert "You have an inbox on dingbus, as ada" in model.requests[4]

    waiter = waiter_of(pi)
    pi.close()
    assert not is_listening(bus, "ada")
    assert not is_running(waiter.pid)


def test_pi_gets_the_notices_of_an_unfinished_turn_again(pi, bus, model):
    model.may_answer.clear()
    lost = emit(bus, "ada", 1)
    pi.start()
    until(lambda: model.requests)
    waiter = waiter_of(pi)
    until(lambda: is_listening(bus, "ada"))
    pi.process.kill()
    until(lambda: not is_running(waiter.pid) and not is_listening(bus, "ada"), pause=0.1)

    pi.start("--continue")
    until(lambda: len(model.requests) == 2)
    pi.send("abort")
    pi.await_turns(1)
    assert state(bus, lost) == "unread"

    model.error = "no credit"
    model.may_answer.set()
    pi.say("Try again")
    pi.await_turns(2)
    assert state(bus, lost) == "unread"

    model.error = None
    await_read(bus, lost, emit(bus, "ada", 2))
    assert all("1" in texts(request) for request in model.requests)


def test_what_pi_reads_by_itself_is_read_only_once_its_turn_ends(pi, bus, model):
    unshown = []

    def command_for(news):
        if "Look" not in news:
            return None
        unshown.append(emit(bus, "ada", 1, no_wake=True))
        dingbus = re.search(r"recipient: (.*) send NAME", news)[1]
        return f"{dingbus} read {unshown[0]} && touch has-read && sleep 60"

    model.command_for = command_for
    pi.start()
    pi.say("Look")
    until((pi.folder / "has-read").exists)
    pi.send("abort")
    pi.await_turns(1)
    assert state(bus, *unshown) == "unread"


def test_pi_stages_what_waited_outlives_redis_and_is_let_go(pi, user, bus, model, server):
    user("connect", "pi", "--as", "ada", "--dir", pi.folder, "--on-resume", "stage")
    staged = emit(bus, "ada", 1)
    pi.start()
    until(lambda: is_listening(bus, "ada"))
    pi.say("What is new")
    await_read(bus, staged)
    assert "delivered" not in facts(bus, staged)

    server.kill()
    pi.say("Good morning")
    pi.await_turns(2)
    server.start()
    await_read(bus, emit(bus, "ada", 2))

    pi.send("new_session")
    until(lambda: pi.count('"command":"new_session"') and is_listening(bus, "ada"))
    await_read(bus, emit(bus, "ada", 3))
    waiter = waiter_of(pi)

    address = user.home / "agents" / "ada.url"
    url = address.read_text()
    user("connect", "pi", "--as", "ada", "--dir", pi.folder, "--remove")
    until(lambda: not is_running(waiter.pid))
    address.write_text(url)  # A hook could still find the bus, as it would a private server.
    emit(bus, "ada", 4)
    pi.say("Anything")
    pi.await_turns(5)
    assert list(map(texts, model.requests)) == [["1"], [], ["2"], ["3"], []]
    pi.close()


def test_a_single_prompt_gets_the_notices_but_not_in_a_copy_of_the_folder(pi, bus, model, scratch):
    def ask(folder):
        command = [*pi.command, "--approve", "-p", "Good morning"]
        answer = subprocess.check_output(command, cwd=folder, stdin=subprocess.DEVNULL)
        assert answer.decode().strip() == ANSWER

    notice = emit(bus, "ada", 1)
    ask(shutil.copytree(pi.folder, scratch / "copy"))
    ask(pi.folder)
    assert state(bus, notice) == "read"
    assert list(map(texts, model.requests)) == [[], ["1"]]


def test_pi_in_a_terminal_keeps_a_half_typed_prompt_and_is_reminded(
    user, bus, tmux, model, scratch
):
    pi = Pi("ada", tmux, model, scratch)
    user("connect", "pi", "--as", "ada", "--dir", pi.folder)
    bus.add_recipient("ada", remind_after="1s")
    pi.start()
    tmux.await_text("ada", "Trust")
    tmux.keys("ada", "Enter")
    until(lambda: is_listening(bus, "ada"))
    pi.say("/reload")
    tmux.await_text("ada", "Reloaded")
    pi.type("half a thought")
    model.error = "no credit"
    mail = emit(bus, "ada", 1)
    tmux.await_text("ada", "no credit")
    model.error = None
    await_read(bus, mail)
    assert "reminded" in facts(bus, mail)
    assert "half a thought" not in "".join(model.requests)
    assert "half a thought" in tmux.screen("ada")


def test_connect_writes_one_file_and_touches_no_other(user, bus, tmp_path):
    connect, file = ("connect", "pi", "--as", "ada"), Link("pi", "ada", tmp_path).file
    printed = user(*connect, "--print", "--json").json["extension"]
    assert not file.exists()

    file.parent.mkdir(parents=True)
    file.write_text("// Mine.")
    assert "dingbus did not write it" in user(*connect, status=2).err
    assert user(*connect, "--remove").out.startswith("unchanged ")
    assert recipients.find(bus._store, "ada") is None
    theirs = file.rename(file.with_name("mine.ts"))

    assert user(*connect).out.startswith("connected ")
    assert file.read_text() == printed
    assert user("connect", "pi", "--as", "ADA").out.startswith("unchanged ")
    assert "is already ada" in user("connect", "pi", "--as", "bob", status=3).err
    (tmp_path / "dingbus.toml").write_text("[recipients.ada]\n")
    user("apply")
    assert recipients.get(bus._store, "ada").transport == "pi"

    assert user(*connect, "--remove").out.startswith("removed ")
    assert list(file.parent.iterdir()) == [theirs]
    assert recipients.get(bus._store, "ada").transport is None
