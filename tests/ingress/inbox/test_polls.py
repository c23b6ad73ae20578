"""Requests that stay open."""

import asyncio
import json
import select
from contextlib import closing
from http.client import HTTPConnection

import psutil
import pytest

from dingbus import TryAgain
from dingbus.ingress.inbox import answers, polls
from dingbus.store import keys
from dingbus.store.backend.steps import Pause
from tests.harness import until
from tests.ingress.helpers import Ingress

TOKEN = '[tokens.{0}]\nsecret_env = "{1}"\nas = "{0}"\n'
ANN, BOB = TOKEN.format("ann", "ANN"), TOKEN.format("bob", "BOB")


@pytest.fixture
def ingress(user, bus):
    bus.add_recipient("ann")
    bus.add_recipient("bob", claude=True)
    return Ingress(user, ANN + BOB, env={"ANN": "ann", "BOB": "bob"})


def open_poll(ingress, name, method="GET", path="/v1/inbox?wait=5m", body=None):
    connection = HTTPConnection("127.0.0.1", ingress.port, timeout=30)
    connection.request(method, path, body, {"Authorization": f"Bearer {name}"})
    return connection


def waiting_poll(ingress, server, name, *request):
    server.client.zrem(keys.WAITED_FOR, name)
    connection = open_poll(ingress, name, *request)
    until(lambda: server.client.zscore(keys.WAITED_FOR, name))
    return connection


def answer_to(connection):
    with closing(connection):
        response = connection.getresponse()
        return response.status, json.load(response)


def listening(bus):
    return {each["name"]: each["listening"] for each in bus.status().recipients}


def test_an_open_poll_listens_costs_no_thread_and_outlasts_redis(ingress, bus, server):
    assert (listening(bus)["ann"], listening(bus)["bob"]) == (None, False)
    threads = psutil.Process(ingress.process.pid).num_threads()
    for_ann = [open_poll(ingress, "ann") for _ in range(100)]
    for_bob = waiting_poll(ingress, server, "bob")
    until(lambda: listening(bus)["ann"] and listening(bus)["bob"])
    assert psutil.Process(ingress.process.pid).num_threads() < threads + 10
    assert bus.emit("bob", source="s", event_id="1").warnings == []
    assert len(answer_to(for_bob)[1]["messages"]) == 1

    server.kill()
    away = ingress.call("ann", "/v1/inbox/next")
    assert (away.status, str(server.socket) in away.raw.decode()) == (503, False)
    server.start()
    bus.emit("ann", source="s", event_id="1")
    assert {len(answer_to(each)[1]["messages"]) for each in for_ann} == {1}


def test_a_poll_ends_with_its_client_its_token_or_the_server(ingress, bus, server, tmp_path):
    taking = ("POST", "/v1/inbox/next", '{"wait": "5m"}')
    waiting_poll(ingress, server, "ann", *taking).close()
    of_ann = waiting_poll(ingress, server, "ann", *taking)
    sent = bus.emit("ann", source="s", event_id="1").message_id
    assert answer_to(of_ann)[1]["messages"][0]["id"] == sent

    of_ann = waiting_poll(ingress, server, "ann", *taking)
    of_bob = waiting_poll(ingress, server, "bob")
    (tmp_path / "dingbus.toml").write_text(BOB + "mistake = 1\n")
    assert answer_to(of_ann)[0] == ingress.get("ann", "/v1/inbox").status == 401
    ingress.process.terminate()
    assert answer_to(of_bob) == (200, {"messages": []})
    assert ingress.process.wait() == 0
    assert "Traceback" not in ingress.log


@pytest.mark.parametrize("is_revoked", [False, True])
def test_what_a_lost_poll_was_taking_is_given_back(ingress, bus, server, tmp_path, is_revoked):
    sent = bus.emit("ann", source="s", event_id="1").message_id
    ingress.call("bob", "/v1/inbox/next")  # Redis now has the script.
    server.client.client_pause(30_000, all=False)
    poll = open_poll(ingress, "ann", "POST", "/v1/inbox/next", '{"wait": "5m"}')
    until(lambda: any("b" in each["flags"] for each in server.client.client_list()))
    if is_revoked:
        (tmp_path / "dingbus.toml").write_text(BOB)
        until(lambda: ingress.get("ann", "/v1/openapi.json").status == 401)
    else:
        poll.close()
        ingress.get("bob", "/v1/openapi.json")  # By now the server has seen it.
    server.client.client_unpause()
    if is_revoked:
        assert answer_to(poll)[0] == 401
    until(lambda: "released" in [fact.what for fact in bus.trace(sent).history])
    assert [each.id for each in bus.next("ann", invocation="other")] == [sent]


def test_takers_are_served_in_the_order_in_which_they_came(ingress, bus, server):
    taking = ("POST", "/v1/inbox/next", '{"wait": "5m", "limit": 1}')
    takers = [waiting_poll(ingress, server, "ann", *taking)]
    for _ in range(4):
        # A poll that times out behind the others shows that the one before it has joined them.
        takers.append(open_poll(ingress, "ann", *taking))
        assert ingress.call("ann", "/v1/inbox/next", {"wait": "50ms"}).json == {"messages": []}
    takers.pop(2).close()
    assert ingress.call("ann", "/v1/inbox/next", {"wait": "50ms"}).json == {"messages": []}
    for number, taker in enumerate(takers):
        sent = bus.emit("ann", source="s", event_id=str(number)).message_id
        assert [each["id"] for each in answer_to(taker)[1]["messages"]] == [sent]


def test_the_last_token_can_be_taken_out_and_put_back(ingress, server, tmp_path):
    poll = waiting_poll(ingress, server, "ann")
    (tmp_path / "dingbus.toml").write_text("")
    assert answer_to(poll)[0] == 401
    (tmp_path / "dingbus.toml").write_text(ANN)
    until(lambda: ingress.get("ann", "/v1/inbox").status == 200)
    poll = waiting_poll(ingress, server, "ann")
    (tmp_path / "dingbus.toml").write_text(ANN.replace('as = "ann"', 'as = "bob"'))
    assert answer_to(poll)[1]["error"] == "token_changed"


def test_polls_past_the_limit_are_refused_and_make_room_when_they_end(monkeypatch):
    monkeypatch.setattr(polls, "MOST_OF_ONE_TOKEN", 1)

    async def main():
        table, never = polls.OpenPolls(), asyncio.Event().wait

        def hold(token, work=never):
            return table.hold(polls.Poll(token, lambda: None), work, never)

        go_on = asyncio.Event()
        first = asyncio.create_task(hold("a", go_on.wait))
        await asyncio.sleep(0)
        with pytest.raises(TryAgain, match="1 for one token"):
            await hold("a")
        assert await hold("b", lambda: asyncio.sleep(0, "other")) == "other"
        go_on.set()
        await first
        assert await hold("a", lambda: asyncio.sleep(0, "room")) == "room"
        last = asyncio.create_task(hold("a"))
        await asyncio.sleep(0)
        table.end_all()
        assert (await last, await asyncio.wait_for(hold("late"), 30)) == (None, None)

    asyncio.run(main())


def test_answers_that_are_not_read_hold_up_only_their_own_token(ingress, bus, server):
    waiting = [open_poll(ingress, "ann") for _ in range(answers.MOST_OF_ONE_TOKEN + 1)]
    assert ingress.get("ann", "/v1/inbox").json == {"messages": []}  # Who waits has no place.
    size = 8 * 2**20  # More than the kernel buffers.
    sent = bus.emit("ann", b"x" * size, source="s", event_id="1").message_id

    def begun():
        return [each for each in waiting if select.select([each.sock], [], [], 0)[0]]

    until(lambda: len(begun()) >= answers.MOST_OF_ONE_TOKEN)
    assert ingress.get("bob", "/v1/inbox?wait=200ms").status == 200
    assert ingress.call("ann", f"/v1/messages/{sent}/release").status == 200
    [last] = set(waiting) - set(under_way := begun())
    under_way[0].close()
    assert len(answer_to(last)[1]["messages"][0]["body"]) == size
    for each in under_way:
        each.close()


def test_a_poll_is_cut_off_only_where_it_waits():
    def steps():
        yield "take"
        yield "fetch"
        yield Pause(1)

    poll = polls.Poll("a", lambda: None)
    watched = poll.watching(steps())
    assert next(watched) == "take"
    poll.lose()
    assert next(watched) == "fetch"
    with pytest.raises(asyncio.CancelledError):
        next(watched)
