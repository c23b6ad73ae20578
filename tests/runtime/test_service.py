"""`service install`, against a stand-in for `systemctl`, and the command that it writes."""

import plistlib
import re
import shlex
import shutil
import sys
import urllib.request

import pytest
from click.testing import CliRunner

from dingbus.cli.commands.service import service
from tests.harness import User, free_port, require, until

FILE = """
[recipients.ops]
exec = "cat >> dings.jsonl"
[routes.hook]
to = "ops"
secret_env = "HOOK_SECRET"
"""


@pytest.fixture
def owner(tmp_path):
    """Someone whose folder has a name that a unit must escape."""
    folder, programs = tmp_path / 'my "100%" $HOME & co', tmp_path / "bin"
    folder.mkdir()
    programs.mkdir()
    for name in ("systemctl", "launchctl"):
        (programs / name).write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n')
        (programs / name).chmod(0o755)
    (folder / "dingbus.toml").write_text(FILE)
    with User(folder, HOME=str(tmp_path), XDG_CONFIG_HOME="") as someone:
        someone.env["PATH"] = f"{programs}:{someone.env['PATH']}"
        someone.unit = tmp_path / ".config/systemd/user/dingbus.service"
        someone.calls = tmp_path / "calls"
        yield someone


def command_of(unit):
    [line] = re.findall(r"^ExecStart=(.*)$", unit, re.M)
    return shlex.split(line.replace("%%", "%").replace("$$", "$"))


def test_the_unit_is_valid_and_its_command_works_in_an_empty_environment(owner):
    (owner.folder / "secrets.env").write_text("HOOK_SECRET=hush\n")
    port, web_port = free_port(), free_port()
    flags = ["--env-file", "secrets.env", "--port", port, "--web", "--web-port", web_port]
    installed = owner("service", "install", *flags, "--json")
    assert installed.json == {"outcome": "installed", "path": str(owner.unit)}
    assert "loginctl enable-linger" in installed.err
    assert owner.calls.read_text().splitlines()[1:] == [
        "--user enable dingbus.service",
        "--user restart dingbus.service",
    ]
    assert "hush" not in owner.unit.read_text()
    assert owner("service", "install", *flags, "--print").out == owner.unit.read_text()

    owner.start("-i", *command_of(owner.unit.read_text()), program="env")
    until(lambda: " ready host=" in owner("logs").out, pause=0.3)
    headers = {"Authorization": "Bearer hush"}
    urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}/hook", b"hi", headers))
    until((owner.folder / "dings.jsonl").exists)
    assert b"ops" in urllib.request.urlopen(f"http://127.0.0.1:{web_port}/").read()
    owner("doctor")

    verify = require(shutil.which("systemd-analyze"), "systemd-analyze")
    checked = owner("verify", owner.unit, program=verify)
    assert "dingbus.service" not in checked.err + checked.out

    assert owner("service", "remove", "--json").json["outcome"] == "removed"
    assert not owner.unit.exists()
    assert owner.calls.read_text().endswith("--user disable --now dingbus.service\n")


def test_it_says_what_the_service_would_lack_and_keeps_passwords_out(owner):
    printed = owner("service", "install", "--print", env={"HOOK_SECRET": "hush"})
    assert "HOOK_SECRET is a secret that the service will not have" in printed.err
    assert not (owner.unit.exists() or owner.calls.exists() or owner.home.exists())

    plain = owner("service", "install", "--print", env={"DINGBUS_URL": "redis://127.0.0.1:1"})
    assert "DINGBUS_URL=redis://127.0.0.1:1" in command_of(plain.out)
    secret = {"DINGBUS_URL": "redis://admin:hush@127.0.0.1:1"}
    refused = owner("service", "install", env=secret, status=2)
    assert "--env-file" in refused.err
    assert "hush" not in refused.err


def test_it_misses_no_recipients_secret_and_keeps_the_way_to_handlers(owner):
    (owner.folder / "dingbus.toml").write_text(
        '[recipients.postmaster]\nnotify_env = "URLS"\n'
        '[recipients.app]\nhttp = "http://127.0.0.1:1"\nsecret_env = "SIGNING"\n'
    )
    printed = owner("service", "install", "--print", env={"PYTHONPATH": "/srv/app"})
    assert re.findall(r"(\w+) is a secret that", printed.err) == ["SIGNING", "URLS"]
    assert "PYTHONPATH=/srv/app" in command_of(printed.out)


def test_without_a_service_manager_it_names_the_steps_that_are_left(owner, tmp_path):
    (tmp_path / "bin/systemctl").write_text("#!/bin/sh\necho Failed to connect >&2; exit 1\n")
    written = owner("service", "install", "--json")
    assert written.json["outcome"] == "written"
    assert "Failed to connect" in written.err
    assert "systemctl --user enable dingbus.service" in written.err


def test_it_replaces_its_own_unit_and_not_that_of_another_bus(owner):
    owner("service", "install")
    owner("service", "install", "--web")
    other = owner("service", "install", env={"DINGBUS_HOME": str(owner.home)[:-1]}, status=2)
    assert "another bus" in other.err
    assert "--web" in command_of(owner.unit.read_text())


def test_the_log_says_why_a_service_does_not_start(owner):
    owner("service", "install")
    (owner.folder / "dingbus.toml").write_text("[recipients.ops]\nexce = 'true'\n")
    owner("-i", *command_of(owner.unit.read_text()), program="env", status=2)
    assert "exce" in owner("logs").out


def test_on_macos_it_writes_a_launchd_agent(owner, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.chdir(owner.folder)
    for name in ("HOME", "PATH", "DINGBUS_HOME"):
        monkeypatch.setenv(name, owner.env[name])
    for _ in "12":
        installed = CliRunner().invoke(service, ["install"], catch_exceptions=False)
    assert "automatic login" in installed.stderr
    job = plistlib.loads((tmp_path / "Library/LaunchAgents/dingbus.plist").read_bytes())
    assert (job["RunAtLoad"], job["WorkingDirectory"]) == (True, str(owner.folder))
    assert job["ProgramArguments"][-2:] == ["up", f"--file={owner.folder}/dingbus.toml"]
    calls = [line.split()[0] for line in owner.calls.read_text().splitlines()]
    assert calls == ["bootstrap", "bootout", "bootstrap"]
