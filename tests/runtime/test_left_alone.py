"""What keeps `up` going for months: its log, SIGHUP, and secrets that are missing."""

import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from dingbus import InvalidInput
from dingbus.runtime import env_file, log_file
from tests.harness import free_port, until

FILE = """
[recipients.ops]
[sources.tick]
to = "ops"
every = "1s"
[routes.hook]
to = "ops"
secret_env = "HOOK_SECRET"
[tokens.ci]
secret_env = "CI_TOKEN"
"""


def post(port, path, secret):
    body = json.dumps({"recipient": "ops", "source": "ci", "event_id": "1"}).encode()
    headers = {"Authorization": f"Bearer {secret}"}
    try:
        request = urllib.request.Request(f"http://127.0.0.1:{port}/{path}", body, headers)
        return urllib.request.urlopen(request).status
    except urllib.error.HTTPError as refusal:
        return refusal.code


def faults(bus, check):
    return [f.message for f in bus.status().findings if (f.check, f.outcome) == (check, "fault")]


def test_a_missing_secret_is_a_503_and_a_fault_and_stops_no_schedule(user, bus):
    (user.folder / "dingbus.toml").write_text(FILE)
    secrets, port = user.folder / "secrets.env", free_port()
    secrets.write_text("")
    user("apply")
    assert "No ingress serves /hook" in user("doctor", status=1).out

    user("up", "--detach", "--concurrency", 1, "--port", port, "--env-file", secrets)
    assert (post(port, "hook", ""), post(port, "v1/events", "token")) == (503, 503)
    assert ["HOOK_SECRET" in each for each in faults(bus, "routes")] == [True, False]
    until(lambda: bus.ls("ops", source="tick"))

    secrets.write_text("HOOK_SECRET=hush\nCI_TOKEN=token\n")
    until(lambda: not faults(bus, "routes"))
    assert (post(port, "hook", "hush"), post(port, "v1/events", "token")) == (202, 202)
    assert (post(port, "hook", "wrong"), post(port, "v1/events", "wrong")) == (401, 401)

    user("down")
    assert "No ingress serves /hook" in faults(bus, "routes")[0]
    (user.folder / "dingbus.toml").write_text("[recipients.ops]\n")
    user("apply")
    assert faults(bus, "routes") == []


def test_a_secret_that_is_taken_out_of_the_file_stops_working(user):
    (user.folder / "dingbus.toml").write_text(FILE.replace('"HOOK_SECRET"', '["NEW", "OLD"]'))
    secrets, port = user.folder / "secrets.env", free_port()
    secrets.write_text("OLD=leaked\nNEW=hush\n")
    process = user.start("up", "--concurrency", 1, "--port", port, "--env-file", secrets)
    until(lambda: "routes=hook" in process.log.read_text())
    assert post(port, "hook", "leaked") == 202
    secrets.write_text("NEW=hush\n")
    until(lambda: post(port, "hook", "leaked") == 401)
    assert post(port, "hook", "hush") in (200, 202)


def test_sighup_reopens_the_log_and_applies_the_file_again(user, bus):
    file, log = user.folder / "dingbus.toml", user.home / "logs/up.log"
    file.write_text("[recipients.ops]\ncall = 'builtins:print'\n")
    up = user.start("up", "--concurrency", 1, start_new_session=True)
    following = user.start("logs", "--follow")
    until(lambda: " ready host=" in following.log.read_text())
    started = log.read_text().count("process started")

    log.rename(log.with_name("moved.log"))
    file.write_text("[recipients.ops]\nexce = 'true'\n")
    os.killpg(up.pid, signal.SIGHUP)  # As a terminal does when it is closed.
    until(lambda: any("exce" in each for each in faults(bus, "progress")))
    file.write_text("[recipients.ops]\ncall = 'builtins:print'\n[recipients.new]\n")
    until(lambda: "created: recipient new" in following.log.read_text())

    bus.emit("ops", source="s", event_id="1", subject="shown")
    until(lambda: " delivered " in user("logs", "-n", 2).out, pause=0.2)
    assert " ready host=" not in log.read_text()
    assert up.poll() is None
    assert up.log.read_text().count("process started") == started


def test_the_log_rotates_and_loses_no_line(user):
    program = """
import os, pathlib, subprocess
from dingbus.runtime import log_file
log_file.LARGEST_BYTES = 2_000
with log_file.LogFile(pathlib.Path(os.environ["DINGBUS_HOME"])).capturing():
    subprocess.run("seq 5000; printf 'red\\033[31m'", shell=True)
"""
    assert len(user("-c", program, program=sys.executable).out.split()) == 5_001
    files = list((user.home / "logs").iterdir())
    assert len(files) == log_file.OLDER_FILES + 1
    assert max(each.stat().st_size for each in files) < 2_010
    *numbers, last = user("logs").out.split()
    assert numbers == list(map(str, range(5_001 - len(numbers), 5_001)))
    assert len(numbers) > 1_200
    assert "\x1b" not in last
    assert user("logs", "-n", 2, "--json").lines[0] == {"line": "5000"}


@pytest.mark.parametrize("command", ["logs -f", "tail ann --since 1h"])
def test_a_follower_ends_with_its_reader_or_on_ctrl_c(user, bus, command):
    bus.add_recipient("ann")
    bus.emit("ann", source="s", event_id="1", subject="ready")
    with log_file.LogFile(user.home).open() as log:
        log.write(b"ready\n")
    piped, interrupted = (user.start(*command.split(), stdout=subprocess.PIPE) for _ in "12")
    with interrupted.stdout:
        assert b"ready" in interrupted.stdout.readline()
        interrupted.send_signal(signal.SIGINT)
        assert interrupted.wait(60) == 130
    with piped.stdout:
        assert b"ready" in piped.stdout.readline()
    assert piped.wait(60) == 141
    assert piped.log.read_text().strip() == interrupted.log.read_text().strip() == ""


def test_a_pipe_that_closes_half_way_is_exit_141(user):
    with log_file.LogFile(user.home).open() as log:
        log.write(b"line\n" * 100_000)
    process = user.start("logs", stdout=subprocess.PIPE)
    process.stdout.close()
    assert (process.wait(60), process.log.read_text()) == (141, "")


def test_logs_says_where_to_look_when_up_has_never_run(user):
    assert "standard error" in user("logs", status=3).err


@pytest.mark.parametrize(
    "text",
    [
        "A=p$ss#1\nB='two words'\n",
        '\ufeffA=p$ss#1\r\n\r\n# A comment\r\nexport B="two words" # Another\r\n',
        "  A = p$ss#1  \nB=two words",
    ],
)
def test_a_file_of_variables_is_read_as_people_write_it(tmp_path, text):
    (tmp_path / "env").write_bytes(text.encode())
    assert env_file.read(tmp_path / "env") == {"A": "p$ss#1", "B": "two words"}


@pytest.mark.parametrize("line", ["hush", "B='hush", "B: hush", "B-1=hush"])
def test_a_bad_line_of_variables_is_named_and_not_quoted(tmp_path, line):
    (tmp_path / "env").write_text(f"A=1\n\n{line}\n")
    with pytest.raises(InvalidInput, match="line 3") as refusal:
        env_file.read(tmp_path / "env")
    assert "hush" not in str(refusal.value).replace(str(tmp_path), "")
