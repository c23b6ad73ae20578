"""A disk that fills, and a private Redis that does not start."""

import os
import re
import shlex
from types import SimpleNamespace

import pytest

from dingbus.errors import RedisAway
from dingbus.health import doctor
from dingbus.spool.backlog import backlog
from dingbus.store.backend.private_server import PrivateServer
from dingbus.store.backend.store import Store
from tests.staging import beat

GIB = 1024


@pytest.fixture
def set_disk(monkeypatch):
    def report(free, size, inodes=1):
        disk = {"f_bavail": free, "f_blocks": size, "f_favail": inodes, "f_files": 100}
        monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_frsize=2**20, **disk))

    return report


def on_disks(bus):
    return [each for each in doctor.examine(bus._store) if each.check == "disk"]


@pytest.mark.parametrize(
    ("disk", "outcome"),
    [
        ((50 * GIB, 1000 * GIB), "ok"),
        ((200, 256), "ok"),
        ((GIB, 20 * GIB), "warning"),
        ((10, 20 * GIB), "fault"),
        ((10 * GIB, 20 * GIB, 0), "fault"),
    ],
)
def test_a_filling_disk_is_a_warning_first(user, bus, set_disk, disk, outcome):
    user.home.mkdir()
    set_disk(*disk)
    assert [each.outcome for each in on_disks(bus)] == [outcome]


def test_the_disk_of_a_redis_on_this_machine_counts_too(bus, server, set_disk):
    set_disk(GIB, 20 * GIB)
    assert str(server.folder.resolve()) in on_disks(bus)[0].message


def test_another_host_reports_its_disk(user, bus, set_disk):
    set_disk(GIB, 20 * GIB)
    beat(bus, "ingress", "edge", details=backlog(user.folder))
    assert "The disk of the home on edge is filling: 1,024 MiB" in user("status").out


def test_a_private_redis_that_ends_on_a_full_disk_says_so(newcomer, set_disk, monkeypatch):
    newcomer("recipient", "add", "ops")
    newcomer("down")
    set_disk(0, 20 * GIB)
    monkeypatch.setattr(PrivateServer, "starting", lambda _: iter(()))
    with pytest.raises(RedisAway, match=r"is full\. Free some space"):
        Store.open().now()


@pytest.mark.parametrize(
    ("tail", "cause"), [(b"\0" * 4096, "ends in zeros"), (b"garbage\r\n", "is damaged")]
)
def test_a_damaged_append_only_file_is_named_with_a_fix_that_works(newcomer, tail, cause):
    newcomer("recipient", "add", "ops")
    newcomer("emit", "ops", "--source", "ci", "--event-id", "kept")
    newcomer("down")
    [path] = newcomer.home.glob("redis/appendonlydir/*.incr.aof")
    path.write_bytes(path.read_bytes() + tail)

    message = newcomer("doctor", "--json", status=75).json["message"]
    assert cause in message
    program, *arguments = shlex.split(re.search("`(.*)`", message)[1])
    newcomer(*arguments, program=program, stdin="y\n")
    assert newcomer("ls", "ops", "--json").json["event_id"] == "kept"
