"""The two ways of docs/replication.md."""

import shutil

from dingbus import Bus
from tests.harness import ReplicatedRedis, User
from tests.replicated.helpers import emit


def test_a_bus_moves_over_with_its_files(server, tmp_path):
    with Bus(server.url) as old:
        old.add_recipient("ann")
        first = emit(old, 1)
    server.kill()
    assert emit(Bus(server.url), 2, spool=True).outcome == "spooled"

    servers = ReplicatedRedis()
    shutil.copytree(server.folder / "appendonlydir", servers.servers[0].folder / "appendonlydir")
    with servers, Bus(servers.url_of("client")) as new:
        servers.primary.lose_disk()
        assert emit(new, 1, spool=True).message_id == first.message_id
        assert [each.event_id for each in new.ls("ann")] == ["1", "2"]


def test_a_bus_moves_over_by_export_and_import(server, user, servers, tmp_path):
    with Bus(server.url) as old, User(tmp_path, DINGBUS_URL=server.url) as before:
        old.add_recipient("ann")
        first = emit(old, 1)
        user("import", "-", stdin=before("export").raw)
    assert emit(Bus(servers.url), 1).message_id == first.message_id
    assert user("export").lines
