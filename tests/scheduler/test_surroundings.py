"""A source's folder and variables, and what becomes of its standard error."""

import pytest

from dingbus import InvalidInput
from tests.harness import until
from tests.scheduler.helpers import EPOCHAL, bodies, history, owing, tick_here

ONCE = {"to": "ops", "every": EPOCHAL, "since": owing(1)}


def script(path, text, ending="\n"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(f"#!/bin/sh{ending}{text}{ending}".encode())
    path.chmod(0o755)


def test_a_command_runs_in_its_folder_with_its_variables(user, bus, tmp_path):
    script(tmp_path / "work" / "job", 'echo "$(pwd) $A $B"; echo careful >&2')
    add = ("source", "add", "job", "--to", "ops", "--every", EPOCHAL)
    added = user(*add, "--dir", "work", "--env", "A=x=y", "--env", "B=$A", "--", "./job")
    assert "cannot start" not in added.err
    assert "careful" in user("source", "run", "job").err
    assert bodies(bus, "ops") == [f"{tmp_path}/work x=y $A\n".encode()]
    assert "stderr: careful" in user("source", "history", "job").out
    assert user("source", "history", "job", "--json").json["stderr"] == "careful"

    flags = ("--stderr", "--only-failures", "--dir", "gone")
    assert "there is no folder" in user(*add, *flags, "--", "true").err
    assert "there is no folder" in user("source", "run", "job", status=1).err


def test_standard_error_is_in_the_body_or_else_in_the_history(bus, store, tmp_path):
    noisy = "echo one; seq 5000 >&2; echo two"
    bus.add_source("apart", command=noisy, **ONCE)
    bus.add_source("joined", command=noisy, stderr=True, **ONCE)
    bus.add_source("hushed", command=noisy, only_failures=True, **ONCE)
    bus.add_source("poller", command=noisy, each_line=True, **ONCE)
    bus.add_source("fails", command="echo oh >&2; false", only_failures=True, **ONCE)
    script(tmp_path / "job", "true", ending="\r\n")
    bus.add_source("damaged", command=["./job"], dir=str(tmp_path), **ONCE)
    tick_here(store)

    def texts(name):
        return [bus.read(each.id).text for each in bus.ls("ops", source=name)]

    numbers = "\n".join(map(str, range(1, 5001)))
    assert texts("apart") == ["one\ntwo\n"]
    assert texts("joined") == [f"one\n{numbers}\ntwo\n"]
    assert texts("hushed") == []
    assert "oh" in texts("fails")[0]
    assert "CRLF" in texts("damaged")[0]
    for name in ("apart", "hushed", "poller"):
        assert history(bus, name)[0].stderr == numbers[-1000:]


def test_a_long_running_command_has_the_same_options(bus, up, tmp_path):
    once = {"to": "ops", "follow": True, "restart": "on-failure", "env": {"A": "b"}}
    bus.add_source("joined", command='echo "$A $(pwd)" >&2', stderr=True, dir="/usr", **once)
    bus.add_source("apart", command="echo $A >&2", **once)
    up()
    until(lambda: history(bus, "joined") and history(bus, "apart"), pause=0.1)
    assert bodies(bus, "ops") == [b"b /usr"]
    assert history(bus, "apart")[0].stderr == "b"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"env": ["TOKEN"]}, "env: must be written NAME=VALUE"),
        ({"env": {"A B": "c"}}, "not the name of a variable"),
        ({"env": {"A": "\0"}}, "no NUL"),
        ({"env": {"A": 1}}, "env.A: should be a valid string"),
        ({"dir": "/\udcff"}, "dir: "),
        ({"command": None, "dir": "/"}, "dir: is for a source with a command"),
        ({"command": None, "only_failures": True}, "would skip every slot"),
        ({"each_line": True, "only_failures": True}, "would drop every line"),
        ({"every": None, "follow": True, "only_failures": True}, "is for recurring"),
    ],
)
def test_an_option_that_cannot_work_is_refused(bus, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        bus.add_source("job", **{"to": "ops", "every": "1d", "command": "true", **options})
