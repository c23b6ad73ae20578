"""Seeded random histories, compared step by step with a model of the gate and the states."""

import random
from contextlib import suppress

import fakeredis
import pytest

from dingbus import Bus, Conflict, Refused
from dingbus.store import delivery, keys

MOVES = {
    "read": {"unread": "read"},
    "archive": {"unread": "archived", "read": "archived"},
    "withdraw": {"unread": "withdrawn"},
}


@pytest.fixture(params=["redis", "fakeredis"])
def model(request):
    # Only RESP2 gives a script the real shape of XREADGROUP's reply on fakeredis.
    fake = fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2)
    return Model(request.getfixturevalue("bus") if request.param == "redis" else Bus(fake))


class Model:
    def __init__(self, bus):
        self.bus, self.store = bus, bus._store
        self.first = {}  # identity -> (message id, body)
        self.states = {}  # message id -> state
        self.holders = {}  # (recipient, source) -> the id that carries the supersede key
        self.lines = {"a": [], "b": []}
        self.leases = []
        for name in self.lines:
            bus.add_recipient(name, exec="true", max_attempts=10**6)

    def emit(self, dice):
        identity = to, source, event_id = dice.choice("ab"), dice.choice("st"), dice.randrange(25)
        body, key = dice.choice("xy"), dice.choice([None, None, "key"])
        try:
            receipt = self.bus.emit(to, body, source=source, event_id=str(event_id), supersede=key)
        except Conflict:
            assert self.first[identity][1] != body
            return
        assert (receipt.outcome == "created") == (identity not in self.first)
        assert self.first.setdefault(identity, (receipt.message_id, body)) == (
            receipt.message_id, body,
        )  # fmt: skip
        if receipt.outcome == "created":
            self.states[receipt.message_id] = "unread"
            self.lines[to].append(receipt.message_id)
            if key:
                if self.states.get(rival := self.holders.get((to, source))) == "unread":
                    self.states[rival] = "superseded"
                self.holders[to, source] = receipt.message_id

    def change(self, dice):
        if self.states:
            chosen, action = dice.choice(sorted(self.states)), dice.choice(sorted(MOVES))
            with suppress(Refused):
                getattr(self.bus, action)(chosen)
            self.states[chosen] = MOVES[action].get(self.states[chosen], self.states[chosen])

    def take_a_turn(self, dice):
        """Acknowledge late, after whatever happened since the lease, and lease again."""
        reports = []
        for lease in self.leases:
            head = lease.messages[0].id
            if dice.random() < 0.7:
                reports.append(delivery.Report(lease, delivered=[head]))
                self.lines[lease.recipient.key].remove(head)
            else:
                reports.append(delivery.Report(lease, undelivered=[head], reason="no"))
        self.leases = delivery.turn(self.store, "here", room=2, reports=reports).leases
        heads = {
            name: next((each for each in line if self.states.get(each) == "unread"), None)
            for name, line in self.lines.items()
        }
        leased = {lease.recipient.key: lease.messages[0].id for lease in self.leases}
        assert leased == {name: head for name, head in heads.items() if head}

    def purge(self, _=None):
        kept = {key: state for key, state in self.states.items() if state in ("unread", "read")}
        purged = sum(self.bus.purge(name, older_than=0) for name in self.lines)
        assert purged == len(self.states) - len(kept)
        self.states = kept

    def check(self):
        stored = [each for name in self.lines for each in self.bus.ls(name, all=True)]
        assert {each.id: each.state for each in stored} == self.states


@pytest.mark.parametrize("seed", range(3))
def test_the_store_follows_the_model_and_leaks_no_key(model, seed):
    dice = random.Random(seed)
    steps = [model.emit] * 10 + [model.change] * 4 + [model.take_a_turn] * 4 + [model.purge]
    for number in range(250):
        dice.choice(steps)(dice)
        if number % 25 == 0:
            model.check()
    model.check()

    for each in model.states:
        model.bus.archive(each)
    model.states = dict.fromkeys(model.states, "archived")
    model.take_a_turn(dice)
    model.purge()
    client = model.store.client
    receipts = set(client.keys(keys.GATE + "?" * 16))
    assert len(receipts) == len(model.first)
    assert {key.decode() for key in set(client.keys("dingbus:*")) - receipts} == {
        keys.FORMAT, keys.RECIPIENTS, keys.LAST_ID, keys.COUNTS, keys.WATCH,
        keys.LINE + "a", keys.LINE + "b",
    }  # fmt: skip
    assert client.xlen(keys.LINE + "a") == client.xpending(keys.LINE + "a", "ding")["pending"] == 0
