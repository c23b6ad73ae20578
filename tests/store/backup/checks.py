"""What must hold of any bus that has the sample's contents, however it came by them."""

import base64
import io
import json
from collections import defaultdict

from dingbus import Conflict
from dingbus.model.selection import ALL_FOLDERS
from dingbus.model.times import format_time
from dingbus.store.backup import entries
from dingbus.store.backup.export import export
from dingbus.store.backup.reader import read
from dingbus.store.backup.restore import restore
from dingbus.store.delivery import delivery
from dingbus.store.inbox import inbox
from dingbus.store.recipients import recipients
from dingbus.store.sources import sources
from tests.harness import until
from tests.store.backup.sample import emit


def exported(bus):
    return [entries.to_json(entry) for entry in export(bus._store)]


def as_file(lines):
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def import_lines(bus, lines):
    restore(bus._store, read(io.BytesIO(as_file(lines))))


def of_type(lines, kind):
    return [line for line in lines if line["type"] == kind]


def assert_holds(bus, lines):
    """The bus shows all that the export's lines say."""
    store = bus._store
    for line in of_type(lines, "recipient"):
        declared = recipients.get(store, line["declaration"]["name"]).model_dump(mode="json")
        assert line["declaration"].items() <= declared.items()
    for line in of_type(lines, "source"):
        [status] = sources.statuses(store, name := line["declaration"]["name"])
        assert line["declaration"].items() <= status.source.to_json().items()
        assert (status.last_slot and format_time(status.last_slot)) == line["state"].get(
            "last_slot"
        )
        history = [record.to_json()["at"] for record in sources.history(store, name)]
        assert history == [record["at"] for record in line["history"]]
    for line in of_type(lines, "message"):
        shown = inbox.trace(store, line["id"]).to_json()
        derived = ("replayed", "result")  # From the marks.
        facts = [fact for fact in shown.pop("history")[1:] if fact["what"] not in derived]
        assert facts == [{"detail": "", **fact} for fact in line["history"]]
        assert all(value == line[key] for key, value in shown.items() if key in line)
        body = line["body"].encode() if "body" in line else base64.b64decode(line["body_base64"])
        assert inbox.body(store, line["id"]) == body
        if shown["result"]:
            exact = base64.b64decode(line.get("result_body_base64", ""))
            assert bus.result(line["id"]).body == (exact or line.get("result_body", "").encode())
    by_source = defaultdict(list)
    for line in of_type(lines, "message"):
        by_source[line["recipient"], line["source"]].append(line["id"])
    for (name, source), ids in by_source.items():
        _, listed = store.run(inbox.page_of(name, ALL_FOLDERS, "", source=source))
        assert [each.id for each in listed] == ids


def assert_carries_on(bus, lines):
    """The bus takes up each thread of the sample where it was left."""
    ids = {line["event_id"]: line["id"] for line in reversed(of_type(lines, "message"))}

    assert emit(bus, "ops", "archived") == ids["archived"]
    replay = bus.emit("ops", "about purged", source="ci", event_id="purged")
    assert replay.outcome == "deduplicated"
    assert replay.message_id in {line["message_id"] for line in of_type(lines, "receipt")}
    [conflict] = bus.emit_many([{"recipient": "ops", "source": "ci", "event_id": "purged"}])
    assert isinstance(conflict, Conflict)

    newest = emit(bus, "ops", "newest", supersede="build")
    assert newest > max(ids.values())
    assert bus.trace(ids["superseding"]).message.state == "superseded"
    assert [each.event_id for each in bus.thread(ids["answer"])] == ["question", "answer"]
    assert [each.state for each in bus.ls("ops", event_id="to-forward")] == ["unread"]
    alerts = bus.ls("ops", source="dingbus:failed")
    assert [ids["retried"] in alerts[0].subject, ids["failed"] in alerts[1].subject] == [True, True]

    dinged = []
    while "retried" not in dinged:
        [lease] = until(lambda: delivery.cycle(bus._store, "here", room=1).leases)
        dinged += [message.event_id for message in lease.messages]
        report = delivery.Report(lease, delivered=[message.id for message in lease.messages])
        after = delivery.cycle(bus._store, "here", room=0, reports=[report])
    assert dinged == ["in-flight", "queued", "retried"]
    assert after.next_due_in is None
