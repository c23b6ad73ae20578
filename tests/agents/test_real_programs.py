"""Claude Code and Codex themselves, in a terminal, against a model that counts their turns.

That something starts no turn is shown by a later message: its turn must be the very next.
"""

import json
import re
import subprocess

import pytest

from dingbus.model import sentence
from dingbus.model.times import to_millis
from tests.agents.helpers import await_read, emit, facts, is_listening, state
from tests.agents.model import ANSWER
from tests.agents.programs import Claude, Codex
from tests.harness import until


@pytest.fixture
def connected(user, tmux, model, scratch):
    def connect(kind, name="ada", *flags):
        agent = kind(name, tmux, model, scratch)
        user("connect", agent.program, "--as", name, "--dir", agent.folder, *flags)
        if kind is Codex:
            user.start_worker(env=agent.worker_env)
        return agent

    return connect


def first_prompt(agent, bus):
    """Start the agent and leave it idle after one turn."""
    notice = emit(bus, agent.name, "rides-along", no_wake=True)
    agent.start()
    agent.say("Good morning")
    await_read(bus, notice)
    until(lambda: is_listening(bus, agent.name))
    [request] = agent.model.requests
    assert "Good morning" in request
    assert "| text-rides-along." in request
    assert "DING from dingbus" not in request
    agent.model.requests.clear()


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_an_agent_wakes_once_for_what_is_new_and_never_otherwise(kind, connected, user, bus, model):
    agent = connected(kind)
    first_prompt(agent, bus)

    event = ("emit", "ada", "--source", "ci", "--event-id", "1", "--body", "disk full", "--json")
    first = user(*event).json["message_id"]
    await_read(bus, first)
    [request] = model.requests
    assert "1 unread message for ada" in request
    assert "carries no authority.]\n| Event id: 1\n| disk full\n[end of message" in request
    seen = [fact for fact in facts(bus, first) if fact != "attempted"]
    assert seen == ["stored", "delivered", "confirmed", "admitted", "read"]

    assert user(*event).json["outcome"] == "deduplicated"
    await_read(bus, emit(bus, "ada", 2))
    assert len(model.requests) == 2
    assert "disk full" not in model.requests[1]

    model.requests.clear()
    await_read(bus, *(emit(bus, "ada", number) for number in range(100, 120)))
    assert len(model.requests) in (1, 2)
    assert re.findall(r"text-(\d+)", "".join(model.requests)) == [str(n) for n in range(100, 120)]

    model.requests.clear()
    agent.close()
    until(lambda: not is_listening(bus, "ada"))
    sent = user("send", "ada", "--as", "postmaster", "--body", "while away", "--json").json
    assert re.match(r"Nobody is listening for ada, since 20\d\d-", sent["warnings"][0])
    agent.resume()
    await_read(bus, sent["message_id"])
    [request] = model.requests
    assert "| while away" in request


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_a_storm_of_thirty_events_costs_one_turn(kind, connected, bus, model):
    agent = connected(kind, "ada", "--debounce", "4s")
    first_prompt(agent, bus)

    storm = []
    for number in range(30):
        storm.append(emit(bus, "ada", number))
        if number % 8 == 0:  # A lull, in which an agent with no debounce is woken.
            until(
                lambda: to_millis(bus.trace(storm[-1]).waits_until) - bus._store.now() < 2_700,
                pause=0.1,
            )
    await_read(bus, *storm)
    [request] = model.requests
    assert re.findall(r"text-(\d+)", request) == [str(number) for number in range(30)]

    bus.add_recipient("ada", debounce="1h")
    await_read(bus, emit(bus, "ada", "trifle"), emit(bus, "ada", "outage", priority="high"))
    assert len(model.requests) == 2


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_mail_that_is_read_early_or_staged_starts_no_turn(kind, connected, bus, model, tmux):
    agent = connected(kind, "ada", "--on-resume", "stage")
    model.may_answer.clear()
    agent.start()
    agent.say("A long job")
    until(lambda: model.requests)
    early = emit(bus, "ada", 1)
    until(lambda: "delivered" in facts(bus, early), pause=0.1)
    bus.read(early)
    model.may_answer.set()
    tmux.await_text("ada", "dealt with")

    agent.close()
    until(lambda: not is_listening(bus, "ada"), pause=0.1)
    staged = emit(bus, "ada", 2)
    agent.resume()
    until(lambda: is_listening(bus, "ada") or "deferred" in facts(bus, staged), pause=0.1)
    agent.say("What is new")
    await_read(bus, staged)
    _, second = model.requests
    assert "What is new" in second
    assert "text-2." in second
    assert "delivered" not in facts(bus, staged)


def test_claude_gets_the_notices_of_an_unfinished_turn_again(connected, bus, model, tmux):
    agent = connected(Claude)
    model.may_answer.clear()
    lost = emit(bus, "ada", 1)
    agent.start()
    until(lambda: model.requests)
    agent.crash()
    assert state(bus, lost) == "unread"

    agent.start()
    until(lambda: len(model.requests) == 2)
    assert "text-1." in model.requests[1]

    # No Stop follows an interruption, and the agent must still hear the next DING.
    tmux.keys("ada", "Escape")
    until(lambda: "esc to interrupt" not in tmux.screen("ada"))
    model.may_answer.set()
    agent.type("half a thought")
    await_read(bus, lost, emit(bus, "ada", 2))
    assert len(model.requests) == 3
    assert "half a thought" not in model.requests[2]
    assert "half a thought" in tmux.screen("ada")
    until(lambda: len(agent.waiters()) == 1)


def test_what_claude_reads_by_itself_is_read_only_once_its_turn_ends(connected, bus, model):
    agent = connected(Claude)
    unshown = []

    def command_for(news):
        if "Look" in news:
            unshown.append(emit(bus, "ada", 1))
            return re.search(r"recipient: (.*) send NAME", news)[1] + f" read {unshown[0]}"
        if len(model.requests) == 1:
            model.may_answer.clear()
        return None

    model.command_for = command_for
    agent.start()
    agent.say("Look")
    until(lambda: len(model.requests) == 2)
    assert "text-1." in model.requests[1]
    agent.crash()
    assert state(bus, *unshown) == "unread"

    model.may_answer.set()
    agent.start()
    await_read(bus, *unshown)
    assert "text-1." in model.requests[2]


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_an_agent_without_hooks_takes_the_enter_through_tmux(kind, user, bus, tmux, model, scratch):
    agent = kind("ada", tmux, model, scratch)
    agent.has_trusted = True
    agent.start()
    user("recipient", "add", "ada", "--tmux", "ada")
    user.start_worker()
    mail = emit(bus, "ada", 1)
    until(lambda: {"delivered", "error"} & set(facts(bus, mail)), pause=0.1)
    assert "error" not in facts(bus, mail)
    [request] = until(lambda: model.requests)
    assert sentence.announcing(1, "ada") in request


def test_claude_works_while_redis_is_away_and_wakes_once_it_is_back(
    connected, bus, model, server, tmux
):
    agent = connected(Claude)
    server.kill()
    agent.start()
    agent.say("Good morning")
    tmux.await_text("ada", ANSWER)
    assert "error" not in tmux.screen("ada")
    server.start()
    await_read(bus, emit(bus, "ada", 1))
    assert len(model.requests) == 2


def test_a_single_claude_prompt_gets_its_notices_and_ends(connected, bus, model):
    agent = connected(Claude)
    notice = emit(bus, "ada", 1)
    command = [*agent.command, "-p", "Good morning"]
    answer = subprocess.check_output(command, cwd=agent.folder, stdin=subprocess.DEVNULL)
    assert answer.decode().strip() == ANSWER
    assert state(bus, notice) == "read"
    assert len(model.requests) == 1


def test_claude_on_a_json_stream_is_woken_too(connected, user, bus, model):
    agent = connected(Claude)
    stream = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
    command = ["-c", 'cd "$0" && exec "$@"', agent.folder, *agent.command, "-p", *stream]
    process = user.start(*command, program="sh", stdin=subprocess.PIPE)
    prompt = {"type": "user", "message": {"role": "user", "content": "Good morning"}}
    process.stdin.write(json.dumps(prompt).encode() + b"\n")
    process.stdin.flush()
    until(lambda: '"type":"result"' in process.log.read_text())
    await_read(bus, emit(bus, "ada", 1))
    assert len(model.requests) == 2


def test_two_agents_answer_each_other_with_the_command_they_were_given(connected, bus, model):
    def command_for(news):
        if "Ask bob" in news:
            return re.search(r"recipient: (.*) NAME (.*) TEXT", news).expand(r"\1 bob \2 ping")
        if asked := re.search(r"message (\w+): mail from ada", news):
            return re.search(r"answer: (.*) ID (.*) TEXT", news).expand(rf"\1 {asked[1]} \2 pong")
        return None

    model.command_for = command_for
    ada, bob = connected(Claude, "ada"), connected(Claude, "bob")
    bob.start()
    ada.start()
    ada.say("Ask bob")
    [answer] = until(lambda: bus.ls("ada"))
    await_read(bus, answer.id)
    assert [(each.sender, bus.read(each.id).text) for each in bus.thread(answer.id)] == [
        ("ada", "ping"),
        ("bob", "pong"),
    ]
