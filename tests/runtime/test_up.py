"""`up`, `down` and the private Redis."""

import stat

import psutil
import pytest
import redis
import urllib3

from dingbus.errors import TryAgain
from dingbus.runtime import signals, supervisor
from dingbus.store.backend.private_server import PrivateServer
from tests.harness import User, free_port, is_running, json_lines, until


def test_the_main_job(newcomer):
    added = newcomer("recipient", "add", "dev3.janitor", "--exec", "cat >> dings.jsonl")
    assert "created a private Redis" in added.err
    pid = newcomer("up", "--detach", "--json").json["pid"]
    again = newcomer("up", "--detach", "--json").json
    assert (again["outcome"], again["pid"]) == ("already up", pid)

    event = ["dev3.janitor", "--source", "systemd:daily", "--event-id", "2026-07-31", "--json"]
    first = newcomer(*event, program="emit", stdin="disk 91% full\n").json
    second = newcomer(*event, "--wait", "60s", program="emit", stdin="disk 91% full\n").json
    assert (first["outcome"], first["warnings"]) == ("created", [])
    assert (second["outcome"], second["message_id"]) == ("deduplicated", first["message_id"])
    [ding] = json_lines(newcomer.folder / "dings.jsonl")
    assert (ding["id"], ding["body"], ding["sender"]) == (
        first["message_id"],
        "disk 91% full\n",
        None,
    )

    redis_pid = int((newcomer.home / "redis/redis.pid").read_text())
    started = [pid, redis_pid, *(each.pid for each in psutil.Process(pid).children(recursive=True))]
    newcomer("down")
    until(lambda: not any(map(is_running, started)))
    assert newcomer("down").out == "nothing was running\n"
    assert newcomer("ls", "dev3.janitor", "--json").json["delivery"] == "delivered"


def test_only_declaring_creates_a_bus(newcomer):
    assert newcomer("ls", "ann", "--json", status=3).json["error"] == "no_bus"
    assert not newcomer.home.exists()


def test_the_private_redis_is_durable_and_private_even_in_a_deep_home(tmp_path):
    deep = tmp_path / ("long name " * 12)
    deep.mkdir()
    with User(deep) as user:
        user("recipient", "add", "ann")
        private = PrivateServer(user.home)
        settings = redis.Redis.from_url(private.url, decode_responses=True).config_get()
    assert settings.items() >= {
        "appendonly": "yes", "appendfsync": "always", "aof-use-rdb-preamble": "no",
        "maxmemory-policy": "noeviction", "port": "0",
    }.items()  # fmt: skip
    for folder in (private.folder, private.socket.parent):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_home_that_is_a_file_is_named_as_the_cause(newcomer):
    (newcomer.folder / "notes").touch()
    for command in ("status", "down"):
        refused = newcomer(command, env={"DINGBUS_HOME": "notes"}, status=2)
        assert "DINGBUS_HOME must be a folder" in refused.err


def test_a_role_that_keeps_crashing_at_the_start_ends_the_start(monkeypatch):
    monkeypatch.setattr(signals, "watch_for_stop", lambda: None)
    monkeypatch.setattr(supervisor, "_LONGEST_RESTART_PAUSE", 0)
    broken = supervisor.Child("worker", "no_such_module", is_ready=lambda pid: False)
    with pytest.raises(TryAgain, match="worker ended 5 times"):
        supervisor.Supervisor([broken], []).run()


def test_a_missing_redis_server_says_how_to_get_it(newcomer):
    only_ours = {"PATH": newcomer.env["PATH"].split(":")[0]}
    assert "apt install" in newcomer("recipient", "add", "ann", env=only_ours, status=75).err


@pytest.mark.parametrize("had_a_file", [True, False])
def test_the_first_route_is_served_without_a_restart(user, had_a_file):
    file, port = user.folder / "dingbus.toml", free_port()
    if had_a_file:
        file.write_text("[recipients.ann]")
    user("up", "--detach", "--concurrency", 1, "--port", port)
    file.write_text('[recipients.ann]\n[routes.ci]\nto = "ann"')
    user("apply")
    until(lambda: " url=http" in (user.home / "logs/up.log").read_text())
    assert urllib3.request("POST", f"http://127.0.0.1:{port}/ci", json={}).status == 202
    until(lambda: user("ls", "ann", "--json").lines)
