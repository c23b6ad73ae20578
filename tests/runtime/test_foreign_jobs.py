"""A worker runs the project's own jobs and no other, whoever put them on its queue."""

import os
import pickle
import zlib

from rq import Callback, Queue
from rq.serializers import JSONSerializer

from dingbus.store.delivery import delivery
from tests.harness import until


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_worker_refuses_foreign_jobs_and_goes_on(user, bus, server, tmp_path):
    made = tmp_path / "made"
    made.mkdir()
    (tmp_path / "imported.py").write_text(f"open('{made}/import', 'w')\ndef then(*_): pass\n")
    name = delivery.queue_name("here")
    as_json = Queue(name, connection=server.client, serializer=JSONSerializer)
    jobs = [
        as_json.enqueue("os.mkdir", f"{made}/json"),
        as_json.enqueue("imported.then"),
        as_json.enqueue("os.getpid", on_failure=Callback("imported.then")),
        Queue(name, connection=server.client).enqueue("os.mkdir", f"{made}/pickle"),
        planted := as_json.enqueue("os.getpid"),
    ]
    loaded = pickle.dumps(MakesFolder(f"{made}/unpickled"))
    server.client.hset(planted.key, mapping={"data": zlib.compress(loaded), "meta": loaded})

    search_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(tmp_path)]))
    worker = user.start_worker(env={"PYTHONPATH": search_path})
    until(lambda: all(server.client.hget(job.key, "status") == b"failed" for job in jobs))

    bus.add_recipient("ann", exec="true")
    assert bus.emit("ann", source="s", event_id="1", wait=60).delivery == "delivered"
    assert list(made.iterdir()) == []
    assert "refused a foreign job" in worker.log.read_text()
