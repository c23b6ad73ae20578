"""A program written against the release keeps working."""

from pathlib import Path

SURFACE = Path(__file__).with_name("surface.py")


def keys_of(document):
    """Every path of keys in a JSON document."""
    if isinstance(document, list):
        return set().union(*map(keys_of, document))
    if isinstance(document, dict):
        return {(key, *path) for key, value in document.items() for path in {(), *keys_of(value)}}
    return set()


def test_every_function_argument_and_flag_is_still_there(old, user):
    before, now = (set(each(SURFACE, program="python").out.splitlines()) for each in (old, user))
    assert {"dingbus.Bus.emit(source, keyword)", "dingbus recipient add --exec"} <= before
    assert before - now == set()


def test_every_key_of_the_commands_json_is_still_there(old, user):
    old("recipient", "add", "ann", "--exec=true")
    old("source", "add", "tick", "--to=ann", "--every=1h", "--subject=now")
    emit = ["emit", "ann", "--source=s", "--event-id=1"]
    message_id = old(*emit, "--json").json["message_id"]
    commands = [
        emit, ["ls", "ann"], ["trace", message_id], ["next", "ann", "--invocation=1"],
        ["read", message_id], ["recipient", "ls"], ["recipient", "show", "ann"], ["source", "ls"],
        ["status"], ["purge", "ann", "--older-than=1d"], ["ls", "nobody"],
    ]  # fmt: skip
    before = [old(*command, "--json", status=None) for command in commands]
    for command, was in zip(commands, before, strict=True):
        now = user(*command, "--json", status=was.status)
        assert set() != keys_of(was.lines) <= keys_of(now.lines), command
