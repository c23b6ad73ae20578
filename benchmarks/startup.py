"""The short commands and the agents' hooks, start to exit, against a bare Python."""

import json
import sys
from collections import defaultdict
from functools import partial
from itertools import chain

from benchmarks.common import BODY, Figure, Sample, milliseconds, parser, report, scratch_user
from benchmarks.emit import run_emit
from benchmarks.ledger import event_id
from benchmarks.systems.dingbus import RECIPIENT, SOURCE, SUBJECT
from dingbus import Bus
from dingbus.store.backend.private_server import PrivateServer
from dingbus.store.backend.store import Store

LISTED = 10
SETTINGS = {"claude": ".claude/settings.local.json", "codex": "hooks.json"}
TITLES = {"claude": "Claude Code", "codex": "Codex"}


class Agent:
    """Newly connected, with one message that has waited too long to count as part of a burst."""

    def __init__(self, user, bus, program, number):
        self._user, self._bus, self._program = user, bus, program
        self._name = f"{program}-{number}"
        self._folder = (user.folder / self._name).resolve()
        self._folder.mkdir()
        own = {"CODEX_HOME": str(self._folder)}
        user("connect", program, "--as", self._name, "--dir", self._folder, env=own)
        self._hooks = json.loads((self._folder / SETTINGS[program]).read_text())["hooks"]
        self._mail = bus.emit(self._name, BODY, source=SOURCE, event_id="1", subject=SUBJECT)

    def session(self):
        """Yields the name and the action of each step. Hooks hide failure, so each is checked."""
        title, run = TITLES[self._program], self._run
        yield f"{title}: `SessionStart`", partial(run, "SessionStart", shows="You have an inbox")
        if self._program == "claude":
            yield f"{title}: the waiting hook, with mail", self._wake
        prompt = partial(run, "UserPromptSubmit")
        yield f"{title}: a prompt, with mail", partial(prompt, shows=BODY.decode())
        yield f"{title}: `Stop`", partial(run, "Stop")
        assert self._bus.trace(self._mail.message_id).message.state == "read"
        yield f"{title}: a prompt, with none", partial(prompt, turn="2")
        for event in [each for each in ("StopFailure", "SessionEnd") if each in self._hooks]:
            yield f"{title}: `{event}`", partial(run, event, turn="2")

    def _run(self, event, shows="", turn="1"):
        done = self._hook(event, 0, turn, status=0)
        assert not done.err and (shows in done.out if shows else not done.out), done

    def _wake(self):
        assert "1 unread message" in self._hook("Stop", 1, "0", status=2).err

    def _hook(self, event, position, turn, status):
        [group] = self._hooks[event]
        told = {"hook_event_name": event, "session_id": "session", "cwd": str(self._folder)}
        told |= {"prompt": "Go on.", "prompt_id": turn, "turn_id": turn}
        command = group["hooks"][position]["command"]
        return self._user("-c", command, program="sh", stdin=json.dumps(told), status=status)


def commands(user, number):
    def ls():
        assert len(user("ls", "reader", "--json").lines) == LISTED

    yield "`emit`", partial(run_emit, user, event_id(number))
    yield f"`dingbus ls --json`, {LISTED} messages", ls


def measure(user, bus, rounds):
    """`{step: (its times, those of the bare Python that ran just before it)}`."""
    for name in (RECIPIENT, "reader"):
        bus.add_recipient(name)
    for number in range(LISTED):
        bus.emit("reader", BODY, source=SOURCE, event_id=event_id(number), subject=SUBJECT)
    agents = [[Agent(user, bus, each, number) for each in TITLES] for number in range(rounds + 1)]
    times = defaultdict(lambda: (Sample([]), Sample([])))
    for number, pair in enumerate(agents):
        for name, action in chain(commands(user, number), *map(Agent.session, pair)):
            bare = milliseconds(lambda: user("-c", "pass", program=sys.executable))
            own = milliseconds(action)
            if number:  # The first round warms up.
                times[name][0].values.append(own)
                times[name][1].values.append(bare)
    return times


def main():
    rounds = 1 if parser(__doc__).parse_args().quick else 15
    with scratch_user() as user:
        server = PrivateServer(user.home)
        server.create()
        Store(server.url).run(server.starting())
        with Bus(server.url) as bus:
            times = measure(user, bus, rounds)
    figures = [
        Figure(name, "ms", own, bare, "bare Python", at_most=8)
        for name, (own, bare) in times.items()
    ]
    report("Start to exit", figures)


if __name__ == "__main__":
    main()
