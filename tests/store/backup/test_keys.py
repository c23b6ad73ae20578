"""docs/storage.md says what a backup does with each key, and that is what happens."""

import json
import re

from dingbus.store import keys, records
from dingbus.store.backup.entries import SourceState
from dingbus.store.sources.state import State
from tests.harness import ROOT
from tests.store.backup import checks, sample

ROW = r"(?m)^\| `([^`<]+)(<?)[^`]*` \|.*\| (exported|rebuilt|transient) \|$"
ROWS = re.findall(ROW, (ROOT / "docs" / "storage.md").read_text())
KEPT = [name + ("*" if is_prefix else "") for name, is_prefix, fate in ROWS if fate != "transient"]
LEASE_FIELDS = {"token", "lease_until", "doubted", "step", "waiting", "revision"}


def test_every_key_is_exported_rebuilt_or_declared_transient():
    values = [value for name, value in vars(keys).items() if name.isupper()]
    in_redis = {value for value in values if re.match(r"(dingbus|rq):\w", str(value))} - {
        keys.DECLARED,
        keys.DATA,
    }
    assert in_redis == {name for name, _, _ in ROWS}


def test_all_of_a_sources_state_but_its_lease_is_exported():
    assert State.__annotations__.keys() - LEASE_FIELDS == SourceState.model_fields.keys()


def test_every_kept_key_comes_back(server, bus, other_server, other_bus):
    sample.fill(bus)
    checks.import_lines(other_bus, checks.exported(bus))
    # An import has every retired recipient and every agent looked at once more.
    server.client.sadd(keys.RETIRING, "old", "gone")
    agents = ("claude", "codex", "pane", "pi", "started")
    server.client.zadd(keys.REMINDERS, dict.fromkeys(agents, 0))

    for pattern in KEPT:
        before = contents(server.client, pattern)
        assert before, f"tests/store/backup/sample.py makes no {pattern}"
        assert contents(other_server.client, pattern) == before


def contents(client, pattern):
    return {key: lasting_part(client, key) for key in client.keys(pattern)}


def lasting_part(client, key):
    """A key's value, less the nonces, leases and times of day that an import starts afresh."""
    name = key.decode(errors="replace")
    match client.type(key).decode():
        case "string":
            return records.receipt_from(client.get(key)) if keys.GATE in name else client.get(key)
        case "hash":
            pairs = client.hgetall(key).items()
            return {
                f: lasting_field(name, f, v) for f, v in pairs if f.decode() not in LEASE_FIELDS
            }
        case "zset":
            if name.startswith((keys.DUE, keys.REMINDERS)):
                return set(client.zrange(key, 0, -1))
            return client.zrange(key, 0, -1, withscores=True)
        case "stream" if name.startswith(keys.QUEUE):
            groups = [group["name"] for group in client.xinfo_groups(key)]
            return groups, [fields for _, fields in client.xrange(key)]
        case "stream":
            return client.xrange(key)
        case "list":
            return client.lrange(key, 0, -1)
    return client.smembers(key)


def lasting_field(name, field, value):
    if name == keys.STATES:
        head, _entry, marks, history = value.split(b"\x1f")
        return head, json.loads(marks or "{}"), history
    if name == keys.PENDING_ALERTS:
        return value and {**records.parse(value).trace.to_json(), "size": None}
    if name in (keys.RECIPIENTS, keys.AGENTS):
        return {**json.loads(value), "retired_at": None}
    return value
