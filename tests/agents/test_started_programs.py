"""Claude Code, Codex and Mistral Vibe themselves, started by a worker, against a mock model."""

import json
import re
import shlex

import psutil
import pytest

from dingbus.runtime import processes
from dingbus.store import keys
from dingbus.store.agents import sessions
from tests.agents.helpers import (
    await_fact,
    await_read,
    await_result,
    details,
    emit,
    facts,
    processes_in,
    skip_the_lease,
    texts_so_far,
)
from tests.agents.programs import Claude, Codex, vibe
from tests.harness import ROOT, until
from tests.ingress.helpers import SECRET, Ingress, github


@pytest.fixture
def started(user, model, scratch):
    def connect(kind, *flags, tmux=None):
        agent = kind("ada", tmux, model, scratch)
        where = ("--dir", agent.folder, "--when-away", "start")
        user("connect", agent.program, "--as", "ada", *where, *flags)
        return agent, user.start_worker(env=agent.worker_env)

    model.answer_for = texts_so_far
    return connect


def test_the_readmes_example_gets_an_agents_answer(user, bus, model, scratch):
    agent = Claude("dev", None, model, scratch)
    user.start_worker(env=agent.worker_env)
    model.answer_for = lambda heard: re.search("The nightly build (failed)", heard)[1]
    _, example = re.findall("```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert user("-ec", f"cd {agent.folder}\n{example}", program="sh").out.endswith("failed")
    assert bus.ls("dev") == []


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_webhooks_start_a_conversation_for_each_pull_request(kind, user, bus, model, scratch):
    guide = (ROOT / "docs" / "started-agents.md").read_text()
    agent = kind("dev", None, model, scratch)
    connect = re.search("^dingbus (connect claude --as dev.*)", guide, re.M)[1]
    user(*shlex.split(connect.replace("claude", agent.program)), "--dir", agent.folder)
    routes = re.search("```toml\n(.*?)```", guide, re.S)[1]
    ingress = Ingress(user, routes, env={"GITHUB_WEBHOOK_SECRET": SECRET})
    user.start_worker(env=agent.worker_env)

    def webhook(event, action, number):
        payload = {"action": action, "pull_request": {"number": number}}
        headers = {"X-GitHub-Event": event, "X-GitHub-Delivery": f"{action}-{number}"}
        [receipt] = ingress.post("/github", payload, headers | github(payload)).receipts
        return receipt["message_id"]

    def what_it_has_heard(conversation):
        return ", ".join(dict.fromkeys(re.findall(r"Event id: (\w+-\d)", conversation)))

    model.answer_for = what_it_has_heard
    model.may_answer.clear()
    seven = webhook("pull_request", "opened", 7)
    until(lambda: model.requests)
    seven_again = webhook("pull_request_review", "submitted", 7)
    eight = webhook("pull_request", "opened", 8)
    until(lambda: len(model.requests) == 2)
    assert "opened-8" in model.requests[1]
    assert "attempted" not in facts(bus, seven_again)
    model.may_answer.set()

    answers = [user("await", each).out.strip() for each in (seven, seven_again, eight)]
    assert answers == ["opened-7", "opened-7, submitted-7", "opened-8"]
    assert details(bus, seven_again, "resumed") == details(bus, seven, "started")
    assert facts(bus, eight)[:4] == ["stored", "attempted", "started", "delivered"]
    assert len(model.requests) == 3
    assert processes_in(agent.folder) == []


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_a_lost_conversation_starts_anew_and_a_models_error_is_tried_again(
    kind, started, bus, model, server
):
    started(kind)
    server.client.hset(keys.CONVERSATIONS + "ada", "", "11111111-1111-4111-8111-111111111111")
    model.error = "the model is down"
    message_id = emit(bus, "ada", 1)
    assert "the model is down" in await_fact(bus, message_id, "error")
    assert "11111111" in await_fact(bus, message_id, "anew")
    model.error = None
    assert await_result(bus, message_id) == "1"
    assert details(bus, message_id, "resumed")[-1] == details(bus, message_id, "started")[0]


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_a_message_goes_to_an_open_session_or_to_a_started_turn(
    kind, started, bus, model, tmux, server
):
    agent, _ = started(kind, "--concurrency", 2, tmux=tmux)
    model.may_answer.clear()
    early = emit(bus, "ada", "early", group="a")
    until(lambda: model.requests)
    agent.start()
    agent.say("Good morning")
    until(lambda: len(model.requests) == 2)
    assert not re.search("text-early|did not fit", model.requests[1])
    while_open = emit(bus, "ada", "open", group="b")
    if kind is Claude:
        await_fact(bus, while_open, "delivered")
    model.may_answer.set()
    assert await_result(bus, early) == "early"
    await_read(bus, while_open)
    assert "started" not in facts(bus, while_open)

    if kind is Claude:
        agent.close()
        first, again = emit(bus, "ada", 1, group="a"), []
    else:
        model.may_answer.clear()
        first, again = emit(bus, "ada", 1, group="a"), ["1"]
        until(lambda: "text-1" in model.requests[-1])
        [process] = sessions.open_processes(bus._store, "ada").values()
        assert process == processes.name_of(tmux.pid("codex-server"))
        agent.crash_with_its_server()
        model.may_answer.set()
        agent.start_server()
    assert await_result(bus, first) == "early 1"

    # With its hooks trusted, Codex runs them in a started turn too. That opens no session.
    assert await_result(bus, emit(bus, "ada", 2, group="a")) == "early 1 2"
    texts = re.findall(r"\| text-(\w+)", "".join(model.requests))
    assert texts == ["early", "open", "1", *again, "2"]
    assert len(json.loads(server.client.hget(keys.AGENTS, "ada"))["sessions"]) == 1


def test_a_codex_conversation_that_is_in_use_is_waited_for(started, user, bus, model):
    agent, _ = started(Codex)
    await_result(bus, first := emit(bus, "ada", 1))
    [thread] = details(bus, first, "started")
    model.may_answer.clear()
    by_hand = ("exec", "--skip-git-repo-check", "resume", thread, "Good morning")
    user.start(*by_hand, program="codex", env=agent.worker_env)
    until(lambda: len(model.requests) == 2)
    second = emit(bus, "ada", 2)
    assert await_fact(bus, second, "deferred") == "another Codex has its conversation open"
    model.may_answer.set()
    assert await_result(bus, second) == "1 2"


def test_claude_keeps_to_its_own_permissions_and_leaves_no_command_running(
    started, bus, model, server
):
    agent, worker = started(Claude)
    model.command_for = lambda news: None if model.requests else "touch begun; tail -f begun"
    killed = emit(bus, "ada", 1)
    until((agent.folder / "begun").exists)
    bus.pause("ada")
    for child in psutil.Process(worker.pid).children():
        child.kill()
    until(lambda: not processes_in(agent.folder), pause=0.2)

    path = agent.folder / ".claude" / "settings.local.json"
    settings = json.loads(path.read_text())
    path.write_text(json.dumps({**settings, "permissions": {"defaultMode": "default"}}))
    model.requests.clear()
    model.command_for = lambda news: None if model.requests else "touch made"
    skip_the_lease(server, "ada")
    bus.resume("ada")
    assert await_result(bus, killed) == "1"
    assert details(bus, killed, "denied") == ['Bash {"command": "touch made"}']
    assert not (agent.folder / "made").exists()

    launcher = agent.home / "ada-bin" / "claude"
    launcher.write_text(launcher.read_text().replace("ANTHROPIC_AUTH_TOKEN=dummy", ""))
    assert "Not logged in" in await_fact(bus, emit(bus, "ada", 2), "error")


def test_mistral_vibe_is_started_refused_a_command_and_resumed(user, bus, model, scratch):
    (folder := scratch / "work").mkdir()
    user("recipient", "add", "ada", "--acp", vibe(model, scratch), "--dir", folder)
    model.answer_for = texts_so_far
    model.command_for = lambda news: "touch made" if "text-2" in news else None
    user.start_worker()
    assert await_result(bus, first := emit(bus, "ada", 1)) == "1"
    assert await_result(bus, second := emit(bus, "ada", 2)) == "1 2"
    assert details(bus, second, "resumed") == details(bus, first, "started")
    assert "touch made" in await_fact(bus, second, "denied")
    assert not (folder / "made").exists()
    assert processes_in(folder) == []
