"""Users' commands and handlers: the real cause when one cannot start, and when one has ended."""

import json
import os
import signal

import pytest

from dingbus.manifest.runnable import missing_handler
from dingbus.runtime import commands, pipes, programs
from tests.harness import is_running, until

EMIT = ["emit", "postmaster", "--source", "ci", "--event-id", "1", "--json", "--"]
SCRIPTS = {
    "good": b"#!/usr/bin/env sh\ntouch ran\n",
    "crlf": b"#!/bin/sh\r\necho hello\r\n",
    "env-crlf": b"#!/usr/bin/env sh\r\necho hello\r\n",
    "option-crlf": b"#!/bin/sh -e\r\necho hello\r\n",
    "bom": b"\xef\xbb\xbf#!/bin/sh\necho hello\n",
    "foreign": b"#!/usr/bin/env no-such-shell\n",
    "bare": b"echo hello\n",
}


@pytest.fixture(autouse=True)
def _scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in SCRIPTS.items():
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "plain").write_bytes(SCRIPTS["good"])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["./crlf"], "./crlf has Windows (CRLF) line ends"),
        ("A=1 './env-crlf' --flag|cat", "./env-crlf has Windows (CRLF) line ends"),
        (["./bom"], "byte order mark"),
        (["./foreign"], "asks for no-such-shell"),
        (["./bare"], "does not begin with #!"),
        (["/"], "is a folder"),
        ("./plain", "chmod +x"),
        ("good; true", "write ./good"),
        (["df -h"], "needs sh -c"),
        (["sh", "missing.sh"], "no script 'missing.sh'"),
        ("cat | /bin/sh jobs/missing.sh -v", "no script 'jobs/missing.sh'"),
        ("cd /tmp && nocmd", "no program 'nocmd'"),
        ("exec nocmd", "no program 'nocmd'"),
        ("cat | nocmd", "no program 'nocmd'"),
        ('"$HOME/bin/nocmd"', "/bin/nocmd'"),
        ("no-such-program $HOME", "there is no program 'no-such-program' on PATH"),
    ],
)
def test_why_it_cannot_start_is_named(command, cause):
    assert cause in programs.cannot_start(command)


@pytest.mark.parametrize(
    "command",
    [
        ["./good"], ["sh", "-c", "true"], "./bare", "cd /; ./elsewhere", "if true; then :; fi",
        "$TOOL run", "(true)", "{ true; }", "PATH=/opt/bin tool", "2>/dev/null true", "> file",
        "f() { :; }; f", "A=$(date +%F) true", "# note\ntrue", "A=1; true", "! false", "echo '",
        ". ./activate && tool", "cat && ./made", "cd / && sh there.sh", "cut -d '|' f",
        "find . -exec cat {} \\; tool", "cat || true && tool", "exec 2>&1", "exec -a name cat",
        "sh good", "cat # a | b", "command -v tool && tool", "cat <<E\na | b\nE",
    ],
)  # fmt: skip
def test_what_may_well_run_is_not_doubted(command):
    assert programs.cannot_start(command) is None


@pytest.mark.parametrize(
    "command", [["./crlf"], ["./env-crlf"], ["./option-crlf"], ["sh", "-c", "true && ./crlf"]]
)
def test_emit_names_windows_line_ends(user, command):
    assert "CRLF" in user(*EMIT, *command, status=1).json["message"]


def test_a_ding_and_a_source_name_windows_line_ends(user, bus):
    bus.add_recipient("ann", exec="cd . && ./option-crlf", max_attempts=1)
    bus.add_recipient("bob")
    bus.add_source("job", to="bob", every="1d", command=["./crlf"])
    user.start_worker()
    sent = bus.emit("ann", source="ci", event_id="1", wait=60)
    assert "CRLF" in user("trace", sent.message_id, "--json").out
    user("source", "run", "job", status=None)
    assert "CRLF" in bus.read(until(lambda: bus.ls("bob"))[0].id).text


def test_emit_does_not_wait_for_what_its_command_left_running(user, bus):
    done = user(*EMIT, "sh", "-c", "sleep 600 & echo $!; echo note >&2")
    child = int(bus.read(done.json["message_id"]).text)
    assert is_running(child)
    os.kill(child, signal.SIGKILL)
    assert done.err.startswith("note\n")
    assert "holds its output" in done.err


@pytest.mark.parametrize("last_stage", ["sort -n", "while read n; do env echo $n; done"])
def test_the_output_of_a_filter_that_outlasts_its_script_is_whole(user, bus, last_stage):
    command = ["bash", "-c", f"exec > >({last_stage}); seq 200"]
    whole = "".join(f"{n}\n" for n in range(1, 201)).encode()
    done = user(*EMIT, *command)
    assert (bus.read(done.json["message_id"]).body, done.err) == (whole, "")
    assert commands.run(command, env=os.environ, timeout=600, output_limit=1000).output == whole


def test_output_that_never_ends_is_followed_only_for_a_while(monkeypatch, caplog):
    monkeypatch.setattr(pipes, "_SECONDS_AFTER_EXIT", 0.2)
    finished = commands.run("echo y; yes &", env=os.environ, timeout=600, output_limit=2)
    assert (finished.status, finished.output) == (0, b"y\n")
    assert "holds its output" in caplog.text


def test_a_child_that_never_falls_silent_holds_nothing_up():
    line = "yes >&2 & head -c 300000 /dev/zero"
    finished = commands.run(line, env=os.environ, timeout=600, output_limit=10**6)
    assert (finished.status, len(finished.output)) == (0, 300_000)


def test_endless_output_is_refused(user):
    assert user(*EMIT, "yes", status=2).json["error"] == "body_too_large"


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        ("jobs.inner.mail:handle", None),
        ("jobs.inner.mail:Sorter.sort", None),
        ("jobs.inner.mail:alias", None),
        ("jobs:inner.mail.handle", None),
        ("os.path:join", None),
        ("builtins:print", None),
        ("jobs.inner.mail:handel", "defines no handel"),
        ("jobs.inner.male:handle", "no module jobs.inner.male"),
        ("nowhere.mail:handle", "no module nowhere.mail"),
        ("jobs.broken:handle", "cannot be imported"),
    ],
)
def test_a_handler_is_looked_for_without_running_anything(tmp_path, handler, cause):
    (tmp_path / "jobs/inner").mkdir(parents=True)
    (tmp_path / "jobs/__init__.py").write_text("raise SystemExit")
    (tmp_path / "jobs/broken.py").write_text("def handle(:")
    (tmp_path / "jobs/inner/mail.py").write_text(
        "from json import dumps as alias\nasync def handle(m): ...\nclass Sorter: ...\n"
    )
    found = missing_handler(handler)
    assert cause in found if cause else found is None


def test_check_and_apply_warn_of_what_is_missing_on_this_host(user):
    (user.folder / "dingbus.toml").write_text(
        """
        recipients.ann = { call = "nowhere:handle" }
        recipients.bob = { exec = "./crlf", host = "here" }
        recipients.cem = { exec = "./good" }
        recipients.far = { exec = "only-there", host = "far" }
        sources.job = { to = "ann", every = "1h", command = ["no-such-program"] }
        """
    )
    warnings = json.loads(user("check", "--json").out)["warnings"]
    assert [each.partition(":")[0] for each in warnings] == [
        "recipients.ann.call", "recipients.bob.exec", "sources.job.command",
    ]  # fmt: skip
    said = user("apply").err
    assert all(each in said for each in warnings)
    assert not (user.folder / "ran").exists()


def test_apply_says_when_it_cuts_a_connected_agent_off(user, bus):
    bus.add_recipient("ada", claude=True)
    (user.folder / "dingbus.toml").write_text('recipients.ada = { exec = "cat" }')
    assert "connected to claude, which is no longer woken" in user("apply").err


def test_check_warns_when_codex_is_not_there(user):
    (user.folder / "dingbus.toml").write_text('recipients.ann = { codex = "auto" }')
    said = user("check", env={"PATH": user.env["PATH"].split(":")[0]}).err
    assert "recipients.ann.codex: there is no program 'codex'" in said
